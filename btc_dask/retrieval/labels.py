"""Labelled items: which rows have a label, how large each class is, and a sample of queries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask import execution
from btc_dask.errors import OptionError, choices_hint
from btc_dask.features.distances import Rows
from btc_dask.monitor import Monitor
from btc_dask.retrieval.blocks import Block, Blocks
from btc_dask.sampling import tickets, winners
from btc_dask.sources.entries import column_name, first_repeat
from btc_dask.sources.tables import Required, as_text, read_tables
from btc_dask.storage import Location, StrPath
from btc_dask.store.pieces import KeyRange


@dataclass(frozen=True, eq=False)
class Sample:
    """Queries drawn from the labelled items."""

    tickets: NDArray[np.uint64]
    row_numbers: NDArray[np.int64]
    labels: NDArray[np.object_]
    rows: Rows
    #: Over all the labelled items, not only the sampled ones.
    class_sizes: Counter[str]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, at: NDArray[np.intp] | slice) -> Self:
        return type(self)(
            self.tickets[at], self.row_numbers[at], self.labels[at], self.rows[at], self.class_sizes
        )


def find_labels(
    label: str,
    table: StrPath | pd.DataFrame | None,
    columns: Sequence[str],
    storage_options: Mapping[str, Any],
) -> tuple[str, pa.Table | None]:
    """The label's column and, if it is not among the items' `columns`, its table of ids."""
    column = column_name(str(label))
    if table is None:
        if column not in columns:
            raise OptionError(f'the index has no column "{label}"; {choices_hint(column, columns[1:])}')
        return column, None
    if isinstance(table, pd.DataFrame):
        origin, parts = (
            "the labels",
            [
                pa.Table.from_pandas(
                    table.rename(columns=lambda name: column_name(str(name))), preserve_index=False
                )
            ],
        )
    else:
        location = Location.parse(table, storage_options)
        origin, parts = (
            str(location),
            [batch.table for batch in read_tables(location, Required("id", "a header"))],
        )
    for part, name in product(parts, ("id", column)):
        if name not in part.column_names:
            raise OptionError(f'{origin} has no column "{name}"; {choices_hint(name, part.column_names)}')
    if not sum(map(len, parts)):
        raise OptionError(f"{origin} has no rows")
    pairs = pa.concat_tables(
        pa.table({name: as_text(part[name], name) for name in ("id", column)}) for part in parts
    )
    pairs = pairs.drop_null().group_by(pairs.column_names).aggregate([]).sort_by("id")
    if (at := first_repeat(pairs["id"])) is not None:
        raise OptionError(f'{origin} gives the id "{pairs["id"][at]}" more than one "{column}"')
    return column, pairs


def labelled(blocks: Blocks, column: str, table: pa.Table | None) -> list[Delayed]:
    """Blocks whose items are an id and a `label`, from an item column or from a table of ids.

    An item without a label takes no part, as a query or as a result: nobody knows if it is relevant.
    """
    spans = map(KeyRange, blocks.first_ids, [*blocks.first_ids[1:], None])
    return [
        execution.task(
            _label_block, block, column=column, table=table if table is None else span.cut(table, "id")
        )
        for block, span in zip(blocks.tasks, spans, strict=True)
    ]


def draw_sample(blocks: Sequence[Delayed], column: str, count: int, seed: int, monitor: Monitor) -> Sample:
    leaves = [execution.task(_sample_block, block, count=count, seed=seed) for block in blocks]
    tree = execution.tree_reduce(_merge_samples, leaves, count=count)
    sample: Sample = execution.run(tree, "Reading labels", monitor, watch=leaves)[0]
    if not sample.class_sizes:
        raise OptionError(f'no item of the index has a "{column}" label; a table of labels must use its ids')
    if len(sample.class_sizes) == 1:
        raise OptionError(
            f'"{column}" has a single class, "{sample.labels[0]}", so every result would be right; '
            "name a label with at least two"
        )
    if max(sample.class_sizes.values()) == 1:
        raise OptionError(f'no two items share a "{column}" label, so no result could be right')
    return sample


def _label_block(block: Block, column: str, table: pa.Table | None) -> Block:
    ids = block.items["id"]
    values = block.items[column] if table is None else table[column].take(pc.index_in(ids, table["id"]))
    labels = as_text(values, column).fill_null("")
    members = np.flatnonzero(pc.not_equal(labels, "")).astype(np.int32)
    return replace(block, items=pa.table({"id": ids, "label": labels}), members=members)


def _sample_block(block: Block, count: int, seed: int) -> Sample:
    items = block.items.take(block.members)
    sizes = Counter({pair["values"]: pair["counts"] for pair in items["label"].value_counts().to_pylist()})
    drawn = tickets(items["id"], seed)
    chosen = winners(drawn, count)
    at = block.members[chosen].astype(np.int64)
    return Sample(
        drawn[chosen], block.start + at, items["label"].take(chosen).to_numpy(), block.rows[at], sizes
    )


def _merge_samples(*samples: Sample, count: int) -> Sample:
    fields = ("tickets", "row_numbers", "labels", "rows")
    drawn, numbers, labels, rows = (
        np.concatenate([getattr(one, name) for one in samples]) for name in fields
    )
    sizes = sum((one.class_sizes for one in samples), Counter[str]())
    return Sample(drawn, numbers, labels, rows, sizes).take(winners(drawn, count))
