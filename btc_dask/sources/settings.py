"""How a source is read. An index stores these options, and an update keeps them."""

from dataclasses import dataclass

from btc_dask.options import option

COLUMN_TYPES = ("text", "integer", "number", "boolean")
FEED_KEYS = ("id", "path", "name", "stem", "folder")


def _column(help: str) -> str | None:
    return option(None, help, metavar="COLUMN")


@dataclass(frozen=True)
class SourceOptions:
    id_column: str | None = _column('The column or sidecar field with the ids, if not "id".')
    path_column: str | None = _column('The column with the images\' paths or bytes, if not "path".')
    product_column: str | None = _column("Photos with the same value here show one product.")
    image_root: str | None = option(
        None, "Where a table's relative paths start, if not beside the table.", metavar="FOLDER"
    )
    fingerprint_column: str | None = _column("A table's column that changes whenever the image does.")
    metadata: str | None = option(None, "A product feed to join to the items.", metavar="TABLE")
    on: str | None = _column('The feed\'s column to join on, if not "id".')
    feed_key: str | None = option(
        None, "What of an item that column holds, if more than one thing fits.", choices=FEED_KEYS
    )
    column_types: dict[str, str] | None = option(
        None, f"Set the types of columns: {', '.join(COLUMN_TYPES)}.", kind=dict, metavar="COLUMN=TYPE,..."
    )
    decimal: str | None = option(
        None, "The decimal mark, for a table whose numbers do not show it.", choices=("point", "comma")
    )
    host_connections: int = option(
        16, "The most requests at once to one web host, over all workers.", low=1, high=1024, metavar="N"
    )

    @property
    def ids_are_products(self) -> bool:
        """If so, that column is kept as metadata, and each photo is named by its place."""
        return (self.product_column or "").strip().lower() == (self.id_column or "id").strip().lower()
