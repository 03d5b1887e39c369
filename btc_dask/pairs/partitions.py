"""The rows of a job, sorted by cell into partitions that each fit a task.

Queries from one partition are alike, so together they visit few others, and a task reads only those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from toolz import groupby

from btc_dask.kernels.distances import Rows
from btc_dask.kernels.sampling import fractions
from btc_dask.kernels.topl import Candidates, Visits
from btc_dask.pairs.quantizer import Probes, Quantizer
from btc_dask.pairs.scratch import Scratch
from btc_dask.pairs.survey import Scope, Survey
from btc_dask.runtime import execution
from btc_dask.storage.columns import with_columns
from btc_dask.storage.pieces import Piece, read_piece, write_pieces
from btc_dask.storage.shuffle import Partition

_MOST_CHUNKS_SPILLED_AT_ONCE = 4


class CellRange(NamedTuple):
    piece: Piece
    first_cell: int
    last_cell: int
    queries: int


class QueryBatch(NamedTuple):
    """A stretch of one partition's queries."""

    partition: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Partitions:
    scratch: Scratch
    quantizer: Quantizer
    partitions: Sequence[CellRange]
    has_products: bool

    def batches(self, size: int) -> list[QueryBatch]:
        return [
            QueryBatch(number, at * partition.queries // count, (at + 1) * partition.queries // count)
            for number, partition in enumerate(self.partitions)
            for count in [-(-partition.queries // size)]
            for at in range(count)
        ]

    def queries(self, batch: QueryBatch) -> pa.Table:
        table = read_piece(self.scratch.folder, self.partitions[batch.partition].piece)
        return table.take(np.flatnonzero(table["is_query"])[batch.start : batch.stop])

    def probes(self, queries: pa.Table, count: int | None) -> Probes:
        return self.quantizer.probes(
            rows_in(queries), self.quantizer.category_of(queries["cell"].to_numpy()), count
        )

    def visited(self, probes: Probes, home: int = 0) -> Iterator[tuple[pa.Table, Candidates, Visits]]:
        """The partitions that the probes lead to, from `home` outward: near rows rule out far ones early."""
        for _, partition in sorted(enumerate(self.partitions), key=lambda pair: abs(pair[0] - home)):
            is_here = (probes.low <= partition.last_cell) & (probes.high > partition.first_cell)
            if is_here.any():
                table = read_piece(self.scratch.folder, partition.piece)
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


def partition_rows(scope: Scope, found: Survey, copies: int, scratch: Scratch) -> Partitions:
    """Each task spills its rows with a piece for each partition, and each partition gathers its pieces.

    No cell can split identical rows, and comparing them all costs the square of their number. Ties break
    by id, so the caller says how many `copies` of a row, each with another owner, could matter.
    """
    bounds = np.append(0, found.sizes.cumsum()) / scope.chunks[0].features.chunk_rows
    count, plan = max(int(np.ceil(bounds[-1])), 1), execution.constant((found.quantizer, bounds))
    scopes = scope.split(min(-(-len(scope.chunks) // 32), _MOST_CHUNKS_SPILLED_AT_ONCE))
    spills = [
        execution.task(_spill, plan, scope=one, last=count - 1, number=number, scratch=scratch)
        for number, one in enumerate(scopes)
    ]
    by_key = groupby(attrgetter("first"), chain.from_iterable(execution.run(spills, "Sorting into cells")))
    spilled = [Partition(scratch.folder, by_key[key], pa.schema([]), "key") for key in sorted(by_key)]
    gathered = execution.run_each(
        _gather, "Partitioning", range(len(spilled)), spilled, copies=copies, scratch=scratch
    )
    return Partitions(scratch, found.quantizer, gathered, bool(scope.spec.product_column))


def _spill(
    plan: tuple[Quantizer, NDArray[np.float64]], scope: Scope, last: int, number: int, scratch: Scratch
) -> list[Piece]:
    (quantizer, bounds), (block, roles) = plan, scope.read()
    at = np.flatnonzero(roles.is_candidate | roles.is_query)
    rows, numbers = block.candidates.rows[at], block.candidates.numbers[at]
    homes = np.full(len(at), -1) if scope.chosen is None else scope.chosen["cell"][at].astype(np.int64)
    new = np.flatnonzero(homes < 0)
    homes[new] = quantizer.homes(rows[new], quantizer.keys.searchsorted(roles.keys[at[new]]))
    # A cell that straddles partitions, as a large category does, is spread evenly over them.
    places = bounds[homes] + fractions(numbers + scope.rows) * (bounds[homes + 1] - bounds[homes])
    targets, product = places.astype(np.int64).clip(max=last), scope.spec.product_column
    columns = {
        "key": pc.utf8_lpad(pa.array(targets).cast(pa.string()), len(str(last)), "0"),
        "cell": homes,
        "number": numbers,
        "owner": block.candidates.owners[at],
        "is_candidate": roles.is_candidate[at],
        "is_query": roles.is_query[at],
        "id": block.items["id"].take(at),
        "row": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]),
    }
    table = pa.table(columns | ({"product": block.items[product].take(at)} if product else {}))
    groups = filter(len, np.split(targets.argsort(), np.bincount(targets).cumsum()))
    return write_pieces(
        scratch.folder, scratch.name("spill", number), map(table.take, groups), "key", durable=False
    )


def _gather(number: int, spilled: Partition, copies: int, scratch: Scratch) -> CellRange:
    table = spilled.read("cell", "number")
    table = with_columns(table, {"is_candidate": pa.array(_first_copies(table, copies))})
    (piece,) = write_pieces(scratch.folder, scratch.name("partition", number), [table], "key", durable=False)
    return CellRange(
        piece, table["cell"][0].as_py(), table["cell"][-1].as_py(), int(np.count_nonzero(table["is_query"]))
    )


def _first_copies(table: pa.Table, copies: int) -> NDArray[np.bool_]:
    """Of each cell's identical candidates, the first row of each of the first `copies` owners."""
    rows = rows_in(table)
    whole = pa.Array.from_buffers(pa.binary(rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])
    keys = pd.DataFrame({name: table[name].to_numpy() for name in ("cell", "owner")})
    keys["row"] = whole.dictionary_encode().indices.to_numpy()
    firsts = keys[table["is_candidate"].to_numpy()].drop_duplicates()
    return keys.index.isin(firsts.groupby(["cell", "row"]).head(copies).index)
