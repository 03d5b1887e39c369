"""A SOURCE: where it is, and which places its entries may name."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from urllib.parse import urljoin, urlsplit

from btc_dask.sources.files import expand
from btc_dask.sources.settings import SourceOptions
from btc_dask.storage.addresses import is_public_host
from btc_dask.storage.location import Location
from btc_dask.storage.redaction import Seal
from btc_dask.storage.urls import is_web_url

FORBIDDEN = "a table from the web may name only web URLs, or files below --image-root"


@dataclass(frozen=True)
class Source:
    location: Location
    options: SourceOptions
    #: The folder that the files' paths start from.
    folder: Location
    #: Whether a public host gave the table. None where that was not seen, and its name must tell.
    is_public: bool | None = None
    seal: Seal = field(default_factory=Seal)

    @classmethod
    def at(cls, location: Location, options: SourceOptions, is_public: bool | None = None) -> Self:
        return cls(location, options, expand(location)[0], is_public)

    @cached_property
    def root(self) -> Location:
        """The folder that the entries' relative paths start from."""
        root = self.options.image_root
        return Location.parse(root, self.location.storage_options) if root else self.folder

    def path_of(self, file: str, secret: bytes | None) -> str:
        """An entry's path or URL in full."""
        return self.seal.open(secret) if secret else file

    @cached_property
    def _web_url(self) -> str | None:
        """Its own, or that of an archive or a cache's target that it lies in."""
        return next(filter(is_web_url, self.location.origin.split("::")), None)

    def may_name(self, path: str) -> bool:
        """Whoever writes a table on the web must not reach this machine's files, or its buckets, by it."""
        if not self._web_url or is_web_url(path):
            return True
        if "://" in path:
            return False
        if self.root.is_web:
            try:
                return is_web_url(urljoin(f"{self.root.path}/", path))
            except ValueError:
                return False
        return ".." not in path.split("/") and not (self.root.is_local and path.startswith("/"))

    def must_stay_public(self, url: str) -> bool:
        """A public table leads to no private address, but below a root that the user named."""
        is_below_root = (
            self.options.image_root and self.root.is_web and url.startswith(f"{self.root.path.rstrip('/')}/")
        )
        return self._has_public_table and not (is_below_root and ".." not in url and "%2e" not in url.lower())

    @cached_property
    def _has_public_table(self) -> bool:
        if self.is_public is None and self._web_url:
            return is_public_host(urlsplit(self._web_url).hostname or "")
        return bool(self.is_public)
