"""The reindex plan: a merge of the listing with the last version, one range of ids to a task."""

import shlex
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.indexing.actions import FAILURES, Action, is_any, where
from btc_dask.indexing.bisection import KILLS
from btc_dask.indexing.choices import Changes
from btc_dask.indexing.previous import PLACE, Previous
from btc_dask.indexing.spilling import Listing
from btc_dask.indexing.workspace import Workspace
from btc_dask.runtime import execution
from btc_dask.runtime.results import summed
from btc_dask.sources.entries import ENTRY
from btc_dask.sources.kinds import Kind
from btc_dask.sources.tables.column_types import Types, apply_types
from btc_dask.storage.columns import by_id, count, first_repeat, metadata_of, with_columns
from btc_dask.storage.pieces import Piece
from btc_dask.storage.shuffle import Partition
from btc_dask.storage.validators import Validators, are_fresh

#: An entry whose bytes must be read. `_order` follows the files, and the members within each.
PENDING = ENTRY.append(pa.field("_order", pa.string()))

_OVERHEAD_BYTES = 2**14  # What any image costs, as if it were this much larger.
_UNKNOWN_BYTES = 2**17


@dataclass(frozen=True)
class Plan:
    #: Typed, with an `_action` and any `_reason`. `_digest` is that of the image last seen under the id,
    #: `_same` says that its fingerprint has not changed, and `_row` is its row, unless all are made anew.
    entries: list[Partition]
    pending: list[Piece]
    #: The `_digest` and `_row` of rows that no entry keeps. A renamed or repacked image is among them.
    orphans: list[Piece]
    #: Of the pending entries, in bytes.
    cost: int
    #: What the listing alone suggests; reading the images may correct it.
    counts: Counter[str]


def plan_update(
    listing: Listing,
    types: Types,
    previous: Previous,
    changes: Changes,
    reuse: bool,
    space: Workspace,
    id_column: str,
) -> Plan:
    """Without `reuse`, every image is decoded again, and the last version only serves the counts."""
    parts = space.partitions(listing.pieces, listing.schema, beside=previous.items)
    before = (previous.within(one.span) for one in parts)
    step = partial(_plan_range, types=types, changes=changes, reuse=reuse, space=space, id_column=id_column)
    return summed(execution.run_each(step, "Planning", parts, before))


def costs(entries: pa.Table) -> np.ndarray:
    sizes = pc.coalesce(entries["_size"], entries["_length"], _UNKNOWN_BYTES).to_numpy()
    return sizes.clip(max=2**25) + _OVERHEAD_BYTES


def _unchanged(entries: pa.Table, earlier: pa.Table) -> pa.ChunkedArray:
    same_file = pc.equal(entries["_file"], earlier["_file"])
    return pc.and_(same_file, pc.equal(entries["_fingerprint"], earlier["_fingerprint"])).fill_null(False)


def _is_in_doubt(entries: pa.Table, changes: Changes) -> pa.ChunkedArray:
    """Where an unchanged fingerprint does not show an unchanged image."""
    in_doubt = pc.and_(pc.equal(entries["_kind"], Kind.PARQUET), changes.image_column)
    return (
        pc.or_(in_doubt, pc.invert(pc.match_substring(entries["_file"], "://"))) if changes.root else in_doubt
    )


def _repeated(pair: pa.Table, id_column: str) -> SourceError:
    """The advice depends on where the id came from."""
    (name, _), files = pair["id"].to_pylist(), list(dict.fromkeys(pair["_file"].to_pylist()))
    advice = f"if the ids are those of products, pass --product-column {shlex.quote(id_column)}"
    if name in files:
        advice = "if products share it, name their column with --product-column"
        advice = advice if metadata_of(pair.schema) else "remove one of its rows"
    return SourceError(
        f'the id "{name}" is repeated (for {" and ".join(files)}); each image needs its own; {advice}'
    )


def _plan_range(
    listed: Partition,
    previous: Previous,
    types: Types,
    changes: Changes,
    reuse: bool,
    space: Workspace,
    id_column: str,
) -> Plan:
    entries = apply_types(listed.read(), types)
    if (at := first_repeat(entries["id"])) is not None:
        raise _repeated(entries[at : at + 2], id_column)
    items = previous.read_items(PLACE.names)
    items = with_columns(items, {"_validators": previous.latest_validators(items)})
    was, failed = by_id(items, entries), by_id(previous.failures.read(), entries)

    same_place = pc.equal(entries["_offset"].fill_null(-1), was["_offset"].fill_null(-1))
    same = pc.and_(pc.and_(_unchanged(entries, was), same_place), entries["_reason"].is_null())
    still_bad = pc.and_not(_unchanged(entries, failed), failed["retry"].fill_null(True))
    still_bad = pc.and_(still_bad, reuse and not changes.listing)
    reasons = pc.coalesce(entries["_reason"], pc.if_else(still_bad, failed["reason"], None))
    # A web server is asked about an image that it has given before, once that is no longer fresh.
    is_known = pc.and_(pc.and_(same, entries["_validators"].is_valid()), reuse)
    validators = pc.if_else(is_known, was["_validators"].fill_null(str(Validators())), entries["_validators"])
    entries = with_columns(entries, {"_validators": validators})
    is_due = pc.or_(pc.and_not(is_known, are_fresh(validators)), _is_in_doubt(entries, changes))
    action = where(pc.and_(pc.and_not(same, is_due), reuse), Action.KEEP, Action.READ)
    action = where(entries["_reason"].is_valid(), Action.RETRY, where(still_bad, Action.FAIL, action))
    rows = pc.if_else(reuse, was["_row"], None)
    added = {"_action": action, "_reason": reasons, "_row": rows, "_digest": was["_digest"], "_same": same}
    planned = with_columns(entries.drop_columns("_secret"), added)

    pending = entries.select(ENTRY.names).filter(is_any(action, Action.READ))
    place = pc.utf8_lpad(pending["_offset"].cast(pa.string()), 16, "0").fill_null("")
    pending = pending.append_column(
        "_order", pc.binary_join_element_wise(pending["_file"], place, pending["id"], "\0")
    )
    kept, fails = rows.filter(is_any(action, Action.KEEP)).combine_chunks(), is_any(action, *FAILURES)
    orphans = items.filter(pc.and_not(reuse, pc.is_in(items["_row"], kept)))
    known = count(pc.and_not(was["id"].is_valid(), fails))
    counts = Counter(
        added=len(entries) - count(fails) - known,
        changed=known - count(same),
        removed=len(items) - known,
        unchanged=count(same),
        failed=count(fails),
        killers=count(pc.equal(failed["reason"], KILLS)),
    )
    return Plan(
        [replace(listed, pieces=space.spill(planned, "id"), schema=planned.schema)],
        space.spill(pending, "_order"),
        space.spill(orphans.select(["id", "_digest", "_row"]), "id"),
        int(costs(pending).sum()),
        counts,
    )
