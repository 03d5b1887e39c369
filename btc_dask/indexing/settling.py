"""The plan and the outcomes, merged into the new version's rows and compared with the last one's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask import execution
from btc_dask.indexing.extraction import OUTCOME
from btc_dask.indexing.losses import Losses, measure
from btc_dask.indexing.plan import Plan, RangePlan, count
from btc_dask.indexing.previous import FAILURE, Previous, write_renewed
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources.entries import Kind, metadata_of, with_column
from btc_dask.store.pieces import Piece, concatenate, read_piece, read_range, to_parquet

SHOWN_FAILURES = 20

#: Published with each item: where its image is, and how to tell that it has changed.
_KEPT = ["_file", "_kind", "_offset", "_length", "_size", "_fingerprint"]


@dataclass(frozen=True)
class Settled:
    #: The items, each with its `_features`, or else the `_row` of the last version that has them.
    rows: list[Piece]
    failures: list[Piece]
    counts: Counter[str]
    examples: list[dict[str, str]]
    #: The metadata columns, with their Arrow types.
    columns: dict[str, pa.DataType]
    same_features: bool
    same_tables: bool
    losses: Losses = field(default_factory=Losses)
    #: If nothing else has changed, the validators that differ from the published ones.
    renewed: list[Piece] = field(default_factory=list)


def settle(
    plan: Plan,
    outcomes: list[Piece],
    previous: Previous,
    feed_columns: Sequence[str],
    space: Workspace,
    monitor: Monitor,
) -> Settled:
    calls = (
        {"plan": one, "outcomes": one.span.select(outcomes), "previous": previous.within(one.span)}
        for one in plan.ranges
    )
    parts = execution.run_each(
        _settle_range, calls, "Merging", monitor, feed_columns=feed_columns, space=space
    )
    failures = list(chain.from_iterable(part.failures for part in parts))
    return Settled(
        list(chain.from_iterable(part.rows for part in parts)),
        failures,
        sum((part.counts for part in parts), Counter[str]()),
        list(chain.from_iterable(part.examples for part in parts))[:SHOWN_FAILURES],
        max((part.columns for part in parts), key=len),
        all(part.same_features for part in parts),
        all(part.same_tables for part in parts),
        Losses.of([part.losses for part in parts]),
        list(chain.from_iterable(part.renewed for part in parts)),
    )


def _settle_range(
    plan: RangePlan, outcomes: list[Piece], previous: Previous, feed_columns: Sequence[str], space: Workspace
) -> Settled:
    root, span = space.root, plan.span
    old_items, old_failures = previous.read_items(root, span), previous.read_failures(root, span)
    if not plan.entries:
        counts = Counter(removed=len(old_items), vanished=len(old_items))
        return Settled([], [], counts, [], {}, not old_items, not old_items and not old_failures)
    entries = concatenate(read_piece(root, piece) for piece in plan.entries)
    found = read_range(root, outcomes, span, "id", OUTCOME)
    found = found.take(pc.index_in(entries["id"], found["id"]))
    # An outage is no removal. The item keeps its row, and no new fingerprint, so that it is tried again.
    stale = pc.and_(found["_host_down"].fill_null(False), entries["_last_row"].is_valid())
    is_unseen = pc.and_(stale, pc.or_(entries["_validators"].is_null(), pc.invert(entries["_same"])))
    entries = with_column(entries, "_fingerprint", pc.if_else(is_unseen, "", entries["_fingerprint"]))
    # With no digest, validators are a web server's word that the image is the same.
    confirmed = pc.coalesce(pc.equal(found["_digest"], entries["_digest"]), found["_validators"].is_valid())
    keeps_row = pc.and_(pc.or_(stale, confirmed), entries["_last_row"].is_valid())
    row = pc.if_else(keeps_row, entries["_last_row"], pc.coalesce(found["_row"], entries["_row"]))
    reason = pc.if_else(stale, None, pc.coalesce(found["_reason"], entries["_reason"]))
    retry, digest, validators = (
        pc.coalesce(found[name], entries[name]) for name in ("_retry", "_digest", "_validators")
    )
    is_item = pc.or_(row.is_valid(), found["_features"].is_valid())

    metadata = metadata_of(entries.schema)
    items = entries.select(["id", *metadata, *_KEPT]).append_column("_digest", digest)
    items = items.append_column("_validators", validators).filter(is_item)
    rows = items.append_column("_row", row.filter(is_item)).append_column(
        "_features", found["_features"].filter(is_item)
    )
    columns = [entries["id"], reason, retry, entries["_file"], entries["_fingerprint"]]
    failures = pa.table(columns, schema=FAILURE).filter(reason.is_valid())

    # A container's fingerprint says nothing of one member, so members go by their content.
    is_as_listed = pc.or_(pc.or_(entries["_same"], stale), pc.greater_equal(entries["_kind"], Kind.TAR))
    was_item = entries["_digest"].is_valid()
    stays = pc.and_(is_item, was_item)
    unchanged = count(pc.and_(pc.and_(stays, is_as_listed), pc.equal(digest, entries["_digest"])))
    counts = Counter(
        added=len(items) - count(stays),
        changed=count(stays) - unchanged,
        removed=len(old_items) - count(stays),
        unchanged=unchanged,
        stale=count(stale),
        unreached=count(pc.and_not(pc.and_(found["_host_down"], was_item), stale)),
        unseen=count(found["_features"].is_valid()),
        failed=len(failures),
        ignored=len(entries) - len(items) - len(failures),
        vanished=len(old_items) - count(was_item),
        renamed=count(pc.and_not(row.is_valid(), was_item)),
        newly_failed=len(failures) - count(pc.is_in(failures["id"], old_failures["id"].combine_chunks())),
    )
    same_tables = failures.equals(old_failures) and (
        (not items and not old_items)
        or _are_equal(items.drop_columns("_validators"), old_items.drop_columns(["_row", "_validators"]))
    )
    renewed = []
    if same_tables and items:
        is_renewed = pc.not_equal(items["_validators"], old_items["_validators"].fill_null(""))
        renewed = write_renewed(items.filter(is_renewed), space)
    return Settled(
        space.spill(rows, "id"),
        space.spill(failures, "id"),
        counts,
        failures.select(["id", "reason"])[:SHOWN_FAILURES].to_pylist(),
        {name: items[name].type for name in metadata},
        rows["_row"].equals(old_items["_row"]),
        same_tables,
        measure(entries, old_items, found, feed_columns),
        renewed,
    )


def _are_equal(new: pa.Table, old: pa.Table) -> bool:
    """To Arrow, a NaN in a list equals nothing, and would look changed on every run."""
    has_lists = any(map(pa.types.is_nested, new.schema.types))
    return new.equals(old) or (
        has_lists and to_parquet(new.combine_chunks()) == to_parquet(old.combine_chunks())
    )
