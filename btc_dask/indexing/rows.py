"""From a listing to the rows of a version: the plan, the codebooks, extraction and the merge."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

from btc_dask.errors import NotPublishedError, SourceError, StorageError
from btc_dask.indexing import guard, retraining
from btc_dask.indexing.bisection import Bisection
from btc_dask.indexing.choices import Changes, FeatureChoice
from btc_dask.indexing.extraction import Extraction, extract
from btc_dask.indexing.merging import Merged, merge
from btc_dask.indexing.planning import Plan, plan_update
from btc_dask.indexing.previous import Previous
from btc_dask.indexing.settings import RunOptions
from btc_dask.indexing.sharding import Sharded, cut_shards
from btc_dask.indexing.spilling import Listing
from btc_dask.indexing.training import TrainingSet, draw_sample
from btc_dask.indexing.workspace import Workspace
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.extract import extractor_for
from btc_dask.runtime import execution
from btc_dask.runtime.subprocesses import Subprocesses
from btc_dask.sources.reading import Reader
from btc_dask.sources.source import Source
from btc_dask.sources.tables.column_types import Types
from btc_dask.store import layout
from btc_dask.store.manifest import Record

_SECONDS_PER_BYTE = 2e-8  # Of one core, for a photo of ordinary quality.


@dataclass(frozen=True)
class Rows:
    merged: Merged
    made_by: Extraction
    decoded: int
    #: The images that have come or gone since the codebooks were trained, or last tried.
    unseen: int = 0


@dataclass(frozen=True)
class RowMaker:
    source: Source
    listing: Listing
    types: Types
    choice: FeatureChoice
    changes: Changes
    run: RunOptions
    base: Record | None
    previous: Previous
    space: Workspace

    def plan(self, reuse: bool) -> Plan:
        id_column = self.source.options.id_column or "id"
        return plan_update(
            self.listing, self.types, self.previous, self.changes, reuse, self.space, id_column
        )

    def make(self, check: Callable[[Merged], None], warn: Callable[[str], None]) -> Rows:
        """`check` refuses rows that must not be published. No codebooks are trained anew on those."""
        choice, plan = self.choice, self.plan(self.choice.reuse)
        codebooks = None if choice.recipe.codebook_specs else Codebooks({})
        codebooks = choice.codebooks[1].read(choice.codebooks[0]) if choice.codebooks else codebooks
        # Where most images are new, looking first spares decoding them twice.
        counts, unseen = plan.counts, 0
        looks_first = choice.reuse and counts["added"] > counts["changed"] + counts["unchanged"]
        if looks_first:
            rows, unseen = self._refitted(counts["added"], counts, check, warn)
            if rows:
                return rows
        with self._bisection(plan) as bisection:
            sharded = cut_shards(plan, None if codebooks else choice.recipe, self.space)
            codebooks = codebooks or self._sample(sharded, bisection).codebooks()
            rows = self._extracted(plan, sharded, codebooks, choice.reuse, bisection)
        check(rows.merged)
        if choice.reuse and not looks_first:
            anew, unseen = self._refitted(rows.merged.counts["unseen"], rows.merged.counts, check, warn)
            rows = anew or rows
        return replace(rows, unseen=unseen)

    def _refitted(
        self, new: int, counts: Counter[str], check: Callable[[Merged], None], warn: Callable[[str], None]
    ) -> tuple[Rows | None, int]:
        """All rows made anew, if the codebooks are the index's own and fit badly; and the images unseen."""
        assert self.base is not None
        items, stored = self.listing.rows - counts["failed"], self.base.snapshot.codebooks
        # A record that does not say may hide any history. A night with no change can only leave a note.
        note, unseen = self.space.root / self.space.notes / layout.FIT, stored.unseen or 0
        if stored.unseen is None and items >= retraining.FEWEST_UNSEEN and not note.exists():
            unseen = items
        unseen += new + max(counts["removed"] - counts["renamed"], 0)
        if self.choice.borrowed or not stored.parts or not retraining.is_due(unseen, items):
            return None, unseen
        plan, misfit = self.plan(reuse=False), None
        try:
            with self._bisection(plan, is_certain=False) as bisection:
                sharded = cut_shards(plan, self.choice.recipe, self.space)
                sample = self._sample(sharded, bisection)
            misfit = sample.misfit(stored.read(self.space.root), fresh := sample.codebooks())
            if not retraining.are_unfit(misfit, new, self.space.root, self.base):
                note.write(b"true", durable=False)
                return None, 0
            with self._bisection(plan) as bisection:
                anew = self._extracted(plan, sharded, fresh, False, bisection)
            if (lost := anew.merged.counts["removed"] - counts["removed"]) > retraining.MOST_LOST * items:
                raise NotPublishedError(f"{lost:,} of the indexed images cannot be had now")
            check(anew.merged)
        except (NotPublishedError, SourceError, StorageError) as error:
            task = "replaced, although they fit the catalogue badly" if misfit else "tried on the catalogue"
            warn(f"the codebooks could not be {task}; the next run tries again ({error})")
            return None, unseen
        warn(f"the codebooks were trained anew: their error was {misfit:.1f} times that of fresh ones")
        return anew, 0

    @contextmanager
    def _bisection(self, plan: Plan, *, is_certain: bool = True) -> Iterator[Bisection]:
        """On threads, subprocesses decode the images if a run has died, or one is known to kill."""
        if is_certain:
            execution.expect(plan.cost * _SECONDS_PER_BYTE)
        is_on_threads = plan.cost and not execution.active_client()
        is_wary = is_on_threads and (plan.counts["killers"] or self.space.other_runs())
        failed = self.base.snapshot.failures.rows if self.base else 0
        bearable = None if self.run.accept_losses else guard.usual(self.listing.rows, floor=10) + failed
        with closing(Subprocesses(execution.thread_count())) if is_wary else nullcontext() as subprocesses:
            yield Bisection(self.space, subprocesses, bearable, is_update=self.base is not None)

    @property
    def _reader(self) -> Reader:
        return Reader(self.source, execution.process_count())

    def _sample(self, sharded: Sharded, bisection: Bisection) -> TrainingSet:
        return draw_sample(sharded.sample, self.choice.recipe, self._reader, bisection, self.space)

    def _extracted(
        self, plan: Plan, sharded: Sharded, codebooks: Codebooks, reuse: bool, bisection: Bisection
    ) -> Rows:
        recipe, stored = self.choice.recipe, self.choice.codebooks
        canary = stored[1].canary if stored and reuse else extractor_for(recipe, codebooks).canary
        job = Extraction(recipe, codebooks, canary, reuse, tuple(plan.orphans), self._reader, self.space)
        outcomes, decoded = extract(sharded.shards, job, bisection)
        merged = merge(plan, outcomes, self.previous, self.listing.feed_columns, self.space)
        return Rows(merged, job, decoded)
