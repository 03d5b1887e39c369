"""Indexing from S3 beside indexing from disk, and beside a plain s3fs read loop."""

import io
import json
import os
import tarfile
import time
from pathlib import Path

import psutil
import pyarrow as pa

from benchmarks import inputs
from benchmarks.bucket import bucket, upload
from benchmarks.harness import CORES, command, fresh, parser, report
from btc_dask.sources.discovery import Discovery
from btc_dask.sources.reading import Reader
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.source import Source
from btc_dask.storage.location import Location
from tests.servers import Proxy


def shard(folder: Path) -> bytes:
    """As WebDataset writes one: a PAX header on every member, and two sidecars for each photo."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for path in sorted(folder.glob("*.jpg")):
            fields = {
                "key": path.stem,
                "url": f"https://shop.example/{path.name}",
                "width": 384,
                "height": 256,
            }
            members = {"jpg": path.read_bytes(), "json": json.dumps(fields).encode(), "txt": b"A photo"}
            for suffix, data in members.items():
                info = tarfile.TarInfo(f"{path.stem}.{suffix}")
                info.size, info.mtime = len(data), time.time()
                archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def cpu_microseconds(read: object, objects: int) -> int:
    started = time.process_time()
    read()
    return round((time.process_time() - started) / objects * 1e6)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=30_000)
    options = arguments.parse_args()
    folder = inputs.photos(options.data, options.work, options.images)
    command("index", folder / "0000", fresh(options.work / "index"), "--recipe=edbtc")  # Compiles.
    with bucket(options.work) as fs:
        upload(folder, sorted(folder.glob("*/*.jpg")), "loose")
        for part in sorted(folder.iterdir()):
            fs.pipe_file(f"shop/tars/{part.name}.tar", shard(part))

        runs = {"local folder": command("index", folder, fresh(options.work / "index"), "--recipe=edbtc")}
        runs["tar shards on MinIO"] = command(
            "index", "s3://shop/tars", "s3://shop/index-1", "--recipe=edbtc"
        )
        runs["loose objects on MinIO"] = command(
            "index", "s3://shop/loose", "s3://shop/index-2", "--recipe=edbtc"
        )

        source = Source.at(Location.parse("s3://shop/loose/0000"), SourceOptions())
        entries = pa.concat_tables(batch.table for batch in Discovery(source).batches())
        keys = fs.ls("shop/loose/0000")
        costs = {
            "btc-dask": cpu_microseconds(lambda: list(Reader(source).fetch(entries)), len(keys)),
            "s3fs `cat_file` loop": cpu_microseconds(lambda: list(map(fs.cat_file, keys)), len(keys)),
        }
        with Proxy(os.environ["AWS_ENDPOINT_URL"], delay=0.030) as proxy:
            os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint
            psutil.cpu_percent()
            runs["the same, 30 ms a request"] = command(
                "index", "s3://shop/loose", "s3://shop/index-3", "--recipe=edbtc"
            )
            busy = psutil.cpu_percent()
    rows = [
        {
            "source": name,
            "seconds": round(run.seconds, 1),
            "our CPU seconds": round(run.cpu_seconds, 1),
            "of the local rate, by CPU": f"{runs['local folder'].cpu_seconds / run.cpu_seconds:.0%}",
            "cores busy with us": f"{run.cpu_seconds / run.seconds / CORES:.0%}",
        }
        for name, run in runs.items()
    ]
    report(
        f"{options.images:,} JPEGs; at 30 ms the cores were {busy:.0f}% busy, with MinIO and the proxy", rows
    )
    report("Reading one object", [{"reader": name, "CPU µs": cost} for name, cost in costs.items()])


if __name__ == "__main__":
    main()
