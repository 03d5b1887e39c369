"""Which versions expire, and the clean-up that follows a publication.

The record that a job publishes names the oldest version that stays, and only then is anything deleted.
A rollback is a record too, so it cannot revive a version while that is being removed.
"""

import re
from collections.abc import Sequence
from datetime import timedelta

from btc_dask.storage import Location
from btc_dask.store.record import RUN_PATTERN, Record
from btc_dask.store.versions import read_record

# Only names that this package writes are ever deleted.
_TEMPORARY = r"\.[0-9a-f]{32}\.tmp"
_OURS = re.compile(
    rf"""
    (snapshots/{RUN_PATTERN}/ | staging/(first|{RUN_PATTERN})/{RUN_PATTERN}/)
      ( (items|failures|members)\.parquet/(part-\d+\.parquet|{_TEMPORARY})
      | (features|codebooks)\.zarr/(\w+/)?(zarr\.json|c/\d+/0|(c/\d+/)?{_TEMPORARY})
      | [\w-]+\.pieces | {_TEMPORARY} )
    | staging/(first|{RUN_PATTERN})/shared/([0-9a-f]{{32}}\.(parquet|npz)|{_TEMPORARY})
    """,
    re.VERBOSE,
)


def live_records(root: Location, current: Record | None) -> list[Record]:
    """Those that have not expired, oldest first."""
    if current is None:
        return []
    return [*(read_record(root, number) for number in range(current.oldest, current.version)), current]


def oldest_to_keep(live: Sequence[Record], snapshots: int, days: float) -> int:
    """Keep the last few snapshots, and any superseded lately. `live` ends with the new version."""
    cutoff = live[-1].created - timedelta(days=days)
    oldest, seen = live[-1], {live[-1].snapshot.items.path}
    for record in reversed(live[:-1]):
        seen.add(record.snapshot.items.path)
        if len(seen) > snapshots and oldest.created <= cutoff:
            break
        oldest = record
    return oldest.version


def run_folders(root: Location) -> list[str]:
    """List these before publishing: no run that they belong to can publish afterwards."""
    return [f"{top}/{name}" for top in ("snapshots", "staging") for name in (root / top).names()]


def sweep(root: Location, folders: Sequence[str], kept: Sequence[Record] = ()) -> None:
    """Delete this package's files from the folders, unless a kept version uses them."""
    used = tuple(f"{path}/" for record in kept for path in record.snapshot.paths)
    for folder in folders:
        paths = ((file, f"{folder}/{file}") for file in (root / folder).files())
        (root / folder).remove(
            [file for file, path in paths if _OURS.fullmatch(path) and not path.startswith(used)]
        )
