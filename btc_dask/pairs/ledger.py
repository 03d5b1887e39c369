"""The verdicts on pairs of photos, and the file that keeps them for the next run."""

import io
import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btc_dask.errors import StorageError
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.catalogues import Digests
from btc_dask.pairs.checking import NOT_NEEDED, UNCHECKED, Checker, Verdicts
from btc_dask.pairs.quantizer import Tree
from btc_dask.storage.location import Location


@dataclass
class Ledger:
    """A photo is a distinct file, under the number of the first item that has it."""

    check: Checker
    pairs: Integers = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    verdicts: Verdicts = field(default_factory=lambda: np.zeros(0, np.int16))
    #: How many pairs this run has compared.
    compared: int = 0

    def settled(self, pairs: Integers, *, only_to_join: bool = False) -> Verdicts:
        """The verdicts on these, of which any that are new are checked now."""
        new = pairs[(self._places(pairs) < 0) & ~_keys(pairs).duplicated()]
        found = self.check(new, only_to_join=only_to_join)
        self.compared += int(((found >= 0) & (new[:, 0] != new[:, 1])).sum())
        self.pairs = np.concatenate([self.pairs, new[found != NOT_NEEDED]])
        self.verdicts = np.append(self.verdicts, found[found != NOT_NEEDED])
        return np.append(self.verdicts, np.int16(NOT_NEEDED))[self._places(pairs)]

    @property
    def copies(self) -> Integers:
        return self.pairs[(self.verdicts > 0) & (self.pairs[:, 0] != self.pairs[:, 1])]

    @property
    def unchecked(self) -> Integers:
        return self.pairs[(self.verdicts == UNCHECKED) & (self.pairs[:, 0] != self.pairs[:, 1])]

    def _places(self, pairs: Integers) -> NDArray[np.intp]:
        return _keys(self.pairs).get_indexer(_keys(pairs))


def _keys(pairs: Integers) -> pd.Index[int]:
    return pd.Index(pairs[:, 0] << 32 | pairs[:, 1])


class Memory(NamedTuple):
    """What a run leaves for the next. It names photos by their digests, and so outlasts any renaming."""

    #: All that decides the rest, besides the photos.
    job: str
    #: How many photos there were when all of them were last asked about.
    size: int
    #: The photos that need not be asked about again, and their cells in the `trees`.
    photos: Digests
    cells: NDArray[np.int16]
    pairs: Digests
    verdicts: Verdicts
    trees: dict[int, Tree]

    def write(self, file: Location) -> None:
        arrays, data = self._asdict(), io.BytesIO()
        for tree in arrays.pop("trees").values():  # With no categories there is one at most.
            arrays |= vars(tree)
        np.savez(data, **arrays)
        try:
            file.write(data.getvalue())
        except StorageError as error:
            logging.getLogger(__name__).warning("the next run will start anew: %s", error)

    @classmethod
    def read(cls, file: Location, job: str) -> Memory | None:
        """None if it is missing, damaged or another job's. The run then starts anew."""
        try:
            arrays = dict(np.load(io.BytesIO(file.read())))
            fields = [arrays.pop(name) for name in cls._fields[:-1]]
        except Exception:  # A damaged zip raises errors of a dozen kinds.
            return None
        trees = {0: Tree(**arrays)} if arrays else {}
        return cls._make([job, int(fields[1]), *fields[2:], trees]) if fields[0] == job else None
