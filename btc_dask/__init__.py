"""Find look-alike products among millions of photos, with Block Truncation Coding on Dask.

>>> import btc_dask
>>> btc_dask.build_index("photos", "index")  # doctest: +SKIP
>>> btc_dask.open_index("index").search("shoe.jpg", top=10)  # doctest: +SKIP

The public names are in `__init__.pyi`. Each is imported on first use, so this import is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
