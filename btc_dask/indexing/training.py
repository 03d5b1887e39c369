"""Distributed LBG. The sampled vectors stay on the workers; only sums and codewords travel."""

import contextlib
import hashlib
import io
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import xxhash
from dask.delayed import Delayed

from btc_dask import execution
from btc_dask.errors import ImageError, SourceError
from btc_dask.features.codebooks import Codebooks, CodebookSpec
from btc_dask.features.extract import descriptor_of
from btc_dask.features.recipe import Recipe
from btc_dask.features.vq import Vectors
from btc_dask.indexing import lbg
from btc_dask.indexing.isolation import PROBES, Attempt, Isolation
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources.read_ahead import Content
from btc_dask.sources.reading import Reader
from btc_dask.storage import Location
from btc_dask.store.pieces import Piece, copies, read_piece, write_pieces

_MOST_PARTITIONS = 32  # A step takes milliseconds on each, so more would only add scheduling.
_SAME_SAMPLE = 0.9  # The share of its images that must be the very same, for staged codebooks to serve.

Partitions = dict[str, lbg.Partition]


@dataclass(frozen=True)
class Sample:
    """The vectors of some images, held by the workers."""

    partitions: list[Delayed]
    specs: Mapping[str, CodebookSpec]
    #: Of the images' bytes.
    digests: list[int]
    staged: Location
    monitor: Monitor

    def codebooks(self) -> Codebooks:
        """A run that resumes takes its forerunner's, or none of the finished shards would fit."""
        digests, file = np.array(self.digests, np.uint64), io.BytesIO()
        with (
            contextlib.suppress(OSError, ValueError, EOFError, BadZipFile),
            np.load(io.BytesIO(self.staged.read())) as arrays,
        ):
            if np.isin(digests, arrays["digests"]).mean() >= _SAME_SAMPLE:
                return Codebooks({part: arrays[part] for part in self.specs}, len(arrays["digests"]))
        parts = distributed_lbg(self.partitions, self.specs, self.monitor)
        np.savez(file, allow_pickle=False, digests=digests, **parts)
        self.staged.write(file.getvalue())
        return Codebooks(parts, len(digests))

    def misfit(self, codebooks: Codebooks, fresh: Codebooks) -> float:
        """How many times the fresh ones' squared error the others have, in their worst part."""
        theirs, best = (_cells(self.partitions, one.parts) for one in (codebooks, fresh))
        # A level for each vector is what rounding alone may cost.
        return max(
            float(
                (theirs[part].errors + theirs[part].counts).sum()
                / max((cells.errors + cells.counts).sum(), 1)
            )
            for part, cells in best.items()
        )


@dataclass(frozen=True)
class _Drawn:
    pieces: list[Piece]
    digests: list[int]
    #: Why the first image that could not be used was not.
    problem: str


