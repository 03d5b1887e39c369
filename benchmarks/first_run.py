"""The first run after installing, when Numba compiles, beside the second."""

import os

from benchmarks import unseen
from benchmarks.harness import command, fresh, parser, report


def main() -> None:
    options = parser(__doc__).parse_args()
    photos, path = unseen.photos(options.data, options.work, 200), options.work / "index"
    for recipe in ("product", "edbtc"):
        os.environ["NUMBA_CACHE_DIR"] = str(fresh(options.work / "compiled"))
        calls = [
            ["index", photos, path, "--recipe", recipe],
            ["search", path, next(photos.rglob("*.jpg")), "--html", options.work / "page.html"],
            ["tune", path, "--label", "folder"],
            ["duplicates", path, options.work / "out.parquet"],
        ]
        rows = {call[0]: {"command": call[0]} for call in calls}
        for run in ("first s", "second s"):
            fresh(path)
            for call in calls:
                rows[call[0]][run] = round(command(*call).seconds, 1)
        report(f"200 images, {recipe}", list(rows.values()))


if __name__ == "__main__":
    main()
