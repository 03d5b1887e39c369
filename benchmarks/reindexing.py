"""A nightly update beside the full build, on disk and on MinIO."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from benchmarks import inputs
from benchmarks.bucket import bucket, upload
from benchmarks.harness import command, fresh, parser, report, timed


def write_feed(feed: Path, ids: list[str], price: int) -> None:
    feed.write_text(
        "id,price,title\n" + "".join(f"{one},{price + at % 90}.99,Item {at}\n" for at, one in enumerate(ids))
    )


def retouch(paths: list[Path]) -> None:
    for path in paths:
        with Image.open(path) as photo:
            changed = photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        path.unlink()  # It is a hard link to the shared input.
        changed.save(path)


def nights(
    source: object, index: object, feed: Path, ids: list[str], change: Callable[[], None]
) -> dict[str, float]:
    write_feed(feed, ids, 10)
    runs = {"full build": command("index", source, index, "--metadata", feed, "--recipe=edbtc")}
    runs["no change"] = command("index", source, index)
    change()
    runs["1% changed"] = command("index", source, index)
    write_feed(feed, ids, 20)
    runs["every price changed"] = command("index", source, index)
    facts = [(run.result["version"], run.result["decoded"]) for run in runs.values()]
    if facts != [(1, len(ids)), (1, 0), (2, len(ids) // 100), (3, 0)]:
        raise SystemExit(f"unexpected versions and decoded counts: {facts}")
    return {night: run.seconds for night, run in runs.items()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=200_000)
    options = arguments.parse_args()
    folder, feed = fresh(options.work / "shop"), options.work / "feed.csv"
    shutil.copytree(inputs.photos(options.data, options.work, options.images), folder, copy_function=os.link)
    paths = sorted(folder.glob("*/*.jpg"))
    ids = [str(path.relative_to(folder)) for path in paths]
    command("index", folder / "0000", fresh(options.work / "index"), "--recipe=edbtc")  # Compiles.
    local = nights(folder, fresh(options.work / "index"), feed, ids, lambda: retouch(paths[::100]))
    rows = [
        {
            "night": night,
            "seconds": round(seconds, 1),
            "of the full build": f"{seconds / local['full build']:.1%}",
        }
        for night, seconds in local.items()
    ]
    report(f"{len(ids):,} JPEGs in a folder, with a feed", rows)

    def change_bucket() -> None:
        retouch(paths[50::100])
        upload(folder, paths[50::100], "photos")

    with bucket(options.work) as fs:
        upload(folder, paths, "photos")
        remote = nights("s3://shop/photos", "s3://shop/index", feed, ids, change_bucket)
        listing = timed(lambda: fs.find("shop/photos", detail=True))
    rows = [
        {
            "night": night,
            "seconds": round(seconds, 1),
            "of listing + local time": round(seconds / (listing + local[night]), 2),
        }
        for night, seconds in remote.items()
    ]
    report(f"The same on MinIO; a bare s3fs listing takes {listing:.1f} s", rows)


if __name__ == "__main__":
    main()
