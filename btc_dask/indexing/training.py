"""Distributed LBG. The sampled vectors stay on the workers; only sums and codewords travel."""

import contextlib
import hashlib
import io
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from btc_dask import execution
from btc_dask.errors import ImageError, SourceError
from btc_dask.features.codebooks import Codebooks, CodebookSpec
from btc_dask.features.extract import descriptor_of
from btc_dask.features.recipe import Recipe
from btc_dask.features.vq import Vectors
from btc_dask.indexing import lbg
from btc_dask.indexing.isolation import run_isolating
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources.reading import Reader
from btc_dask.store.pieces import Piece, copies, read_piece, write_pieces

_MOST_PARTITIONS = 32  # A step takes milliseconds on each, so more would only add scheduling.

Partitions = dict[str, lbg.Partition]


def staged_or_trained(
    sample: pa.Table, recipe: Recipe, reader: Reader, limit: int | None, space: Workspace, monitor: Monitor
) -> Codebooks:
    """A run that resumes takes its forerunner's codebooks, or none of the finished shards would fit."""
    key = hashlib.sha256(f"{recipe} {reader.origin} {limit}".encode()).hexdigest()[:32]
    staged, ids = space.root / f"{space.shared}/{key}.npz", sample["id"].to_pylist()
    with contextlib.suppress(FileNotFoundError), np.load(io.BytesIO(staged.read())) as arrays:
        if 2 * np.isin(ids, arrays["ids"]).sum() > len(ids):  # The source is still much the same.
            return Codebooks({part: arrays[part] for part in arrays if part != "ids"}, len(arrays["ids"]))
    codebooks, file = train_codebooks(sample, recipe, reader, space, monitor), io.BytesIO()
    np.savez(file, allow_pickle=False, ids=ids, **codebooks.parts)
    staged.write(file.getvalue())
    return codebooks


def train_codebooks(
    sample: pa.Table, recipe: Recipe, reader: Reader, space: Workspace, monitor: Monitor
) -> Codebooks:
    """`sample` holds the entries to learn from, each with its `_ticket`."""
    if not len(sample):
        raise SourceError("every image of the source has failed in its listing; nothing was published")
    specs = descriptor_of(recipe).codebook_specs(recipe)
    sample = sample.append_column("_number", [np.arange(len(sample))]).sort_by("_order")
    draw = partial(_draw_vectors, recipe=recipe, images=len(sample), reader=reader, space=space)
    groups = list(copies(sample, -(-len(sample) // (4 * execution.thread_count()))))
    tasks = [execution.task(draw, entries=group) for group in groups]
    outcomes = execution.run(tasks, "Sampling", monitor, sizes=list(map(len, groups)), allow_deaths=True)
    for group in [group for group, outcome in zip(groups, outcomes, strict=True) if outcome is None]:
        outcomes += run_isolating(draw, group, monitor)
    drawn = [outcome for outcome in outcomes if isinstance(outcome, Piece)]
    if not drawn:
        example = next(filter(None, outcomes), "they kill their workers")
        raise SourceError(
            f"none of the {len(sample):,} images tried can be used ({example}); nothing was published"
        )
    count = min(execution.thread_count(), len(drawn), _MOST_PARTITIONS)
    loads = (execution.task(_load, pieces=drawn[at::count], specs=specs, space=space) for at in range(count))
    return Codebooks(distributed_lbg(execution.persist(loads), specs, monitor), len(sample))


def distributed_lbg(
    partitions: Sequence[Delayed], specs: Mapping[str, CodebookSpec], monitor: Monitor
) -> dict[str, Vectors]:
    """Train all the codebooks in step, so that each round is one map and one tree reduction."""
    trainings = {part: lbg.train(spec) for part, spec in specs.items()}
    wanted, trained = {part: next(training) for part, training in trainings.items()}, {}
    with monitor.stage("Training codebooks", None) as advance:
        while wanted:
            mapped = [
                execution.task(_summarise, partition, codebooks=dict(wanted)) for partition in partitions
            ]
            for part, cells in _combine(
                *execution.run(execution.tree_reduce(_combine, mapped, until=2))
            ).items():
                try:
                    wanted[part] = trainings[part].send(cells)
                except StopIteration as finished:
                    trained[part] = finished.value
                    del wanted[part]
            advance(1)
    return {part: trained[part] for part in specs}


def _summarise(partitions: Partitions, codebooks: dict[str, Vectors]) -> dict[str, lbg.Cells]:
    return {part: lbg.summarise(partitions[part], codebook) for part, codebook in codebooks.items()}


def _combine(*summaries: dict[str, lbg.Cells]) -> dict[str, lbg.Cells]:
    return {part: lbg.combine([summary[part] for summary in summaries]) for part in summaries[0]}


def _draw_vectors(
    entries: pa.Table, recipe: Recipe, images: int, reader: Reader, space: Workspace
) -> Piece | str:
    """Store an equal share of blocks from each image. If none can be used, say why instead."""
    descriptor, rows, problem = descriptor_of(recipe), [], ""
    counts = {part: spec.budget // images for part, spec in descriptor.codebook_specs(recipe).items()}
    for entry, content in zip(entries.to_pylist(), reader.read(entries), strict=True):
        try:
            if isinstance(content, ImageError):
                raise content
            random = np.random.default_rng(entry["_ticket"])
            vectors = descriptor.training_vectors(content, recipe, counts, random)
        except ImageError as error:
            problem = problem or f"{entry['id']}: {error}"
            continue
        rows.append(
            {
                "id": entry["id"],
                "number": entry["_number"],
                **{part: one.tobytes() for part, one in vectors.items()},
            }
        )
    if not rows:
        return problem
    return write_pieces(space.root, space.scratch_file(), [pa.Table.from_pylist(rows)], "id", durable=False)[
        0
    ]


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
