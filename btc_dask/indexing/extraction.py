"""The bag job: read, decode, encode and quantise each shard, and stage its outcome."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import dask.bag
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray
from toolz import partition_all

from btc_dask import execution
from btc_dask.allocator import call_tidily
from btc_dask.errors import BadIndexError, HostDownError, ImageError, UnavailableImageError
from btc_dask.features.codebooks import Codebooks
from btc_dask.features.extract import extractor_for
from btc_dask.features.recipe import Recipe
from btc_dask.images.formats import format_of
from btc_dask.indexing.isolation import run_isolating
from btc_dask.indexing.previous import DIGEST
from btc_dask.indexing.shards import Shard
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor, Within
from btc_dask.redaction import redact
from btc_dask.sources.entries import Kind
from btc_dask.sources.reading import Content, Reader
from btc_dask.storage import Location, is_web_url
from btc_dask.store.pieces import Piece, concatenate, from_parquet, read_piece, to_parquet

#: What became of a pending entry: new `_features`, a `_row` to copy, a `_reason`, or none of
#: them for a file that turned out to be no image.
OUTCOME = pa.schema(
    {
        "id": pa.string(),
        "_digest": DIGEST,
        "_features": pa.binary(),
        "_row": pa.int64(),
        "_reason": pa.string(),
        "_retry": pa.bool_(),
        "_host_down": pa.bool_(),
    }
)
_SHARDS_AT_ONCE = 10_000  # Keeps each task graph small.


@dataclass(frozen=True)
class Extraction:
    """All that a shard's task needs besides the shard."""

    recipe: Recipe
    codebooks: Codebooks
    canary: str
    #: Whether the last version's rows still hold, and those of them that may be copied.
    reuse: bool
    orphans: tuple[Piece, ...]
    reader: Reader
    space: Workspace

    def staged_path(self, shard: Shard) -> str:
        """Named for all that decides its content. The folder stands for the version being updated."""
        key = f"{self.recipe} {self.codebooks.digest} {self.canary} {self.reader.origin} {shard.content}"
        key += " copying" * self.reuse  # Such an outcome is no use to a run that decodes all.
        return f"{self.space.shared}/{hashlib.sha256(key.encode()).hexdigest()[:32]}.parquet"


@dataclass(frozen=True)
class Staged:
    path: str
    rows: int
    decoded: int


@dataclass(frozen=True)
class Extracted:
    outcomes: list[Piece]
    #: Images that this run decoded; not those of a killed run's shards.
    decoded: int


def extract(shards: Sequence[Shard], job: Extraction, monitor: Monitor) -> Extracted:
    space = job.space
    finished = {f"{space.shared}/{name}" for name in (space.root / space.shared).names()}
    staged: list[Staged] = []
    with monitor.stage("Indexing", sum(shard.entries.rows for shard in shards)) as advance:
        for wave in partition_all(_SHARDS_AT_ONCE, shards):
            work = [_Work(shard, job.staged_path(shard) in finished) for shard in wave]
            bag = dask.bag.from_sequence(work, partition_size=1).map(_index_shard, execution.constant(job))
            sizes = [shard.entries.rows for shard in wave]
            results = execution.run(
                bag.to_delayed(),
                "",
                Within(advance),
                sizes=sizes,
                allow_deaths=True,
                waiting=job.reader.is_remote,
            )
            for shard, result in zip(wave, results, strict=True):
                staged.append(result[0] if result else _stage_around_killers(shard, job, monitor))
    return Extracted(_sort_by_id(staged, space, monitor), sum(one.decoded for one in staged))


@dataclass(frozen=True)
class _Work:
    shard: Shard
    is_staged: bool


def _index_shard(work: _Work, job: Extraction) -> Staged:
    return call_tidily(_stage, work, job)


def _stage(work: _Work, job: Extraction) -> Staged:
    shard, root = work.shard, job.space.root
    earlier = _read_staged(root / job.staged_path(shard)) if work.is_staged else OUTCOME.empty_table()
    entries = read_piece(root, shard.entries)
    fresh = _outcomes(entries.filter(pc.invert(pc.is_in(entries["id"], earlier["id"].combine_chunks()))), job)
    return _store(shard, earlier, fresh, job)


def _read_staged(location: Location) -> pa.Table:
    """What a killed run finished, less the failures that are worth another try."""
    try:
        outcomes = from_parquet(location.read())
    except (OSError, pa.ArrowException):  # A shard counts only if it is whole.
        return OUTCOME.empty_table()
    return outcomes.filter(pc.invert(outcomes["_retry"].fill_null(False)))


