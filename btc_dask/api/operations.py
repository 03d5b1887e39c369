"""What users do to an index as a whole: build, open, roll back and prune it."""

from collections.abc import Mapping
from typing import Any

from btc_dask.index import Index
from btc_dask.options import checked, options_of
from btc_dask.runtime.monitor import SILENT, Monitor, reporting_to
from btc_dask.search.settings import VERSION
from btc_dask.storage.location import Location, StrPath
from btc_dask.store import maintenance, versions
from btc_dask.store.settings import Retention
lazy from btc_dask.indexing.build import BuildReport, build
lazy from btc_dask.store import pruning
lazy from btc_dask.store.pruning import PruneReport

StorageOptions = Mapping[str, Any] | None


def build_index(
    source: StrPath,
    index: StrPath,
    *,
    storage_options: StorageOptions = None,
    monitor: Monitor = SILENT,
    **options: Any,
) -> BuildReport:
    """Create an index of `source`, or bring one up to date, and publish it as a new version.

    `options` are the flags of `btc-dask index` as keywords, such as `recipe="odbtc"`,
    `block_size=8` or `retrain=True`. `storage_options` go to fsspec for every URL of the job.
    """
    with reporting_to(monitor):
        return build(Location.parse(source, storage_options), Location.parse(index, storage_options), options)


def open_index(
    index: StrPath,
    version: int | None = None,
    *,
    storage_options: StorageOptions = None,
    monitor: Monitor = SILENT,
) -> Index:
    """Open the current version, or an earlier one. The `Index` stays on it while newer ones appear."""
    root = Location.parse(index, storage_options)
    return Index(
        root, versions.open_record(root, None if version is None else VERSION.check(version)), monitor
    )


def rollback(
    index: StrPath, version: int, *, storage_options: StorageOptions = None, monitor: Monitor = SILENT
) -> Index:
    """Publish an earlier version again. The index is then held until `build_index(release=True)`."""
    root = Location.parse(index, storage_options)
    with reporting_to(monitor):
        return Index(root, maintenance.roll_back(root, VERSION.check(version)), monitor)


def prune(
    index: StrPath, *, dry_run: bool = False, storage_options: StorageOptions = None, **options: Any
) -> PruneReport:
    """Delete versions that are past their time, and what killed jobs left. Running jobs keep their files.

    `options` are `keep_snapshots` and `keep_days`, which replace the stored ones for this call alone.
    """
    named = checked(options, options_of(Retention).values())
    return pruning.prune(Location.parse(index, storage_options), named, dry_run)
