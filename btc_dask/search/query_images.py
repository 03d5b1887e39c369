"""The images that a user searches with: files, folders, URLs, bytes, Pillow images or arrays."""

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from dask.system import CPU_COUNT
from PIL import Image

from btc_dask.errors import ImageError, OptionError
from btc_dask.images.prepare import ImageData
from btc_dask.limits import MAX_FILE_BYTES
from btc_dask.sources.files import expand, read_image_file
from btc_dask.sources.kinds import Kind, is_clutter, kind_of
from btc_dask.storage.location import Location, StrPath
from btc_dask.storage.redaction import redact
lazy from btc_dask.storage.web import downloader

Query = StrPath | ImageData | bytearray | io.IOBase


class QueryImage(NamedTuple):
    name: str
    image: Query | Location
    #: Found in a folder, so one that cannot be used is skipped and does not fail the search.
    is_listed: bool = False


def as_list(given: Any) -> list[Any]:
    """One query or several."""
    if given is None:
        return []
    if isinstance(given, np.ndarray) and given.ndim > 1:
        return list(given) if given.ndim == 4 else [given]
    is_one = isinstance(given, str | bytes | bytearray) or hasattr(given, "read")
    return list(given) if isinstance(given, Iterable) and not is_one else [given]


def name_of(query: Query, position: int) -> str:
    """A path or URL as it was given; for any other query, its position in the call."""
    if not isinstance(query, str | os.PathLike):
        return str(position)
    return redact(os.fspath(query).encode(errors="surrogateescape").decode(errors="backslashreplace"))


def listed(images: Any, storage_options: Mapping[str, Any]) -> list[QueryImage]:
    """With each folder or glob replaced by its images, sorted."""
    found = []
    for position, query in enumerate(as_list(images)):
        name = name_of(query, position)
        location = Location.parse(query, storage_options) if isinstance(query, str | os.PathLike) else None
        if location and not location.is_web:
            found += _images_at(location, name)
        else:
            found.append(QueryImage(name, query))
    return found


def _images_at(location: Location, name: str) -> list[QueryImage]:
    root, files = expand(location)
    try:
        paths = sorted(file.path for file in files)
    except FileNotFoundError:
        paths = []
    if root != location and paths == [location.name]:
        return [QueryImage(name, location)]
    folder = name.rstrip("/").removesuffix(location.path.removeprefix(root.path).lstrip("/")).rstrip("/")
    images = [path for path in paths if kind_of(path) == Kind.FILE and not is_clutter(path)]
    if not images:
        raise ImageError(
            f"query {name}: {'it holds no images' if location.exists() else 'there is no such file'}"
        )
    return [
        QueryImage(name_of(f"{folder}/{path}" if folder else path, 0), root / path, True) for path in images
    ]


def read_image(query: Any, storage_options: Mapping[str, Any]) -> ImageData:
    if isinstance(query, bytes | Image.Image | np.ndarray):
        return query
    if isinstance(query, bytearray):
        return bytes(query)
    if hasattr(query, "read") and not isinstance(query, Location | io.TextIOBase):
        return bytes(query.read(MAX_FILE_BYTES + 1) or b"")
    if not isinstance(query, str | os.PathLike | Location):
        raise OptionError(
            f"an image is a path, a URL, bytes, a Pillow image or an array, not {type(query).__name__}"
        )
    location = query if isinstance(query, Location) else Location.parse(query, storage_options)
    try:
        if not location.is_web:
            return read_image_file(location)

        return downloader(CPU_COUNT).get(location.path)
    except FileNotFoundError:
        is_folder = location.is_local and os.path.isdir(location.path)
        raise ImageError("it is a folder; name the files" if is_folder else "there is no such file") from None
