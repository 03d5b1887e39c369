"""Finding enough pairs of copies to connect them all, and asking only about photos that are new."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btc_dask.kernels.topl import Integers
from btc_dask.pairs.catalogues import Catalogue, Digests
from btc_dask.pairs.checking import UNCHECKED
from btc_dask.pairs.grouping import components
from btc_dask.pairs.ledger import Ledger, Memory
from btc_dask.pairs.proposals import Proposals, Reach, propose
from btc_dask.pairs.quantizer import Tree
from btc_dask.pairs.scratch import Scratch
from btc_dask.pairs.survey import CHOICE, Scope
from btc_dask.search.blocks import BlockSpec


@dataclass
class Linker:
    catalogues: Sequence[Catalogue]
    #: Of every item, and the numbers of the index's photos.
    digests: Digests
    photos: Integers
    reach: Reach
    scratch: Scratch
    ledger: Ledger
    #: How many photos there were when the `trees` were made, and each item's cell if it has been asked about.
    size: int = field(init=False)
    trees: dict[int, Tree] | None = field(init=False, default=None)
    cells: NDArray[np.int16] = field(init=False)

    def __post_init__(self) -> None:
        self.size, self.cells = len(self.photos), np.full(len(self.digests), -1, np.int16)

    def matches(self, others: Integers) -> Integers:
        """Each of the other photos beside each of the index's that it is a copy of."""
        pairs = self._proposed(self.photos, others).pairs
        pairs = pairs[self.digests[pairs[:, 0]] != self.digests[pairs[:, 1]]]
        same_files = np.column_stack([others, self._numbered(self.digests[others])])
        return np.concatenate([same_files[same_files[:, 1] >= 0], pairs[self.ledger.settled(pairs) > 0]])

    def links(self) -> Integers:
        """Pairs of the index's photos that are copies."""
        if len(new := self.photos[self.cells[self.photos] < 0]):
            found = self._proposed(self.photos, new, in_cells=True)
            self.cells[found.queries], self.trees = found.cells, found.trees
            self.ledger.settled(np.sort(found.pairs), only_to_join=True)
        asked = 0
        while (
            True
        ):  # The members of a large group see only each other, so the firsts of those are asked anew.
            firsts, others = np.unique(components(self.ledger.copies)[:, 0], return_counts=True)
            if len(crowded := firsts[others >= self.reach.top]) in (0, 1, asked):
                return self.ledger.copies
            asked = len(crowded)
            self.ledger.settled(np.sort(self._proposed(crowded, crowded).pairs), only_to_join=True)

    def recall(self, earlier: Memory) -> None:
        if not earlier.size / 2 <= self.size <= 2 * earlier.size:  # Its tree no longer fits.
            return
        self.size, self.trees, known = earlier.size, earlier.trees, self._numbered(earlier.photos)
        self.cells[known[known >= 0]] = earlier.cells[known >= 0]
        pairs = self._numbered(earlier.pairs.ravel()).reshape(-1, 2)
        holds = (pairs[:, 0] >= 0) & (pairs[:, 0] <= pairs[:, 1])
        self.ledger.pairs, self.ledger.verdicts = pairs[holds], earlier.verdicts[holds]
        bereft = pairs[~holds & (earlier.verdicts > 0)]  # A copy that is gone may have joined them to others.
        self.cells[bereft[bereft >= 0]] = -1

    def memory(self, job: str) -> Memory:
        """A photo in a pair that could not be checked is left out, and so is asked about again."""
        ledger, done = self.ledger, self.photos[~np.isin(self.photos, self.ledger.unchecked)]
        is_known = ledger.verdicts != UNCHECKED
        verdicts = self.digests[ledger.pairs[is_known]], ledger.verdicts[is_known]
        return Memory(job, self.size, self.digests[done], self.cells[done], *verdicts, self.trees or {})

    def _numbered(self, digests: Digests) -> Integers:
        """The photo that has each, or -1."""
        return np.append(self.photos, -1)[pd.Index(self.digests[self.photos]).get_indexer(pd.Index(digests))]

    def _proposed(self, candidates: Integers, queries: Integers, *, in_cells: bool = False) -> Proposals:
        chosen = np.zeros(len(self.digests), CHOICE)
        chosen["is_candidate"][candidates], chosen["is_query"][queries] = True, True
        chosen["cell"] = self.cells if in_cells else -1
        spec = BlockSpec(self.catalogues[0].snapshot.recipe.parts, [], None)
        scope = Scope([chunk for one in self.catalogues for chunk in one.chunks], spec, chosen=chosen)
        return propose(scope, self.reach, self.scratch, self.trees if in_cells else None)
