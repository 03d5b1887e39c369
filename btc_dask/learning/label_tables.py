"""Where labels come from: a column of the items, or a table of ids or products."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from btc_dask.errors import OptionError, choices_hint
from btc_dask.sources.exports.platforms import spelled
from btc_dask.sources.exports.rows import VARIANTS_COLUMN
from btc_dask.sources.tables.batches import Required
from btc_dask.sources.tables.formats import read_tables
from btc_dask.storage.columns import as_text, column_name, find_column, first_repeat
from btc_dask.storage.location import Location, StrPath

LabelTable = StrPath | pd.DataFrame

_PRODUCT_KEYS = ("handle", "url_handle", "item_group_id", "variant_sku")


class GivenLabels(NamedTuple):
    #: `id` and `label`, sorted by the first.
    table: pa.Table
    #: The item columns that it may hold, the likeliest first.
    keys: list[str]


def find_labels(
    label: str,
    table: LabelTable | None,
    columns: Sequence[str],
    product: str | None,
    storage_options: Mapping[str, Any],
) -> tuple[str, GivenLabels | None]:
    """The label's column and, if it is not among the items' `columns`, its table."""
    column = column_name(str(label))
    if table is None:
        return find_column(label, columns), None
    codes = (name for name in columns if spelled(name) in _PRODUCT_KEYS)
    keys = list(dict.fromkeys(["id", *([product, "product", "sku", *codes] if product else [])]))
    required = Required(
        keys, f"give it one, with the index's ids{' or products' * bool(product)}", has_flags=False
    )
    if isinstance(table, pd.DataFrame):
        origin, parts = "the table of labels", [_from_frame(table, [*keys, column])]
    elif isinstance(table, str | os.PathLike):
        location = Location.parse(table, storage_options)
        origin, parts = str(location), [batch.table for batch in read_tables(location, required, None)]
    else:
        kind = f"{type(table).__module__}.{type(table).__name__}"
        raise OptionError(f"labels must be a path or a pandas DataFrame, not a {kind}")
    key = next((one for one in keys if all(one in part.column_names for part in parts)), "id")
    for part in parts:
        _check_columns(origin, [key, column], part.column_names)
    if not sum(map(len, parts)):
        raise OptionError(f"{origin} has no rows")
    pairs = pa.concat_tables(
        pa.table({"id": as_text(part[key], key), "label": as_text(part[column], column)}) for part in parts
    )
    pairs = pairs.drop_null().group_by(["id", "label"]).aggregate([]).sort_by("id")
    if (at := first_repeat(pairs["id"])) is not None:
        raise OptionError(f'{origin} gives the {key} "{pairs["id"][at]}" more than one "{column}"')
    held = [key, *(["item_id"] * (key == "id")), product, VARIANTS_COLUMN] if product else [key]
    return column, GivenLabels(pairs, [one for one in dict.fromkeys(held) if one in columns])


def _check_columns(origin: str, wanted: Iterable[str], names: Sequence[str]) -> None:
    for name in wanted:
        if name not in names:
            raise OptionError(f'{origin} has no column "{name}"; {choices_hint(name, names)}')
        if names.count(name) > 1:
            raise OptionError(f'{origin} has {names.count(name)} columns named "{name}"')


def _from_frame(frame: pd.DataFrame, wanted: Sequence[str]) -> pa.Table:
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    frame = frame.rename(columns=lambda name: column_name(str(name)))
    own = [name for name in dict.fromkeys(wanted) if name in frame.columns]
    _check_columns("the table of labels", [*(own[:-1] or ["id"]), wanted[-1]], list(frame.columns))
    mixed = {name: "string" for name in own if frame[name].dtype == object}
    return pa.Table.from_pandas(frame[own].astype(mixed), preserve_index=False)
