"""The plan and the outcomes, merged into the new version's rows and compared with the last one's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.indexing.actions import FAILURES, ITEMS, Action, is_any, where
from btc_dask.indexing.extraction import OUTCOME
from btc_dask.indexing.losses import Losses, measure
from btc_dask.indexing.planning import Plan
from btc_dask.indexing.previous import FAILURE, Previous, write_renewed
from btc_dask.indexing.workspace import Workspace
from btc_dask.runtime import execution
from btc_dask.runtime.results import summed
from btc_dask.sources.kinds import Kind
from btc_dask.storage.columns import by_id, count, metadata_of, with_columns
from btc_dask.storage.pieces import Piece, concatenate, read_piece, to_parquet
from btc_dask.storage.shuffle import Partition

SHOWN_FAILURES = 20

#: Published with each item: where its image is, and how to tell that it has changed.
_KEPT = ["_file", "_kind", "_offset", "_length", "_size", "_fingerprint"]


@dataclass(frozen=True)
class Merged:
    #: The items, each with its `_action`, and the `_features` or the `_row` that this takes.
    rows: list[Piece]
    failures: list[Piece]
    counts: Counter[str]
    examples: list[dict[str, str]]
    #: The metadata columns, with their Arrow types.
    columns: dict[str, pa.DataType]
    has_other_features: bool
    has_other_tables: bool
    losses: Losses = field(default_factory=Losses)
    #: If nothing else has changed, the validators that differ from the published ones.
    renewed: list[Piece] = field(default_factory=list)


def merge(
    plan: Plan, outcomes: list[Piece], previous: Previous, feed_columns: Sequence[str], space: Workspace
) -> Merged:
    sides = Partition(space.root, outcomes, OUTCOME), previous
    found, before = ([side.within(one.span) for one in plan.entries] for side in sides)
    step = partial(_merge_range, feed_columns=feed_columns, space=space)
    parts = execution.run_each(step, "Merging", plan.entries, found, before)
    merged = summed(parts, columns=max((part.columns for part in parts), key=len))
    return replace(merged, examples=merged.examples[:SHOWN_FAILURES])


def _final_actions(entries: pa.Table, found: pa.Table) -> pa.ChunkedArray:
    action, has_row = pc.coalesce(found["_action"], entries["_action"]), entries["_row"].is_valid()
    action = where(pc.and_(pc.equal(found["_digest"], entries["_digest"]), has_row), Action.KEEP, action)
    return where(pc.and_not(is_any(action, Action.HOLD), has_row), Action.RETRY, action)


def _merge_range(
    planned: Partition, outcomes: Partition, previous: Previous, feed_columns: Sequence[str], space: Workspace
) -> Merged:
    old_items, old_failures = previous.read_items(), previous.failures.read()
    if not planned.pieces:
        counts = Counter(removed=len(old_items), vanished=len(old_items))
        return Merged([], [], counts, [], {}, bool(old_items), bool(old_items or old_failures))
    entries = concatenate(read_piece(space.root, piece) for piece in planned.pieces)  # Already in order.
    found = by_id(outcomes.read(), entries)
    action = _final_actions(entries, found)
    is_item, stale, is_copy = is_any(action, *ITEMS), is_any(action, Action.HOLD), is_any(action, Action.COPY)
    # An item that is held gets no new fingerprint, so that it is tried again.
    is_unseen = pc.and_(stale, pc.or_(entries["_validators"].is_null(), pc.invert(entries["_same"])))
    entries = with_columns(entries, {"_fingerprint": pc.if_else(is_unseen, "", entries["_fingerprint"])})
    reason, digest, validators = (
        pc.coalesce(found[name], entries[name]) for name in ("_reason", "_digest", "_validators")
    )
    metadata = metadata_of(entries.schema)
    items = entries.select(["id", *metadata, *_KEPT])
    items = with_columns(items, {"_digest": digest, "_validators": validators})
    row = pc.if_else(is_any(action, Action.KEEP, Action.HOLD), entries["_row"], found["_row"])
    rows = with_columns(items, {"_action": action, "_row": row, "_features": found["_features"]})
    rows = rows.filter(is_item)
    items = rows.select(items.column_names)
    columns = [entries["id"], reason, is_any(action, Action.RETRY), entries["_file"], entries["_fingerprint"]]
    failures = pa.table(columns, schema=FAILURE).filter(is_any(action, *FAILURES))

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
        unreached=count(pc.and_not(pc.and_(is_any(found["_action"], Action.HOLD), was_item), stale)),
        unseen=count(is_any(action, Action.WRITE)),
        failed=len(failures),
        ignored=count(is_any(action, Action.IGNORE)),
        vanished=len(old_items) - count(was_item),
        renamed=count(pc.and_not(is_copy, was_item)),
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
    return Merged(
        space.spill(rows, "id"),
        space.spill(failures, "id"),
        counts,
        failures.select(["id", "reason"])[:SHOWN_FAILURES].to_pylist(),
        {name: items[name].type for name in metadata},
        not rows["_row"].equals(old_items["_row"]),
        not same_tables,
        measure(entries, old_items, found, feed_columns),
        renewed,
    )


def _are_equal(new: pa.Table, old: pa.Table) -> bool:
    """To Arrow, a NaN in a list equals nothing, and would look changed on every run."""
    if set(new.column_names) == set(old.column_names):  # Without a header, the rows' order sets the columns'.
        old = old.select(new.column_names)
    has_lists = any(map(pa.types.is_nested, new.schema.types))
    return new.equals(old) or (
        has_lists and to_parquet(new.combine_chunks()) == to_parquet(old.combine_chunks())
    )
