"""Groups of the same photo. Rows only propose a pair; equal bytes or aligned pixels decide."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from btc_dask.errors import OptionError
from btc_dask.kernels.distances import Metric
from btc_dask.kernels.topl import Integers
from btc_dask.pairs import findings
from btc_dask.pairs.catalogues import Catalogue, Items, indexed_like, items_of
from btc_dask.pairs.checking import UNCHECKED, Checker
from btc_dask.pairs.grouping import components, grouped
from btc_dask.pairs.ledger import Ledger, Memory
from btc_dask.pairs.proposals import Proposals, Reach, propose
from btc_dask.pairs.quantizer import Tree
from btc_dask.pairs.scratch import Scratch, scratch_for
from btc_dask.pairs.survey import CHOICE, Scope, cell_rows
from btc_dask.pixels.copies import REVISION
from btc_dask.search.blocks import BlockSpec
from btc_dask.storage.location import Location
from btc_dask.store.manifest import Snapshot

_log = logging.getLogger(__name__)


class Duplicates(NamedTuple):
    table: pa.Table
    counts: dict[str, int]
    #: The index, and any other photos that it was compared with.
    catalogues: Sequence[Catalogue]


@contextmanager
def duplicates(
    scope: Scope, snapshot: Snapshot, threshold: float | None, against: Location | None, out: Location | None
) -> Iterator[Duplicates]:
    """The other photos' index lasts until the context ends."""
    catalogues, recipe, first = [Catalogue(scope.chunks, snapshot)], snapshot.recipe, scope.chunks[0]
    found = [items_of(catalogues[0], scope.candidates)]
    if not found[0].is_wanted.any():
        raise OptionError("no item matches --where; text is compared exactly, letter case included")
    with scratch_for("", None, first.root, first.version) as scratch:
        if against:
            catalogues.append(indexed_like(catalogues[0], against, scratch))
            found.append(items_of(catalogues[1], ()))
        items = Items(*map(np.concatenate, zip(*found, strict=True)))
        # Tuned weights say what is similar, and play no part in this.
        terms = Metric(recipe.parts[0].distance, recipe.parts, recipe.duplicate_weights).terms()
        asking = np.unique(found[-1].photos[found[-1].is_wanted])
        reach = Reach.of(terms, len(asking), recipe.duplicate_threshold, threshold)
        job = _Job(catalogues, items, reach, scratch, Ledger(Checker(catalogues, scratch)))
        if against:
            table = findings.of_matches(job.matches(asking), items, catalogues, job.ledger, terms)
        else:
            file = out and out.parent / f"_{out.name}.checked"
            key = f"{REVISION} {recipe} {snapshot.codebooks.checksums} {threshold} {cell_rows()}"
            memory = job.link(asking, key, Memory.read(file, key) if file else None)
            pairs = grouped(job.ledger.copies, lambda pairs: job.ledger.settled(pairs) > 0)
            table = findings.of_groups(pairs, items, catalogues, job.ledger, terms)
            if file:
                job.updated(memory).write(file)
        yield Duplicates(table, job.counts(table), catalogues)


