"""The indexing job from end to end."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from btc_dask import execution
from btc_dask.errors import BadIndexError, BtcDaskError, NotPublishedError
from btc_dask.features.codebooks import Codebooks
from btc_dask.features.extract import extractor_for
from btc_dask.indexing import guard
from btc_dask.indexing.assembly import assemble, failures_table
from btc_dask.indexing.choices import FeatureChoice, choose_features, choose_source_options, storable
from btc_dask.indexing.extraction import Extracted, Extraction, extract
from btc_dask.indexing.joining import join_feed
from btc_dask.indexing.listing import Listing, list_source
from btc_dask.indexing.plan import Plan, plan_update
from btc_dask.indexing.previous import Previous
from btc_dask.indexing.publishing import clean, publish
from btc_dask.indexing.settings import BUILD_OPTIONS, RunOptions
from btc_dask.indexing.settling import Settled, settle
from btc_dask.indexing.shards import cut_shards
from btc_dask.indexing.training import staged_or_trained
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.options import checked, options_of
from btc_dask.results import Result
from btc_dask.sources.columns import ColumnType, decide_types
from btc_dask.sources.entries import find_column, metadata_of
from btc_dask.sources.reading import Reader
from btc_dask.sources.source import Source
from btc_dask.storage import Location
from btc_dask.store import versions
from btc_dask.store.maintenance import damage
from btc_dask.store.record import Record, Snapshot, Table
from btc_dask.store.snapshot import read_codebooks, write_codebooks

_log = logging.getLogger(__name__)

_COUNTS = ("added", "changed", "removed", "unchanged", "failed")
_TYPE_NAMES = {"string": "text"}
_SECONDS_PER_BYTE = 2e-8  # Of one core, for a photo of ordinary quality.


@dataclass(frozen=True)
class BuildReport(Result):
    #: The current version afterwards; 0 after a dry run on a new index.
    version: int
    published: bool
    #: Those added, changed and unchanged together.
    items: int
    added: int
    changed: int
    removed: int
    unchanged: int
    failed: int
    #: Files that are no images.
    ignored: int
    #: Images that this run turned into features. A renamed or repacked one keeps its row.
    decoded: int
    seconds: float
    dry_run: bool
    #: The `id` and `reason` of the first few failures. `Index.failures` has them all.
    failures: list[dict[str, str]]
    warnings: list[str]


def build(source: Location, root: Location, options: Mapping[str, Any], monitor: Monitor) -> BuildReport:
    started, given = time.monotonic(), checked(options, BUILD_OPTIONS.values())
    run = RunOptions(**{name: given[name] for name in options_of(RunOptions) if name in given})
    base = versions.current_record(root)
    if base is None:
        versions.check_vacant(root)
    elif base.held and not run.release and not run.dry_run:
        raise NotPublishedError(
            f"{root} is held after a rollback, so nothing was published; pass --release to update it"
        )
    last = base.snapshot if base else None
    choice = choose_features(root, last, given, run)
    space, is_new = Workspace.start(root, base), root.is_local and not root.exists()
    job = _Job(
        Source.at(source, choose_source_options(last, given)), choice, run, base, space, monitor, started
    )
    try:
        return job.work()
    except BtcDaskError as error:
        # A job that wins a race cleans up after itself, which may pull files from under this one.
        current = versions.current_record(root) if isinstance(error, BadIndexError) else base
        if current and (base is None or current.basis != base.basis):
            raise versions.lost_race(root, current.version) from None
        raise
    finally:
        job.leave()
        if is_new:
            root.remove_if_empty()


@dataclass
class _Job:
    source: Source
    choice: FeatureChoice
    run: RunOptions
    base: Record | None
    space: Workspace
    monitor: Monitor
    started: float
    warnings: list[str] = field(default_factory=list)
    #: Once publishing is tried, a record may name the snapshot even if the attempt seemed to fail.
    may_be_published: bool = False

    def work(self) -> BuildReport:
        space, monitor, last = self.space, self.monitor, self._readable_last()
        listing = self._list(last)
        types, product = self._decide_types(listing, last), self.source.options.product_column
        if product:
            product = find_column(product, metadata_of(listing.schema), "--product-column: the source")
        previous = Previous.of(last)
        plan = plan_update(listing, types, product, previous, self.choice.reuse, space, monitor)
        if self.run.dry_run:
            return self._report(self.base, plan.counts + Counter(ignored=listing.ignored), [])
        self._check_listing(listing)
        monitor.expect(plan.cost * _SECONDS_PER_BYTE)
        codebooks, canary, extracted = self._extract(plan)
        settled = settle(plan, extracted.outcomes, previous, space, monitor)
        guard.check_losses(settled.counts, settled.examples, accepted=self.run.accept_losses)
        if stale := settled.counts["stale"]:
            self._warn(f"{stale:,} image(s) keep their last features, because their host is down")
        counts = settled.counts + Counter(ignored=listing.ignored, decoded=extracted.decoded)
        if self._is_unchanged(settled):
            return self._report(self.base, counts, settled.examples)
        snapshot = self._write(listing, types, settled, codebooks, canary)
        self.may_be_published = True
        record = publish(snapshot, {name: counts[name] for name in _COUNTS}, self.base, self.run, space)
        return self._report(record, counts, settled.examples)

    def leave(self) -> None:
        """Staged codebooks and shards stay, for the next run to resume from."""
        space = self.space
        clean(space, [space.scratch] if self.may_be_published else [space.scratch, space.snapshot])
        for folder in (space.staging, "staging", "snapshots"):
            (space.root / folder).remove_if_empty()

    def _readable_last(self) -> Snapshot | None:
        """`--retrain` needs nothing from the last version, so it also mends a damaged one."""
        last = self.base.snapshot if self.base else None
        if last and not self.choice.reuse and damage(self.space.root, last, self.monitor, tables_only=True):
            return None
        return last

    def _list(self, last: Snapshot | None) -> Listing:
        options = self.source.options
        stored = choose_source_options(last, {})
        rules = ("id_column", "path_column", "ids_are_products")
        same_rules = all(getattr(stored, name) == getattr(options, name) for name in rules)
        known = last.members.pieces if last and same_rules else ()
        listing = list_source(self.source, self.space, known, self.run.limit, self.monitor)
        if not options.metadata:
            return listing
        feed = Location.parse(options.metadata, self.source.location.storage_options)
        return join_feed(listing, feed, options.on or "id", self.space, self.monitor)

    def _warn(self, warning: str) -> None:
        self.warnings.append(warning)
        _log.warning("%s", warning)

    def _decide_types(self, listing: Listing, last: Snapshot | None) -> dict[str, ColumnType]:
        stored, marks = (last.columns, last.decimal_marks) if last else ({}, {})
        types, warnings = decide_types(listing.evidence, stored, marks, self.source.options)
        present = {*listing.schema.names, *(f"{name}_text" for name in types)}
        if gone := [name for name in stored if name not in present]:
            warnings.append(f"the source has lost the column(s) {', '.join(gone)}")
        for warning in warnings:
            self._warn(warning)
        return types

    def _check_listing(self, listing: Listing) -> None:
        """What is certain before any long work."""
        if self.choice.codebooks and (
            warning := guard.outgrown(self.choice.codebooks[1].trained_on, listing.rows)
        ):
            self._warn(warning)
        if self.base and not self.run.accept_losses:
            last = self.base.snapshot
            guard.check_vanished(last.items.rows - listing.rows, last.items.rows)
            if self.source.options.metadata:
                guard.check_feed(listing.fed, listing.rows, last.fed, last.items.rows + last.failures.rows)

    def _extract(self, plan: Plan) -> tuple[Codebooks, str, Extracted]:
        choice, space, monitor = self.choice, self.space, self.monitor
        reader = Reader(self.source, execution.process_count())
        sharded = cut_shards(plan, None if choice.codebooks else choice.recipe, space, monitor)
        if choice.codebooks:
            codebooks = read_codebooks(*choice.codebooks)
        else:
            codebooks = staged_or_trained(
                sharded.sample, choice.recipe, reader, self.run.limit, space, monitor
            )
        if choice.codebooks and choice.reuse:
            canary = choice.codebooks[1].canary
        else:
            canary = extractor_for(choice.recipe, codebooks).canary
        job = Extraction(choice.recipe, codebooks, canary, choice.reuse, plan.orphans, reader, space)
        return codebooks, canary, extract(sharded.shards, job, monitor)

    def _is_unchanged(self, settled: Settled) -> bool:
        if not (self.base and self.choice.reuse and settled.same_tables and settled.same_features):
            return False
        return not self.base.held and self.base.snapshot.source_options == storable(self.source.options)

    def _write(
        self,
        listing: Listing,
        types: dict[str, ColumnType],
        settled: Settled,
        codebooks: Codebooks,
        canary: str,
    ) -> Snapshot:
        space, recipe = self.space, self.choice.recipe
        kept = self.base.snapshot if self.base and self.choice.reuse else None
        features, items = assemble(settled, kept.features if kept else None, recipe.bins, space, self.monitor)
        if kept and features == kept.features:
            stored = kept.codebooks
        else:
            stored = write_codebooks(space.root, f"{space.snapshot}/codebooks.zarr", codebooks, canary)
        return Snapshot(
            recipe=recipe,
            codebooks=stored,
            features=features,
            items=items,
            failures=failures_table(settled, space),
            members=Table(f"{space.snapshot}/members.parquet", tuple(listing.members)),
            columns={
                name: types[name].name if name in types else _TYPE_NAMES.get(str(kind), str(kind))
                for name, kind in settled.columns.items()
            },
            decimal_marks={name: kind.mark for name, kind in types.items() if kind.mark},
            fed=listing.fed,
            source=str(self.source.location),
            source_options=storable(self.source.options),
            trial=bool(self.run.limit),
        )

    def _report(
        self, record: Record | None, counts: Counter[str], failures: list[dict[str, str]]
    ) -> BuildReport:
        return BuildReport(
            version=record.version if record else 0,
            published=record is not self.base,
            items=counts["added"] + counts["changed"] + counts["unchanged"],
            **{name: counts[name] for name in (*_COUNTS, "ignored", "decoded")},
            seconds=round(time.monotonic() - self.started, 3),
            dry_run=self.run.dry_run,
            failures=failures,
            warnings=self.warnings,
        )
