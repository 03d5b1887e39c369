"""Which versions expire, and the clean-up that follows a publication.

The record that a job publishes names the oldest version that stays, and only then is anything deleted.
A rollback is a record too, so it cannot revive a version while that is being removed.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import timedelta

from btc_dask.storage.location import Location
from btc_dask.store import layout
from btc_dask.store.manifest import Record
from btc_dask.store.settings import Retention
from btc_dask.store.versions import read_record


def live_records(root: Location, current: Record | None) -> list[Record]:
    """Those that have not expired, oldest first."""
    if current is None:
        return []
    return [*(read_record(root, number) for number in range(current.oldest, current.version)), current]


def stored(live: Sequence[Record]) -> Retention:
    """Where the record does not say, the least that explains why its history is still there."""
    if not live:
        return Retention()
    if recorded := live[-1].retention:
        return recorded
    # Only a run of `index` let versions expire.
    swept = live[: max((at for at, one in enumerate(live) if one.action == "index"), default=0) + 1]
    if oldest_to_keep(swept, Retention()) == swept[0].version:
        return Retention()
    return Retention(keep_days=math.floor((swept[-1].created - swept[1].created) / timedelta(days=1)) + 2)


def oldest_to_keep(live: Sequence[Record], rules: Retention) -> int:
    """Keep the last few snapshots, and any superseded lately. `live` ends with the new version."""
    cutoff = live[-1].created - timedelta(days=rules.keep_days)
    oldest, seen = live[-1], {live[-1].snapshot.items.path}
    for record in reversed(live[:-1]):
        seen.add(record.snapshot.items.path)
        if len(seen) > rules.keep_snapshots and oldest.created <= cutoff:
            break
        oldest = record
    return oldest.version


def run_folders(root: Location) -> list[str]:
    """List these before publishing: no run that they belong to can publish afterwards."""
    return [f"{top}/{name}" for top in (layout.SNAPSHOTS, layout.STAGING) for name in (root / top).names()]


def unused(paths: Iterable[str], kept: Sequence[Record], *, pairs: bool = False) -> list[str]:
    """Those of this package's files that no kept version uses."""
    used = tuple(f"{one.path}/" for record in kept for one in record.snapshot.artifacts.values())
    ours = (
        path for path in paths if layout.BUILT.fullmatch(path) or (pairs and layout.PAIRS.fullmatch(path))
    )
    return [path for path in ours if not path.startswith(used)]


def sweep(root: Location, folders: Sequence[str], kept: Sequence[Record] = ()) -> None:
    for folder in folders:
        paths = unused((f"{folder}/{file}" for file in (root / folder).files()), kept)
        (root / folder).remove([path.removeprefix(f"{folder}/") for path in paths])
