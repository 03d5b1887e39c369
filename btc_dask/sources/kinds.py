"""What a file may be, by its path alone."""

import re
from enum import IntEnum

from btc_dask.store import layout


class Kind(IntEnum):
    FILE = 0
    UNSURE = 1  # A file whose name does not tell. If it is no image, that is no failure.
    TAR = 2
    GZIP = 3
    ZIP = 4
    PARQUET = 5


IMAGE_SUFFIX = r"jp(?:e?g|e)|jfif|pjp(?:eg)?|mpo|a?png|webp|avif|gif|tiff?|bmp|dib|hei[cf]|hif|npz"
_IMAGE_SUFFIX = re.compile(IMAGE_SUFFIX)
#: Hidden files, system folders, and an index that lies in its own source.
_CLUTTER = re.compile(rf"(?:^|/)(?:\.(?!\./)|__MACOSX/|@eaDir/|{layout.ANY_RUN_FOLDER})")
_CONTAINERS = {".tar": Kind.TAR, ".tar.gz": Kind.GZIP, ".tgz": Kind.GZIP, ".zip": Kind.ZIP}


def is_clutter(path: str) -> bool:
    return _CLUTTER.search(path) is not None


def kind_of(path: str) -> Kind | None:
    """What a file may be, by its name; None for one that is certainly no image and no archive."""
    name = path.rpartition("/")[2].lower()
    _, dot, suffix = name.rpartition(".")
    if dot and _IMAGE_SUFFIX.fullmatch(suffix):
        return Kind.FILE
    for ending, kind in _CONTAINERS.items():
        if name.endswith(ending):
            return kind
    has_suffix = dot and re.fullmatch(r"[a-z][a-z0-9]{0,7}|7z", suffix) and suffix not in {"bin", "dat"}
    return None if has_suffix else Kind.UNSURE


def folder_of(path: str, at_top: str) -> str:
    """The name of the parent folder."""
    return path.rpartition("/")[0].rpartition("/")[2] or at_top
