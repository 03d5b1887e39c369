"""The table that `duplicates` gives: a row for each item, with why it is there."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from btc_dask.kernels import topl
from btc_dask.kernels.distances import Rows, Terms, aligned
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.catalogues import Catalogue, Items, Stretch, stretches
from btc_dask.pairs.checking import LOOK_SHIFT
from btc_dask.pairs.ledger import Ledger
from btc_dask.pixels.copies import Match
from btc_dask.pixels.kinds import Look
from btc_dask.runtime import execution
from btc_dask.storage.columns import as_text

#: A picture of each look stands in for a missing photo once so many products share it.
_PLACEHOLDER_FROM = {Look.PHOTO: 50, Look.DRAWING: 8, Look.GREY_DRAWING: 3}
#: For each of the other photos. A placeholder would otherwise give a row for every pair.
MOST_MATCHES = 100
_CELLS = pa.schema({"id": pa.string(), "product": pa.string()})

T = TypeVar("T")


def of_groups(
    pairs: Integers, items: Items, catalogues: Sequence[Catalogue], ledger: Ledger, terms: Terms
) -> pa.Table:
    """`pairs` has the first photo of a group beside each of its others."""
    leads, numbers = np.arange(len(items.photos)), np.flatnonzero(items.is_wanted)
    leads[pairs[:, 1]] = pairs[:, 0]
    rows = pd.DataFrame({"lead": leads[items.photos[numbers]], "number": numbers})
    rows = _with_owners(rows[rows["lead"].duplicated(keep=False)], items)
    return _described(rows[rows["owners"] > 1], items, catalogues, ledger, terms)


def of_matches(
    pairs: Integers, items: Items, catalogues: Sequence[Catalogue], ledger: Ledger, terms: Terms
) -> pa.Table:
    """`pairs` has each of the other photos beside those of the index that it copies."""
    count = catalogues[0].snapshot.items.rows
    every = pd.DataFrame({"photo": items.photos, "number": np.arange(len(items.photos))})[items.is_wanted]
    ours = every[every["photo"].isin(pairs[:, 1])].groupby("photo").head(MOST_MATCHES)
    theirs = every[every["number"] >= count].rename(columns={"photo": "query", "number": "lead"})
    rows = theirs.merge(pd.DataFrame(pairs, columns=["query", "photo"])).merge(ours)
    rows = _with_owners(rows, items).groupby("lead").head(MOST_MATCHES)
    return _described(rows, items, catalogues, ledger, terms)


def _with_owners(rows: pd.DataFrame, items: Items) -> pd.DataFrame:
    owners = pd.Series(items.owners[rows["number"]], rows.index).groupby(rows["lead"]).transform("nunique")
    return rows.assign(owners=owners).sort_values(["lead", "number"])


def _described(
    rows: pd.DataFrame, items: Items, catalogues: Sequence[Catalogue], ledger: Ledger, terms: Terms
) -> pa.Table:
    leads, numbers = rows["lead"].to_numpy(), rows["number"].to_numpy()
    pairs = items.photos[np.column_stack([leads, numbers])]
    differs = items.digests[leads] != items.digests[numbers]
    verdicts, distances = np.zeros(len(rows), np.int16), np.zeros(len(rows))
    verdicts[differs], distances[differs] = (
        ledger.settled(pairs[differs]),
        _distances(pairs[differs], catalogues, terms),
    )
    # Any verdict tells how its first photo looks. A group of equal files gets one by comparing that with itself.
    known = np.array(pd.Series(verdicts).groupby(leads).transform("max"))
    known[known == 0] = ledger.settled(pairs[known == 0][:, [0, 0]])
    looks = known.clip(0) >> LOOK_SHIFT
    is_placeholder = rows["owners"].to_numpy() >= pd.Series(looks).map(_PLACEHOLDER_FROM).to_numpy()
    reasons = pd.Series(verdicts).map({one: _reason(int(one)) for one in np.unique(verdicts)})
    named, names = np.unique(np.append(leads, numbers), return_inverse=True)
    cells = pa.concat_tables([_CELLS.empty_table(), *_gathered(_cells, named, catalogues)])
    columns = {
        "group": np.unique(leads, return_inverse=True)[1].astype(np.int64) + 1,
        "query": cells["id"].take(names[: len(rows)]),
        "id": cells["id"].take(names[len(rows) :]),
        "distance": distances,
        "product": cells["product"].take(names[len(rows) :]),
        "match": pa.array(np.where(leads == numbers, "first", reasons.to_numpy(object)), pa.string()),
        "kind": pa.array(
            np.select([looks == Look.BLANK, is_placeholder], ["blank", "placeholder"], "photo"), pa.string()
        ),
    }
    unused = ["query"] * (len(catalogues) == 1) + ["product"] * (not catalogues[0].snapshot.product_column)
    return pa.table(columns).drop_columns(unused)


def _reason(verdict: int) -> str:
    edits = [str(one.name).lower() for one in Match if one & verdict and one != Match.COPY]
    return "same pixels" + f": {', '.join(edits)}" * bool(edits) if verdict else "same file"


def _distances(pairs: Integers, catalogues: Sequence[Catalogue], terms: Terms) -> np.ndarray:
    if not len(pairs):
        return np.zeros(0)
    photos, places = np.unique(pairs.ravel(), return_inverse=True)
    rows = np.concatenate(_gathered(_rows, photos, catalogues))
    return topl.distances_between(rows[places[::2]], rows[places[1::2]], terms)


def _gathered(read: Callable[[Stretch], T], numbers: Integers, catalogues: Sequence[Catalogue]) -> list[T]:
    return execution.run([execution.task(read, work=one) for one in stretches(catalogues, numbers, 2**31)])


def _cells(work: Stretch) -> pa.Table:
    chunk, snapshot, numbers = work
    column = snapshot.product_column or "id"
    items = chunk.read_items(list(dict.fromkeys(["id", column]))).take(numbers - chunk.span.start)
    return pa.table([items["id"], as_text(items[column], column)], _CELLS.names).cast(_CELLS)


def _rows(work: Stretch) -> Rows:
    chunk, snapshot, numbers = work
    return aligned(chunk.read_features()[numbers - chunk.span.start], snapshot.recipe.parts)
