"""The reindex plan: a merge of the listing with the last version, one range of ids to a task."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask import execution
from btc_dask.errors import SourceError
from btc_dask.indexing.choices import Changes
from btc_dask.indexing.isolation import KILLS
from btc_dask.indexing.listing import Listing
from btc_dask.indexing.previous import PLACE, Previous
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources.columns import ColumnType, apply_types
from btc_dask.sources.entries import ENTRY, Kind, first_repeat, with_column
from btc_dask.sources.validators import Validators, are_fresh
from btc_dask.store.pieces import KeyRange, Piece, read_range

#: An entry whose bytes must be read. `_order` follows the files, and the members within each.
PENDING = ENTRY.append(pa.field("_order", pa.string()))

_OVERHEAD_BYTES = 2**14  # What any image costs, as if it were this much larger.
_UNKNOWN_BYTES = 2**17


@dataclass(frozen=True)
class RangePlan:
    span: KeyRange
    #: Typed entries, with `_row`, the last version's row that still holds, and `_digest`, that of the
    #: image last seen under this id. `_same` says that its fingerprint has not changed, and
    #: `_last_row` is that image's row even if it has, unless all rows are being made anew.
    entries: list[Piece]
    pending: list[Piece]
    #: The `_digest` and `_row` of rows that no entry keeps. A renamed or repacked image is among them.
    orphans: list[Piece]
    #: Of the pending entries, in bytes.
    cost: int
    #: What the listing alone suggests; reading the images may correct it.
    counts: Counter[str]


@dataclass(frozen=True)
class Plan:
    ranges: list[RangePlan]

    @property
    def pending(self) -> list[Piece]:
        return list(chain.from_iterable(one.pending for one in self.ranges))

    @property
    def orphans(self) -> tuple[Piece, ...]:
        return tuple(chain.from_iterable(one.orphans for one in self.ranges))

    @property
    def cost(self) -> int:
        return sum(one.cost for one in self.ranges)

    @property
    def counts(self) -> Counter[str]:
        return sum((one.counts for one in self.ranges), Counter[str]())


def plan_update(
    listing: Listing,
    types: dict[str, ColumnType],
    previous: Previous,
    changes: Changes,
    reuse: bool,
    space: Workspace,
    monitor: Monitor,
) -> Plan:
    """Without `reuse`, every image is decoded again, and the last version only serves the counts."""
    calls = (
        {"span": span, "pieces": span.select(listing.pieces), "previous": previous.within(span)}
        for span in space.ranges([*listing.pieces, *previous.items])
    )
    constants = {"schema": listing.schema, "types": types, "changes": changes, "reuse": reuse, "space": space}
    return Plan(execution.run_each(_plan_range, calls, "Planning", monitor, **constants))


def costs(entries: pa.Table) -> np.ndarray:
    sizes = pc.coalesce(entries["_size"], entries["_length"], _UNKNOWN_BYTES).to_numpy()
    return sizes.clip(max=2**25) + _OVERHEAD_BYTES


def count(mask: pa.ChunkedArray) -> int:
    return pc.sum(mask).as_py() or 0


def _unchanged(entries: pa.Table, earlier: pa.Table) -> pa.ChunkedArray:
    same_file = pc.equal(entries["_file"], earlier["_file"])
    return pc.and_(same_file, pc.equal(entries["_fingerprint"], earlier["_fingerprint"])).fill_null(False)


def _is_in_doubt(entries: pa.Table, changes: Changes) -> pa.ChunkedArray:
    """Where an unchanged fingerprint does not show an unchanged image."""
    in_doubt = pc.and_(pc.equal(entries["_kind"], Kind.PARQUET), changes.image_column)
    return (
        pc.or_(in_doubt, pc.invert(pc.match_substring(entries["_file"], "://"))) if changes.root else in_doubt
    )


def _plan_range(
    span: KeyRange,
    pieces: list[Piece],
    previous: Previous,
    schema: pa.Schema,
    types: dict[str, ColumnType],
    changes: Changes,
    reuse: bool,
    space: Workspace,
) -> RangePlan:
    entries = apply_types(read_range(space.root, pieces, span, "id", schema), types)
    if (at := first_repeat(entries["id"])) is not None:
        files = " and ".join(dict.fromkeys(entries["_file"][at : at + 2].to_pylist()))
        raise SourceError(
            f'the id "{entries["id"][at]}" is repeated (for {files}); each image needs its own, '
            "or --product-column if the ids are those of products"
        )
    items, failures = (
        previous.read_items(space.root, span, PLACE.names),
        previous.read_failures(space.root, span),
    )
    items = with_column(items, "_validators", previous.latest_validators(space.root, span, items))
    was, failed = (table.take(pc.index_in(entries["id"], table["id"])) for table in (items, failures))

    same_place = pc.equal(entries["_offset"].fill_null(-1), was["_offset"].fill_null(-1))
    same = pc.and_(pc.and_(_unchanged(entries, was), same_place), entries["_reason"].is_null())
    still_bad = pc.and_not(_unchanged(entries, failed), failed["retry"].fill_null(True))
    still_bad = pc.and_(still_bad, reuse and not changes.listing)
    reasons = pc.coalesce(entries["_reason"], pc.if_else(still_bad, failed["reason"], None))
    # A web server is asked about an image that it has given before, once that is no longer fresh.
    is_known = pc.and_(pc.and_(same, entries["_validators"].is_valid()), reuse)
    validators = pc.if_else(is_known, was["_validators"].fill_null(str(Validators())), entries["_validators"])
    entries = with_column(entries, "_validators", validators)
    is_due = pc.or_(pc.and_not(is_known, are_fresh(validators)), _is_in_doubt(entries, changes))
    rows = pc.if_else(pc.and_(pc.and_not(same, is_due), reuse), was["_row"], None)
    planned = with_column(entries, "_reason", reasons).drop_columns("_secret")
    added = {"_retry": entries["_reason"].is_valid(), "_row": rows, "_digest": was["_digest"], "_same": same}
    added["_last_row"] = pc.if_else(reuse, was["_row"], None)
    for name, column in added.items():
        planned = planned.append_column(name, column)

    pending = entries.select(ENTRY.names).filter(pc.and_(rows.is_null(), reasons.is_null()))
    place = pc.utf8_lpad(pending["_offset"].cast(pa.string()), 16, "0").fill_null("")
    pending = pending.append_column(
        "_order", pc.binary_join_element_wise(pending["_file"], place, pending["id"], "\0")
    )
    orphans = items.filter(pc.and_not(reuse, pc.is_in(items["_row"], rows.drop_null().combine_chunks())))
    known = count(pc.and_(was["id"].is_valid(), reasons.is_null()))
    counts = Counter(
        added=count(reasons.is_null()) - known,
        changed=known - count(same),
        removed=len(items) - known,
        unchanged=count(same),
        failed=count(reasons.is_valid()),
        killers=count(pc.equal(failed["reason"], KILLS)),
    )
    return RangePlan(
        span,
        space.spill(planned, "id"),
        space.spill(pending, "_order"),
        space.spill(orphans.select(["id", "_digest", "_row"]), "id"),
        int(costs(pending).sum()),
        counts,
    )
