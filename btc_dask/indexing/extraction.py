"""The bag job: read, decode, encode and quantise each shard, and stage its outcome."""

import hashlib
from collections.abc import Mapping, Sequence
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
from btc_dask.errors import BadIndexError, HostDownError, ImageError, UnavailableImageError
from btc_dask.features.codebooks import Codebooks
from btc_dask.features.extract import extractor_for
from btc_dask.features.recipe import Recipe
from btc_dask.images.formats import format_of
from btc_dask.indexing.isolation import KILLS, PROBES, Attempt, Isolation
from btc_dask.indexing.previous import DIGEST
from btc_dask.indexing.shards import Shard
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor, Within
from btc_dask.redaction import redact
from btc_dask.sampling import tickets, winners
from btc_dask.sources.entries import Kind, with_column
from btc_dask.sources.read_ahead import Content, Fetched
from btc_dask.sources.reading import Reader
from btc_dask.storage import Location
from btc_dask.store.pieces import Piece, concatenate, from_parquet, read_piece, to_parquet
from btc_dask.urls import is_web_url

#: What became of a pending entry: new `_features`, a `_row` to copy, a `_reason`, only `_validators` if a
#: web server confirmed it, or none of them for a file that turned out to be no image.
OUTCOME = pa.schema(
    {
        "id": pa.string(),
        "_digest": DIGEST,
        "_features": pa.binary(),
        "_row": pa.int64(),
        "_reason": pa.string(),
        "_retry": pa.bool_(),
        "_host_down": pa.bool_(),
        "_validators": pa.string(),
        "_run": pa.string(),  # That last saw the image.
        "_decoded": pa.bool_(),  # By that run.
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

    def staged_name(self, shard: Shard) -> str:
        """For all that decides its content. Its folder stands for the version being updated."""
        key = f"{self.recipe} {self.codebooks.digest} {self.canary} {self.reader.origin} {shard.content}"
        key += " copying" * self.reuse  # Such an outcome is no use to a run that decodes all.
        return hashlib.sha256(key.encode()).hexdigest()[:32]

    def staged_path(self, shard: Shard) -> str:
        return f"{self.space.shared}/{self.staged_name(shard)}.parquet"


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


def extract(shards: Sequence[Shard], job: Extraction, isolation: Isolation, monitor: Monitor) -> Extracted:
    space, images = job.space, sum(shard.entries.rows for shard in shards)

    def stage(attempt: Attempt) -> list[Staged | None]:
        finished, results = {f"{space.shared}/{name}" for name in (space.root / space.shared).names()}, []
        with monitor.stage("Indexing", images) as advance:
            for wave in partition_all(_SHARDS_AT_ONCE, shards):
                work = [_Work(shard, job.staged_path(shard) in finished) for shard in wave]
                bag = dask.bag.from_sequence(work, partition_size=1)
                tasks = bag.map(_index_shard, execution.constant((job, attempt))).to_delayed()
                rules = {"allow_deaths": bool(attempt.marks), "waiting": job.reader.is_remote}
                sizes = [shard.entries.rows for shard in wave]
                results += execution.run(tasks, "", Within(advance), sizes=sizes, **rules)  # type: ignore[arg-type]
        return [result and result[0] for result in results]

    def probes() -> pa.Table:
        spread = concatenate(
            read_piece(space.root, one.entries) for one in shards[:: len(shards) // PROBES or 1]
        )
        return spread.take(winners(tickets(spread["id"], 0), PROBES))

    results = isolation.run(stage, partial(_outcomes, job=job), probes, images)
    staged = [
        one or _stage_around_killers(shard, job, isolation)
        for shard, one in zip(shards, results, strict=True)
    ]
    return Extracted(_sort_by_id(staged, space, monitor), sum(one.decoded for one in staged))


@dataclass(frozen=True)
class _Work:
    shard: Shard
    is_staged: bool


def _index_shard(work: _Work, shared: tuple[Extraction, Attempt]) -> Staged | None:
    job, attempt = shared
    return attempt(job.staged_name(work.shard), _stage, work, job)


def _stage(work: _Work, job: Extraction) -> Staged:
    shard, root = work.shard, job.space.root
    earlier = _read_staged(root / job.staged_path(shard)) if work.is_staged else OUTCOME.empty_table()
    entries = read_piece(root, shard.entries)
    # What a web server gave then may have been replaced since, so it is asked whether that still holds.
    is_final = pc.or_kleene(earlier["_validators"].is_null(), pc.equal(earlier["_run"], job.space.run))
    doubted = earlier.filter(pc.and_not(earlier["_digest"].is_valid(), is_final))
    earlier = earlier.filter(is_final)
    entries = entries.filter(pc.invert(pc.is_in(entries["id"], earlier["id"].combine_chunks())))
    validators = doubted["_validators"].take(pc.index_in(entries["id"], doubted["id"]))
    entries = with_column(entries, "_validators", pc.coalesce(validators, entries["_validators"]))
    return _store(
        shard, [earlier, _outcomes(entries, job, {one["id"]: one for one in doubted.to_pylist()})], job
    )


def _read_staged(location: Location) -> pa.Table:
    """What a killed run finished, less the failures that are worth another try."""
    try:
        outcomes = concatenate([OUTCOME.empty_table(), from_parquet(location.read())])
    except (OSError, pa.ArrowException):  # A shard counts only if it is whole.
        return OUTCOME.empty_table()
    return outcomes.filter(pc.invert(outcomes["_retry"].fill_null(False)))


def _store(shard: Shard, parts: Sequence[pa.Table], job: Extraction) -> Staged:
    path, outcomes = job.staged_path(shard), concatenate(parts)
    (job.space.root / path).write(to_parquet(outcomes), durable=False)
    is_ours = pc.and_(pc.equal(outcomes["_run"], job.space.run), outcomes["_decoded"])
    return Staged(path, shard.entries.rows, pc.sum(is_ours).as_py() or 0)


def _stage_around_killers(shard: Shard, job: Extraction, isolation: Isolation) -> Staged:
    entries = read_piece(job.space.root, shard.entries)
    outcomes = isolation.around_killers(partial(_outcomes, job=job), entries)
    killers = isolation.killers.intersection(entries["id"].to_pylist())
    failures = pa.Table.from_pylist(
        [{"id": one, "_reason": KILLS, "_retry": True} for one in killers], OUTCOME
    )
    return _store(shard, [*outcomes, failures], job)


def _outcomes(
    entries: pa.Table, job: Extraction, staged: Mapping[str, dict[str, Any]] | None = None
) -> pa.Table:
    """`staged` are an earlier run's outcomes, whose validators the entries carry."""
    extractor = extractor_for(job.recipe, job.codebooks, job.canary)
    digests, rows = _orphans(job.space.root, job.orphans)

    def outcome(content: Content | None, kind: int, earlier: dict[str, Any]) -> dict[str, Any]:
        if isinstance(content, ImageError):
            raise content
        if content is None:
            return earlier
        if kind == Kind.UNSURE and not format_of(content):
            return {}
        digest = xxhash.xxh3_128_digest(content)
        if earlier.get("_digest") == digest:
            return earlier
        if (
            len(rows)
            and (at := digests.searchsorted(digest)) < len(rows)
            and digests[at : at + 1].tobytes() == digest
        ):
            return {"_digest": digest, "_row": rows[at]}
        return {"_digest": digest, "_features": extractor(content).tobytes(), "_decoded": True}

    def row(fetched: Fetched, one: str, kind: int, file: str) -> dict[str, Any]:
        content, validators = fetched
        try:
            earlier = {**staged[one], "_decoded": False} if staged and one in staged else {}
            return {
                **outcome(content, kind, earlier),
                "id": one,
                "_validators": validators,
                "_run": job.space.run,
            }
        except ImageError as error:
            failure = {
                "_reason": redact(str(error)),
                # A URL's text does not change when a broken image gives way to a good one.
                "_retry": isinstance(error, UnavailableImageError) or is_web_url(file) or bool(validators),
                "_host_down": isinstance(error, HostDownError),
            }
            return {"id": one, **({} if kind == Kind.UNSURE and error is content else failure)}
        except MemoryError:
            return {"id": one, "_reason": "there is not enough memory to decode it", "_retry": True}

    # `map` holds no image while it waits for the next. The reader comes first, so that it runs to its end.
    columns = (entries[name].to_pylist() for name in ("id", "_kind", "_file"))
    return pa.Table.from_pylist(list(map(row, job.reader.fetch(entries), *columns)), OUTCOME)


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
