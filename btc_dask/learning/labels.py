"""Labelled items: which rows have a label, how large each class is, and a sample of queries."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from btc_dask.errors import OptionError
from btc_dask.kernels.sampling import Sample, tickets, winners
from btc_dask.learning.label_tables import GivenLabels
from btc_dask.runtime import execution
from btc_dask.search.blocks import Block, Blocks
from btc_dask.sources.exports.rows import VARIANTS_COLUMN, places_by_variant
from btc_dask.storage.columns import as_text
from btc_dask.storage.shuffle import KeyRange

_log = logging.getLogger(__name__)


class _Census(NamedTuple):
    sample: Sample
    #: `label`, and how many `items` have it. With products, a row for each label and `owner`.
    counts: pa.Table


def labelled(blocks: Blocks, column: str, given: GivenLabels | None) -> list[Delayed]:
    """Blocks whose items are an id and a `label`, from an item column or from a table.

    An item without a label takes no part, as a query or as a result: nobody knows if it is relevant.
    """
    tables: list[Any] = [given and execution.constant(given)] * len(blocks.tasks)
    if given and given.keys == ["id"]:  # Each block needs only its own stretch.
        spans = map(KeyRange, blocks.first_ids, [*blocks.first_ids[1:], None], strict=True)
        tables = [execution.constant(given._replace(table=span.cut(given.table, "id"))) for span in spans]
    return [
        execution.task(_label_block, block, table, column=column)
        for block, table in zip(blocks.tasks, tables, strict=True)
    ]


def draw_sample(
    blocks: Sequence[Delayed], column: str, given: GivenLabels | None, count: int, seed: int
) -> tuple[Sample, Counter[str]]:
    """The queries, and every class's size in products or items."""
    leaves = [execution.task(_sample_block, block, count=count, seed=seed) for block in blocks]
    tree = execution.tree_reduce(_merge_samples, leaves, count=count)
    sample, counts = execution.run(tree, "Reading labels", watch=leaves)[0]
    if not len(counts):
        raise OptionError(
            f'no item of the index has a "{column}" label; a table of labels must use its ids or products'
        )
    offered = len(given.table) if given else 0
    by_product = given and not {"id", VARIANTS_COLUMN} & set(given.keys) and len(given.keys) == 1
    if (strays := offered - (len(counts) if by_product else pc.sum(counts["items"]).as_py())) > 0:
        _log.warning("%s of the %s labelled ids are not in the index", f"{strays:,}", f"{offered:,}")
    has_products = "owner" in counts.column_names
    totals = counts.group_by("label").aggregate([("items", "count" if has_products else "sum")])
    sizes = Counter[str](dict(zip(*totals.to_pydict().values(), strict=True)))
    if len(sizes) == 1:
        raise OptionError(
            f'"{column}" has a single class, "{sample.classes[0]}", so every result would be right; '
            "name a label with at least two"
        )
    if max(sizes.values()) == 1:
        things = "products" if has_products else "items"
        raise OptionError(f'no two {things} share a "{column}" label, so no result could be right')
    return sample, sizes


def _label_block(block: Block, given: GivenLabels | None, column: str) -> Block:
    ids = block.items["id"]
    if given:
        theirs = given.table["id"].combine_chunks()
        places = (
            places_by_variant(block.items[key], theirs)
            if key == VARIANTS_COLUMN
            else pc.index_in(as_text(block.items[key], key), theirs)
            for key in given.keys
        )
        labels = given.table["label"].take(pc.coalesce(*places)).fill_null("")
    else:
        labels = as_text(block.items[column], column).fill_null("")
    members = np.flatnonzero(pc.not_equal(labels, "")).astype(np.int32)
    return replace(block, items=pa.table({"id": ids, "label": labels}), members=members)


def _sample_block(block: Block, count: int, seed: int) -> _Census:
    items, candidates = block.items.take(block.members), block.candidates
    drawn = tickets(items["id"], seed)
    chosen = winners(drawn, count)
    at, labels = block.members[chosen], items["label"].take(chosen).to_numpy()
    counts = {"label": items["label"], "items": np.ones(len(items), np.int64)}
    if candidates.has_products:
        counts["owner"] = candidates.owners[block.members]
    return _Census(
        Sample(drawn[chosen], candidates.rows[at], candidates.owners[at], labels), _summed(pa.table(counts))
    )


def _summed(counts: pa.Table) -> pa.Table:
    keys = [name for name in counts.column_names if name != "items"]
    summed = counts.group_by(keys, use_threads=False).aggregate([("items", "sum")])
    return summed.rename_columns({"items_sum": "items"})


def _merge_samples(*censuses: _Census, count: int) -> _Census:
    samples, counts = zip(*censuses, strict=True)
    return _Census(Sample.merged(samples, count), _summed(pa.concat_tables(counts)))
