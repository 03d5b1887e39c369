"""A listing: rows of a source or a feed that wait in storage, and what was learned on the way there."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from btc_dask.errors import SourceError
from btc_dask.indexing.workspace import Workspace
from btc_dask.runtime.results import summed
from btc_dask.sources.entries import ENTRY, UNTYPED
from btc_dask.sources.exports.rows import ALIASES, PHOTOS, PRODUCT, aliases_in
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.tables.batches import Batch
from btc_dask.sources.tables.evidence import Evidence, gather_evidence
from btc_dask.storage.columns import check_columns, column_name, metadata_of, with_columns
from btc_dask.storage.pieces import Piece
from btc_dask.storage.redaction import redact_cells, redact_ids

#: What a `Batch` says of its file, and a `Listing` of all of them.
_FACTS = [
    "damaged",
    "is_public",
    "has_optional_fields",
    "decimal_commas",
    "cut_off",
    "without_photo",
    "platform",
]


@dataclass(frozen=True)
class Listing:
    pieces: list[Piece] = field(default_factory=list)
    schema: pa.Schema = ENTRY
    evidence: dict[str, Evidence] = field(default_factory=dict)
    #: The containers' entries again, written into the new snapshot for the next run.
    members: list[Piece] = field(default_factory=list)
    ignored: int = 0
    #: As in a `Batch`.
    damaged: str = ""
    is_public: bool | None = None
    has_optional_fields: bool = False
    decimal_commas: bool = False
    cut_off: str = ""
    without_photo: int = 0
    platform: str = ""
    #: Of an export whose rows are yet to be merged.
    aliases: list[Piece] = field(default_factory=list)
    #: The column that was made for the products, if any was, and how many an export has.
    grouped_by: str = ""
    products: int = 0
    #: Whether a path serves as the id of several rows.
    has_shared_photos: bool = False
    #: The entries that a feed has a row for, the columns that it gave, and the keys that fit it.
    fed: int = 0
    feed_columns: Sequence[str] = ()
    feed_keys: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def is_export(self) -> bool:
        return PHOTOS in self.schema.names


def together(parts: Sequence[Listing]) -> Listing:
    parts = parts or [Listing()]
    if len({one.is_export for one in parts}) > 1:
        raise SourceError("some files of one table are a platform's export and others are not; name one kind")
    return summed(parts, schema=common_schema([one.schema for one in parts]), is_public=parts[0].is_public)


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise SourceError(f"the files of one table disagree on a column's type: {error}") from None
    check_columns(len(metadata_of(schema)), "the source")
    return schema


def redacted(table: pa.Table) -> pa.Table:
    cells = {name: redact_cells(table[name]) for name in metadata_of(table.schema)}
    return with_columns(
        table, cells | ({"id": redact_ids(table["id"])} if "id" in table.column_names else {})
    )


def spill_batch(
    batch: Batch, key: str, options: SourceOptions, space: Workspace, *, is_redacted: bool = False
) -> Listing:
    """Every row of a source or a feed first reaches storage here. An export's are sorted by product."""
    table = batch.table if is_redacted else redacted(batch.table)
    facts = {name: getattr(batch, name) for name in _FACTS}
    if PHOTOS in table.column_names:
        aliases, table = space.spill(aliases_in(table), PRODUCT), table.drop_columns(ALIASES)
        return Listing(space.spill(table, PRODUCT), table.schema, aliases=aliases, **facts)
    named = set(map(column_name, options.column_types or ())).intersection(metadata_of(table.schema))
    table = with_columns(
        table, {one: table[one].cast(UNTYPED) for one in named if table[one].type == pa.string()}
    )
    pieces = space.spill_by(table, table[key]) if key == "_file" else space.spill(table, key)
    return Listing(pieces, table.schema, gather_evidence(table, batch.decimal_commas), **facts)
