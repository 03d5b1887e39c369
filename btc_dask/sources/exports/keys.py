"""An export as a feed. It can name an item by its photo, by a variant's SKU or by its product's key."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.sources.exports.platforms import spelled
from btc_dask.sources.exports.products import Products, Rows, mentions_in, run_starts
from btc_dask.sources.exports.rows import PRODUCT, PRODUCT_COLUMN
from btc_dask.sources.tables.photos import ROLE
from btc_dask.storage.columns import as_text, metadata_name

#: How much of a photo's path is the key, and what of an item's it is matched with.
BY_PHOTO = {
    "photo's path": "path",
    "photo's folders": "folders",
    "photo's folder": "parent",
    "photo's name": "name",
}
#: What is cut from a path to leave each key, but for any group.
CUTS = {
    "path": "^()$",
    "folders": r"^.*/([^/]*/[^/]*/[^/]*)$",
    "parent": r"^.*/([^/]*/[^/]*)$",
    "name": r"^.*/()",
    "stem": r"^.*/()|\.[^./]*$",
    "folder": r"^(?:.*/)?([^/]*)/[^/]*$|^.*$",
}
#: What a key stands for. Rows that agree in it are one, however many products list it.
MEANING = "_meaning"


class Mentions(NamedTuple):
    keys: pa.Array
    rows: Rows
    roles: Rows
    meanings: pa.Array


def candidates(columns: Iterable[str]) -> list[str]:
    """The likeliest first."""
    names = {spelled(name): name for name in columns}
    codes = [names[one] for one in ("variant_sku", "sku") if one in names]
    return [*BY_PHOTO, *codes, PRODUCT_COLUMN, *(["id"] if "item_id" in names else [])]


def keys_in(rows: pa.Table, on: str) -> Mentions:
    if cut := BY_PHOTO.get(on):
        photos, at = mentions_in(rows)
        files = photos["_file"].combine_chunks()
        keys, bare = pc.utf8_ltrim(files, "/"), pc.replace_substring_regex(files, r"\?.*", "")
        if cut != "path":
            keys = pc.replace_substring_regex(bare, CUTS[cut], r"\1")
            if pc.any(pc.match_substring(keys, "%")).as_py():
                keys = pa.array(map(unquote, keys.to_pylist()), pa.string())
        return Mentions(keys, at, photos[ROLE].to_numpy(), bare)
    name = PRODUCT if on == PRODUCT_COLUMN else metadata_name(on)
    cells = as_text(rows[name], on) if name in rows.column_names else pa.chunked_array([], pa.string())
    at = np.flatnonzero(cells.is_valid())
    return Mentions(cells.take(at).combine_chunks(), at, 0 * at, rows[PRODUCT].take(at).combine_chunks())


def keyed(products: Products, on: str, key: str) -> pa.Table:
    """A row for each key of each product."""
    found = keys_in(products.rows, on)
    chosen, cells = products.cells_for(found.keys, found.rows, found.roles)
    parts = {
        key: found.keys.take(chosen),
        MEANING: found.meanings.take(chosen),
        PRODUCT: cells[PRODUCT_COLUMN],
    }
    return pa.table(parts | cells)


def needed(rows: pa.Table, key: str, wanted: pa.ChunkedArray) -> pa.Table:
    """One row for each meaning of the keys that are wanted. A repeated SKU may name no item."""
    rows = rows.filter(pc.is_in(rows[key], wanted))
    rows = rows.sort_by([(name, "ascending") for name in (key, MEANING, PRODUCT)])
    return rows.filter(run_starts(rows[key], rows[MEANING])).drop_columns([MEANING, PRODUCT])
