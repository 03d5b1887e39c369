"""Where results may be written. Ask before the long work, so that a wrong name costs nothing."""

import contextlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from fsspec.utils import glob_translate

from btc_dask.errors import OptionError
from btc_dask.sources.files import expand
from btc_dask.sources.kinds import Kind, is_clutter, kind_of
from btc_dask.sources.tables.formats import is_table as names_a_table
from btc_dask.storage import export
from btc_dask.storage.location import Location, StrPath
from btc_dask.store import layout
from btc_dask.store.manifest import Snapshot


@dataclass(frozen=True)
class Destinations:
    index: Location
    snapshot: Snapshot
    #: Any other source that the job reads.
    other: str | None = None

    def sparing(self, source: Location | None) -> Self:
        return replace(self, other=str(source)) if source else self

    def table(self, out: StrPath, name_in_folder: str) -> Location:
        place = Location.parse(out, self.index.storage_options)
        if str(out).endswith("/") or "." not in place.name or place.is_folder():
            place /= f"{name_in_folder}.parquet"
        return self._checked(place).checked_for_writing(export.FORMATS)

    def file(self, path: StrPath | None, suffixes: Iterable[str]) -> Location | None:
        if not path:
            return None
        return self._checked(Location.parse(path, self.index.storage_options)).checked_for_writing(suffixes)

    def _checked(self, place: Location) -> Location:
        """A result must not replace a part of the index, or of what that is built from."""
        if any(_holds(f"{self.index}/{folder}", place) for folder in layout.FOLDERS):
            raise OptionError(f"{place} is among the index's own files; write results elsewhere")
        if self._is_input(place, self.snapshot.source, self.snapshot.source_options.get("metadata")):
            raise OptionError(f"{place} is part of the index's source or feed; write results elsewhere")
        if self.other and self._is_input(place, self.other, None):
            raise OptionError(f"{place} is part of {self.other}; write results elsewhere")
        return place

    def _is_input(self, place: Location, source: str, feed: str | None) -> bool:
        """Even a new table would be read on the next update, unless it lies among images."""
        is_table = names_a_table(place.name, named=True)
        if feed and is_table and _holds(feed, place):
            return True
        if not _holds(source, place):
            return False
        if is_table:
            files = expand(Location.parse(source, self.index.storage_options))[1]
            with contextlib.suppress(FileNotFoundError):
                return all(
                    kind_of(file.path) in (None, Kind.UNSURE) or is_clutter(file.path) for file in files
                )
        return kind_of(place.name) == Kind.FILE and place.exists()


def _holds(url: str, place: Location) -> bool:
    """Whether a file, folder or glob stands for the place, under any of its names."""
    outer, inner = (text if "://" in text else os.path.realpath(text) for text in (url, str(place)))
    return f"{inner}/".startswith(f"{outer}/") or bool(re.match(glob_translate(outer), inner))
