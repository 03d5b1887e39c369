"""One pod's part in a Dask cluster that lasts for one command: the leader's, or a worker's."""

import asyncio
import contextlib
import io
import logging
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import click
import dask.config
from distributed import Client, LocalCluster, Nanny
from distributed.comm.addressing import unparse_host_port

from btc_dask.cli.runtime import QUIET, WORKER_OPTIONS, Sizing
from btc_dask.errors import BtcDaskError, OptionError

_WAIT_FOR_ALL, _WAIT_FOR_ANY = 60, 600  # Seconds. A new node can take minutes to start and pull an image.
_BESIDE_THE_WORKERS = 2**28  # Bytes for the process that watches them.


class LeaderLost(click.ClickException):
    exit_code = 75  # EX_TEMPFAIL, which asks for a new pod.

    def __init__(self) -> None:
        super().__init__("the scheduler went away before the command succeeded, or never came")


def address_of(leader: str) -> tuple[str, int]:
    host, _, port = leader.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise OptionError(f'--leader must be HOST:PORT, not "{leader}"')
    return host, int(port)


def lead(port: int, pods: int, command: Callable[[], object]) -> None:
    printed = io.StringIO()  # Held back, so that the log ends with the result.
    try:
        with _scheduling(port, pods), contextlib.redirect_stdout(printed):
            command()
    finally:
        click.echo(printed.getvalue(), nl=False)


@contextlib.contextmanager
def _scheduling(port: int, pods: int) -> Iterator[None]:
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


def work(host: str, port: int, sizing: Sizing) -> None:
    """Serve the leader until it goes away. It must first say that the command succeeded."""
    processes, memory = sizing.shared(_BESIDE_THE_WORKERS)
    deadline = time.monotonic() + _WAIT_FOR_ANY
    print(f"Waiting for the scheduler at {host}:{port}.", file=sys.stderr)
    while not (ours := _address_toward(host, port)):
        if time.monotonic() > deadline:
            raise LeaderLost
        time.sleep(1)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    options = {"nthreads": 1, "memory_limit": memory, "host": ours, "death_timeout": 60, "dashboard": False}
    try:
        if not asyncio.run(_serve(f"tcp://{host}:{port}", processes, options)):
            raise LeaderLost
    except RuntimeError as error:
        if not _address_toward(host, port):
            raise LeaderLost from None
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
