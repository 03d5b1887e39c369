"""Labelled items: which rows have a label, how large each class is, and a sample of queries."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask import execution
from btc_dask.errors import OptionError
from btc_dask.features.distances import Rows
from btc_dask.monitor import Monitor
from btc_dask.retrieval.blocks import Block, Blocks
from btc_dask.sampling import tickets, winners
from btc_dask.sources.tables import as_text
from btc_dask.store.pieces import KeyRange

_log = logging.getLogger(__name__)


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


def draw_sample(
    blocks: Sequence[Delayed], column: str, offered: int, count: int, seed: int, monitor: Monitor
) -> Sample:
    """`offered` is how many ids a table of labels has, or 0."""
    leaves = [execution.task(_sample_block, block, count=count, seed=seed) for block in blocks]
    tree = execution.tree_reduce(_merge_samples, leaves, count=count)
    sample: Sample = execution.run(tree, "Reading labels", monitor, watch=leaves)[0]
    if not sample.class_sizes:
        raise OptionError(f'no item of the index has a "{column}" label; a table of labels must use its ids')
    if (strays := offered - sample.class_sizes.total()) > 0:
        _log.warning("%s of the %s labelled ids are not in the index", f"{strays:,}", f"{offered:,}")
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
