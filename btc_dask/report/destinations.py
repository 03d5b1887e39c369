"""Where results may be written. Ask before the long work, so that a wrong name costs nothing."""

from dataclasses import dataclass

from btc_dask.errors import OptionError
from btc_dask.report import gallery, plots
from btc_dask.storage import Location, StrPath
from btc_dask.store import export
from btc_dask.store.record import Snapshot


@dataclass(frozen=True)
class Destinations:
    index: Location
    snapshot: Snapshot

    def table(self, out: StrPath, name_in_folder: str) -> Location:
        place = self._place(out)
        if str(out).endswith("/") or "." not in place.name or place.is_folder():
            place = self._checked(place / f"{name_in_folder}.parquet")
        return place.checked_for_writing(export.FORMATS)

    def page(self, html: StrPath | None) -> Location | None:
        return self._place(html).checked_for_writing(gallery.FORMATS) if html else None

    def plot(self, plot: StrPath | None) -> Location | None:
        return self._place(plot).checked_for_writing(plots.FORMATS) if plot else None

    def _place(self, path: StrPath) -> Location:
        return self._checked(Location.parse(path, self.index.storage_options))

    def _checked(self, place: Location) -> Location:
        """A result must not replace a part of the index, or what that is built from."""
        folders = tuple(f"{self.index}/{folder}/" for folder in ("versions", "snapshots", "staging"))
        if f"{place}/".startswith(folders):
            raise OptionError(f"{place} is among the index's own files; write results elsewhere")
        if str(place) in (self.snapshot.source, self.snapshot.source_options.get("metadata")):
            raise OptionError(f"{place} is the index's source or feed; write results elsewhere")
        return place
