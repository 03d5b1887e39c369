"""What a SOURCE holds: loose images, containers of images, or a table of paths."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from btc_dask.errors import OptionError, SourceError
from btc_dask.images.formats import format_of
from btc_dask.options import options_of
from btc_dask.sources.containers import parquet
from btc_dask.sources.containers.archives import list_archive
from btc_dask.sources.entries import entries
from btc_dask.sources.files import expand
from btc_dask.sources.kinds import Kind, folder_of, is_clutter, kind_of
from btc_dask.sources.source import Source
from btc_dask.sources.tables.batches import Batch
from btc_dask.sources.tables.formats import is_leftover, is_parquet, is_table
from btc_dask.sources.tables.paths import list_rows
from btc_dask.storage.batching import BATCH_ROWS
from btc_dask.storage.location import File


class Container(NamedTuple):
    file: File
    kind: Kind


def list_container(source: Source, container: Container) -> Iterator[pa.Table]:
    if container.kind == Kind.PARQUET:
        return parquet.list_parquet(source.folder, container.file, source.options)
    id_column = None if source.options.ids_are_products else source.options.id_column
    return list_archive(source.folder, container.file, container.kind, id_column)


@dataclass
class Discovery:
    """One walk over a source. `batches` gives loose images or table rows, and notes the rest here."""

    source: Source
    #: The paths of containers whose listing is already at hand.
    known: frozenset[str] = frozenset()
    containers: list[Container] = field(default_factory=list)
    is_table: bool = False
    #: Files that are no images, archives or tables in use.
    ignored: int = 0

    def batches(self) -> Iterator[Batch]:
        source, tables, images = self.source, list[File](), list[tuple[File, Kind]]()
        has_images, is_named = False, source.folder != source.location
        try:
            for file in expand(source.location)[1]:
                is_source = file.path == source.location.name and is_named
                if is_clutter(file.path) and not is_source:
                    self.ignored += 1
                    continue
                kind = kind_of(file.path)
                if kind == Kind.UNSURE and (
                    not self._is_image(file) if is_source else is_leftover(file.path)
                ):
                    kind = None  # An export's URL often has no suffix, and nor has Spark's `_SUCCESS`.
                if kind in (Kind.FILE, Kind.UNSURE):
                    has_images = has_images or kind == Kind.FILE
                    images.append((file, kind))
                elif kind:
                    self.containers.append(Container(file, kind))
                elif is_source or (is_table(file.path, named=is_named) and not is_leftover(file.path)):
                    tables.append(file)
                else:
                    self.ignored += 1
                if len(images) == BATCH_ROWS:
                    yield self._loose(images)
                    has_images, images = True, []
        except FileNotFoundError:
            raise SourceError(f"the source {source.location} does not exist") from None
        tables = self._take_shards(tables)
        # Tables that lie among images are somebody's notes.
        self.is_table = bool(tables) and not has_images and not self.containers
        self._check_options()
        if self.is_table:
            self.ignored += len(images)
            for file in tables:
                yield from list_rows(source, file)
        else:
            self.ignored += len(tables)
            if images:
                yield self._loose(images)

    def _is_image(self, file: File) -> bool:
        location = self.source.location
        return (
            not location.is_web and file.size > 0 and bool(format_of(location.read(0, min(file.size, 256))))
        )

    def _take_shards(self, tables: list[File]) -> list[File]:
        """Move Parquet files that hold images to the containers."""
        # img2dataset writes a table of metadata beside each tar. It need not be opened.
        archives = {container.file.path.rpartition(".")[0] for container in self.containers}
        files = [
            file
            for file in tables
            if is_parquet(file.path)
            and not self.source.location.is_web
            and file.path.rpartition(".")[0] not in archives
        ]
        folder, options = self.source.folder, self.source.options
        if not any(
            one.path in self.known or parquet.holds_images(folder / one.path, one.size, options)
            for one in files
        ):
            return tables
        self.containers += [Container(file, Kind.PARQUET) for file in files]
        return sorted(set(tables) - set(files))

    def _check_options(self) -> None:
        options, location = self.source.options, self.source.location
        if location.is_web and not self.is_table:
            raise SourceError(f"{location} is no table; only a table can be read from the web")
        for_tables = ["image_root", "fingerprint_column", "head_column", "parent_column", "view_column"]
        for name in for_tables + ["id_column", "path_column"] * (not self.containers):
            if getattr(options, name) and not self.is_table:
                flag = options_of(options)[name].flag
                raise OptionError(
                    f"{flag} needs a table as SOURCE, and {location} is none; {flag} '' clears it"
                )
        if options.path_column[1:] and not self.is_table:
            raise OptionError("the images of a Parquet shard are in one column, so name one --path-column")

    def _reference(self, path: str) -> str:
        """A key may have a slash at its start, or two in a row, which a relative path would lose."""
        return str(self.source.folder / path) if "//" in f"/{path}" else path

    def _loose(self, images: list[tuple[File, Kind]]) -> Batch:
        files, kinds = zip(*images, strict=True)
        paths, sizes, fingerprints = zip(*files, strict=True)
        ids = [path.encode(errors="surrogateescape").decode(errors="backslashreplace") for path in paths]
        reasons = [
            None if one == path else "its name is not UTF-8" for one, path in zip(ids, paths, strict=True)
        ]
        fields = {
            "id": ids,
            "_file": [self._reference(one) for one in ids],
            "_kind": kinds,
            "_size": sizes,
            "_fingerprint": fingerprints,
            "_reason": reasons,
        }
        at_top = self.source.folder.name
        return Batch(
            entries(fields, {"folder": pa.array([folder_of(one, at_top) for one in ids], pa.string())})
        )
