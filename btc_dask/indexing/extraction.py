"""The bag job: read, decode, encode and quantise each shard, and stage its outcome."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, cast

import dask.bag
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray
from toolz import partition_all

from btc_dask.errors import BadIndexError, HostDownError, ImageError, NoImageError, UnavailableImageError
from btc_dask.indexing.actions import Action, is_any
from btc_dask.indexing.bisection import KILLS, PROBES, Attempt, Bisection
from btc_dask.indexing.previous import DIGEST
from btc_dask.indexing.sharding import Shard
from btc_dask.indexing.workspace import Workspace
from btc_dask.kernels.sampling import tickets, winners
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.extract import extractor_for
from btc_dask.recipes.recipe import Recipe
from btc_dask.runtime import execution, monitor
from btc_dask.runtime.results import summed
from btc_dask.sources.read_ahead import Fetched
from btc_dask.sources.reading import Reader
from btc_dask.storage.columns import by_id, count, with_columns
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, from_parquet, read_piece, to_parquet
from btc_dask.storage.redaction import redact
from btc_dask.storage.urls import is_web_url

#: What became of an entry that was to be read.
OUTCOME = pa.schema(
    {
        "id": pa.string(),
        "_action": pa.int8(),
        "_digest": DIGEST,
        "_features": pa.binary(),
        "_row": pa.int64(),
        "_reason": pa.string(),
        "_validators": pa.string(),
        "_run": pa.string(),  # That last saw the image.
        "_decoded": pa.bool_(),  # By that run.
    }
)
_ACTIONS = {NoImageError: Action.IGNORE, HostDownError: Action.HOLD}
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
        return self.space.staged_shard(self.staged_name(shard))


@dataclass(frozen=True)
class Staged:
    path: str
    rows: int
    decoded: int


def extract(shards: Sequence[Shard], job: Extraction, bisection: Bisection) -> tuple[list[Piece], int]:
    """The outcomes, sorted by id, and how many images this run decoded, unlike a killed one before it."""
    space, images = job.space, sum(shard.entries.rows for shard in shards)

    def stage(attempt: Attempt) -> list[Staged | None]:
        finished, results = {f"{space.shared}/{name}" for name in (space.root / space.shared).names()}, []
        with monitor.current().stage("Indexing", images) as advance:
            for wave in partition_all(_SHARDS_AT_ONCE, shards):
                work = [(shard, job.staged_path(shard) in finished) for shard in wave]
                bag = dask.bag.from_sequence(work, partition_size=1)
                tasks = bag.starmap(_index_shard, shared=execution.constant((job, attempt))).to_delayed()
                rules = {"allow_deaths": bool(attempt.marks), "waiting": job.reader.is_remote}
                sizes = [shard.entries.rows for shard in wave]
                results += execution.run(tasks, advance, sizes=sizes, **rules)  # type: ignore[arg-type]
        return [result and result[0] for result in results]

    def probes() -> pa.Table:
        spread = concatenate(
            read_piece(space.root, one.entries) for one in shards[:: len(shards) // PROBES or 1]
        )
        return spread.take(winners(tickets(spread["id"], 0), PROBES))

    results = bisection.run(stage, partial(_outcomes, job=job), probes, images)
    staged = [
        one or _stage_around_killers(shard, job, bisection)
        for shard, one in zip(shards, results, strict=True)
    ]
    return _sort_by_id(staged, space), sum(one.decoded for one in staged)


def _index_shard(shard: Shard, is_staged: bool, shared: tuple[Extraction, Attempt]) -> Staged | None:
    job, attempt = shared
    return attempt.call(job.staged_name(shard), _stage, shard, is_staged, job)


def _stage(shard: Shard, is_staged: bool, job: Extraction) -> Staged:
    root = job.space.root
    earlier = _read_staged(root / job.staged_path(shard)) if is_staged else OUTCOME.empty_table()
    entries = read_piece(root, shard.entries)
    # What a web server gave then may have been replaced since, so it is asked whether that still holds.
    is_final = pc.or_kleene(earlier["_validators"].is_null(), pc.equal(earlier["_run"], job.space.run))
    doubted = earlier.filter(pc.and_not(earlier["_digest"].is_valid(), is_final))
    earlier = earlier.filter(is_final)
    entries = entries.filter(pc.invert(pc.is_in(entries["id"], earlier["id"].combine_chunks())))
    validators = by_id(doubted, entries)["_validators"]
    entries = with_columns(entries, {"_validators": pc.coalesce(validators, entries["_validators"])})
    return _store(
        shard, [earlier, _outcomes(entries, job, {one["id"]: one for one in doubted.to_pylist()})], job
    )


def _read_staged(location: Location) -> pa.Table:
    """What a killed run finished, less the failures that are worth another try."""
    try:
        outcomes = concatenate([OUTCOME.empty_table(), from_parquet(location.read())])
    except OSError, pa.ArrowException:  # A shard counts only if it is whole.
        return OUTCOME.empty_table()
    return outcomes.filter(pc.invert(is_any(outcomes["_action"], Action.RETRY, Action.HOLD)))


def _store(shard: Shard, parts: Sequence[pa.Table], job: Extraction) -> Staged:
    path, outcomes = job.staged_path(shard), concatenate(parts)
    (job.space.root / path).write(to_parquet(outcomes), durable=False)
    is_ours = pc.and_(pc.equal(outcomes["_run"], job.space.run), outcomes["_decoded"])
    return Staged(path, shard.entries.rows, count(is_ours))


def _stage_around_killers(shard: Shard, job: Extraction, bisection: Bisection) -> Staged:
    entries = read_piece(job.space.root, shard.entries)
    outcomes = bisection.around_killers(partial(_outcomes, job=job), entries)
    killers = bisection.killers.intersection(entries["id"].to_pylist())
    failures = pa.Table.from_pylist(
        [{"id": one, "_reason": KILLS, "_action": Action.RETRY} for one in killers], OUTCOME
    )
    return _store(shard, [*outcomes, failures], job)


def _outcomes(
    entries: pa.Table, job: Extraction, staged: Mapping[str, dict[str, Any]] | None = None
) -> pa.Table:
    """`staged` are an earlier run's outcomes, whose validators the entries carry."""
    extractor = extractor_for(job.recipe, job.codebooks, job.canary)
    digests, rows = _orphans(job.space.root, job.orphans)

    ids, files, asked = (entries[name].to_pylist() for name in ("id", "_file", "_validators"))

    def outcome(content: bytes | None, earlier: dict[str, Any] | None) -> dict[str, Any]:
        if content is None:  # A web server has confirmed it.
            return earlier | {"_decoded": False} if earlier else {"_action": Action.KEEP}
        digest = xxhash.xxh3_128_digest(content)
        if earlier and earlier["_digest"] == digest:
            return earlier | {"_decoded": False}
        if len(rows) and digests[(at := digests.searchsorted(digest)) : at + 1].tobytes() == digest:
            return {"_action": Action.COPY, "_digest": digest, "_row": rows[at]}
        features = extractor(content).tobytes()
        return {"_action": Action.WRITE, "_digest": digest, "_features": features, "_decoded": True}

    def use(at: int, fetched: Fetched) -> dict[str, Any]:
        found = outcome(cast(bytes | None, fetched.content), staged.get(ids[at]) if staged else None)
        return found | {"id": ids[at], "_validators": fetched.validators, "_run": job.space.run}

    def skip(at: int, error: ImageError) -> dict[str, Any]:
        # A URL's text does not change when a broken image gives way to a good one.
        may_pass = isinstance(error, UnavailableImageError) or is_web_url(files[at]) or asked[at] is not None
        action = _ACTIONS.get(type(error), Action.RETRY if may_pass else Action.FAIL)
        return {"id": ids[at], "_action": action, "_reason": redact(str(error))}

    return pa.Table.from_pylist(list(job.reader.map(entries, use, skip)), OUTCOME)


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


def _sort_by_id(staged: Sequence[Staged], space: Workspace) -> list[Piece]:
    """Shards follow the files. Sorting batches of them lets the next stage read by id, in few requests."""
    batch_numbers = np.cumsum([one.rows for one in staged]) // space.chunk_rows
    batches: dict[int, list[str]] = {}
    for number, one in zip(batch_numbers.tolist(), staged, strict=True):
        batches.setdefault(number, []).append(one.path)
    return summed([[], *execution.run_each(_sort_batch, "Sorting", batches.values(), space=space)])


def _sort_batch(paths: Sequence[str], space: Workspace) -> list[Piece]:
    try:
        with ThreadPoolExecutor(8) as pool:
            tables = list(pool.map(lambda path: from_parquet((space.root / path).read()), paths))
    except (OSError, pa.ArrowException) as error:
        raise BadIndexError(f"a staged shard was lost during the run ({error}); run the job again") from None
    return space.spill(concatenate(tables), "id")
