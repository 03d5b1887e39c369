"""One piece of work through the CLI, on threads and on a Client, beside its peer or its limit."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from distributed import Client, LocalCluster

from benchmarks.harness import CORES, command, report, timed

LIBRARIES = "click, dask.array, fsspec, numba, numpy, pandas, PIL.Image, pyarrow.parquet, simplejpeg"
_QUICK, _NOTICED = 0.3, 0.2  # Seconds: what is timed three times, and the least gap that is ranked.


@dataclass(frozen=True)
class Case:
    name: str
    #: The command's arguments; none for a call that only Python has.
    arguments: Sequence[object]
    call: Callable[[], object]
    rival: str
    rival_seconds: Callable[[], float]
    #: Run before each timing.
    reset: Callable[[], object] = lambda: None


def import_libraries() -> None:
    subprocess.run([sys.executable, "-c", f"import {LIBRARIES}"], check=True)


@cache
def start_seconds() -> float:
    """No command can take less, so it is added to the CLI's rival."""
    return min(timed(import_libraries) for _ in range(3))


@contextmanager
def cluster(workers: int = CORES, **options: object) -> Iterator[Client]:
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(n_workers=workers, **{"threads_per_worker": 1} | quiet | options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def _seconds(case: Case, work: Callable[[], object]) -> float:
    times: list[float] = []
    while not times or (len(times) < 3 and times[0] < _QUICK):
        case.reset()
        times.append(timed(work))
    return min(times)


def _measure(case: Case, client: Client) -> dict:
    """The rival runs before and after, so its first run also brings the files into memory."""
    rival = case.rival_seconds()
    times = {"CLI": _seconds(case, lambda: command(*case.arguments))} if case.arguments else {}
    times["threads"] = _seconds(case, case.call)
    with client.as_current():
        times["Client"] = _seconds(case, case.call)
    rival = min(rival, case.rival_seconds())
    rivals = {interface: rival + start_seconds() * (interface == "CLI") for interface in times}
    return {"case": case.name, "beside": case.rival, "times": times, "rivals": rivals}


def warm_up(cases: Iterable[Case], client: Client) -> None:
    """So that compiling and importing are in no timing."""
    for case in cases:
        case.reset()
        case.call()
        case.reset()
        with client.as_current():
            case.call()


def compare(title: str, cases: Iterable[Case], client: Client) -> list[dict]:
    """Print the seconds, and those over the rival's. Gives the results, for `report_gaps`."""
    results = [_measure(case, client) for case in cases]

    def cell(result: dict, interface: str) -> str:
        seconds = result["times"].get(interface)
        return f"{seconds:.3f} ({seconds / result['rivals'][interface]:.2f}x)" if seconds else ""

    rows = [
        {
            "case": one["case"],
            **{interface: cell(one, interface) for interface in ("CLI", "threads", "Client")},
            "beside": f"{one['rivals']['threads']:.3f} {one['beside']}",
        }
        for one in results
    ]
    report(title, rows)
    return [one | {"case": f"{title}: {one['case']}"} for one in results]


def report_gaps(results: list[dict]) -> None:
    gaps = [
        {
            "case": one["case"],
            "through": interface,
            "seconds": round(ours, 2),
            "ratio": round(ours / rival, 1),
        }
        for one in results
        for interface, ours in one["times"].items()
        if ours > (rival := one["rivals"][interface]) + _NOTICED
    ]
    if gaps:
        report("The worst gaps", sorted(gaps, key=lambda gap: -gap["ratio"])[:15])
