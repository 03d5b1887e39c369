"""What users hold and call: a thin front for the packages below it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from btc_dask.features.distances import Metric
from btc_dask.features.extract import Extractor, extractor_for
from btc_dask.features.recipe import Recipe
from btc_dask.monitor import SILENT, Monitor
from btc_dask.options import parse
from btc_dask.report import plots
from btc_dask.retrieval import blocks, evaluation, labels, queries, search, tuning
from btc_dask.retrieval.label_tables import LabelTable, find_labels
from btc_dask.retrieval.settings import VERSION, LabelOptions, RankOptions, TuneOptions
from btc_dask.storage import Location, StrPath
from btc_dask.store import collections, maintenance, versions
from btc_dask.store.record import Record
from btc_dask.store.snapshot import chunks_of, expiry_explained, read_codebooks

if TYPE_CHECKING:
    import dask.array
    import dask.dataframe

    from btc_dask.indexing.build import BuildReport

StorageOptions = Mapping[str, Any] | None


def build_index(
    source: StrPath,
    index: StrPath,
    *,
    storage_options: StorageOptions = None,
    monitor: Monitor = SILENT,
    **options: Any,
) -> "BuildReport":
    """Create an index of `source`, or bring one up to date, and publish it as a new version.

    `options` are the flags of `btc-dask index` as keywords, such as `recipe="odbtc"`,
    `block_size=8` or `retrain=True`. `storage_options` go to fsspec for every URL of the job.
    """
    from btc_dask.indexing.build import build  # A search need not import the indexing job.

    return build(
        Location.parse(source, storage_options), Location.parse(index, storage_options), options, monitor
    )


def open_index(
    index: StrPath,
    version: int | None = None,
    *,
    storage_options: StorageOptions = None,
    monitor: Monitor = SILENT,
) -> "Index":
    """Open the current version, or an earlier one. The `Index` stays on it while newer ones appear."""
    root = Location.parse(index, storage_options)
    return Index(
        root, versions.open_record(root, None if version is None else VERSION.check(version)), monitor
    )


def rollback(
    index: StrPath, version: int, *, storage_options: StorageOptions = None, monitor: Monitor = SILENT
) -> "Index":
    """Publish an earlier version again. The index is then held until `build_index(release=True)`."""
    root = Location.parse(index, storage_options)
    return Index(root, maintenance.roll_back(root, VERSION.check(version), monitor), monitor)


class Index:
    """One immutable version of an index. Get one from `open_index`.

    Its methods run on the active `distributed.Client`, else on threads.
    """

    def __init__(
        self, root: Location, record: Record, monitor: Monitor, held: blocks.Blocks | None = None
    ) -> None:
        self._root, self._record, self._monitor, self._held = root, record, monitor, held
        self._snapshot, self._chunks = record.snapshot, chunks_of(root, record)

    def __len__(self) -> int:
        return self._snapshot.items.rows

    def __repr__(self) -> str:
        state = ", persisted" if self._held else ""
        return (
            f"<Index {self._root}, version {self.version}: {len(self):,} items, {self.recipe.recipe}{state}>"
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
        return self.recipe.parts

    @property
    def weights(self) -> dict[str, float]:
        """The weights that a search uses unless it is given others."""
        return dict(self._record.weights)

    @property
    def features(self) -> "dask.array.Array":
        """`(items, bins)` float32, from 0 to 1: what the distances are taken between."""
        return collections.feature_array(self._chunks, self.recipe.companded)

    @property
    def items(self) -> "dask.dataframe.DataFrame":
        """The ids and metadata, sorted by id, row for row with `features`."""
        return collections.item_frame(self._chunks, self._columns)

    @property
    def failures(self) -> pd.DataFrame:
        """The `id` and `reason` of each image that could not be indexed."""
        with expiry_explained(self._root, self.version):
            return collections.whole_frame(self._root, self._snapshot.failures, ["id", "reason"])

    def info(self, failures: bool = False) -> maintenance.Summary:
        """What this version holds and where, the index's history, and its first failures or all."""
        return maintenance.summarise(self._root, self._record, failures)

    def verify(self) -> maintenance.Verification:
        """Read every stored object of this version against its checksum."""
        return maintenance.verify(self._root, self._record, self._monitor)

    def persist(self) -> Self:
        """The same index, held in the cluster's memory (or this process's) for repeated searches."""
        held = blocks.persisted(self._chunks, self.parts, self._columns)
        return type(self)(self._root, self._record, self._monitor, held)

    def search(
        self,
        images: queries.Query | Iterable[queries.Query] = (),
        top: int | None = None,
        *,
        ids: str | Iterable[str] = (),
        **options: Any,
    ) -> pd.DataFrame:
        """The `top` nearest items to each query, in one pass over the index.

        An image is a path, a URL, bytes, a Pillow image or an RGB array. A search by id leaves that
        item out. `options` are `distance` and `weights`. The columns are `query`, `rank` (from 1),
        `id`, `distance` and the items' metadata; ties break by id.
        """
        ranking = parse(RankOptions, {"top": top, **options})
        metric, held = self._metric(ranking), self._blocks(self._columns)
        asked = queries.gather(
            images, ids, held, self.parts, lambda: self._extractor, self._root.storage_options
        )
        return search.search(held, asked, metric, min(ranking.top, len(self)), self._monitor)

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

        `label` is an item column, or a column of `labels`, a table with an `id` column. `plot`
        names a picture file for precision-recall curves. `options` are `include_query`, `queries`,
        `seed`, `distance` and `weights`.
        """
        settings = parse(LabelOptions, {"top": top, **options})
        metric, target = self._metric(settings), self._plot_target(plot)
        result = evaluation.evaluate(
            self._trial(label, labels, settings), label, metric, settings, curves=bool(target)
        )
        if target:
            plots.plot_curves(result, target)
        return result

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
        target = self._plot_target(plot)
        if settings.apply:
            tuning.check_current(self._root, self._record)
        result = tuning.tune(
            self._trial(label, labels, settings), label, self._record.metric, settings, self.version
        )
        if target:
            plots.plot_convergence(result, target)
        return tuning.apply(result, self._root, self._record) if settings.apply else result

    @property
    def _columns(self) -> list[str]:
        return ["id", *self._snapshot.columns]

    @cached_property
    def _extractor(self) -> Extractor:
        with expiry_explained(self._root, self.version):
            codebooks = read_codebooks(self._root, self._snapshot.codebooks)
        return extractor_for(self.recipe, codebooks, self._snapshot.codebooks.canary)

    def _metric(self, options: RankOptions) -> Metric:
        return self._record.metric.changed(options.distance, options.weights)

    def _blocks(self, columns: Sequence[str]) -> blocks.Blocks:
        if self._held and self._held.is_reachable():
            return self._held
        return blocks.streamed(self._chunks, self.parts, columns)

    def _plot_target(self, plot: StrPath | None) -> Location | None:
        return plots.checked_target(Location.parse(plot, self._root.storage_options)) if plot else None

    def _trial(self, label: str, table: LabelTable | None, options: LabelOptions) -> evaluation.Trial:
        column, given = find_labels(label, table, self._columns, self._root.storage_options)
        labelled = labels.labelled(
            self._blocks(list(dict.fromkeys(["id", column])) if given is None else ["id"]), column, given
        )
        sample = labels.draw_sample(
            labelled, column, len(given or ()), options.queries, options.seed, self._monitor
        )
        return evaluation.Trial(labelled, sample, options.include_query, self._monitor)