def _store(shard: Shard, earlier: pa.Table, fresh: pa.Table, job: Extraction) -> Staged:
    path = job.staged_path(shard)
    (job.space.root / path).write(to_parquet(concatenate([earlier, fresh])), durable=False)
    return Staged(path, shard.entries.rows, len(fresh) - fresh["_features"].null_count)


def _stage_around_killers(shard: Shard, job: Extraction, monitor: Monitor) -> Staged:
    entries = read_piece(job.space.root, shard.entries)
    results = run_isolating(partial(_outcomes, job=job), entries, monitor)
    killer = {"_reason": "decoding it kills the worker, perhaps for lack of memory", "_retry": True}
    outcomes = [
        pa.Table.from_pylist([{"id": one, **killer}], OUTCOME) if result is None else result
        for one, result in zip(entries["id"].to_pylist(), results, strict=True)
    ]
    return _store(shard, OUTCOME.empty_table(), concatenate(outcomes), job)


def _outcomes(entries: pa.Table, job: Extraction) -> pa.Table:
    extractor = extractor_for(job.recipe, job.codebooks, job.canary)
    digests, rows = _orphans(job.space.root, job.orphans)

    def outcome(content: Content, kind: int) -> dict[str, Any]:
        if isinstance(content, ImageError):
            raise content
        if kind == Kind.UNSURE and not format_of(content):
            return {}
        digest = xxhash.xxh3_128_digest(content)
        if (
            len(rows)
            and (at := digests.searchsorted(digest)) < len(rows)
            and digests[at : at + 1].tobytes() == digest
        ):
            return {"_digest": digest, "_row": rows[at]}
        return {"_digest": digest, "_features": extractor(content).tobytes()}

    found = []
    columns = (entries[name].to_pylist() for name in ("id", "_kind", "_file"))
    for one, kind, file, content in zip(*columns, job.reader.read(entries), strict=True):
        try:
            found.append({"id": one, **outcome(content, kind)})
        except ImageError as error:
            failure = {
                "_reason": redact(str(error)),
                # A URL's text does not change when a maintenance page gives way to the image.
                "_retry": isinstance(error, UnavailableImageError) or is_web_url(file),
                "_host_down": isinstance(error, HostDownError),
            }
            found.append({"id": one, **({} if kind == Kind.UNSURE and error is content else failure)})
        except MemoryError:
            found.append({"id": one, "_reason": "there is not enough memory to decode it", "_retry": True})
    return pa.Table.from_pylist(found, OUTCOME)


@lru_cache(maxsize=1)
def _orphans(root: Location, pieces: tuple[Piece, ...]) -> tuple[NDArray[np.bytes_], NDArray[np.int64]]:
    """Sorted digests, and their rows in the last version. Read once in each process."""
    digests, rows = [np.empty(0, f"S{DIGEST.byte_width}")], [np.empty(0, np.int64)]
    for piece in pieces:
        table = read_piece(root, piece, ["_digest", "_row"])
        digests.append(np.array(table["_digest"].to_pylist(), digests[0].dtype))
        rows.append(table["_row"].to_numpy())
    unique, first = np.unique(np.concatenate(digests), return_index=True)
    return unique, np.concatenate(rows)[first]


def _sort_by_id(staged: Sequence[Staged], space: Workspace, monitor: Monitor) -> list[Piece]:
    """Shards follow the files. Sorting batches of them lets the next stage read by id, in few requests."""
    batch_numbers = np.cumsum([one.rows for one in staged]) // space.chunk_rows
    batches: dict[int, list[str]] = {}
    for number, one in zip(batch_numbers.tolist(), staged, strict=True):
        batches.setdefault(number, []).append(one.path)
    calls = ({"paths": paths} for paths in batches.values())
    return list(chain.from_iterable(execution.run_each(_sort_batch, calls, "Sorting", monitor, space=space)))


def _sort_batch(paths: Sequence[str], space: Workspace) -> list[Piece]:
    try:
        with ThreadPoolExecutor(8) as pool:
            tables = list(pool.map(lambda path: from_parquet((space.root / path).read()), paths))
    except (OSError, pa.ArrowException) as error:
        raise BadIndexError(f"a staged shard was lost during the run ({error}); run the job again") from None
    return space.spill(concatenate(tables), "id")
