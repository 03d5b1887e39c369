"""What the benchmarks share: their folders, the command under test, and the table of results."""

import argparse
import contextlib
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from btc_dask.cli.output import print_table

CORES = len(os.sched_getaffinity(0))


def parser(description: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    data = os.environ.get("BTC_DASK_DATA", Path(__file__).parents[2] / "shared/data")
    arguments.add_argument("--data", type=Path, default=data, help="holds corel1k and the other photo sets")
    work = Path(tempfile.gettempdir()) / "btc-dask-benchmarks"
    arguments.add_argument("--work", type=Path, default=work, help="for generated inputs, which are reused")
    return arguments


def fresh(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    return path


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    result: dict


def command(*arguments: object) -> Run:
    """The whole `btc-dask` command, from the start of its process to the end."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    call = [sys.executable, "-m", "btc_dask", *map(str, arguments), "--json"]
    finished = subprocess.run(call, capture_output=True, text=True, check=False)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if finished.returncode:
        sys.exit(finished.stderr)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Run(seconds, cpu, json.loads(finished.stdout))


def peak_memory(arguments: list, environment: dict[str, str] | None = None) -> tuple[int, bytes]:
    """Of the command's largest process, by Linux's own high-water mark; and what it printed."""
    call, peak = [sys.executable, "-m", "btc_dask", *arguments], 0
    with psutil.Popen(call, env=environment, stdout=subprocess.PIPE) as job:
        while job.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):  # A process has just ended.
                for process in [job, *job.children(recursive=True)]:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = max(peak, 1024 * int(status.split("VmHWM:")[1].split()[0]))
            time.sleep(0.1)
        if job.returncode:
            sys.exit(job.returncode)
        return peak, job.stdout.read()


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_ms(work: Callable[[object], object], inputs: list) -> float:
    """After one call to warm up."""
    work(inputs[0])
    return 1000 * statistics.median(timed(lambda one=one: work(one)) for one in inputs)


def report(title: str, rows: list[dict]) -> None:
    print(f"\n{title} ({CORES} cores)\n")
    print_table(rows, whole=rows[0])
    sys.stdout.flush()