@dataclass(frozen=True)
class _Job:
    catalogues: Sequence[Catalogue]
    items: Items
    reach: Reach
    scratch: Scratch
    ledger: Ledger

    def matches(self, theirs: Integers) -> Integers:
        """Each of the other photos beside each of the index's that it is a copy of."""
        count, digests = len(self.items.photos) - self.catalogues[1].snapshot.items.rows, self.items.digests
        ours = np.unique(self.items.photos[:count][self.items.is_wanted[:count]])
        pairs = self._proposed(ours, theirs).pairs
        pairs = pairs[digests[pairs[:, 0]] != digests[pairs[:, 1]]]
        same_files = np.column_stack([theirs, self._numbered(digests[theirs], ours)])
        return np.concatenate([same_files[same_files[:, 1] >= 0], pairs[self.ledger.settled(pairs) > 0]])

    def link(self, photos: Integers, key: str, earlier: Memory | None) -> Memory:
        """Fill the ledger with enough pairs to connect all copies, asking only about what is new."""
        cells, trees, size = np.full(len(self.items.photos), -1, np.int16), None, len(photos)
        if earlier and earlier.size / 2 <= size <= 2 * earlier.size:  # Else its tree no longer fits.
            self._recall(earlier, photos, cells)
            trees, size = earlier.trees, int(earlier.size)
        if len(new := photos[cells[photos] < 0]):
            found = self._proposed(photos, new, cells, trees)
            cells[found.queries], trees = found.cells, found.trees
            self.ledger.settled(np.sort(found.pairs, axis=1), only_to_join=True)
        # The members of a large group see only each other, so the firsts of such groups are asked again.
        asked = np.zeros(0, np.int64)
        while True:
            firsts, others = np.unique(components(self.ledger.copies)[:, 0], return_counts=True)
            if len(crowded := firsts[others >= self.reach.top]) < 2 or len(crowded) == len(asked):
                break
            asked = crowded
            self.ledger.settled(np.sort(self._proposed(asked, asked).pairs, axis=1), only_to_join=True)
        empty = np.zeros(0, np.uint64)
        return Memory(
            key, size, self.items.digests[photos], cells[photos], empty, self.ledger.verdicts, trees or {}
        )

    def _recall(self, earlier: Memory, photos: Integers, cells: Integers) -> None:
        known = self._numbered(earlier.photos, photos)
        cells[known[known >= 0]] = earlier.cells[known >= 0]
        pairs = self._numbered(earlier.pairs.ravel(), photos).reshape(-1, 2)
        holds = (pairs[:, 0] >= 0) & (pairs[:, 0] <= pairs[:, 1])
        self.ledger.pairs, self.ledger.verdicts = pairs[holds], earlier.verdicts[holds]
        bereft = pairs[
            ~holds & (earlier.verdicts > 0)
        ]  # The copy that is gone may have joined them to others.
        cells[bereft[bereft >= 0]] = -1

    def updated(self, memory: Memory) -> Memory:
        """With the ledger's verdicts. A photo in a pair that could not be checked is asked about again."""
        digests, is_known = self.items.digests, self.ledger.verdicts != UNCHECKED
        is_done = ~np.isin(memory.photos, digests[self.ledger.unchecked])
        pairs, verdicts = digests[self.ledger.pairs[is_known]], self.ledger.verdicts[is_known]
        return memory._replace(
            photos=memory.photos[is_done], cells=memory.cells[is_done], pairs=pairs, verdicts=verdicts
        )

    def counts(self, table: pa.Table) -> dict[str, int]:
        if unchecked := len(self.ledger.unchecked):
            reason, count = self.ledger.check.troubles.most_common(1)[0]
            _log.warning(
                "%s likely pair(s) could not be checked, and are not reported. For %s photo(s), %s",
                f"{unchecked:,}",
                f"{count:,}",
                reason,
            )
        counts = {"groups": len(table["group"].unique()), "items": len(table)}
        counts |= {"compared": self.ledger.compared, "unchecked": unchecked}
        for _, snapshot in self.catalogues[1:]:
            counts |= {"photos": snapshot.items.rows, "failed": snapshot.failures.rows}
        return counts

    def _numbered(self, digests: np.ndarray, photos: Integers) -> Integers:
        """The one of these photos that has each digest, or -1."""
        return np.append(photos, -1)[pd.Index(self.items.digests[photos]).get_indexer(pd.Index(digests))]

    def _proposed(
        self,
        candidates: Integers,
        queries: Integers,
        cells: Integers | int = -1,
        trees: dict[int, Tree] | None = None,
    ) -> Proposals:
        chosen = np.zeros(len(self.items.photos), CHOICE)
        chosen["is_candidate"][candidates], chosen["is_query"][queries], chosen["cell"] = True, True, cells
        chunks = [chunk for one in self.catalogues for chunk in one.chunks]
        spec = BlockSpec(self.catalogues[0].snapshot.recipe.parts, [], None)
        return propose(Scope(chunks, spec, chosen=chosen), self.reach, self.scratch, trees)
