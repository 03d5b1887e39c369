"""Every command on 100,000 and on 1,000,000 images, with workers limited to 1 GB: time and peak memory."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from distributed import Client, LocalCluster

from benchmarks import shop
from benchmarks.harness import CORES, parser, report


@contextmanager
def limited_cluster() -> Iterator[Client]:
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(n_workers=CORES, threads_per_worker=1, memory_limit="1GB", **quiet) as cluster,
        Client(cluster) as client,
    ):
        yield client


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
    facts = {
        name: round(result[name], 3)
        for name in ("recall", "groups")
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
        "duplicates": ["duplicates", index, work / "duplicates.parquet"],
        "verify": ["verify", index],
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments.add_argument("--only", nargs="+")
    options, rows = arguments.parse_args(), []
    data, work, photo = options.data, options.work, options.data / "catalog/images/1636.jpg"
    for size in options.sizes:
        with limited_cluster() as client:
            for name, call in reading_commands(shop.index(data, work, size), work, photo).items():
                if not options.only or call[0] in options.only:
                    rows.append({"command": name, "images": size, **measured(client, *call)})
                    print(rows[-1], flush=True)
    report("Whole commands", rows)


if __name__ == "__main__":
    main()
