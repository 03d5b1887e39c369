"""Distributed LBG. The sampled vectors stay on the workers; only sums and codewords travel."""

import contextlib
import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import xxhash
from dask.delayed import Delayed

from btc_dask.errors import ImageError, SourceError
from btc_dask.indexing.bisection import PROBES, Attempt, Bisection
from btc_dask.indexing.workspace import Workspace
from btc_dask.kernels import kmeans
from btc_dask.kernels.vq import Vectors
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.recipe import CodebookSpec, Recipe
from btc_dask.runtime import execution, monitor
from btc_dask.runtime.results import summed
from btc_dask.sources.read_ahead import Fetched
from btc_dask.sources.reading import Reader
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, copies, read_piece, write_pieces

_MOST_PARTITIONS = 32  # A step takes milliseconds on each, so more would only add scheduling.
_SAME_SAMPLE = 0.9  # The share of its images that must be the very same, for staged codebooks to serve.

Partitions = dict[str, kmeans.Points]


@dataclass(frozen=True)
class TrainingSet:
    """The vectors of some images, held by the workers."""

    partitions: list[Delayed]
    specs: Mapping[str, CodebookSpec]
    #: Of the images' bytes.
    digests: list[int]
    staged: Location

    def codebooks(self) -> Codebooks:
        """A run that resumes takes its forerunner's, or none of the finished shards would fit."""
        digests, file = np.array(self.digests, np.uint64), io.BytesIO()
        with (
            contextlib.suppress(OSError, ValueError, EOFError, BadZipFile),
            np.load(io.BytesIO(self.staged.read())) as arrays,
        ):
            if np.isin(digests, arrays["digests"]).mean() >= _SAME_SAMPLE:
                return Codebooks({part: arrays[part] for part in self.specs}, len(arrays["digests"]))
        parts = distributed_lbg(self.partitions, self.specs)
        np.savez(file, allow_pickle=False, digests=digests, **parts)
        self.staged.write(file.getvalue())
        return Codebooks(parts, len(digests))

    def misfit(self, codebooks: Codebooks, fresh: Codebooks) -> float:
        """How many times the fresh ones' squared error the others have, in their worst part."""
        # A level for each vector is what rounding alone may cost.
        theirs, best = (
            np.array(
                [(one.errors + one.counts).sum() for one in _cells(self.partitions, books.parts).values()]
            )
            for books in (codebooks, fresh)
        )
        return float((theirs / best.clip(min=1)).max())


@dataclass(frozen=True)
class _Vectors:
    pieces: list[Piece]
    digests: list[int]
    #: Why the first image that could not be used was not.
    problems: list[str]


