"""How soon an image past the limits is refused, and that a 200-megapixel JPEG is not."""

import os
import tarfile
import zipfile

from PIL import Image

import btc_dask
from benchmarks.harness import fresh, parser, report, timed
from btc_dask.limits import MAX_FILE_BYTES


def main() -> None:
    options = parser(__doc__).parse_args()
    work, photo = fresh(options.work / "limits"), options.data / "corel1k/bus/300.jpg"
    work.mkdir(parents=True)
    with Image.open(photo) as small:
        small.resize((16_320, 12_240)).save(work / "200-megapixels.jpg")
    Image.new("1", (15_000, 15_000)).save(work / "225-megapixels.png")
    (work / "too-long.jpg").write_bytes(photo.read_bytes())
    os.truncate(work / "too-long.jpg", MAX_FILE_BYTES + 1)
    for name, mode in {"member.tar": "w", "member.tar.gz": "w:gz"}.items():
        with tarfile.open(work / name, mode) as archive:
            archive.add(work / "too-long.jpg", "too-long.jpg")
    with zipfile.ZipFile(work / "member.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(work / "too-long.jpg", "too-long.jpg")

    rows, source, index = [], work / "source", work / "index"
    source.mkdir()
    (source / "photo.jpg").symlink_to(photo.resolve())
    btc_dask.build_index(source, index, recipe="edbtc")
    for path in sorted(work.glob("*.*")):
        (source / path.name).symlink_to(path)
        seconds = timed(lambda: btc_dask.build_index(source, index))
        reasons = btc_dask.open_index(index).failures["reason"].tolist()
        rows.append(
            {"file": path.name, "seconds": round(seconds, 2), "outcome": reasons[0] if reasons else "indexed"}
        )
        (source / path.name).unlink()
    report("A whole update that adds one file", rows)


if __name__ == "__main__":
    main()
