"""Groups of the same photo: the connected components of the pairs that are within the threshold."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
from toolz import partition_all

from btc_dask.kernels import topl
from btc_dask.kernels.distances import Floats, Metric, Rows, Terms, as_queries
from btc_dask.kernels.links import link
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.partitions import Partitions, QueryBatch, partition_rows, rows_in
from btc_dask.pairs.scratch import scratch_for
from btc_dask.pairs.survey import Scope, survey
from btc_dask.recipes.recipe import Recipe
from btc_dask.runtime import execution
from btc_dask.search.blocks import BlockSpec, read_block
from btc_dask.store.snapshot import Chunk

_CELLS_VISITED = 8  # A copy is much nearer than a cell is wide, and either of a pair can find the other.
_LARGEST_BATCH, _FEWEST_BATCHES, _SMALLEST_BATCH = 2**14, 16, 256
_CHUNKS_AT_ONCE = 16
_SCHEMA = pa.schema({"group": pa.int64(), "id": pa.string(), "distance": pa.float64()})


def duplicate_metric(recipe: Recipe) -> Metric:
    """Tuned weights say what is similar, and play no part in this."""
    return Metric(recipe.parts[0].distance, recipe.parts, recipe.duplicate_weights)


def duplicates(scope: Scope, recipe: Recipe, threshold: float | None) -> pa.Table:
    """`group`, numbered from 1 in the order of its first id; `id`; and `distance` to that first item."""
    terms = duplicate_metric(recipe).terms()
    reach = partial(_reaches, recipe, recipe.duplicate_threshold if threshold is None else threshold)
    with scratch_for("", None, scope.chunks[0].root, scope.chunks[0].version) as scratch:
        found = survey(scope, terms, True)
        partitions = partition_rows(
            scope, found, 1, scratch
        )  # Every copy joins the first, and so the others.
        work = partitions.batches(min(max(found.queries // _FEWEST_BATCHES, _SMALLEST_BATCH), _LARGEST_BATCH))
        shared = execution.constant(partitions)
        tasks = [execution.task(_links, shared, batch=batch, reach=reach) for batch in work]
        links = execution.run(tasks, "Comparing", sizes=[one.stop - one.start for one in work])
    numbers, groups = _components(np.concatenate(links))
    return (
        _described(scope, numbers, groups, terms).sort_by("group") if len(numbers) else _SCHEMA.empty_table()
    )


def _reaches(recipe: Recipe, threshold: float, rows: Rows) -> Floats:
    """Two rows are one photo if their distance is within the reach of both."""
    return np.full(len(rows), threshold * recipe.duplicate_reach(rows), np.float32)


def _links(partitions: Partitions, batch: QueryBatch, reach: Callable[[Rows], Floats]) -> Integers:
    """Each row that is joined to others, beside the first of them."""
    table, terms = partitions.queries(batch), partitions.quantizer.terms
    rows, numbers, found = rows_in(table), table["number"].to_numpy(), []
    queries, reaches = as_queries(rows, terms), reach(rows)
    for _, candidates, visits in partitions.visited(partitions.probes(table, _CELLS_VISITED)):
        query, row = link(candidates.rows, reach(candidates.rows), visits, queries, reaches, terms).T
        found.append(np.column_stack([numbers[query], candidates.numbers[row]]))
    pairs = np.concatenate(found)
    members, groups = _components(pairs[pairs[:, 0] != pairs[:, 1]])
    return np.column_stack([members, members[np.unique(groups, return_index=True)[1]][groups]])


def _components(pairs: Integers) -> tuple[Integers, Integers]:
    """The rows in the pairs, ascending, and their groups, numbered in the order that they first appear."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    numbers, nodes = np.unique(pairs, return_inverse=True)
    graph = coo_array(
        (np.ones(len(pairs), bool), tuple(nodes.reshape(-1, 2).T)), shape=(len(numbers) + 1,) * 2
    )
    labels = connected_components(graph, directed=False)[1][:-1]
    first = np.unique(labels, return_index=True)[1]
    return numbers, first.argsort().argsort()[labels]


def _described(scope: Scope, numbers: Integers, groups: Integers, terms: Terms) -> pa.Table:
    """A group's first row comes before its others, so one pass in order has it at hand for them."""
    edges = numbers.searchsorted([*(chunk.span.start for chunk in scope.chunks), scope.rows])
    work = [
        (chunk, slice(*edges[at : at + 2]))
        for at, chunk in enumerate(scope.chunks)
        if edges[at] < edges[at + 1]
    ]
    starts, firsts, tables = np.unique(groups, return_index=True)[1], None, []
    spec = BlockSpec(scope.spec.parts, [], None)
    for wave in partition_all(_CHUNKS_AT_ONCE, work):
        tasks = [execution.task(_members, chunk=chunk, spec=spec, numbers=numbers[at]) for chunk, at in wave]
        for (_, at), (ids, rows) in zip(wave, execution.run(tasks), strict=True):
            firsts = np.empty((len(starts), rows.shape[1]), np.uint8) if firsts is None else firsts
            is_first = starts[groups[at]] == np.arange(at.start, at.stop)
            firsts[groups[at][is_first]] = rows[is_first]
            distances = topl.distances_between(rows, firsts[groups[at]], terms)
            tables.append(pa.table([groups[at] + 1, ids, distances], _SCHEMA.names).cast(_SCHEMA))
    return pa.concat_tables(tables)


def _members(chunk: Chunk, spec: BlockSpec, numbers: Integers) -> tuple[pa.ChunkedArray, Rows]:
    block = read_block([chunk], spec)
    return block.items["id"].take(numbers - block.start), block.candidates.rows[numbers - block.start]
