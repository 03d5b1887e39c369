"""The indexing job from end to end."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from btc_dask.errors import BadIndexError, BtcDaskError, NotPublishedError, StorageError
from btc_dask.indexing import guard
from btc_dask.indexing.choices import Changes, FeatureChoice, choose_features, choose_source_options, storable
from btc_dask.indexing.joining import join_feed
from btc_dask.indexing.listing import list_source
from btc_dask.indexing.merging import Merged
from btc_dask.indexing.previous import Previous, keep_renewed
from btc_dask.indexing.products import name_shared_photos
from btc_dask.indexing.publishing import clean, publish
from btc_dask.indexing.rows import RowMaker, Rows
from btc_dask.indexing.settings import RunOptions, build_options
from btc_dask.indexing.spilling import Listing
from btc_dask.indexing.workspace import Workspace
from btc_dask.indexing.writing import write_failures, write_rows
from btc_dask.options import checked, own
from btc_dask.runtime.results import Result
from btc_dask.sources.source import Source
from btc_dask.sources.tables.batches import OPEN_IN_FEED, OPEN_IN_TABLE
from btc_dask.sources.tables.column_types import Types, decide_types
from btc_dask.sources.tables.dates import ORDERS
from btc_dask.storage.columns import find_column, metadata_of
from btc_dask.storage.location import Location
from btc_dask.store import layout, leases, retention, versions
from btc_dask.store.artifacts import StoredCodebooks, Table
from btc_dask.store.maintenance import damage
from btc_dask.store.manifest import Record, Snapshot
from btc_dask.store.settings import Retention

_log = logging.getLogger(__name__)

_COUNTS = ("added", "changed", "removed", "unchanged", "failed")
_TYPE_NAMES = {"string": "text"}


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
    #: The platform whose export the source is, or else the feed.
    platform: str | None
    #: Those with photos, if the source is an export.
    products: int
    #: Rows of a table, or products of an export, that name no photo. They are no failures.
    without_photo: int
    #: Images that this run turned into features. A renamed or repacked one keeps its row.
    decoded: int
    #: Items that keep their last features, since their web host gave no image.
    stale: int
    #: Items whose row has gone from the feed, and whose cells from it are now empty.
    lost_feed_rows: int
    #: Whether this run replaced the index's codebooks.
    retrained: bool
    seconds: float
    dry_run: bool
    #: The `id` and `reason` of the first few failures. `Index.failures` has them all.
    failures: list[dict[str, str]]
    warnings: list[str]


def build(
    source: Location, root: Location, options: Mapping[str, Any], choice: FeatureChoice | None = None
) -> BuildReport:
    """Without a `choice`, the options and the last version decide the recipe and the codebooks."""
    started, given = time.monotonic(), checked(options, build_options())
    run = RunOptions(**own(RunOptions, given))
    base = versions.current_record(root)
    if base is None:
        versions.check_vacant(root)
    elif base.held and not run.release and not run.dry_run:
        raise NotPublishedError(
            f"{root} is held after a rollback, so nothing was published; pass --release to update it"
        )
    last = base.snapshot if base else None
    choice = choice or choose_features(root, last, given, run)
    space, is_new = Workspace.start(root, base), root.is_local and not root.exists()
    live = retention.live_records(root, base)
    rules = replace(retention.stored(live), **own(Retention, given))
    job = _Job(
        Source.at(source, choose_source_options(last, given)), choice, run, live, rules, space, started
    )
    try:
        with leases.held(root / space.lease):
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


def _currencies(types: Types) -> dict[str, str]:
    return {name: max(kind.currency, key=len) for name, kind in types.items() if kind.currency}


@dataclass
class _Job:
    source: Source
    choice: FeatureChoice
    run: RunOptions
    #: The versions that have not expired, oldest first.
    live: list[Record]
    rules: Retention
    space: Workspace
    started: float
    warnings: list[str] = field(default_factory=list)
    #: Once publishing is tried, a record may name the snapshot even if the attempt seemed to fail.
    may_be_published: bool = False

    @property
    def base(self) -> Record | None:
        return self.live[-1] if self.live else None

    def work(self) -> BuildReport:
        space, last = self.space, self._readable_last()
        changes, previous = Changes.of(self.source, last), Previous.of(last, space)
        listing = self._list(last, changes)
        source, types = replace(self.source, is_public=listing.is_public), self._decide_types(listing, last)
        maker = RowMaker(source, listing, types, self.choice, changes, self.run, self.base, previous, space)
        if self.run.dry_run:
            return self._report(self.base, listing, maker.plan(self.choice.reuse).counts, [])
        self._check_listing(listing)
        rows = maker.make(partial(self._check_rows, listing=listing, changes=changes, last=last), self._warn)
        merged = rows.merged
        counts = merged.counts + Counter(decoded=rows.decoded)
        counts.update(
            lost_feed_rows=merged.losses.unfed, retrained=bool(self.base and not rows.made_by.reuse)
        )
        if counts["stale"]:
            self._warn(f"{counts['stale']:,} image(s) keep their last features, because their host is down")
        if merged.losses.unfed:
            self._warn(f"{merged.losses.unfed:,} item(s) have lost their row in the feed")
        if self._is_unchanged(rows, listing, types):
            self._leave_unchanged(merged, previous)
            return self._report(self.base, listing, counts, merged.examples)
        snapshot = self._write(listing, types, rows)
        self.may_be_published = True
        record = publish(
            snapshot, {name: counts[name] for name in _COUNTS}, self.live, self.rules, space, self._warn
        )
        return self._report(record, listing, counts, merged.examples)

    def leave(self) -> None:
        """Staged codebooks and shards stay, for the next run to resume from."""
        space = self.space
        clean(
            space, [space.scratch] if self.may_be_published else [space.snapshot, space.scratch], self._warn
        )
        for folder in (space.staging, layout.STAGING, layout.SNAPSHOTS):
            (space.root / folder).remove_if_empty()

    def _leave_unchanged(self, merged: Merged, previous: Previous) -> None:
        """There is nothing to resume, and no publication that would clean up."""
        space, others = self.space, self.space.other_runs()
        try:
            keep_renewed(merged.renewed, previous, space)
        except StorageError as error:
            self._warn(f"old files were left in the index: {error}")
        if not any(lease.is_held for lease in others.values()):
            clean(space, [space.shared, *(replace(space, run=run).scratch for run in others)], self._warn)

    def _readable_last(self) -> Snapshot | None:
        """`--retrain` needs nothing from the last version, so it also mends a damaged one."""
        last = self.base.snapshot if self.base else None
        tables = [one for one in last.artifacts.values() if isinstance(one, Table)] if last else []
        if not self.choice.reuse and damage(self.space.root, tables):
            return None
        return last

    def _list(self, last: Snapshot | None, changes: Changes) -> Listing:
        options, space = self.source.options, self.space
        known = last.members.pieces if last and not changes.listing else ()
        listing = list_source(self.source, space, known, self.run.limit)
        if options.metadata:
            feed = Location.parse(options.metadata, self.source.location.storage_options)
            last_keys = last.feed_keys if last and not changes.columns else ()
            listing = join_feed(listing, feed, options, last_keys, space)
        named, made = options.product_column, listing.grouped_by
        if named and not (made and options.describes_products):
            named = find_column(named, metadata_of(listing.schema), "--product-column: the source")
            listing = replace(listing, grouped_by="")
        if listing.has_shared_photos and (product := made if listing.products else named or made):
            listing = name_shared_photos(listing, product, space)
        return listing

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            _log.warning("%s", warning)

    def _decide_types(self, listing: Listing, last: Snapshot | None) -> Types:
        stored = last.columns if last else {}
        types, warnings = decide_types(listing.evidence, last, self.source.options)
        present = {*listing.schema.names, *(f"{name}_text" for name in types)}
        if gone := [name for name in stored if name not in present and last and name != last.grouped_by]:
            warnings.append(f"the source has lost the column(s) {', '.join(gone)}")
        for warning in warnings:
            self._warn(warning)
        return types

    def _check_listing(self, listing: Listing) -> None:
        """What is certain before any long work."""
        if not self.run.accept_losses:
            guard.check_whole(listing.damaged)
        if self.base and not self.run.accept_losses:
            last = self.base.snapshot
            guard.check_vanished(last.items.rows - listing.rows, last.items.rows)
            if self.source.options.metadata:
                guard.check_feed(listing.fed, listing.rows, last.fed, last.items.rows + last.failures.rows)

    def _check_rows(self, merged: Merged, listing: Listing, changes: Changes, last: Snapshot | None) -> None:
        counts = merged.counts
        try:
            guard.check_losses(counts, merged.examples, accepted=self.run.accept_losses)
            if not self.run.accept_losses:
                guard.check_photos(merged.losses, counts["changed"] + counts["unchanged"])
                if not self.choice.reuse:
                    guard.check_reached(counts["unreached"])
                if last and not changes.columns:
                    guard.check_ended(listing.cut_off, counts, last)
                    # A field that no row has tonight is a column of empty cells.
                    columns = {*merged.columns, *(last.columns if listing.has_optional_fields else ())}
                    guard.check_cells(merged.losses, columns, changes.retyped, counts, last)
        except NotPublishedError:
            if self.source.options.fingerprint_column:  # It need not change when the images are put right.
                clean(self.space, [self.space.shared], self._warn)
            raise

    def _is_unchanged(self, rows: Rows, listing: Listing, types: Types) -> bool:
        if (
            not (self.base and rows.made_by.reuse)
            or rows.merged.has_other_tables
            or rows.merged.has_other_features
        ):
            return False
        last = self.base.snapshot
        return (
            not self.base.held
            and (last.source, last.source_options)
            == (str(self.source.location), storable(self.source.options))
            and last.grouped_by == listing.grouped_by
            and last.currencies == _currencies(types)
            and last.public_table in (None, listing.is_public)
            and last.codebooks.borrowed == self.choice.borrowed
            and self.rules == retention.stored(self.live)
        )

    def _write(self, listing: Listing, types: Types, rows: Rows) -> Snapshot:
        space, recipe, merged = self.space, self.choice.recipe, rows.merged
        kept = self.base.snapshot if self.base and rows.made_by.reuse else None
        features, items = write_rows(merged, kept.features if kept else None, recipe.bins, space)
        if kept and features == kept.features:
            stored = kept.codebooks
        else:
            stored = StoredCodebooks.written(
                space.root, space.array("codebooks"), rows.made_by.codebooks, rows.made_by.canary
            )
        borrowed = self.choice.borrowed if rows.made_by.reuse else bool(self.choice.borrowed)
        notations = {name: kind.notation for name, kind in types.items() if kind.notation}
        return Snapshot(
            recipe=recipe,
            codebooks=replace(stored, borrowed=borrowed, unseen=rows.unseen),
            features=features,
            items=items,
            failures=write_failures(merged, space),
            members=Table(space.table("members"), tuple(listing.members)),
            columns={
                name: types[name].name if name in types else _TYPE_NAMES.get(str(kind), str(kind))
                for name, kind in merged.columns.items()
            },
            decimal_marks={name: one for name, one in notations.items() if one not in ORDERS},
            date_orders={name: one for name, one in notations.items() if one in ORDERS},
            currencies=_currencies(types),
            grouped_by=listing.grouped_by,
            fed=listing.fed,
            source=str(self.source.location),
            source_options=storable(self.source.options),
            trial=bool(self.run.limit),
            root=str(self.source.root),
            public_table=listing.is_public,
            open_ends=[kind for kind in (OPEN_IN_TABLE, OPEN_IN_FEED) if kind in listing.schema.names],
            feed_keys=tuple(listing.feed_keys),
        )

    def _report(
        self, record: Record | None, listing: Listing, counts: Counter[str], failures: list[dict[str, str]]
    ) -> BuildReport:
        return BuildReport(
            version=record.version if record else 0,
            published=record is not self.base,
            items=counts["added"] + counts["changed"] + counts["unchanged"],
            **{name: counts[name] for name in (*_COUNTS, "decoded", "stale", "lost_feed_rows")},
            ignored=counts["ignored"] + listing.ignored,
            platform=listing.platform or None,
            products=listing.products,
            without_photo=listing.without_photo,
            retrained=bool(counts["retrained"]),
            seconds=round(time.monotonic() - self.started, 3),
            dry_run=self.run.dry_run,
            failures=failures,
            warnings=self.warnings,
        )
