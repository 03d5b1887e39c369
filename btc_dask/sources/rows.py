"""A table with a column of paths, as entries."""

import hashlib
import posixpath
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError
from btc_dask.redaction import redact, redact_image_url
from btc_dask.sources.cells import Batch, Required, as_text
from btc_dask.sources.entries import File, Kind, column_name, entries, with_column
from btc_dask.sources.files import describe_all
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.tables import read_table
from btc_dask.storage import Location, is_web_url

_PATHS_CHECKED = 25


def list_rows(location: Location, file: File, root: Location, options: SourceOptions) -> Iterator[Batch]:
    """Entries for one file of a table. Relative paths are given from `root`."""
    required = Required(column_name(options.path_column or "path"), "--path-column")
    folder, start = "" if options.image_root else posixpath.dirname(file.path), 0
    for batch in read_table(location, file, required):
        paths = [_tidy(path, folder) if path else "" for path in _text(batch.table, required, location)]
        if start == 0:
            _check_paths(location, root, paths)
        yield Batch(
            _entries(batch.table, paths, f"{file.path}/", start, location, options), batch.decimal_commas
        )
        start += len(paths)


def _text(table: pa.Table, required: Required, origin: Location) -> list[str | None]:
    if required.column not in table.column_names:
        raise required.missing(origin, table.column_names)
    return as_text(table[required.column], required.column).to_pylist()


def _entries(
    table: pa.Table, paths: list[str], prefix: str, start: int, origin: Location, options: SourceOptions
) -> pa.Table:
    """A row with no id is named by `prefix` and its number, which counts from `start`."""
    shown = [redact_image_url(path) if "://" in path else path for path in paths]
    id_column = column_name(options.id_column or "id")
    ids: Sequence[str | None] = shown
    used = {column_name(options.path_column or "path")}
    if not options.ids_are_products and (options.id_column or id_column in table.column_names):
        ids = _text(table, Required(id_column, "--id-column"), origin)
        used.add(id_column)
    stamps: Sequence[str | None] = [None] * len(paths)
    if options.fingerprint_column:
        stamps = _text(
            table, Required(column_name(options.fingerprint_column), "--fingerprint-column"), origin
        )
    fields = {
        "id": [one or f"{prefix}{row}" for row, one in enumerate(ids, start)],
        "_file": shown,
        "_kind": Kind.FILE,
        "_secret": [path if path != public else None for path, public in zip(paths, shown, strict=True)],
        "_fingerprint": [stamp or _url_fingerprint(path) for stamp, path in zip(stamps, paths, strict=True)],
        "_reason": [
            "the path is empty" if not path else None if one else f"the row of {path} has no id"
            for path, one in zip(shown, ids, strict=True)
        ],
    }
    return entries(fields, {name: table[name] for name in table.column_names if name not in used})


def _tidy(path: str, folder: str) -> str:
    if "://" in path:
        return path
    return posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))


def _url_fingerprint(path: str) -> str | None:
    """A web URL counts as unchanged while its text is."""
    return hashlib.sha256(path.encode()).hexdigest()[:16] if is_web_url(path) else None


def _describe(root: Location, paths: Sequence[str]) -> list[File | None]:
    """None also for a path that no file system could take."""
    locations = {}
    for path in paths:
        try:
            if "\0" not in path and max(map(len, path.encode().split(b"/"))) < (
                256 if root.is_local else 1024
            ):
                locations[path] = root.resolve(path)
        except OptionError:
            continue
    stored = {path: location for path, location in locations.items() if not location.is_web}
    found = dict(zip(stored, describe_all(list(stored.values())), strict=True))
    web = {
        path: File(path, 0, _url_fingerprint(one.path) or "") for path, one in locations.items() if one.is_web
    }
    return [found.get(path) or web.get(path) for path in paths]


def _check_paths(table: Location, root: Location, paths: Sequence[str]) -> None:
    """Stop a job whose paths all start from the wrong place, before it has done any work."""
    filled = [path for path in paths if path]
    sample = filled[:: max(len(filled) // _PATHS_CHECKED, 1)]
    if sample and not any(_describe(root, sample)):
        raise SourceError(
            f"none of {len(sample)} paths tried from {table} exists, "
            f'such as "{redact(sample[0])}" from {root}; '
            "name the folder that they start from with --image-root"
        )


def locate(table: pa.Table, root: Location) -> pa.Table:
    """Give a size and a fingerprint to the entries that have none, and a failure to dead paths."""
    unknown = pc.and_(table["_fingerprint"].is_null(), table["_reason"].is_null())
    asked = table.filter(unknown)
    found = _describe(root, pc.coalesce(asked["_secret"], asked["_file"]).to_pylist())
    learned = {
        "_size": [file and (file.size or None) for file in found],
        "_fingerprint": [file and file.fingerprint for file in found],
        "_reason": [None if file else "there is no such file" for file in found],
    }
    for name, values in learned.items():
        asked = with_column(asked, name, pa.array(values, asked[name].type))
    return pa.concat_tables([asked, table.filter(pc.invert(unknown))])
