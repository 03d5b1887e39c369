"""What users hold and call: a thin front for the packages below it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, Self, cast

import pandas as pd
import pyarrow as pa
lazy import dask.array
lazy import dask.dataframe

from btc_dask.kernels.distances import Metric
from btc_dask.kernels.parts import columns_of
from btc_dask.learning import evaluation, labels, tuning
from btc_dask.learning.label_tables import LabelTable, find_labels
from btc_dask.options import parse
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.extract import Extractor, extractor_for
from btc_dask.recipes.recipe import Recipe
from btc_dask.report import gallery, plots
from btc_dask.report.destinations import Destinations
from btc_dask.report.gallery import Gallery
from btc_dask.report.thumbnails import Thumbnail, thumbnails
from btc_dask.runtime.monitor import Monitor, reporting_to
from btc_dask.search import blocks, queries
from btc_dask.search.filters import Where, parse_filter
from btc_dask.search.hits import search
from btc_dask.search.query_images import Query
from btc_dask.search.settings import DuplicateOptions, LabelOptions, NeighborOptions, RankOptions, TuneOptions
from btc_dask.storage import export
from btc_dask.storage.columns import find_column
from btc_dask.storage.location import Location, StrPath
from btc_dask.store import collections, maintenance, versions
from btc_dask.store.manifest import Record
from btc_dask.store.snapshot import chunks_of, expiry_explained
lazy from btc_dask.pairs.duplicates import duplicates
lazy from btc_dask.pairs.neighbors import NeighborsReport, neighbors_table, write_neighbors
lazy from btc_dask.pairs.survey import Scope


def _monitored[F: Callable[..., Any]](method: F) -> F:
    @wraps(method)
    def reporting(self: Index, *arguments: Any, **options: Any) -> Any:
        with reporting_to(self._monitor):
            return method(self, *arguments, **options)

    return cast(F, reporting)


class Index:
    """One immutable version of an index. Get one from `open_index`.

    Its methods run on the active `distributed.Client`, else on threads.
    """

    def __init__(self, root: Location, record: Record, monitor: Monitor) -> None:
        self._root, self._record, self._monitor = root, record, monitor
        self._held: blocks.Blocks | None = None
        self._snapshot, self._chunks = record.snapshot, chunks_of(root, record)
        self._destinations = Destinations(root, record.snapshot)

    def __len__(self) -> int:
        return self._snapshot.items.rows

    def __repr__(self) -> str:
        weights = ", ".join(f"{part}={weight:g}" for part, weight in self._record.weights.items())
        products = f"; products by {column}" if (column := self._snapshot.product_column) else ""
        return (
            f"<Index {self._root}, version {self.version}{', persisted' * bool(self._held)}\n"
            f"  {len(self):,} items{products}; columns: {', '.join(self._columns)}\n"
            f"  {self.recipe.recipe} recipe; {self._record.distance} with {weights}>"
        )

    @property
    def version(self) -> int:
        return self._record.version

    @property
    def recipe(self) -> Recipe:
        return self._snapshot.recipe

    @property
    def parts(self) -> dict[str, slice]:
        """Each part's columns in `features`."""
        return columns_of(self.recipe.parts)

    @property
    def weights(self) -> dict[str, float]:
        """The weights that a search uses unless it is given others."""
        return dict(self._record.weights)

    @property
    def features(self) -> dask.array.Array:
        """`(items, bins)` float32, from 0 to 1: what the distances are taken between."""
        return collections.feature_array(self._chunks, self.recipe.parts)

    @property
    def items(self) -> dask.dataframe.DataFrame:
        """The ids and metadata, sorted by id, row for row with `features`."""
        return collections.item_frame(self._chunks, self._columns)

    @property
    def failures(self) -> pd.DataFrame:
        """The `id` and `reason` of each image that could not be indexed."""
        with expiry_explained(self._root, self.version):
            return collections.to_frame(self._snapshot.failures.read(self._root, ["id", "reason"]))

    def info(self, failures: bool = False) -> maintenance.Summary:
        """What this version holds and where, the index's history, and its first failures or all."""
        return maintenance.summarise(self._root, self._record, failures)

    @_monitored
    def verify(self) -> maintenance.Verification:
        """Read every stored object of this version against its checksum."""
        return maintenance.verify(self._root, self._record)

    def persist(self) -> Self:
        """The same index, held in the cluster's memory (or this process's) for repeated searches."""
        index = type(self)(self._root, self._record, self._monitor)
        index._codebooks = self._codebooks  # Read now: the version may expire before the first image comes.
        index._held = blocks.persisted(self._chunks, self._spec(self._columns))
        return index

    @_monitored
    def search(
        self,
        images: Query | Iterable[Query] = (),
        top: int | None = None,
        *,
        ids: str | Iterable[str] = (),
        product: str | Iterable[str] = (),
        where: Where = None,
        out: StrPath | None = None,
        html: StrPath | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """The `top` nearest items to each query that match `where`, in one pass over the index.

        An image is a path, a folder, a URL, bytes, a Pillow image or an RGB array. A search by id
        or by `product` leaves that out. `options` are `distance` and `weights`. The columns are `query`,
        `rank` (from 1), `id`, `distance` and the items' metadata; ties break by id. `out` names a file for
        them, and `html` one for a gallery.
        """
        file = self._destinations.table(out, "results") if out else None
        page = self._destinations.file(html, gallery.FORMATS)
        hits, shown = self._search(
            (images, ids, product), where, {"top": top, **options}, pictured=bool(page)
        )
        return self._delivered(hits, file, page, shown)

    @_monitored
    def gallery(
        self,
        images: Query | Iterable[Query] = (),
        top: int | None = None,
        *,
        ids: str | Iterable[str] = (),
        product: str | Iterable[str] = (),
        where: Where = None,
        **options: Any,
    ) -> Gallery:
        """The same search as pictures, which a notebook shows."""
        return self._search((images, ids, product), where, {"top": top, **options}, pictured=True)[1]()

    @_monitored
    def neighbors(
        self, top: int | None = None, *, where: Where = None, for_: Where = None, **options: Any
    ) -> pd.DataFrame:
        """Every item's `top` nearest: `id`, `rank`, `neighbor` and `distance`, held in memory.

        `where` limits the candidates and `for_` the queries. `options` are `same` (a column or a list),
        `approximate`, `distance` and `weights`. The frame's `attrs["recall"]` is that of a sample.
        """
        settings = parse(NeighborOptions, {"top": top, **options})
        scope = self._scope(where, for_, settings.same)
        table, recall = neighbors_table(scope, self._metric(settings), settings)
        frame = collections.to_frame(table)
        frame.attrs["recall"] = recall
        return frame

    @_monitored
    def write_neighbors(
        self, out: StrPath, top: int | None = None, *, where: Where = None, for_: Where = None, **options: Any
    ) -> NeighborsReport:
        """`neighbors` for a whole catalogue: the workers write `out`, and an interrupted call resumes."""
        settings = parse(NeighborOptions, {"top": top, **options})
        scope, file = self._scope(where, for_, settings.same), self._destinations.table(out, "neighbors")
        return write_neighbors(scope, self._metric(settings), settings, file)

    @_monitored
    def duplicates(
        self,
        out: StrPath | None = None,
        *,
        against: StrPath | None = None,
        where: Where = None,
        html: StrPath | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Groups of the same photo: each `id` is a copy of its `group`'s first, by its bytes or its pixels.

        With `against`, a source of other photos, each group is the items that one of those copies. Only the
        items that match `where` take part. The one option is `threshold`. The frame's `attrs` count what
        could not be checked.
        """
        threshold = parse(DuplicateOptions, options).threshold
        source = None if against is None else Location.parse(against, self._root.storage_options)
        destinations = self._destinations.sparing(source)
        file = destinations.table(out, "duplicates") if out else None
        page = destinations.file(html, gallery.FORMATS)
        with duplicates(self._scope(where, where), self._snapshot, threshold, source, file) as found:
            frame = self._delivered(found.table, file, page, lambda: gallery.of_duplicates(found))
        frame.attrs |= found.counts
        return frame

    @_monitored
    def evaluate(
        self,
        label: str,
        top: int | None = None,
        *,
        labels: LabelTable | None = None,
        plot: StrPath | None = None,
        **options: Any,
    ) -> evaluation.Evaluation:
        """Precision and recall at `top`, where a result is relevant if it has the query's `label`.

        `label` is an item column, or a column of `labels`, a table of ids or products. `plot`
        names a picture file for precision-recall curves. `options` are `include_query`, `queries`,
        `seed`, `distance` and `weights`.
        """
        settings = parse(LabelOptions, {"top": top, **options})
        metric, target = self._metric(settings), self._destinations.file(plot, plots.FORMATS)
        result = evaluation.evaluate(
            self._protocol(label, labels, settings), label, metric, settings, curves=bool(target)
        )
        if target:
            plots.plot_curves(result, target)
        return result

    @_monitored
    def tune(
        self,
        label: str,
        top: int | None = None,
        *,
        labels: LabelTable | None = None,
        plot: StrPath | None = None,
        **options: Any,
    ) -> tuning.Tuning:
        """Learn the weights that rank by `label` best, with PSO.

        Takes what `evaluate` does, and `particles`, `iterations`, `runs` and `apply`. With
        `apply=True`, weights that do no worse on the held-out queries become a new version, which
        `open_index` then opens.
        """
        settings = parse(TuneOptions, {"top": top, **options})
        self._metric(settings)
        target = self._destinations.file(plot, plots.FORMATS)
        if settings.apply:
            versions.check_current(self._root, self._record)
        result = tuning.tune(
            self._protocol(label, labels, settings), label, self._record.metric, settings, self.version
        )
        if target:
            plots.plot_convergence(result, target)
        if result.objection or not settings.apply:
            return result
        published = versions.publish_weights(self._root, self._record, result.distance, result.weights)
        return replace(result, applied=True, version=published.version)

    @property
    def _columns(self) -> list[str]:
        return ["id", *self._snapshot.columns]

    @cached_property
    def _codebooks(self) -> Codebooks:
        with expiry_explained(self._root, self.version):
            return self._snapshot.codebooks.read(self._root)

    @cached_property
    def _extractor(self) -> Extractor:
        return extractor_for(self.recipe, self._codebooks, self._snapshot.codebooks.canary)

    def _metric(self, options: RankOptions) -> Metric:
        return self._record.metric.changed(options.distance, options.weights)

    def _blocks(self, columns: Sequence[str]) -> blocks.Blocks:
        if self._held and self._held.is_reachable():
            return self._held
        return blocks.streamed(self._chunks, self._spec(columns))

    def _spec(self, columns: Sequence[str]) -> blocks.BlockSpec:
        return blocks.BlockSpec(self.recipe.parts, columns, self._snapshot.product_column)

    def _scope(self, where: Where, for_: Where, same: Sequence[str] = ()) -> Scope:
        columns = self._columns
        candidates = parse_filter(where, columns)
        asking = candidates if for_ is where else parse_filter(for_, columns, "--for")
        shared = sorted({find_column(name, columns) for name in same if name})
        return Scope(self._chunks, self._spec([]), candidates, asking, shared)

    def _search(
        self, given: tuple[Any, Any, Any], where: Where, options: Mapping[str, Any], pictured: bool
    ) -> tuple[pa.Table, Callable[[], Gallery]]:
        ranking, wanted = parse(RankOptions, options), parse_filter(where, self._columns)
        metric, held, storage = self._metric(ranking), self._blocks(self._columns), self._root.storage_options
        asked = queries.gather(
            *given, held, lambda: self._extractor, storage, gallery.MOST_QUERIES * pictured
        )
        hits, askers = search(held, asked, metric, min(ranking.top, len(self)), wanted)
        return hits, lambda: gallery.of_search(hits, askers, asked, metric, self._thumbnails)

    def _thumbnails(self, ids: Sequence[str]) -> dict[str, Thumbnail]:
        return thumbnails(ids, self._chunks, self._snapshot)

    def _delivered(
        self, table: pa.Table, file: Location | None, page: Location | None, shown: Callable[[], Gallery]
    ) -> pd.DataFrame:
        frame = collections.to_frame(table)
        if file:
            export.write_tables([table], file)
            frame.attrs["out"] = str(file)
        if page:
            page.write(shown().html().encode())
        return frame

    def _protocol(self, label: str, table: LabelTable | None, options: LabelOptions) -> evaluation.Protocol:
        product = self._snapshot.product_column
        column, given = find_labels(label, table, self._columns, product, self._root.storage_options)
        labelled = labels.labelled(self._blocks(given.keys if given else [column]), column, given)
        sample, sizes = labels.draw_sample(labelled, column, given, options.queries, options.seed)
        return evaluation.Protocol(labelled, sample, sizes, bool(product), options.include_query)