def draw_sample(
    entries: pa.Table, recipe: Recipe, reader: Reader, bisection: Bisection, space: Workspace
) -> TrainingSet:
    """`entries` are those to learn from, in the order of their `_ticket`."""
    if not len(entries):
        raise SourceError("every image of the source has failed in its listing; nothing was published")
    specs, entries = recipe.codebook_specs, entries.append_column("_number", [np.arange(len(entries))])
    draw = partial(_draw_vectors, recipe=recipe, images=len(entries), reader=reader, space=space)
    groups = list(copies(entries.sort_by("_order"), -(-len(entries) // (4 * execution.thread_count()))))

    def stage(attempt: Attempt) -> list[_Vectors | None]:
        tasks = [attempt.task(draw, group) for group in groups]
        return execution.run(
            tasks, "Sampling", sizes=list(map(len, groups)), allow_deaths=bool(attempt.marks)
        )

    outcomes = zip(groups, bisection.run(stage, draw, lambda: entries[:PROBES], len(entries)), strict=True)
    found = (
        one for group, done in outcomes for one in ([done] if done else bisection.around_killers(draw, group))
    )
    drawn = summed([_Vectors([], [], []), *found])
    if not (pieces := drawn.pieces):
        example = drawn.problems[0] if drawn.problems else "they kill their workers"
        raise SourceError(
            f"none of the {len(entries):,} images tried can be used ({example}); nothing was published"
        )
    count = min(execution.thread_count(), len(pieces), _MOST_PARTITIONS)
    loads = (execution.task(_load, pieces=pieces[at::count], specs=specs, space=space) for at in range(count))
    staged = space.root / space.staged_codebooks(hashlib.sha256(f"{recipe} sample".encode()).hexdigest()[:32])
    return TrainingSet(execution.persist(loads), specs, drawn.digests, staged)


def distributed_lbg(partitions: Sequence[Delayed], specs: Mapping[str, CodebookSpec]) -> dict[str, Vectors]:
    """Train all the codebooks in step, so that each round is one map and one tree reduction."""
    trainings = {part: kmeans.lbg(spec.words, spec.dimensions, spec.binary) for part, spec in specs.items()}
    wanted, trained = {part: next(training) for part, training in trainings.items()}, {}
    with monitor.current().stage("Training codebooks", None) as advance:
        while wanted:
            for part, cells in _cells(partitions, dict(wanted)).items():
                try:
                    wanted[part] = trainings[part].send(cells)
                except StopIteration as finished:
                    trained[part] = finished.value
                    del wanted[part]
            advance(1)
    return {part: trained[part] for part in specs}


def _cells(partitions: Sequence[Delayed], codebooks: dict[str, Vectors]) -> dict[str, kmeans.Clusters]:
    mapped = [execution.task(_summarise, partition, codebooks=codebooks) for partition in partitions]
    return _combine(*execution.run(execution.tree_reduce(_combine, mapped, until=2)))


def _summarise(partitions: Partitions, codebooks: dict[str, Vectors]) -> dict[str, kmeans.Clusters]:
    return {part: kmeans.summarise(partitions[part], codebook) for part, codebook in codebooks.items()}


def _combine(*summaries: dict[str, kmeans.Clusters]) -> dict[str, kmeans.Clusters]:
    return {part: kmeans.combine([summary[part] for summary in summaries]) for part in summaries[0]}


def _draw_vectors(
    entries: pa.Table, recipe: Recipe, images: int, reader: Reader, space: Workspace
) -> _Vectors:
    """Store an equal share of blocks from each image."""
    rows, digests, problems = [], [], []
    counts = {part: spec.budget // images for part, spec in recipe.codebook_specs.items()}
    listed = entries.select(["id", "_number", "_ticket"]).to_pylist()

    def use(at: int, fetched: Fetched) -> None:
        entry, content = listed[at], cast(bytes, fetched.content)
        vectors = recipe.training_vectors(content, counts, np.random.default_rng(entry.pop("_ticket")))
        digests.append(xxhash.xxh3_64_intdigest(content))
        rows.append(entry | {part: one.tobytes() for part, one in vectors.items()})

    def skip(at: int, error: ImageError) -> None:
        problems.append(f"{listed[at]['id']}: {error}")

    list(reader.map(entries.drop_columns("_validators"), use, skip))
    tables = [pa.Table.from_pylist(rows)] if rows else []
    pieces = write_pieces(space.root, space.scratch_file(), tables, "id", durable=False)
    return _Vectors(pieces, digests, problems[:1])


def _load(pieces: Sequence[Piece], specs: Mapping[str, CodebookSpec], space: Workspace) -> Partitions:
    table = pa.concat_tables(read_piece(space.root, piece) for piece in pieces)
    partitions = {}
    for part, spec in specs.items():
        images = [
            np.frombuffer(data, np.uint8).reshape(-1, spec.dimensions) for data in table[part].to_pylist()
        ]
        numbers = table["_number"].to_numpy()
        serials = [
            number * spec.budget + np.arange(len(one)) for number, one in zip(numbers, images, strict=True)
        ]
        partitions[part] = kmeans.Points(np.concatenate(images), np.concatenate(serials))
    return partitions
