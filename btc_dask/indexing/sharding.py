"""Pending entries cut into shards, each about a second's work.

A shard ends at an entry whose own id says so. One new file therefore changes one shard, or two, and a
run that resumes finds the others finished under the same keys.
"""

import hashlib
from dataclasses import dataclass

import dask.config
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.indexing.planning import PENDING, Plan, costs
from btc_dask.indexing.workspace import Workspace
from btc_dask.kernels.sampling import fractions, tickets, winners
from btc_dask.recipes.recipe import Recipe
from btc_dask.runtime import execution
from btc_dask.sources.kinds import Kind
from btc_dask.storage.pieces import Piece, concatenate, write_pieces
from btc_dask.storage.shuffle import Partition

_SMALLEST, _LARGEST = 2**21, 2**25  # A shard's cost in bytes.
_AT_LEAST = 16  # Shards, so that a small job is still shared evenly.


@dataclass(frozen=True)
class Shard:
    entries: Piece
    #: A digest of its members' ids, places and fingerprints.
    content: str


@dataclass(frozen=True)
class Sharded:
    shards: list[Shard]
    #: The pending entries to train on, drawn across the whole source, with their `_ticket`.
    sample: pa.Table


def cut_shards(plan: Plan, trained: Recipe | None, space: Workspace) -> Sharded:
    """If a recipe is to be `trained`, also draw its sample."""
    seed, count = (trained.seed, trained.training_images) if trained else (0, 0)
    # A power of two, so that it seldom differs between a run and its resumption.
    fitting = 1 << max(plan.cost // _AT_LEAST, 1).bit_length() - 1
    target = int(dask.config.get("btc_dask.shard_bytes", min(max(fitting, _SMALLEST), _LARGEST)))
    pending = space.partitions(plan.pending, PENDING, "_order")
    parts = execution.run_each(
        _cut_range, "Sharding", pending, target=target, seed=seed, count=count, space=space
    )
    sample = concatenate(part.sample for part in parts)
    chosen = sample.take(winners(sample["_ticket"].to_numpy(), count))
    return Sharded([shard for part in parts for shard in part.shards], chosen)


def shard_ends(entries: pa.Table, target: int) -> list[int]:
    """Where to cut. The chance of a cut after an entry follows its cost."""
    cost = costs(entries)
    spent = np.cumsum(cost)
    wanted = fractions(entries["id"]) < cost / (target / 2)
    # A gzip stream can only be read from its start, so it is one shard.
    is_gzip = entries["_kind"].to_numpy() == Kind.GZIP
    new_file = np.append(pc.not_equal(entries["_file"][1:], entries["_file"][:-1]), True)
    ends, floor = [], 0
    for at in np.flatnonzero(np.where(is_gzip, new_file, wanted)).tolist():
        if spent[at] - floor >= target / 2:
            ends.append(at + 1)
            floor = spent[at]
    return ends if ends[-1:] == [len(entries)] else [*ends, len(entries)]


def _cut_range(pending: Partition, target: int, seed: int, count: int, space: Workspace) -> Sharded:
    entries = pending.read().combine_chunks()
    ends = shard_ends(entries, target) if len(entries) else []
    tables = [entries[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    stored = write_pieces(space.root, space.scratch_file(), tables, "id", durable=False)
    eligible = entries[: None if count else 0]
    drawn = tickets(eligible["id"], seed)
    sample = eligible.append_column("_ticket", [drawn]).take(winners(drawn, count))
    return Sharded(list(map(Shard, stored, map(_content, tables), strict=True)), sample)


def _content(entries: pa.Table) -> str:
    lines = pc.binary_join_element_wise(entries["_order"], entries["_fingerprint"], "\0")
    return hashlib.sha256("\0".join(lines.to_pylist()).encode()).hexdigest()
