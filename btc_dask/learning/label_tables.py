"""Where labels come from: a column of the items, or a table of ids."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from btc_dask.errors import OptionError, choices_hint
from btc_dask.sources.tables.batches import Required
from btc_dask.sources.tables.formats import read_tables
from btc_dask.storage.columns import as_text, column_name, find_column, first_repeat
from btc_dask.storage.location import Location, StrPath

LabelTable = StrPath | pd.DataFrame


def find_labels(
    label: str, table: LabelTable | None, columns: Sequence[str], storage_options: Mapping[str, Any]
) -> tuple[str, pa.Table | None]:
    """The label's column and, if it is not among the items' `columns`, its table, sorted by id."""
    column = column_name(str(label))
    if table is None:
        return find_column(label, columns), None
    wanted = list(dict.fromkeys(["id", column]))
    if isinstance(table, pd.DataFrame):
        origin, parts = "the table of labels", [_from_frame(table, wanted)]
    elif isinstance(table, str | os.PathLike):
        location = Location.parse(table, storage_options)
        required = Required("id", "that header, holding the index's ids")
        origin, parts = str(location), [batch.table for batch in read_tables(location, required)]
    else:
        kind = f"{type(table).__module__}.{type(table).__name__}"
        raise OptionError(f"labels must be a path or a pandas DataFrame, not a {kind}")
    for part in parts:
        _check_columns(origin, wanted, part.column_names)
    if not sum(map(len, parts)):
        raise OptionError(f"{origin} has no rows")
    pairs = pa.concat_tables(pa.table({name: as_text(part[name], name) for name in wanted}) for part in parts)
    pairs = pairs.drop_null().group_by(wanted).aggregate([]).sort_by("id")
    if (at := first_repeat(pairs["id"])) is not None:
        raise OptionError(f'{origin} gives the id "{pairs["id"][at]}" more than one "{column}"')
    return column, pairs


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
    _check_columns("the table of labels", wanted, list(frame.columns))
    mixed = {name: "string" for name in wanted if frame[name].dtype == object}
    return pa.Table.from_pandas(frame[list(wanted)].astype(mixed), preserve_index=False)
