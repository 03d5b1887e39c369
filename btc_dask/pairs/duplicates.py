"""Groups of the same photo. Rows only propose a pair; equal bytes or aligned pixels decide."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from btc_dask.errors import OptionError
from btc_dask.kernels.distances import Metric
from btc_dask.pairs.catalogues import Catalogue, Items, indexed_like, items_of
from btc_dask.pairs.checking import Checker
from btc_dask.pairs.findings import Findings
from btc_dask.pairs.grouping import grouped
from btc_dask.pairs.ledger import Ledger, Memory
from btc_dask.pairs.linking import Linker
from btc_dask.pairs.proposals import Reach
from btc_dask.pairs.scratch import scratch_for
from btc_dask.pairs.survey import Scope, cell_rows
from btc_dask.pixels.copies import REVISION
from btc_dask.storage.location import Location
from btc_dask.store.manifest import Snapshot

_log = logging.getLogger(__name__)


class Duplicates(NamedTuple):
    table: pa.Table
    counts: dict[str, Any]
    #: The index, and any other photos that it was compared with.
    catalogues: Sequence[Catalogue]


@contextmanager
def duplicates(
    scope: Scope, snapshot: Snapshot, threshold: float | None, against: Location | None, out: Location | None
) -> Iterator[Duplicates]:
    """The other photos' index lasts until the context ends."""
    catalogues, recipe = [Catalogue(scope.chunks, snapshot)], snapshot.recipe
    listed = [items_of(catalogues[0], scope.candidates)]
    if not listed[0].is_wanted.any():
        raise OptionError("no item matches --where; text is compared exactly, letter case included")
    with scratch_for("", None, scope.chunks[0].root, scope.chunks[0].version) as scratch:
        if against:
            catalogues.append(indexed_like(catalogues[0], against, scratch))
            listed.append(items_of(catalogues[1], ()))
        items = Items(*map(np.concatenate, zip(*listed, strict=True)))
        photos = [np.unique(one.photos[one.is_wanted]) for one in listed]
        # Tuned weights say what is similar, and play no part in this.
        terms = Metric(recipe.parts[0].distance, recipe.parts, recipe.duplicate_weights).terms()
        reach = Reach.of(terms, len(photos[-1]), recipe.duplicate_threshold, threshold)
        ledger = Ledger(Checker(catalogues, scratch))
        linker = Linker(catalogues, items.digests, photos[0], reach, scratch, ledger)
        findings = Findings(catalogues, items, ledger, terms)
        facts: dict[str, Any] = {}
        if against:
            table, (chunks, theirs) = findings.of_matches(matches := linker.matches(photos[1])), catalogues[1]
            failed = theirs.failures.read(chunks[0].root, ["id", "reason"])
            for one in failed[:5].to_pylist():
                _log.warning("skipped %s: %s", one["id"], one["reason"])
            undecided = failed["id"].to_pylist() + findings.undecided(matches, snapshot.items.rows)
            facts = {"photos": theirs.items.rows, "failed": len(failed), "undecided": sorted(undecided)}
        else:
            file = out and out.parent / f"_{out.name}.checked"  # Parquet readers pass over such a name.
            job = f"{REVISION} {recipe} {snapshot.codebooks.checksums} {threshold} {cell_rows()}"
            if file and (earlier := Memory.read(file, job)):
                linker.recall(earlier)
            table = findings.of_groups(grouped(linker.links(), ledger.settled))
            if file:
                linker.memory(job).write(file)
        yield Duplicates(table, _counts(table, ledger) | facts, catalogues)


def _counts(table: pa.Table, ledger: Ledger) -> dict[str, int]:
    counts = {"groups": len(table["group"].unique()), "items": len(table), "compared": ledger.compared}
    counts["unchecked"] = unchecked = len(ledger.unchecked)
    if unchecked:
        reasons = "; ".join(reason for reason, _ in ledger.check.troubles.most_common(3))
        pairs = f"{unchecked:,} likely pair(s) could not be checked, and are not reported"
        _log.warning("%s. Some of their photos could not be read again: %s", pairs, reasons)
    return counts
