"""Finding the files that a table's paths name."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError
from btc_dask.sources.files import describe_all, may_exist
from btc_dask.sources.kinds import Kind, kind_of
from btc_dask.sources.source import Source
from btc_dask.sources.tables.photos import digest
from btc_dask.storage.columns import with_columns
from btc_dask.storage.location import File, Location
from btc_dask.storage.redaction import redact, unsigned
from btc_dask.storage.urls import is_web_url

_PATHS_CHECKED = 25


def _resolved(root: Location, path: str) -> Location | None:
    """None for a path that no file system could take."""
    if "\0" in path or max(map(len, path.encode().split(b"/"))) >= (256 if root.is_local else 1024):
        return None
    try:
        return root.resolve(path)
    except OptionError:
        return None


def check_paths(table: Location, source: Source, paths: Sequence[str]) -> None:
    """Stop a job whose paths all start from the wrong place, before it has done any work."""
    filled, root = [path for path in paths if path and source.may_name(path)], source.root
    sample = filled[:: max(len(filled) // _PATHS_CHECKED, 1)]
    if not sample or any(map(is_web_url, sample)):
        return
    places = list(filter(None, (_resolved(root, path) for path in sample)))
    if not (
        root.is_web
        or any(map(may_exist, places) if source.options.fingerprint_column else describe_all(places))
    ):
        where = "" if "://" in (path := sample[0]) else f" from {root}"
        raise SourceError(
            f'none of {len(sample)} paths tried from {table} exists, such as "{redact(path)}"{where}; '
            + _advice(path)
        )


def _advice(path: str) -> str:
    if "://" in path or re.match(r"[A-Za-z]:/|//|www\.", path):
        return "correct them in the table, since no folder can start them"
    root = "name the folder that they start from with --image-root"
    return root if kind_of(path) == Kind.FILE else f"name the photos' column with --path-column, or {root}"


def locate(table: pa.Table, source: Source) -> pa.Table:
    """Give a size and a fingerprint to the entries that have none, and a failure to dead paths."""
    unknown = pc.and_(table["_fingerprint"].is_null(), table["_reason"].is_null())
    asked, root = table.filter(unknown), source.root
    paths = map(source.path_of, asked["_file"].to_pylist(), asked["_secret"].to_pylist(), strict=True)
    places = [_resolved(root, path) for path in paths]
    stored = [one for one in places if one and not one.is_web]
    files = dict(zip(stored, describe_all(stored), strict=True))
    found = [
        one and (File(one.path, 0, digest(unsigned(one.path))) if one.is_web else files[one])
        for one in places
    ]
    learned = {
        "_size": [file and (file.size or None) for file in found],
        "_fingerprint": [file and file.fingerprint for file in found],
        "_validators": ["" if one and one.is_web else None for one in places],
        "_reason": [None if file else "there is no such file" for file in found],
    }
    asked = with_columns(asked, {name: pa.array(one, asked[name].type) for name, one in learned.items()})
    return pa.concat_tables([asked, table.filter(pc.invert(unknown))])
