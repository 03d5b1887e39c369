"""The numbered records of an index. The highest is current, and publishing is one conditional create."""

from dataclasses import replace
from typing import Any

from btc_dask.errors import BadIndexError, NotPublishedError
from btc_dask.storage.location import Location
from btc_dask.store import layout, manifest
from btc_dask.store.manifest import Record

_PUT_THERE_BY_THE_SYSTEM = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def version_numbers(root: Location) -> list[int]:
    matches = map(layout.RECORD.fullmatch, (root / layout.VERSIONS).names())
    return [int(match[1]) for match in matches if match]


def read_record(root: Location, version: int, *, as_history: bool = True) -> Record:
    location = root / layout.record(version)
    try:
        return manifest.decode(location.read(), location, as_history)
    except FileNotFoundError:
        raise BadIndexError(f"{location} is missing") from None


def current_record(root: Location) -> Record | None:
    numbers = version_numbers(root)
    return read_record(root, numbers[-1], as_history=False) if numbers else None


def open_record(root: Location, version: int | None = None) -> Record:
    """The current record, or that of a version which has not expired."""
    current = current_record(root)
    if current is None:
        problem = "holds no published version" if root.exists() and root.names() else "is missing or empty"
        raise BadIndexError(f"{root} is not an index: it {problem}; `btc-dask index` builds one")
    if version is None or version == current.version:
        return current
    if not current.oldest <= version < current.version:
        problem = "has expired" if 0 < version < current.oldest else "does not exist"
        raise BadIndexError(
            f"version {version} of {root} {problem}; it has {current.oldest} to {current.version}"
        )
    return read_record(root, version, as_history=False)


def check_vacant(root: Location) -> None:
    """Refuse to start an index among files that are someone else's."""
    for name in root.names() if root.exists() else ():
        ours = layout.UNPUBLISHED.get(name)
        if name in _PUT_THERE_BY_THE_SYSTEM or (ours and all(map(ours.fullmatch, (root / name).names()))):
            continue
        raise BadIndexError(
            f'{root} is not an index and holds other files ("{name}"); name a new or empty folder'
        )


def try_publish(root: Location, record: Record) -> bool:
    return (root / layout.record(record.version)).create(manifest.encode(record))


def lost_race(root: Location, version: int) -> NotPublishedError:
    return NotPublishedError(
        f"another job published version {version} of {root} first, so this one published nothing; "
        "run it again"
    )


def publish_after(root: Location, current: Record, action: str, **changes: Any) -> Record:
    """Add a record for a snapshot that already exists."""
    stamp = {"version": current.version + 1, "run": layout.new_run(), "created": manifest.now()}
    record = replace(current, action=action, counts={}, **stamp, **changes)  # type: ignore[arg-type]
    if not try_publish(root, record):
        raise lost_race(root, record.version)
    return record


def check_current(root: Location, record: Record) -> Record:
    """Weights are published only on top of the version that they were judged on."""
    current = open_record(root)
    if current.version != record.version:
        raise NotPublishedError(
            f"weights tuned on version {record.version} of {root} cannot be applied, since version "
            f"{current.version} is current; tune that one"
        )
    return current


def publish_weights(root: Location, tuned_on: Record, distance: str, weights: dict[str, float]) -> Record:
    return publish_after(root, check_current(root, tuned_on), "tune", distance=distance, weights=weights)
