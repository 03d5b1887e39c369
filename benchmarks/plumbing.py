"""Our readers of tar headers and zip members beside the standard library's, in µs an image."""

import io
import tarfile
import zipfile
from itertools import pairwise

from benchmarks.harness import parser, report, timed
from btc_dask.sources.containers import archives, tar
from tests.samples import tar_of, zip_of

MEMBERS, SHARD = 100_000, 1000


def each(work, images: int) -> int:
    return round(1e6 * min(timed(work) for _ in range(3)) / images)


def main() -> None:
    parser(__doc__).parse_args()
    tarred = tar_of({f"{at:09d}.{kind}": b"x" for at in range(10_000) for kind in ("jpg", "json", "txt")})
    zipped = zip_of({f"{at:09d}.jpg": bytes(2000) for at in range(MEMBERS)}, zipfile.ZIP_STORED)
    starts = [info.header_offset for info in zipfile.ZipFile(io.BytesIO(zipped)).infolist()[: SHARD + 1]]

    def by_zipfile() -> None:
        archive = zipfile.ZipFile(io.BytesIO(zipped))
        list(map(archive.read, archive.infolist()[:SHARD]))

    rows = [
        {
            "work": "list a WebDataset tar, of three files an image",
            "ours": each(lambda: list(tar.members(io.BytesIO(tarred))), 10_000),
            "library": each(lambda: list(tarfile.TarFile(fileobj=io.BytesIO(tarred))), 10_000),
        },
        {
            "work": f"read a shard of {SHARD:,} from a zip of {MEMBERS:,}",
            "ours": each(lambda: [archives.unzip(zipped[a:b], 2000) for a, b in pairwise(starts)], SHARD),
            "library": each(by_zipfile, SHARD),
        },
    ]
    report("µs an image", rows)


if __name__ == "__main__":
    main()