def draw_sample(
    entries: pa.Table,
    recipe: Recipe,
    reader: Reader,
    isolation: Isolation,
    space: Workspace,
    monitor: Monitor,
) -> Sample:
    """`entries` are those to learn from, in the order of their `_ticket`."""
    if not len(entries):
        raise SourceError("every image of the source has failed in its listing; nothing was published")
    specs, entries = (
        descriptor_of(recipe).codebook_specs(recipe),
        entries.append_column("_number", [np.arange(len(entries))]),
    )
    draw = partial(_draw_vectors, recipe=recipe, images=len(entries), reader=reader, space=space)
    groups = list(copies(entries.sort_by("_order"), -(-len(entries) // (4 * execution.thread_count()))))

    def stage(attempt: Attempt) -> list[_Drawn | None]:
        tasks = [
            execution.task(_sample, call=partial(attempt, uuid.uuid4().hex, draw, group)) for group in groups
        ]
        return execution.run(
            tasks, "Sampling", monitor, sizes=list(map(len, groups)), allow_deaths=bool(attempt.marks)
        )

    outcomes = zip(groups, isolation.run(stage, draw, lambda: entries[:PROBES], len(entries)), strict=True)
    drawn = [
        one for group, done in outcomes for one in ([done] if done else isolation.around_killers(draw, group))
    ]
    if not (pieces := [piece for one in drawn for piece in one.pieces]):
        example = drawn[0].problem if drawn else "they kill their workers"
        raise SourceError(
            f"none of the {len(entries):,} images tried can be used ({example}); nothing was published"
        )
    count = min(execution.thread_count(), len(pieces), _MOST_PARTITIONS)
    loads = (execution.task(_load, pieces=pieces[at::count], specs=specs, space=space) for at in range(count))
    staged = space.root / f"{space.shared}/{hashlib.sha256(f'{recipe} sample'.encode()).hexdigest()[:32]}.npz"
    return Sample(
        execution.persist(loads), specs, [digest for one in drawn for digest in one.digests], staged, monitor
    )


def _sample(call: Callable[[], _Drawn | None]) -> _Drawn | None:
    return call()


def distributed_lbg(
    partitions: Sequence[Delayed], specs: Mapping[str, CodebookSpec], monitor: Monitor
) -> dict[str, Vectors]:
    """Train all the codebooks in step, so that each round is one map and one tree reduction."""
    trainings = {part: lbg.train(spec) for part, spec in specs.items()}
    wanted, trained = {part: next(training) for part, training in trainings.items()}, {}
    with monitor.stage("Training codebooks", None) as advance:
        while wanted:
            for part, cells in _cells(partitions, dict(wanted)).items():
                try:
                    wanted[part] = trainings[part].send(cells)
                except StopIteration as finished:
                    trained[part] = finished.value
                    del wanted[part]
            advance(1)
    return {part: trained[part] for part in specs}


def _cells(partitions: Sequence[Delayed], codebooks: dict[str, Vectors]) -> dict[str, lbg.Cells]:
    mapped = [execution.task(_summarise, partition, codebooks=codebooks) for partition in partitions]
    return _combine(*execution.run(execution.tree_reduce(_combine, mapped, until=2)))


def _summarise(partitions: Partitions, codebooks: dict[str, Vectors]) -> dict[str, lbg.Cells]:
    return {part: lbg.summarise(partitions[part], codebook) for part, codebook in codebooks.items()}


def _combine(*summaries: dict[str, lbg.Cells]) -> dict[str, lbg.Cells]:
    return {part: lbg.combine([summary[part] for summary in summaries]) for part in summaries[0]}


def _draw_vectors(entries: pa.Table, recipe: Recipe, images: int, reader: Reader, space: Workspace) -> _Drawn:
    """Store an equal share of blocks from each image."""
    descriptor, rows, digests, problems = descriptor_of(recipe), [], [], []
    counts = {part: spec.budget // images for part, spec in descriptor.codebook_specs(recipe).items()}

    def draw(content: Content, entry: dict[str, Any]) -> None:
        try:
            if isinstance(content, ImageError):
                raise content
            vectors = descriptor.training_vectors(
                content, recipe, counts, np.random.default_rng(entry["_ticket"])
            )
        except (ImageError, MemoryError) as error:
            problems.append(f"{entry['id']}: {error}")
        else:
            digests.append(xxhash.xxh3_64_intdigest(content))
            drawn = {part: one.tobytes() for part, one in vectors.items()}
            rows.append({"id": entry["id"], "number": entry["_number"], **drawn})

    # `map` holds no image while it waits for the next.
    list(map(draw, reader.read(entries), entries.to_pylist()))
    tables = [pa.Table.from_pylist(rows)] if rows else []
    pieces = write_pieces(space.root, space.scratch_file(), tables, "id", durable=False)
    return _Drawn(pieces, digests, "".join(problems[:1]))


def _load(pieces: Sequence[Piece], specs: Mapping[str, CodebookSpec], space: Workspace) -> Partitions:
    table = pa.concat_tables(read_piece(space.root, piece) for piece in pieces)
    partitions = {}
    for part, spec in specs.items():
        images = [
            np.frombuffer(data, np.uint8).reshape(-1, spec.dimensions) for data in table[part].to_pylist()
        ]
        numbers = table["number"].to_numpy()
        serials = [
            number * spec.budget + np.arange(len(one)) for number, one in zip(numbers, images, strict=True)
        ]
        partitions[part] = lbg.Partition(np.concatenate(images), np.concatenate(serials))
    return partitions
