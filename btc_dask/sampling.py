"""Seeded samples that come out the same however the rows are partitioned.

Every row draws a ticket from its own id, and the lowest tickets win. So each partition can keep its
own winners, and the winners of those are the winners of all.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pandas.util import hash_array


def tickets(ids: pa.ChunkedArray, seed: int) -> NDArray[np.uint64]:
    hashes = hash_array(ids.to_numpy(), hash_key=f"{seed:016x}", categorize=False)
    return hashes.astype(np.uint64, copy=False)


def winners(drawn: NDArray[np.uint64], count: int) -> NDArray[np.intp]:
    """The positions of the `count` lowest tickets, lowest first."""
    return np.argsort(drawn, kind="stable")[:count]
