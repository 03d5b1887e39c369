"""Finding the one image that keeps killing its worker, so that it cannot block the job."""

from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa

from btc_dask import execution
from btc_dask.monitor import Monitor
from btc_dask.store.pieces import copies

T = TypeVar("T")


def run_isolating(work: Callable[..., T], entries: pa.Table, monitor: Monitor) -> list[T | None]:
    """`work(entries=one_entry)` for each entry. None where it kills a worker even when run alone."""
    singles = list(copies(entries, 1))
    tasks = [execution.task(work, entries=one) for one in singles]
    results = execution.run(tasks, "Isolating a fatal image", monitor, allow_deaths=True)
    # Dask blames every task that a worker held when it died, so each suspect gets a trial of its own.
    for at in [at for at, result in enumerate(results) if result is None]:
        results[at] = execution.run([execution.task(work, entries=singles[at])], allow_deaths=True)[0]
    return results
