"""Publishing a new snapshot as the next version, and cleaning up after it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from btc_dask.errors import BadIndexError, StorageError
from btc_dask.indexing.workspace import Workspace
from btc_dask.store import retention, versions
from btc_dask.store.manifest import Record, Snapshot, now
from btc_dask.store.settings import Retention


def publish(
    snapshot: Snapshot,
    counts: dict[str, int],
    live: Sequence[Record],
    rules: Retention,
    space: Workspace,
    warn: Callable[[str], None],
) -> Record:
    """Create exactly the version after the `live` ones, or after any that kept their rows."""
    root, folders, base = space.root, retention.run_folders(space.root), live[-1] if live else None
    if not (root / space.lease).exists():
        raise BadIndexError(f"this job was taken for dead, and its files in {root} were pruned; run it again")
    while True:
        record = _next_record(snapshot, counts, live[-1] if live else None, space.run)
        record = replace(record, oldest=retention.oldest_to_keep([*live, record], rules), retention=rules)
        if versions.try_publish(root, record):
            break
        winner = versions.read_record(root, record.version)
        if base is None or winner.basis != base.basis:
            raise versions.lost_race(root, record.version)
        live = [one for one in (*live, winner) if one.version >= winner.oldest]
    clean(space, folders, warn, [one for one in (*live, record) if one.version >= record.oldest])
    return record


def _next_record(snapshot: Snapshot, counts: dict[str, int], last: Record | None, run: str) -> Record:
    parts = snapshot.recipe.parts
    weights = {part.name: 1.0 for part in parts}
    tuned = last if last and last.weights.keys() == weights.keys() else None
    return Record(
        version=last.version + 1 if last else 1,
        run=run,
        created=now(),
        action="index",
        basis=run,
        counts=counts,
        distance=tuned.distance if tuned else parts[0].distance,
        weights=tuned.weights if tuned else weights,
        snapshot=snapshot,
    )


def clean(
    space: Workspace, folders: Sequence[str], warn: Callable[[str], None], kept: Sequence[Record] = ()
) -> None:
    """What cannot be deleted now is deleted after the next publication, so it fails no job."""
    try:
        retention.sweep(space.root, folders, kept)
    except StorageError as error:
        warn(f"old files were left in the index: {error}")
