"""The table that `duplicates` gives: a row for each item, with why it is there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from btc_dask.kernels import topl
from btc_dask.kernels.distances import Floats, Rows, Terms, aligned
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.catalogues import Catalogue, Items, Stretch, stretches
from btc_dask.pairs.checking import LOOK_SHIFT, Verdicts
from btc_dask.pairs.ledger import Ledger
from btc_dask.pixels.copies import Match
from btc_dask.pixels.kinds import Look
from btc_dask.runtime import execution
from btc_dask.storage.columns import as_text

#: A picture of each look stands in for a missing photo once so many products share it.
_PLACEHOLDER_FROM = {Look.PHOTO: 50, Look.DRAWING: 8, Look.GREY_DRAWING: 3}
#: For each of the other photos. A placeholder would otherwise give a row for every pair.
MOST_MATCHES = 100
_PAIRS_AT_ONCE = 2**14
_CELLS = pa.schema({"id": pa.string(), "product": pa.string()})


@dataclass(frozen=True)
class Findings:
    catalogues: Sequence[Catalogue]
    items: Items
    ledger: Ledger
    terms: Terms

    def of_groups(self, pairs: Integers) -> pa.Table:
        """`pairs` has the first photo of a group beside each of its others."""
        leads, numbers = np.arange(len(self.items.photos)), np.flatnonzero(self.items.is_wanted)
        leads[pairs[:, 1]] = pairs[:, 0]
        rows = pd.DataFrame({"lead": leads[self.items.photos[numbers]], "number": numbers})
        rows = self._with_owners(rows[rows["lead"].duplicated(keep=False)])
        return self._table(rows[rows["owners"] > 1]).drop_columns("query")

    def of_matches(self, pairs: Integers) -> pa.Table:
        """`pairs` has each of the other photos beside those of the index that it copies."""
        every = pd.DataFrame({"photo": self.items.photos, "number": np.arange(len(self.items.photos))})
        ours = every[every["photo"].isin(pairs[:, 1])].groupby("photo").head(MOST_MATCHES)
        theirs = every[every["photo"].isin(pairs[:, 0])].set_axis(["query", "lead"], axis=1)
        rows = theirs.merge(pd.DataFrame(pairs, columns=["query", "photo"])).merge(ours)
        return self._table(self._with_owners(rows).groupby("lead").head(MOST_MATCHES))

    def undecided(self, matches: Integers, first: int) -> list[str]:
        """The other photos, from that number on, that copy nothing for certain and yet may."""
        photos = np.setdiff1d(self.ledger.unchecked[:, 0], matches[:, 0])
        numbers = first + np.flatnonzero(np.isin(self.items.photos[first:], photos))
        return [one for table in self._gathered(_cells, numbers) for one in table["id"].to_pylist()]

    def _with_owners(self, rows: pd.DataFrame) -> pd.DataFrame:
        owners = pd.Series(self.items.owners[rows["number"]], rows.index).groupby(rows["lead"])
        return rows.assign(owners=owners.transform("nunique")).sort_values(["lead", "number"])

    def _table(self, rows: pd.DataFrame) -> pa.Table:
        leads, numbers = rows["lead"].to_numpy(), rows["number"].to_numpy()
        pairs = self.items.photos[np.column_stack([leads, numbers])]
        verdicts, distances = np.zeros(len(rows), np.int16), np.zeros(len(rows))
        if (differs := self.items.digests[leads] != self.items.digests[numbers]).any():
            verdicts[differs] = self.ledger.settled(pairs[differs])
            distances[differs] = self._distances(pairs[differs])
        reasons = pd.Series(verdicts).map({one: _reason(int(one)) for one in np.unique(verdicts)})
        named, names = np.unique(np.append(leads, numbers), return_inverse=True)
        cells = pa.concat_tables([_CELLS.empty_table(), *self._gathered(_cells, named)]).take(names)
        columns = {
            "group": np.unique(leads, return_inverse=True)[1].astype(np.int64) + 1,
            "query": cells["id"][: len(rows)],
            "id": cells["id"][len(rows) :],
            "distance": distances,
            "product": cells["product"][len(rows) :],
            "match": pa.array(np.where(leads == numbers, "first", reasons.to_numpy(object)), pa.string()),
            "kind": pa.array(self._kinds(pairs[:, 0], verdicts, rows["owners"].to_numpy()), pa.string()),
        }
        has_products = self.catalogues[0].snapshot.product_column
        return pa.table(columns).drop_columns([] if has_products else ["product"])

    def _kinds(self, firsts: Integers, verdicts: Verdicts, owners: Integers) -> NDArray[np.str_]:
        """Any verdict tells how its first photo looks. One with only equal files is compared with itself."""
        known = np.array(pd.Series(verdicts).groupby(firsts).transform("max"))
        known[known == 0] = self.ledger.settled(firsts[known == 0, None].repeat(2, axis=1))
        looks = known.clip(0) >> LOOK_SHIFT
        is_placeholder = owners >= pd.Series(looks).map(_PLACEHOLDER_FROM).to_numpy()
        kinds = {"blank": looks == Look.BLANK, "placeholder": is_placeholder, "unknown": known < 0}
        return np.select(list(kinds.values()), list(kinds), "photo")

    def _distances(self, pairs: Integers) -> Floats:
        photos, places = np.unique(pairs.ravel(), return_inverse=True)
        rows = np.concatenate(self._gathered(_rows, photos))
        batches = np.array_split(places.reshape(-1, 2), len(pairs) // _PAIRS_AT_ONCE + 1)
        found = [topl.distances_between(rows[one[:, 0]], rows[one[:, 1]], self.terms) for one in batches]
        return np.concatenate(found)

    def _gathered[T](self, read: Callable[[Stretch], T], numbers: Integers) -> list[T]:
        work = stretches(self.catalogues, numbers, len(numbers) + 1)
        return execution.run([execution.task(read, work=one) for one in work])


def _reason(verdict: int) -> str:
    edits = [
        str(one.name).lower() for one in Match if one & verdict and one not in Match.COPY | Match.SHARPER
    ]
    return "same pixels" + f": {', '.join(edits)}" * bool(edits) if verdict else "same file"


def _cells(work: Stretch) -> pa.Table:
    chunk, snapshot, numbers = work
    column = snapshot.product_column or "id"
    items = chunk.read_items(list(dict.fromkeys(["id", column]))).take(numbers - chunk.span.start)
    return pa.table([items["id"], as_text(items[column], column)], _CELLS.names).cast(_CELLS)


def _rows(work: Stretch) -> Rows:
    chunk, snapshot, numbers = work
    return aligned(chunk.read_features()[numbers - chunk.span.start], snapshot.recipe.parts)
