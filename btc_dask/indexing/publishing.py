"""Publishing a new snapshot as the next version, and cleaning up after it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from btc_dask.errors import StorageError
from btc_dask.indexing.settings import RunOptions
from btc_dask.indexing.workspace import Workspace
from btc_dask.store import retention, versions
from btc_dask.store.record import Record, Snapshot, now

_log = logging.getLogger(__name__)


def publish(
    snapshot: Snapshot, counts: dict[str, int], base: Record | None, run: RunOptions, space: Workspace
) -> Record:
    """Create exactly the version after `base`, or after any that only changed its weights."""
    root, folders = space.root, retention.run_folders(space.root)
    live = retention.live_records(root, base)
    while True:
        record = _next_record(snapshot, counts, live[-1] if live else None, space.run)
        record = replace(
            record, oldest=retention.oldest_to_keep([*live, record], run.keep_snapshots, run.keep_days)
        )
        if versions.try_publish(root, record):
            break
        winner = versions.read_record(root, record.version)
        if base is None or winner.basis != base.basis:
            raise versions.lost_race(root, record.version)
        live.append(winner)
    clean(space, folders, [one for one in (*live, record) if one.version >= record.oldest])
    return record


def _next_record(snapshot: Snapshot, counts: dict[str, int], last: Record | None, run: str) -> Record:
    recipe = snapshot.recipe
    tuned = last if last and last.weights.keys() == recipe.parts.keys() else None
    return Record(
        version=last.version + 1 if last else 1,
        run=run,
        created=now(),
        action="index",
        basis=run,
        counts=counts,
        distance=tuned.distance if tuned else recipe.default_distance,
        weights=tuned.weights if tuned else recipe.default_weights,
        snapshot=snapshot,
    )


def clean(space: Workspace, folders: Sequence[str], kept: Sequence[Record] = ()) -> None:
    """What cannot be deleted now is deleted after the next publication, so it fails no job."""
    try:
        retention.sweep(space.root, folders, kept)
    except StorageError as error:
        _log.warning("old files were left in the index: %s", error)
