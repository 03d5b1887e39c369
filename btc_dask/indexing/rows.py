"""From a listing to the rows of a version: the plan, the codebooks, extraction and the merge."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from btc_dask import execution
from btc_dask.errors import NotPublishedError, SourceError, StorageError
from btc_dask.features.codebooks import Codebooks
from btc_dask.features.extract import extractor_for
from btc_dask.indexing import guard, retraining
from btc_dask.indexing.choices import Changes, FeatureChoice
from btc_dask.indexing.extraction import Extraction, extract
from btc_dask.indexing.isolation import Isolation
from btc_dask.indexing.listing import Listing
from btc_dask.indexing.plan import Plan, plan_update
from btc_dask.indexing.previous import Previous
from btc_dask.indexing.settings import RunOptions
from btc_dask.indexing.settling import Settled, settle
from btc_dask.indexing.shards import Sharded, cut_shards
from btc_dask.indexing.spares import Spares
from btc_dask.indexing.training import Sample, draw_sample
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources.columns import ColumnType
from btc_dask.sources.reading import Reader
from btc_dask.sources.source import Source
from btc_dask.store.record import Record
from btc_dask.store.snapshot import read_codebooks

_SECONDS_PER_BYTE = 2e-8  # Of one core, for a photo of ordinary quality.


@dataclass(frozen=True)
class Rows:
    settled: Settled
    codebooks: Codebooks
    canary: str
    #: Whether the last version's codebooks and rows still hold.
    reuse: bool
    decoded: int
    #: The images that have come or gone since the codebooks were trained, or last tried.
    unseen: int = 0


@dataclass(frozen=True)
class RowMaker:
    source: Source
    listing: Listing
    types: dict[str, ColumnType]
    choice: FeatureChoice
    changes: Changes
    run: RunOptions
    base: Record | None
    previous: Previous
    space: Workspace
    monitor: Monitor

    def plan(self, reuse: bool) -> Plan:
        return plan_update(
            self.listing, self.types, self.previous, self.changes, reuse, self.space, self.monitor
        )

    def make(self, check: Callable[[Settled], None], warn: Callable[[str], None]) -> Rows:
        """`check` refuses rows that must not be published. No codebooks are trained anew on those."""
        choice, plan = self.choice, self.plan(self.choice.reuse)
        codebooks = read_codebooks(*choice.codebooks) if choice.codebooks else None
        # Where most images are new, looking first spares decoding them twice.
        looks_first = (
            choice.reuse and plan.counts["added"] > plan.counts["changed"] + plan.counts["unchanged"]
        )
        unseen = 0
        if looks_first:
            rows, unseen = self._refitted(plan.counts["added"], plan.counts, check, warn)
            if rows:
                return rows
        with self._isolated(plan) as isolation:
            sharded = cut_shards(plan, None if codebooks else choice.recipe, self.space, self.monitor)
            codebooks = codebooks or self._sample(sharded, isolation).codebooks()
            rows = self._extracted(plan, sharded, codebooks, choice.reuse, isolation)
        check(rows.settled)
        if choice.reuse and not looks_first:
            anew, unseen = self._refitted(rows.settled.counts["unseen"], rows.settled.counts, check, warn)
            rows = anew or rows
        return replace(rows, unseen=unseen)

    def _refitted(
        self, new: int, counts: Counter[str], check: Callable[[Settled], None], warn: Callable[[str], None]
    ) -> tuple[Rows | None, int]:
        """All rows made anew, if the codebooks are the index's own and fit badly; and the images unseen."""
        assert self.base is not None
        items, stored = self.listing.rows - counts["failed"], self.base.snapshot.codebooks
        # A record that does not say may hide any history. A night with no change can only leave a note.
        note, unseen = self.space.root / f"{self.space.notes}/codebooks-fit.json", stored.unseen or 0
        if stored.unseen is None and items >= retraining.FEWEST_UNSEEN and not note.exists():
            unseen = items
        unseen += new + max(counts["removed"] - counts["renamed"], 0)
        if self.choice.borrowed or not retraining.is_due(unseen, items):
            return None, unseen
        plan, misfit = self.plan(reuse=False), None
        try:
            with self._isolated(plan, is_certain=False) as isolation:
                sharded = cut_shards(plan, self.choice.recipe, self.space, self.monitor)
                sample = self._sample(sharded, isolation)
            misfit = sample.misfit(read_codebooks(self.space.root, stored), fresh := sample.codebooks())
            if not retraining.are_unfit(misfit, new, self.space.root, self.base):
                note.write(b"true", durable=False)
                return None, 0
            with self._isolated(plan) as isolation:
                anew = self._extracted(plan, sharded, fresh, False, isolation)
            if (lost := anew.settled.counts["removed"] - counts["removed"]) > retraining.MOST_LOST * items:
                raise NotPublishedError(f"{lost:,} of the indexed images cannot be had now")
            check(anew.settled)
        except (NotPublishedError, SourceError, StorageError) as error:
            task = "replaced, although they fit the catalogue badly" if misfit else "tried on the catalogue"
            warn(f"the codebooks could not be {task}; the next run tries again ({error})")
            return None, unseen
        warn(f"the codebooks were trained anew: their error was {misfit:.1f} times that of fresh ones")
        return anew, 0

    @contextmanager
    def _isolated(self, plan: Plan, *, is_certain: bool = True) -> Iterator[Isolation]:
        """On threads, spare processes decode the images if a run has died, or one is known to kill."""
        if is_certain:
            self.monitor.expect(plan.cost * _SECONDS_PER_BYTE)
        is_wary = (
            plan.cost
            and not execution.active_client()
            and (plan.counts["killers"] or self.space.other_runs())
        )
        failed = self.base.snapshot.failures.rows if self.base else 0
        bearable = None if self.run.accept_losses else guard.usual(self.listing.rows, floor=10) + failed
        with ExitStack() as stack:
            spares = stack.enter_context(Spares(execution.thread_count())) if is_wary else None
            yield Isolation(self.space, self.monitor, spares, bearable, is_update=self.base is not None)

    @property
    def _reader(self) -> Reader:
        return Reader(self.source, execution.process_count())

    def _sample(self, sharded: Sharded, isolation: Isolation) -> Sample:
        return draw_sample(
            sharded.sample, self.choice.recipe, self._reader, isolation, self.space, self.monitor
        )

    def _extracted(
        self, plan: Plan, sharded: Sharded, codebooks: Codebooks, reuse: bool, isolation: Isolation
    ) -> Rows:
        recipe, stored = self.choice.recipe, self.choice.codebooks
        canary = stored[1].canary if stored and reuse else extractor_for(recipe, codebooks).canary
        job = Extraction(recipe, codebooks, canary, reuse, plan.orphans, self._reader, self.space)
        extracted = extract(sharded.shards, job, isolation, self.monitor)
        settled = settle(
            plan, extracted.outcomes, self.previous, self.listing.feed_columns, self.space, self.monitor
        )
        return Rows(settled, codebooks, canary, reuse, extracted.decoded)
