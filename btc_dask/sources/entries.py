"""An entry: one image that a source lists, and where its bytes are."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from btc_dask.errors import SourceError
from btc_dask.sources.kinds import Kind
from btc_dask.storage.columns import metadata_name
from btc_dask.storage.location import File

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
