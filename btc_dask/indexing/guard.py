"""An unmounted disk or a broken export must not empty the index overnight."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from btc_dask.errors import NotPublishedError
from btc_dask.indexing.losses import LastRow, Losses
from btc_dask.sources.tables.batches import OPEN_IN_FEED
from btc_dask.store.manifest import Snapshot


def usual(total: int, floor: int) -> int:
    """The most of `total` that may go in one run: half of a small source, a tenth of a large one."""
    return max(floor, min(total // 2, 100), total // 10)


def _refusal(reason: str) -> NotPublishedError:
    return NotPublishedError(f"{reason}, so nothing was published; if that is right, pass --accept-losses")


def check_whole(damaged: str) -> None:
    if damaged:
        raise _refusal(f"{damaged} holds NUL bytes, as a file does that was not written to its end")


def check_ended(cut_off: str, counts: Counter[str], last: Snapshot) -> None:
    if cut_off and counts["vanished"] and last.open_ends == []:
        raise _refusal(f"{cut_off} seems cut off: it ends within a row, and images have gone")


def check_vanished(vanished: int, before: int) -> None:
    if vanished > usual(before, floor=3):
        raise _refusal(f"{vanished:,} of the index's {before:,} images have vanished from the source")


def check_feed(fed: int, listed: int, fed_before: int, listed_before: int) -> None:
    """A feed that was cut short would blank the prices. Rows that left with their images do not count."""
    lost = fed_before - fed - max(listed_before - listed, 0)
    if lost > usual(fed_before, floor=3):
        raise _refusal(f"the feed has rows for {fed:,} images, down from {fed_before:,}")


def check_losses(counts: Counter[str], examples: list[dict[str, str]], *, accepted: bool) -> None:
    """A renamed image has not vanished, and a failure that the last version lists is no news."""
    items = counts["added"] + counts["changed"] + counts["unchanged"]
    listed = items + counts["failed"]
    example = f" (such as {examples[0]['id']}: {examples[0]['reason']})" if examples else ""
    if not items:
        raise NotPublishedError(
            f"none of the {listed:,} images can be used{example}, so nothing was published"
        )
    if accepted:
        return
    check_vanished(
        counts["vanished"] - counts["renamed"], counts["changed"] + counts["unchanged"] + counts["removed"]
    )
    new, lost = counts["newly_failed"], counts["removed"] - counts["vanished"]
    if new > usual(listed, floor=10) or lost > usual(listed, floor=3):
        raise NotPublishedError(
            f"{new:,} of {listed:,} images have newly failed{example}, so nothing was published; "
            "to publish the rest, pass --accept-losses"
        )


def check_photos(losses: Losses, staying: int) -> None:
    merged = losses.merged_photos
    if merged > usual(staying, floor=3) or merged + 1 == staying > 2:
        raise _refusal(
            f"{merged + 1:,} of {staying:,} different photos have become the same, like a placeholder"
        )


def check_reached(unreached: int) -> None:
    if unreached:
        raise _refusal(
            f"the host of {unreached:,} indexed image(s) gave none, and new codebooks cannot keep their rows"
        )


def check_cells(
    losses: Losses, columns: Collection[str], retyped: Collection[str], counts: Counter[str], last: Snapshot
) -> None:
    """Only items that stay count. A column that few of them fill may be emptied, as at the end of a sale."""
    staying = counts["changed"] + counts["unchanged"]
    described = min(last.fed or staying, staying)
    if losses.unfed > usual(described, floor=3):
        raise _refusal(f"{losses.unfed:,} of {described:,} items have lost their row in the feed")
    for name, before in losses.filled_before.items():
        if name in retyped:
            continue
        if name in ("folder", last.grouped_by) or name.removesuffix("_text") in last.columns.keys() - {name}:
            continue  # None of these comes from an export.
        now, is_common = losses.filled[name], 2 * before > described
        if name not in columns:
            raise _refusal(f'the source has lost the column "{name}", which {before:,} items had')
        if before - now > usual(described, floor=3) or (not now and is_common):
            raise _refusal(f'the column "{name}" has {now:,} filled cells, down from {before:,}')
    for row in losses.last_rows:
        has_lost_rows = bool(losses.unfed if row.kind == OPEN_IN_FEED else counts["vanished"])
        if _is_cut_off(row, has_lost_rows, last.open_ends is not None and row.kind not in last.open_ends):
            change = (
                '; its {} was "{}" and is "{}"'.format(row.change[0], *map(_text, row.change[1:]))
                if row.change
                else ""
            )
            raise _refusal(f'{row.origin} seems cut off: it ends within the row of "{row.item}"{change}')


def _is_cut_off(row: LastRow, has_lost_rows: bool, was_ended: bool) -> bool:
    """Many whole files have no last line end, so it takes a second sign, or a cell that is plainly cut."""
    if row.change is None:
        return row.is_new and has_lost_rows and was_ended
    _, old, new = row.change
    lost = len(_text(old)) - len(_text(new)) if _text(old).startswith(_text(new)) else 0
    # Losing a digit divides a number by ten, whatever else has changed about it.
    has_shrunk = isinstance(old, int | float) and isinstance(new, int | float) and abs(new) * 5 < abs(old)
    return (
        (lost > 1 and new is not None)
        or (has_lost_rows and was_ended)
        or ((lost > 0 or has_shrunk) and (has_lost_rows or was_ended))
    )


def _text(cell: Any) -> str:
    return "" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else str(cell)
