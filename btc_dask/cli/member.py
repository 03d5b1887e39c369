"""One pod's part in a Dask cluster that lasts for one command: the leader's, or a worker's."""

import asyncio
import contextlib
import logging
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any

import dask.config
from distributed import Client, LocalCluster, Nanny
from distributed.comm.addressing import unparse_host_port

from btc_dask.cli.runtime import QUIET, WORKER_OPTIONS, Sizing
from btc_dask.errors import BtcDaskError

#: A worker's exit code when its leader failed or never came: EX_TEMPFAIL, which asks for a new pod.
LEADER_LOST = 75
_WAIT_FOR_ALL, _WAIT_FOR_ANY = 60, 600  # Seconds. A new node can take minutes to start and pull an image.
_BESIDE_THE_WORKERS = 2**28  # Bytes for the process that watches them.


@contextlib.contextmanager
def leading(port: int, pods: int) -> Iterator[None]:
    """A scheduler with workers. Those that come late join the job under way."""
    # "tcp://" is every interface, in both IPv4 and IPv6.
    scheduler = {"dashboard": False, "host": "tcp://", "port": port}
    with (
        dask.config.set({"distributed.scheduler.no-workers-timeout": _WAIT_FOR_ANY}),
        LocalCluster(n_workers=0, scheduler_kwargs=scheduler, **QUIET),
        Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client,
    ):
        started = time.monotonic()
        while (joined := len({name.rpartition(":")[0] for name in client.nthreads()})) < pods:
            if time.monotonic() - started > (_WAIT_FOR_ALL if joined else _WAIT_FOR_ANY):
                break
            time.sleep(0.2)
        if not joined:
            raise BtcDaskError(f"none of the {pods} worker pod(s) joined within {_WAIT_FOR_ANY} s")
        print(f"{joined} of {pods} worker pod(s) have joined.", file=sys.stderr)
        yield
        client.run(_note_success, nanny=True, on_error="ignore")


def _note_success(dask_worker: Nanny) -> None:
    dask_worker.job_succeeded = True  # type: ignore[attr-defined]


def work(host: str, port: int, sizing: Sizing) -> bool:
    """Serve the leader until it goes away. False unless it first said that the command succeeded."""
    processes, memory = sizing.shared(_BESIDE_THE_WORKERS)
    deadline = time.monotonic() + _WAIT_FOR_ANY
    print(f"Waiting for the scheduler at {host}:{port}.", file=sys.stderr)
    while not (ours := _address_toward(host, port)):
        if time.monotonic() > deadline:
            return False
        time.sleep(1)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    options = {"nthreads": 1, "memory_limit": memory, "host": ours, "death_timeout": 60, "dashboard": False}
    try:
        return asyncio.run(_serve(f"tcp://{host}:{port}", processes, options))
    except RuntimeError as error:
        if not _address_toward(host, port):
            return False
        raise BtcDaskError(f"the workers could not start: {error.__cause__ or error}") from None


def _address_toward(host: str, port: int) -> str | None:
    """Our own, if the leader answers. Until its pod runs, its name does not even resolve."""
    with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=5) as probe:
        return f"tcp://{unparse_host_port(probe.getsockname()[0])}"
    return None


async def _serve(scheduler: str, processes: int, options: dict[str, Any]) -> bool:
    nannies = [Nanny(scheduler, **options, **QUIET, **WORKER_OPTIONS) for _ in range(processes)]
    try:
        await asyncio.gather(*nannies)
        print(f"Joined with {processes} worker process(es).", file=sys.stderr)
        await asyncio.gather(*(nanny.finished() for nanny in nannies))
    finally:
        await asyncio.gather(*(nanny.close() for nanny in nannies), return_exceptions=True)
    return any(getattr(nanny, "job_succeeded", False) for nanny in nannies)
