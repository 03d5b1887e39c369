"""How a source is read. An index stores these options, and an update keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from btc_dask.errors import OptionError
from btc_dask.options import option

COLUMN_TYPES = ("text", "integer", "number", "boolean", "date", "dmy", "mdy", "ymd")
FEED_KEYS = ("id", "path", "name", "stem", "folder")


def _column(help: str) -> str | None:
    return option(None, help, metavar="COLUMN")


@dataclass(frozen=True)
class SourceOptions:
    id_column: str | None = _column('The column or sidecar field with the ids, if not "id".')
    path_column: tuple[str, ...] = option(
        (),
        'The column with the images\' paths or bytes, if not "path".',
        kind=str,
        metavar="COLUMN",
        repeatable=True,
    )
    product_column: str | None = _column("Photos with the same value here show one product.")
    head_column: str | None = _column(
        "Only a product's own row fills this. Its others take their empty cells from it."
    )
    parent_column: str | None = _column(
        "A variant's row names its product here, and takes its empty cells from it."
    )
    view_column: str | None = _column("A row that fills this is a translation, and only its photos count.")
    platform: str | None = option(
        None, "Whether to know a platform's export by its header.", choices=("auto", "none")
    )
    encoding: str | None = option(None, "That of a table and a feed, if not UTF-8 or marked.", metavar="NAME")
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

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From stored or checked values. An empty one is not set."""
        paths = values.get("path_column") or ()
        paths = tuple(dict.fromkeys(filter(None, [paths] if isinstance(paths, str) else paths)))
        options = cls(**{name: value for name, value in {**values, "path_column": paths}.items() if value})
        try:
            "".encode(options.encoding or "ascii")
        except LookupError:
            raise OptionError(f'--encoding knows no "{options.encoding}"; try cp1252 or shift_jis') from None
        return options

    @property
    def takes_exports(self) -> bool:
        """Whoever names the photos' column has a plain table in mind."""
        return not self.path_column and self.platform != "none"

    @property
    def describes_products(self) -> bool:
        return bool(self.head_column or self.parent_column or self.view_column)

    @property
    def ids_are_products(self) -> bool:
        """If so, that column is kept as metadata, and each photo is named by its place."""
        return (self.product_column or "").strip().lower() == (self.id_column or "id").strip().lower()
