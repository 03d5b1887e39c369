"""Every command on 100,000 and on 1,000,000 images, with workers limited to 1 GB: time and peak memory."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from distributed import Client

import btc_dask
from benchmarks import shop
from benchmarks.bucket import bucket, upload
from benchmarks.harness import CORES, fresh, parser, report
from benchmarks.interfaces import cluster
from tests.samples import tar_of
from tests.synthetic import publish_rows

_QUERY = "catalog/images/1636.jpg"


limited_cluster = partial(cluster, memory_limit="1GB")


def peak_mb(pid: int) -> int:
    """Since the last call, by Linux's own high-water mark."""
    peak = next(
        line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return int(peak.split()[1]) * 1024 // 10**6


def measured(client: Client, *arguments: object) -> dict:
    """The whole command. It fails if a worker was replaced, or if Dask warns of a large graph."""
    workers = set(client.run(lambda: psutil.Process().pid).values())
    list(map(peak_mb, workers))
    call = [
        sys.executable,
        "-m",
        "btc_dask",
        *map(str, arguments),
        "--json",
        "--scheduler",
        client.scheduler.address,
    ]
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while process.returncode is None:
            with suppress(OSError, StopIteration):
                peak = max(peak, peak_mb(process.pid))
            with suppress(subprocess.TimeoutExpired):
                out, errors = process.communicate(timeout=0.1)
    seconds = time.perf_counter() - started
    if process.returncode or "large graph" in errors:
        sys.exit(errors)
    result = json.loads(out)
    result = result if isinstance(result, dict) else {}
    facts = {
        name: round(result[name], 3)
        for name in ("decoded", "recall", "groups", "compared")
        if name in result and arguments[0] != "evaluate"
    }
    return {"s": round(seconds, 1), "worker MB": max(map(peak_mb, workers)), "client MB": peak, **facts}


def reading_commands(index: object, work: Path, photo: Path) -> dict[str, list]:
    return {
        "search": ["search", index, photo],
        "search --where": ["search", index, photo, "--where", "price<50"],
        "evaluate": ["evaluate", index, "--label", "type"],
        "tune": ["tune", index, "--label", "type"],
        "neighbors --approximate": [
            "neighbors",
            index,
            work / "neighbors.parquet",
            "--top",
            10,
            "--approximate",
        ],
        "verify": ["verify", index],
    }


Source = tuple[str, str, Callable[[], None]]  # With its index, and what changes 1% of it.


@contextmanager
def tars_on_minio(shards: list[Path], work: Path) -> Iterator[Source]:
    def change() -> None:
        for shard, photos in shop.retouched(shards):
            fs.pipe_file(f"shop/photos/{shard.name}", tar_of(shop.members(shard) | photos))

    with bucket(work) as fs:
        upload(shards[0].parent, shards, "photos")
        yield "s3://shop/photos", "s3://shop/index", change


@contextmanager
def table_of_files(shards: list[Path], work: Path) -> Iterator[Source]:
    def change() -> None:
        for shard, photos in shop.retouched(shards):
            for name, data in photos.items():
                (folder / shard.stem / name).write_bytes(data)

    folder = fresh(work / "loose")
    with ProcessPoolExecutor(CORES) as pool:
        pd.concat(pool.map(partial(shop.unpack, folder=folder), shards)).to_csv(
            folder / "items.csv", index=False
        )
    yield str(folder / "items.csv"), str(fresh(work / "index")), change


def every_command(kind: str, size: int, options: argparse.Namespace) -> Iterator[dict]:
    shards = sorted(shop.shards(options.data, options.work, size).iterdir())
    making = {"tars": tars_on_minio, "table": table_of_files}[kind]
    with making(shards, options.work) as (source, index, change), limited_cluster() as client:
        yield {"command": "index", **measured(client, "index", source, index)}
        duplicates = "duplicates", index, fresh(options.work / "duplicates") / "groups.parquet"
        yield {"command": "duplicates", **measured(client, *duplicates)}
        change()
        yield {"command": "index, 1% changed", **measured(client, "index", source, index)}
        yield {"command": "duplicates, 1% changed", **measured(client, *duplicates)}
        for name, call in reading_commands(index, options.work, options.data / _QUERY).items():
            yield {"command": name, **measured(client, *call)}


def ten_million(options: argparse.Namespace) -> Iterator[dict]:
    """The 100,000 rows over and over, each time with other noise."""
    path = shutil.copytree(shop.index(options.data, options.work, 100_000), fresh(options.work / "index"))
    real = np.rint(255 * btc_dask.open_index(path).features[:32_000].compute()).astype(np.uint8)
    random, count = np.random.default_rng(0), 10_000_000

    def chunk(span: range) -> tuple[np.ndarray, pa.Table]:
        rows = real[: len(span)] ^ random.integers(0, 4, real.shape[1], np.uint8)
        return rows, pa.table(
            {"id": [f"{row:09d}" for row in span], "price": random.uniform(5, 200, len(span))}
        )

    publish_rows(
        path,
        (chunk(range(count)[at : at + len(real)]) for at in range(0, count, len(real))),
        count,
        len(real),
    )
    with limited_cluster() as client:
        for name, call in list(reading_commands(path, options.work, options.data / _QUERY).items())[:2]:
            yield {"command": name, "images": count, **measured(client, *call)}


def scaling(options: argparse.Namespace) -> Iterator[dict]:
    for size in options.sizes:
        source = shop.shards(options.data, options.work, size)
        for workers in (count for count in (1, 2, 4, 8, 16) if count <= CORES):
            with limited_cluster(workers) as client:
                result = measured(client, "index", source, fresh(options.work / "index"))
            yield {"workers": workers, **result}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments.add_argument("--cases", nargs="+", default=["tars", "table", "scaling", "ten-million"])
    options = arguments.parse_args()
    for case in options.cases:
        if others := {"scaling": scaling, "ten-million": ten_million}.get(case):
            report(case, list(others(options)))
            continue
        for size in options.sizes:
            report(f"{size:,} images, {case}", list(every_command(case, size, options)))


if __name__ == "__main__":
    main()
