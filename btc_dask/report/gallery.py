"""Results as one self-contained page, for a browser or a notebook."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
lazy import jinja2

from btc_dask.kernels.distances import Metric, Rows, as_queries, part_sums
from btc_dask.kernels.jit import read_only
from btc_dask.kernels.topl import Integers
from btc_dask.report.thumbnails import Thumbnail, thumbnails
from btc_dask.search.queries import QuerySet
from btc_dask.storage.location import Location, StrPath
lazy from btc_dask.pairs.duplicates import Duplicates

FORMATS = ("html", "htm")
#: A page stays under some 30 MB, which a browser opens at once.
MOST_PICTURES, MOST_QUERIES = 2000, 500
_MOST_IN_A_GROUP = 24

ThumbnailsOf = Callable[[Sequence[str]], Mapping[str, Thumbnail]]


@dataclass(frozen=True, eq=False)
class Card:
    name: str
    thumbnail: Thumbnail
    badge: str
    distance: float | None = None
    #: Each weighted part's share of the distance (of its square, for `l2`).
    shares: dict[str, float] = field(default_factory=dict)
    #: Why it is a duplicate.
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Section:
    lead: Card
    cards: list[Card]
    left_out: int = 0


@dataclass(frozen=True, eq=False)
class Gallery:
    """Shows itself in a notebook."""

    title: str
    summary: str
    #: What ranked the cards, if anything did.
    metric: Metric | None
    sections: list[Section]

    def __repr__(self) -> str:
        return f"<Gallery: {self.title}. {self.summary}>"

    def html(self) -> str:
        """The whole page. It has no scripts, and loads nothing."""
        return _templates().get_template("page.html").render(gallery=self)

    def save(self, path: StrPath, storage_options: Mapping[str, Any] | None = None) -> None:
        Location.parse(path, storage_options).checked_for_writing(FORMATS).write(self.html().encode())

    def _repr_html_(self) -> str:
        return _templates().get_template("gallery.html").render(gallery=self)


def of_search(
    hits: pa.Table, askers: Integers, asked: QuerySet, metric: Metric, thumbnails_of: ThumbnailsOf
) -> Gallery:
    """`askers` has the row of `asked` that found each hit."""
    leads = np.flatnonzero(asked.is_first)
    counts = np.bincount(asked.numbers[askers], minlength=len(leads))
    shown = min(max(int(((counts + 1).cumsum() <= MOST_PICTURES).sum()), 1), MOST_QUERIES)
    starts = counts.cumsum() - counts
    spans = list(
        map(slice, starts[:shown], starts[:shown] + counts[:shown].clip(max=MOST_PICTURES), strict=True)
    )
    items = filter(None, (asked.ids[at] for at in leads[:shown]))
    known = thumbnails_of([*items, *(one for span in spans for one in hits["id"][span].to_pylist())])
    sections = []
    for at, span, count in zip(leads, spans, counts, strict=False):
        picture = (
            known[item] if (item := asked.ids[at]) else Thumbnail({}, asked.rows[at], asked.thumbnails[at])
        )
        found = zip(
            hits[span].select(["id", "rank", "distance"]).to_pylist(), asked.rows[askers[span]], strict=True
        )
        cards = [
            Card(
                hit["id"],
                one := known[hit["id"]],
                str(hit["rank"]),
                hit["distance"],
                _shares(row, one.row, metric),
            )
            for hit, row in found
        ]
        sections.append(Section(Card(asked.names[at], picture, "Query"), cards, int(count) - len(cards)))
    return Gallery("Look-alikes", _counted(len(sections), len(counts), "query", "queries"), metric, sections)


def of_duplicates(found: Duplicates) -> Gallery:
    """The largest groups first. Against other photos, each of those leads its group."""
    table, (ours, *theirs) = found.table, found.catalogues
    _, starts, sizes = np.unique(table["group"].to_numpy(), return_index=True, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    order = order[(sizes[order].clip(max=_MOST_IN_A_GROUP) + len(theirs)).cumsum() <= MOST_PICTURES]
    groups = [table[starts[at] : starts[at] + min(sizes[at], _MOST_IN_A_GROUP)] for at in order]
    leads = [group["query" if theirs else "id"][0].as_py() for group in groups]
    known = thumbnails([one for group in groups for one in group["id"].to_pylist()], *ours)
    known_leads, sections = thumbnails(leads, *theirs[0]) if theirs else known, []
    for name, group, size in zip(leads, groups, sizes[order], strict=True):
        rows = group.to_pylist()
        badge = f"Group {rows[0]['group']}" + f": {rows[0]['kind']}" * (rows[0]["kind"] != "photo")
        cards = [Card(one["id"], known[one["id"]], "", reason=one["match"]) for one in rows[not theirs :]]
        sections.append(Section(Card(name, known_leads[name], badge), cards, size - len(group)))
    summary = _counted(len(sections), len(sizes), "group", "groups")
    summary += (
        ". Each photo has the same bytes as the first of its group, or the same pixels once they are aligned"
    )
    summary += f". {(unchecked := found.counts['unchecked']):,} likely pairs could not be checked" * bool(
        unchecked
    )
    return Gallery("Duplicates", summary, None, sections)


def _counted(shown: int, total: int, one: str, many: str) -> str:
    return f"The first {shown:,} of " * (shown < total) + f"{total:,} {one if total == 1 else many}"


def _shares(query: Rows, row: Rows, metric: Metric) -> dict[str, float]:
    terms = metric.terms()
    sums = part_sums(
        read_only(row[None]), read_only(np.zeros(1, np.int32)), as_queries(query[None], terms), terms
    )
    weighted = sums[0, 0] * terms.weights
    parts = [one.name for one in metric.parts if metric.weights[one.name]]
    return dict(zip(parts, (weighted / (weighted.sum() or 1)).tolist(), strict=True))


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("btc_dask.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment
