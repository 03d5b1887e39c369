"""A table with a column of paths, as entries."""

import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError
from btc_dask.sources.entries import entries
from btc_dask.sources.files import describe_all, may_exist
from btc_dask.sources.kinds import Kind
from btc_dask.sources.source import FORBIDDEN, Source
from btc_dask.sources.tables.batches import OPEN_IN_TABLE, Batch, Required, with_open_end
from btc_dask.sources.tables.formats import read_table
from btc_dask.storage.columns import as_text, column_name, metadata_name, with_columns
from btc_dask.storage.location import File, Location
from btc_dask.storage.redaction import redact, redact_image_url, unsigned
from btc_dask.storage.urls import is_web_url

_PATHS_CHECKED = 25


def list_rows(source: Source, file: File) -> Iterator[Batch]:
    """Entries for one file of a table. Relative paths are given from the source's root."""
    options, location = (
        source.options,
        source.location if source.location.is_web else source.folder / file.path,
    )
    required = Required(column_name(options.path_column or "path"), "--path-column")
    folder, start = "" if options.image_root else posixpath.dirname(file.path), 0
    on_web = source.root.is_web
    for batch in read_table(location, file, required):
        paths = [
            _tidy(path, folder, on_web) if path else "" for path in _text(batch.table, required, location)
        ]
        if start == 0:
            _check_paths(location, source, paths)
        table = _entries(batch.table, paths, f"{file.path}/", start, location, source)
        names = {name: metadata_name(name) for name in batch.table.column_names}
        yield replace(batch, table=with_open_end(table, OPEN_IN_TABLE, batch, names, location))
        start += len(paths)


def _text(table: pa.Table, required: Required, origin: Location) -> list[str | None]:
    if required.column not in table.column_names:
        raise required.missing(origin, table.column_names)
    return as_text(table[required.column], required.column).to_pylist()


def _entries(
    table: pa.Table, paths: list[str], prefix: str, start: int, origin: Location, source: Source
) -> pa.Table:
    """A row with no id is named by `prefix` and its number, which counts from `start`."""
    options, on_web = source.options, source.root.is_web
    shown = [redact_image_url(path) if on_web or "://" in path else path for path in paths]
    id_column = column_name(options.id_column or "id")
    ids: Sequence[str | None] = shown
    used = {column_name(options.path_column or "path")}
    if not options.ids_are_products and (options.id_column or id_column in table.column_names):
        ids = _text(table, Required(id_column, "--id-column"), origin)
        ids = [one and redact_image_url(one) for one in ids] if on_web else ids
        used.add(id_column)
    stamps: Sequence[str | None] = [None] * len(paths)
    if options.fingerprint_column:
        cells = _text(
            table, Required(column_name(options.fingerprint_column), "--fingerprint-column"), origin
        )
        stamps = [
            _digest(cell) if cell and ("@" in cell or "=" in cell) and redact(cell) != cell else cell
            for cell in cells
        ]
    # Only its server can say whether the image behind such a URL has changed.
    unstamped = [not stamp and is_web_url(path) for stamp, path in zip(stamps, paths, strict=True)]
    fields = {
        "id": [one or f"{prefix}{row}" for row, one in enumerate(ids, start)],
        "_file": shown,
        "_kind": Kind.FILE,
        "_secret": [
            source.seal.close(path) if path != public else None
            for path, public in zip(paths, shown, strict=True)
        ],
        "_fingerprint": [
            _digest(unsigned(path)) if is_web else stamp
            for stamp, path, is_web in zip(stamps, paths, unstamped, strict=True)
        ],
        "_validators": ["" if is_web else None for is_web in unstamped],
        "_reason": [_problem(path, one, source) for path, one in zip(shown, ids, strict=True)],
    }
    return entries(fields, {name: table[name] for name in table.column_names if name not in used})


def _problem(path: str, item: str | None, source: Source) -> str | None:
    if not path:
        return "the path is empty"
    if not item:
        return f"the row of {path} has no id"
    return None if source.may_name(path) else FORBIDDEN


def _tidy(path: str, folder: str, on_web: bool) -> str:
    if "://" in path:
        return path
    path, mark, query = path.partition("?") if on_web else (path, "", "")
    return posixpath.normpath(posixpath.join(folder, path.replace("\\", "/"))) + mark + query


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _resolved(root: Location, path: str) -> Location | None:
    """None for a path that no file system could take."""
    if "\0" in path or max(map(len, path.encode().split(b"/"))) >= (256 if root.is_local else 1024):
        return None
    try:
        return root.resolve(path)
    except OptionError:
        return None


def _check_paths(table: Location, source: Source, paths: Sequence[str]) -> None:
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
        raise SourceError(
            f"none of {len(sample)} paths tried from {table} exists, "
            f'such as "{redact(sample[0])}" from {root}; '
            "name the folder that they start from with --image-root"
        )


def locate(table: pa.Table, source: Source) -> pa.Table:
    """Give a size and a fingerprint to the entries that have none, and a failure to dead paths."""
    unknown = pc.and_(table["_fingerprint"].is_null(), table["_reason"].is_null())
    asked, root = table.filter(unknown), source.root
    paths = map(source.path_of, asked["_file"].to_pylist(), asked["_secret"].to_pylist())
    places = [_resolved(root, path) for path in paths]
    stored = [one for one in places if one and not one.is_web]
    files = dict(zip(stored, describe_all(stored), strict=True))
    found = [
        one and (File(one.path, 0, _digest(unsigned(one.path))) if one.is_web else files[one])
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
