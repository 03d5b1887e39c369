"""Freeing storage without publishing rows: versions past their time, and what dead jobs left."""

import errno
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from btc_dask.errors import StorageError
from btc_dask.runtime.results import Result
from btc_dask.storage.location import Location
from btc_dask.store import layout, leases, retention, versions
from btc_dask.store.layout import LEASE, SNAPSHOTS, STAGING, job_of
from btc_dask.store.manifest import Record, now


@dataclass(frozen=True)
class PruneReport(Result):
    #: The current version afterwards; 0 if none has been published.
    version: int
    #: Versions that expired now.
    expired: int
    files: int
    bytes: int
    #: Jobs that are at work on the index, whose files stay.
    running: int
    dry_run: bool


def prune(root: Location, named: Mapping[str, Any], dry_run: bool) -> PruneReport:
    """`named` options of retention hold for this call alone."""
    if versions.current_record(root) is None and not (root.exists() and (root / STAGING).names()):
        versions.open_record(root)
    # In this order. A job takes its lease before it writes, and publishes before it gives the lease up.
    sizes = {
        f"{top}/{file}": size for top in (SNAPSHOTS, STAGING) for file, size in (root / top).files().items()
    }
    found = {path: leases.read(root / path) for path in sizes | _leases_in(root) if path.endswith(LEASE)}
    running = {job_of(path): lease for path, lease in found.items() if lease.is_held}
    current = versions.current_record(root)
    if current is None:
        versions.check_vacant(root)
    live, freed = retention.live_records(root, current), Counter[str]()

    def sweep(kept: Sequence[Record]) -> None:
        is_indexing = any(map(layout.RUN.fullmatch, running))
        idle = (
            path
            for path in sizes
            if job_of(path) not in running and not (is_indexing and layout.SHARED.match(path))
        )
        unused = [path for path in retention.unused(idle, kept, pairs=True) if not _is_cache(path, current)]
        freed.update(files=len(unused), bytes=sum(map(sizes.pop, unused)))
        if not dry_run:
            # Should a job be alive after all, it finds its lease gone before it can publish.
            _remove(root, [path for path in unused if path.endswith(LEASE)])
            _remove(root, unused)

    outside = {lease.scratch: lease for path, lease in found.items() if job_of(path) not in running}
    for scratch in outside.keys() - {"", *(lease.scratch for lease in running.values())}:
        freed += _sweep_outside(outside[scratch], root, dry_run)
    sweep(live)
    if current is None:
        return PruneReport(0, 0, freed["files"], freed["bytes"], len(running), dry_run)
    rules = replace(retention.stored(live), **named)
    oldest = retention.oldest_to_keep([*live, replace(current, created=now())], rules)
    oldest = max(
        min([oldest, *(lease.version for lease in running.values() if lease.version)]), current.oldest
    )
    kept, record = [one for one in live if one.version >= oldest], current
    if oldest > current.oldest:
        if not dry_run:
            try:
                record = versions.publish_after(root, current, "prune", oldest=oldest)
            except StorageError as error:
                if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
                    raise
                sweep(kept)  # A full disk has no room even for the record, nor for a rollback's.
                record = versions.publish_after(root, current, "prune", oldest=oldest)
        sweep(kept)
    return PruneReport(
        record.version, len(live) - len(kept), freed["files"], freed["bytes"], len(running), dry_run
    )


def _leases_in(root: Location) -> dict[str, int]:
    """Listed again, since a listing that is under way may see a new job's files and miss its lease."""
    return {f"{STAGING}/{file}": 0 for file in (root / STAGING).files() if file.endswith(LEASE)}


def _is_cache(path: str, current: Record | None) -> bool:
    return current is not None and path.startswith(layout.RunFolders("", current.basis).notes + "/")


def _remove(root: Location, paths: Sequence[str]) -> None:
    for top in (SNAPSHOTS, STAGING):
        (root / top).remove([path.removeprefix(f"{top}/") for path in paths if path.startswith(f"{top}/")])


def _sweep_outside(lease: leases.Lease, root: Location, dry_run: bool) -> Counter[str]:
    """What `neighbors` or `duplicates` left beside its result, or among the temporary files."""
    folder = Location.parse(lease.scratch, root.storage_options)
    sizes = {name: size for name, size in folder.files().items() if layout.PAIRS_FILE.fullmatch(name)}
    freed = Counter(files=len(sizes), bytes=sum(sizes.values()))
    if sizes and not dry_run:
        folder.remove(list(sizes))
    for path in Location.parse(lease.out, root.storage_options).unfinished() if lease.out else ():
        freed.update(files=1, bytes=path.stat().st_size)
        if not dry_run:
            path.unlink(missing_ok=True)
    return freed
