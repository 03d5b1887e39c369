"""One pod's part in a Dask cluster that lasts for one command: the leader's, or a worker's."""

import asyncio
import contextlib
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any

from distributed import Client, LocalCluster, Nanny

from btc_dask.cli.runtime import QUIET, WORKER_OPTIONS, Sizing
from btc_dask.errors import BtcDaskError

#: A worker's exit code when its leader failed or never came: EX_TEMPFAIL, which asks for a new pod.
LEADER_LOST = 75
_WAIT_FOR_ALL, _WAIT_FOR_ANY = 60, 600  # Seconds. A new node can take minutes to start and pull an image.
_BESIDE_THE_WORKERS = 2**28  # Bytes for the process that watches them.


@contextlib.contextmanager
def leading(port: int, pods: int) -> Iterator[str]:
    """A scheduler with workers, as its address on loopback. Those that come late join the job under way."""
    with (
        LocalCluster(
            n_workers=0,
            host="",
            scheduler_kwargs={"dashboard": False, "host": "tcp://", "port": port},
            **QUIET,
        ) as _,
        Client(address := f"tcp://127.0.0.1:{port}", set_as_default=False) as client,
    ):
        started = time.monotonic()
        while (joined := len({name.rpartition(":")[0] for name in client.nthreads()})) < pods:
            if time.monotonic() - started > (_WAIT_FOR_ALL if joined else _WAIT_FOR_ANY):
                break
            time.sleep(0.2)
        if not joined:
            raise BtcDaskError(f"none of the {pods} worker pod(s) joined within {_WAIT_FOR_ANY} s")
        print(f"{joined} of {pods} worker pod(s) have joined.", file=sys.stderr)
        yield address
        client.run(_note_success, nanny=True, on_error="ignore")


def _note_success(dask_worker: Nanny) -> None:
    dask_worker.job_succeeded = True  # type: ignore[attr-defined]


def work(host: str, port: int, sizing: Sizing) -> bool:
    """Serve the leader until it goes away. False unless it first said that the command succeeded."""
    deadline = time.monotonic() + _WAIT_FOR_ANY
    print(f"Waiting for the scheduler at {host}:{port}.", file=sys.stderr)
    while time.monotonic() < deadline:  # Until its pod runs, the leader's name does not even resolve.
        with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=5) as probe:
            ours = probe.getsockname()[0]
            probe.close()
            return asyncio.run(_serve(f"tcp://{host}:{port}", ours, sizing))
        time.sleep(1)
    return False


async def _serve(scheduler: str, host: str, sizing: Sizing) -> bool:
    processes, memory = sizing.shared(_BESIDE_THE_WORKERS)
    options: dict[str, Any] = {
        "nthreads": 1,
        "memory_limit": memory,
        "host": host,
        "death_timeout": 60,
        "dashboard": False,
    }
    nannies = [Nanny(scheduler, **options, **QUIET, **WORKER_OPTIONS) for _ in range(processes)]
    try:
        await asyncio.gather(*nannies)
        print(f"Joined with {processes} worker process(es).", file=sys.stderr)
        await asyncio.gather(*(nanny.finished() for nanny in nannies))
    except RuntimeError as error:  # The leader went away while they started.
        print(f"Could not join: {error.__cause__ or error}", file=sys.stderr)
    finally:
        await asyncio.gather(*(nanny.close() for nanny in nannies), return_exceptions=True)
    return any(getattr(nanny, "job_succeeded", False) for nanny in nannies)
