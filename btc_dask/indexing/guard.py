"""An unmounted disk or a broken export must not empty the index overnight."""

from collections import Counter

from btc_dask.errors import NotPublishedError


def usual(total: int, floor: int) -> int:
    """The most of `total` that may go in one run: half of a small source, a tenth of a large one."""
    return max(floor, min(total // 2, 100), total // 10)


def check_vanished(vanished: int, before: int) -> None:
    if vanished > usual(before, floor=3):
        raise NotPublishedError(
            f"{vanished:,} of the index's {before:,} images have vanished from the source, so nothing "
            "was published; if that is right, pass --accept-losses"
        )


def check_feed(fed: int, listed: int, fed_before: int, listed_before: int) -> None:
    """A feed that was cut short would blank the prices. Rows that left with their images do not count."""
    lost = fed_before - fed - max(listed_before - listed, 0)
    if lost > usual(fed_before, floor=3):
        raise NotPublishedError(
            f"the feed has rows for {fed:,} images, down from {fed_before:,}, so nothing was published; "
            "if that is right, pass --accept-losses"
        )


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


def outgrown(trained_on: int, images: int) -> str | None:
    """A warning, where codebooks from a handful of images now serve a catalogue."""
    if trained_on >= 50 or images < 10 * trained_on:  # The EDBTC paper trains on 50.
        return None
    return f"the codebooks were trained on only {trained_on} image(s); --retrain would rank {images:,} better"
