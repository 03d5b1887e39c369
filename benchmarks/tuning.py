"""The `tune` command beside `evaluate`, and a worker's memory while it tunes a million rows."""

import resource
import sys

from distributed import Client, LocalCluster

import btc_dask
from benchmarks import inputs
from benchmarks.harness import CORES, command, fresh, parser, report, timed


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        2**20 if sys.platform == "darwin" else 2**10
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000)
    options = arguments.parse_args()
    corel = fresh(options.work / "index")
    command("index", options.data / "corel1k", corel)
    best = {
        name: min(command(name, corel, "--label", "folder").seconds for _ in range(3))
        for name in ("evaluate", "tune")
    }
    rows = [
        {"command": name, "seconds": round(one, 2), "of evaluate": round(one / best["evaluate"], 2)}
        for name, one in best.items()
    ]
    report("Corel-1000, whole commands with default options", rows)

    index, rows = btc_dask.open_index(inputs.large_index(options.data, options.work, options.rows)), []
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=CORES, threads_per_worker=1, memory_limit="1GB", **loopback) as cluster,
        Client(cluster) as client,
    ):
        workers = set(client.nthreads())
        for method in (index.evaluate, index.tune):
            seconds, peaks = timed(lambda method=method: method("folder")), client.run(peak_megabytes)
            memory = {"worker's peak MB": max(peaks.values()), "workers lost": len(workers - set(peaks))}
            rows.append({"call": method.__name__, "seconds": round(seconds, 1), **memory})
    report(f"{len(index):,} rows and 2,000 queries, on workers limited to 1 GB", rows)


if __name__ == "__main__":
    main()
