"""Find look-alike products among millions of photos, with Block Truncation Coding on Dask.

>>> import btc_dask
>>> btc_dask.build_index("photos", "index")  # doctest: +SKIP
>>> btc_dask.open_index("index").search("shoe.jpg", top=10)  # doctest: +SKIP

Each name is imported on first use, so this import is instant.
"""

lazy from btc_dask.api.compression import compress, decompress
lazy from btc_dask.api.operations import build_index, open_index, prune, rollback
lazy from btc_dask.errors import (
    BadIndexError,
    BtcDaskError,
    ImageError,
    NotPublishedError,
    OptionError,
    SourceError,
    StorageError,
)
lazy from btc_dask.index import Index
lazy from btc_dask.report.gallery import Gallery
lazy from btc_dask.runtime.monitor import Monitor

__all__ = [
    "BadIndexError",
    "BtcDaskError",
    "Gallery",
    "ImageError",
    "Index",
    "Monitor",
    "NotPublishedError",
    "OptionError",
    "SourceError",
    "StorageError",
    "build_index",
    "compress",
    "decompress",
    "open_index",
    "prune",
    "rollback",
]
