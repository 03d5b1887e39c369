"""An export's rows with their parts under common names, so that they can be sorted by product."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.sources.exports.platforms import Layout, spelled
from btc_dask.sources.tables.batches import Batch, with_open_end
from btc_dask.sources.tables.photos import ROLE, ROW
from btc_dask.storage.columns import as_text, metadata_name, with_columns

#: A row's own key, its product's, and its store view. Then whether it is the product's own, and its photos.
KEY, PRODUCT, VIEW, IS_HEAD, PHOTOS = "_own_key", "_product", "_view", "_is_head", "_photos"
#: A list of the other keys that are this row's product too.
ALIASES = "_aliases"
#: What the items get the product's key as, and a list of its variants' keys.
PRODUCT_COLUMN, VARIANTS_COLUMN = "product", "variants"
#: Added to the `ROLE` of a photo that has nothing to do with the variant in its row.
IN_GALLERY = 1000

#: Columns whose digits are no number.
_CODES = re.compile(r"sku|barcode|gtin|mpn|handle|^id$|group_id|^parent$|^(option|attribute_)\d+_value")
_NO_KEY = "\U0010ffff"


def product_rows(table: pa.Table, layout: Layout, photos: pa.Table) -> pa.Table:
    """`photos` has the `ROW` of each, in order."""
    names = {spelled(name): name for name in table.column_names}

    def cells(name: str) -> pa.Array:
        if spelled(name) not in names:
            return pa.nulls(len(table), pa.string())
        # An export puts an apostrophe before a code, so that a spreadsheet keeps its zeros.
        return pc.replace_substring_regex(
            as_text(table[names[spelled(name)]], name), "^'", ""
        ).combine_chunks()

    if layout.gallery_from is not None:
        roles = photos[ROLE].to_numpy()
        photos = with_columns(photos, {ROLE: [roles + IN_GALLERY * (roles >= 2 * layout.gallery_from)]})

    own, *others = [cells(layout.keys[0]), *(_joined(f"{one}:", cells(one)) for one in layout.keys[1:])]
    starts = photos[ROW].to_numpy().searchsorted(np.arange(len(table) + 1)).astype(np.int32)
    lists = pa.ListArray.from_arrays(starts, photos.drop_columns(ROW).to_struct_array().combine_chunks())
    key, parent = pc.coalesce(own, *others), cells(layout.parent)
    first_photo = photos["_file"].take(pa.array(starts[:-1], mask=starts[:-1] == starts[1:])).combine_chunks()
    parts = {
        KEY: pc.coalesce(cells("variant_sku"), cells("sku"), key),
        PRODUCT: pc.coalesce(parent, key, first_photo, _NO_KEY),
        VIEW: cells(layout.view),
        IS_HEAD: cells(layout.head).is_valid() if layout.head else parent.is_null(),
        PHOTOS: lists,
        ALIASES: _aliases(cells(layout.children), others[0] if others and layout.parent else None, parent),
    }
    for name in table.column_names:
        is_code = _CODES.search(spelled(name)) or name in layout.keys
        is_code = is_code and not pa.types.is_nested(table[name].type)
        parts[f"item_{name}" if name in (PRODUCT_COLUMN, VARIANTS_COLUMN) else metadata_name(name)] = (
            cells(name) if is_code else table[name]
        )
    return pa.table(parts).filter(pc.not_equal(parts[PRODUCT], _NO_KEY))


def marked(batch: Batch, rows: pa.Table, layout: Layout, column: str, origin: object) -> Batch:
    """A platform writes every cell of a row, so a short last one is cut off."""
    names = {name: metadata_name(name) for name in batch.table.column_names}
    table, is_short = with_open_end(rows, column, batch, names, origin), len(batch.open_cells) > 1
    return replace(batch, table=table, platform=layout.name, cut_off=str(origin) * is_short)


def _joined(prefix: str, cells: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, cells, "")


def places_by_variant(cells: pa.ChunkedArray, keys: pa.Array) -> pa.Array:
    """For each cell of `VARIANTS_COLUMN`, where among the `keys` the first of its own is; or null."""
    lists = pc.split_pattern(as_text(cells, VARIANTS_COLUMN).combine_chunks(), ", ")
    places = pc.index_in(lists.flatten(), keys)
    rows = pc.list_parent_indices(lists).filter(places.is_valid())
    return places.drop_null().take(pc.index_in(np.arange(len(cells)), rows))


def _aliases(children: pa.Array, second_key: pa.Array | None, parent: pa.Array) -> pa.Array:
    """The variants that a row lists. Or its `id:12`, by which a variant may name it although it has a SKU."""
    if second_key is not None:
        return pc.split_pattern(pc.if_else(parent.is_null(), second_key, None), "\n")
    keys = pc.replace_substring_regex(children, r"(?s)(?:[^|]*?,)??sku=([^,|]*)[^|]*", r"\1")
    return pc.split_pattern(keys, "|")


def aliases_in(rows: pa.Table) -> pa.Table:
    """Under each alias as its `PRODUCT`, the `KEY` that it stands for."""
    lists = rows[ALIASES].combine_chunks()
    return pa.table({PRODUCT: pc.list_flatten(lists), KEY: rows[PRODUCT].take(pc.list_parent_indices(lists))})


def adopted(rows: pa.Table, aliases: pa.Table) -> pa.Table:
    """Under the keys that their products' aliases stand for. Of several, the lowest."""
    aliases = aliases.sort_by(KEY)
    parent = aliases[KEY].take(pc.index_in(rows[PRODUCT], aliases[PRODUCT]))
    is_head = pc.and_(rows[IS_HEAD], pc.equal(parent, rows[PRODUCT]).fill_null(True))
    return with_columns(rows, {IS_HEAD: is_head, PRODUCT: pc.coalesce(parent, rows[PRODUCT])})
