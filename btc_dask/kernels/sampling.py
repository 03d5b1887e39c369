"""Seeded samples that come out the same however the rows are partitioned.

Every row draws a ticket from its own id, and the lowest tickets win. So each partition can keep its
own winners, and the winners of those are the winners of all.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pandas.util import hash_array


def tickets(keys: pa.ChunkedArray | NDArray[np.int64], seed: int = 0) -> NDArray[np.uint64]:
    """For ids. Row numbers serve too, and take no seed."""
    return hash_array(np.asarray(keys), hash_key=f"{seed:016x}", categorize=False).astype(
        np.uint64, copy=False
    )


def fractions(keys: pa.ChunkedArray | NDArray[np.int64]) -> NDArray[np.float64]:
    """Tickets from 0 to 1."""
    return tickets(keys) / 2.0**64


def winners(drawn: NDArray[np.uint64], count: int | None) -> NDArray[np.intp]:
    """The positions of the `count` lowest tickets, lowest first."""
    return np.argsort(drawn, kind="stable")[:count]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of an index, each with its owner, and its label or category."""

    tickets: NDArray[np.uint64]
    rows: NDArray[np.uint8]
    owners: NDArray[np.int64]
    classes: NDArray[Any]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, at: NDArray[np.intp] | slice) -> Self:
        return type(self)(*(field[at] for field in vars(self).values()))

    def drawn(self, among: NDArray[np.intp], count: int | None = None) -> Self:
        return self.take(among[winners(self.tickets[among], count)])

    @classmethod
    def merged(cls, samples: Iterable[Self], count: int | None = None) -> Self:
        whole = cls(*map(np.concatenate, zip(*(vars(one).values() for one in samples), strict=True)))
        return whole.take(winners(whole.tickets, count))
