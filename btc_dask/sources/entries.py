"""An entry: one image that a source lists, and where its bytes are."""

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError, choices_hint

MOST_COLUMNS = 1000


class Kind(IntEnum):
    FILE = 0
    UNSURE = 1  # A file whose name does not tell. If it is no image, that is no failure.
    TAR = 2
    GZIP = 3
    ZIP = 4
    PARQUET = 5


class File(NamedTuple):
    """A file of a listing. Its path is relative to the listed folder."""

    path: str
    size: int
    fingerprint: str


#: Any other column of a table of entries is metadata.
ENTRY = pa.schema(
    {
        "id": pa.string(),
        "_file": pa.string(),  # The image's file, or its container: below the source, or absolute.
        "_kind": pa.int8(),
        "_offset": pa.int64(),  # In its container: a byte, or a Parquet row.
        "_length": pa.int64(),  # The bytes that it takes up there.
        "_size": pa.int64(),  # The image's own bytes; null if unknown.
        "_fingerprint": pa.string(),  # Of the file or the container.
        "_validators": pa.string(),  # Not null if a web server is to be asked whether it has changed.
        "_secret": pa.binary(),  # A signed URL in full, sealed. It is never published.
        "_reason": pa.string(),  # Why the entry has already failed, if it has.
    }
)
#: Text whose type is yet to be decided. Text that a Parquet file declares as such is `pa.string()`.
UNTYPED = pa.large_string()

_TAKEN = {"id", "query", "rank", "distance"}
_IMAGE_SUFFIXES = frozenset(
    [
        "jpg",
        "jpeg",
        "jpe",
        "jfif",
        "pjpeg",
        "pjp",
        "mpo",
        "png",
        "apng",
        "webp",
        "avif",
        "gif",
        "tif",
        "tiff",
        "bmp",
        "dib",
        "heic",
        "heif",
        "hif",
        "npz",
    ]
)
_CLUTTER = re.compile(
    # Hidden files, system folders, and an index that lies in its own source.
    r"(?:^|/)(?:\.(?!\./)|__MACOSX/|@eaDir/|(?:snapshots|staging)/(?:first|\d{8}T\d{6}Z-\w{8})/)"
)
_CONTAINERS = {".tar": Kind.TAR, ".tar.gz": Kind.GZIP, ".tgz": Kind.GZIP, ".zip": Kind.ZIP}


def is_clutter(path: str) -> bool:
    return _CLUTTER.search(path) is not None


def kind_of(path: str) -> Kind | None:
    """What a file may be, by its name; None for one that is certainly no image and no archive."""
    name = path.rpartition("/")[2].lower()
    _, dot, suffix = name.rpartition(".")
    if dot and suffix in _IMAGE_SUFFIXES:
        return Kind.FILE
    for ending, kind in _CONTAINERS.items():
        if name.endswith(ending):
            return kind
    has_suffix = dot and re.fullmatch(r"[a-z][a-z0-9]{0,7}|7z", suffix) and suffix not in {"bin", "dat"}
    return None if has_suffix else Kind.UNSURE


def folder_of(path: str, at_top: str) -> str:
    """The name of the parent folder."""
    return path.rpartition("/")[0].rpartition("/")[2] or at_top


def column_name(written: str) -> str:
    """Columns are known in lower case, without spaces around them."""
    return written.strip().lower()


def metadata_name(name: str) -> str:
    """A column named like one of a result's, or like an internal one, is kept under another name."""
    return f"item_{name.lstrip('_')}" if name in _TAKEN or name.startswith("_") else name


def find_column(written: object, columns: Sequence[str], holder: str = "the index") -> str:
    """The column that a user means."""
    name = column_name(str(written))
    if name not in columns and (name := metadata_name(name)) not in columns:
        raise OptionError(f'{holder} has no column "{written}"; {choices_hint(str(written), columns)}')
    return name


def metadata_of(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name != "id" and not name.startswith("_")]


def entries(fields: Mapping[str, Any], metadata: Mapping[str, Any]) -> pa.Table:
    """A table of entries from columns. A field that is left out is null, and a scalar is repeated."""
    count, columns = len(fields["id"]), {}
    for field in ENTRY:
        value = fields.get(field.name)
        is_scalar = value is None or isinstance(value, str | int)
        columns[field.name] = (
            pa.repeat(pa.scalar(value, field.type), count) if is_scalar else pa.array(value, field.type)
        )
    for name, values in metadata.items():
        if (kept := metadata_name(name)) != name and kept in metadata:
            raise SourceError(f'the column "{name}" would be kept as "{kept}", which exists; rename one')
        columns[kept] = values
    return pa.table(columns)


def unlisted(file: File, kind: Kind, reason: str, *, retry: bool = False) -> pa.Table:
    """The failure of a container. With no fingerprint, the next run opens it again."""
    fields = {"id": [file.path], "_file": file.path, "_kind": kind, "_reason": reason}
    return entries({**fields, "_fingerprint": "" if retry else file.fingerprint}, {})


def check_columns(count: int, origin: object) -> None:
    if count > MOST_COLUMNS:
        raise SourceError(f"{origin} has {count:,} columns, past the limit of {MOST_COLUMNS:,}")


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    """Replace a column, or add it at the end."""
    at = table.schema.get_field_index(name)
    return table.set_column(at, name, values) if at >= 0 else table.append_column(name, values)


def first_repeat(sorted_keys: pa.ChunkedArray) -> int | None:
    """The position of the first key that equals the next."""
    at: int = (
        pc.index(pc.equal(sorted_keys[1:], sorted_keys[:-1]), True).as_py() if len(sorted_keys) > 1 else -1
    )
    return at if at >= 0 else None
