"""The rows of a job, sorted by cell into shelves that each fit a task.

Queries from one shelf are alike, so together they visit few others, and a task reads only those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from btc_dask import execution
from btc_dask.features.distances import Rows
from btc_dask.monitor import Monitor
from btc_dask.pairs.cells import Cells, Probes
from btc_dask.pairs.scratch import Scratch, dump, load
from btc_dask.pairs.survey import Scope, Survey, scattered
from btc_dask.retrieval.topl import Candidates, Integers, Visits
from btc_dask.sources.entries import with_column

_MOST_CHUNKS_DEALT_AT_ONCE = 4


class Shelf(NamedTuple):
    number: int
    first_cell: int
    last_cell: int
    queries: int


class Batch(NamedTuple):
    """A stretch of one shelf's queries."""

    shelf: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Shelves:
    scratch: Scratch
    cells: Cells
    shelves: Sequence[Shelf]
    has_products: bool

    def batches(self, size: int) -> list[Batch]:
        counts = {shelf: -(-shelf.queries // size) for shelf in self.shelves}
        return [
            Batch(shelf.number, at * shelf.queries // count, (at + 1) * shelf.queries // count)
            for shelf, count in counts.items()
            for at in range(count)
        ]

    def queries(self, batch: Batch) -> pa.Table:
        table = load(self.scratch.file("shelf", batch.shelf))
        return table.take(np.flatnonzero(table["is_query"])[batch.start : batch.stop])

    def probes(self, queries: pa.Table, count: int | None) -> Probes:
        return self.cells.probes(rows_in(queries), self.cells.category_of(queries["cell"].to_numpy()), count)

    def visited(self, probes: Probes, home: int = 0) -> Iterator[tuple[pa.Table, Candidates, Visits]]:
        """The shelves that the probes lead to, from `home` outward: near rows rule out far ones early."""
        for shelf in sorted(self.shelves, key=lambda shelf: abs(shelf.number - home)):
            is_here = (probes.low <= shelf.last_cell) & (probes.high > shelf.first_cell)
            if is_here.any():
                table = load(self.scratch.file("shelf", shelf.number))
                members = np.flatnonzero(table["is_candidate"]).astype(np.int32)
                products = table["owner"].to_numpy() if self.has_products else None
                yield (
                    table,
                    Candidates.of(rows_in(table), table["number"].to_numpy(), products),
                    Visits.to_cells(
                        members, table["cell"].to_numpy()[members], *(one[is_here] for one in probes)
                    ),
                )


def rows_in(table: pa.Table) -> Rows:
    column = table["row"].combine_chunks() if table["row"].num_chunks != 1 else table["row"].chunk(0)
    return column.flatten().to_numpy().reshape(len(column), column.type.list_size)


def shelve(scope: Scope, found: Survey, copies: int, scratch: Scratch, monitor: Monitor) -> Shelves:
    """A shuffle in two steps: each task deals its rows into a file, and each shelf gathers its stretches.

    No cell can split identical rows, and comparing them all costs the square of their number. Ties break
    by id, so the caller says how many `copies` of a row, each with another owner, could matter.
    """
    bounds = np.append(0, found.sizes.cumsum()) / scope.chunks[0].features.chunk_rows
    count, plan = max(int(np.ceil(bounds[-1])), 1), execution.constant((found.cells, bounds))
    calls = scope.calls(min(-(-len(scope.chunks) // 32), _MOST_CHUNKS_DEALT_AT_ONCE))
    deals = [
        execution.task(_deal, plan, **call, shelves=count, number=number, scratch=scratch)
        for number, call in enumerate(calls)
    ]
    offsets = np.stack(execution.run(deals, "Sorting into cells", monitor))
    gathers = ({"number": number, "spans": offsets[:, number : number + 2].copy()} for number in range(count))
    shelves = execution.run_each(_gather, gathers, "Shelving", monitor, copies=copies, scratch=scratch)
    return Shelves(scratch, found.cells, list(filter(None, shelves)), bool(scope.layout.product_column))


def _deal(
    plan: tuple[Cells, NDArray[np.float64]], scope: Scope, shelves: int, number: int, scratch: Scratch
) -> Integers:
    """Gives where each shelf's stretch starts in the file, and where the last one stops."""
    (cells, bounds), (block, roles) = plan, scope.read()
    at = np.flatnonzero(roles.is_candidate | roles.is_query)
    rows, numbers, owners = (
        block.candidates.rows[at],
        block.candidates.numbers[at],
        block.candidates.owners[at],
    )
    homes = cells.homes(rows, cells.keys.searchsorted(roles.keys[at]))
    # A cell that straddles shelves, as a large category does, is spread evenly over them.
    places = bounds[homes] + scattered(numbers + scope.rows) * (bounds[homes + 1] - bounds[homes])
    targets, product = places.astype(np.int64).clip(max=shelves - 1), scope.layout.product_column
    columns = {
        "cell": homes,
        "number": numbers,
        "owner": owners,
        "is_candidate": roles.is_candidate[at],
        "is_query": roles.is_query[at],
        "id": block.items["id"].take(at),
        "row": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]),
    }
    table = pa.table(columns | ({"product": block.items[product].take(at)} if product else {}))
    groups = np.split(targets.argsort(), np.bincount(targets, minlength=shelves).cumsum()[:-1])
    stretches = [dump(table.take(group)) if len(group) else b"" for group in groups]
    scratch.file("dealt", number).write(b"".join(stretches), durable=False)
    return np.cumsum([0, *map(len, stretches)])


def _gather(number: int, spans: Integers, copies: int, scratch: Scratch) -> Shelf | None:
    tables = [
        load(scratch.file("dealt", dealt), start, stop)
        for dealt, (start, stop) in enumerate(spans.tolist())
        if stop > start
    ]
    if not tables:
        return None
    table = pa.concat_tables(tables).sort_by([("cell", "ascending"), ("number", "ascending")])
    table = with_column(table, "is_candidate", pa.array(_first_copies(table, copies)))
    scratch.file("shelf", number).write(dump(table), durable=False)
    return Shelf(
        number, table["cell"][0].as_py(), table["cell"][-1].as_py(), int(np.count_nonzero(table["is_query"]))
    )


def _first_copies(table: pa.Table, copies: int) -> NDArray[np.bool_]:
    """Of each cell's identical candidates, the first row of each of the first `copies` owners."""
    rows = rows_in(table)
    whole = pa.Array.from_buffers(pa.binary(rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])
    keys = pd.DataFrame({name: table[name].to_numpy() for name in ("cell", "owner")})
    keys["row"] = whole.dictionary_encode().indices.to_numpy()
    firsts = keys[table["is_candidate"].to_numpy()].drop_duplicates()
    return keys.index.isin(firsts.groupby(["cell", "row"]).head(copies).index)
