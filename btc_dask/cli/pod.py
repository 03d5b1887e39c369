"""One pod's part in a Dask cluster that lasts for one command: the leader's, or a worker's."""

import asyncio
import contextlib
import io
import logging
import os
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

import click
import dask.config
from distributed import Client, Nanny, Security
from distributed.comm.addressing import unparse_host_port

from btc_dask.cli.runtime import QUIET, Sizing, first_cause, own_cluster
from btc_dask.cli.tls import secured
from btc_dask.cli.waits import in_background, shield_children, try_briefly, within
from btc_dask.errors import BtcDaskError, OptionError

_WAIT_FOR_ALL, _WAIT_FOR_ANY = 60, 600  # Seconds. A new node can take minutes to start and pull an image.
_PROBE_EVERY, _LONGEST_SILENCE = 10, 300  # Seconds. The second is what Dask allows a silent worker.
_BESIDE_THE_WORKERS = 2**28  # Bytes for the process that watches them.
_KEY_VARIABLE = "BTC_DASK_CLUSTER_KEY"
_SHORTEST_KEY = 32  # Whoever connects is shown the certificate, and can try guesses against it at leisure.

_SUCCEEDED = threading.Event()  # The leader sets this in each worker pod.


class LeaderLost(click.ClickException):
    exit_code = 75  # EX_TEMPFAIL, which asks for a new pod.

    def __init__(self) -> None:
        super().__init__("the scheduler went away before the command succeeded, or never came")


def address_of(leader: str) -> tuple[str, int]:
    host, _, port = leader.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise OptionError(f'--leader must be HOST:PORT, not "{leader}"')
    return host, int(port)


def _key() -> bytes:
    key = os.environ.get(_KEY_VARIABLE, "").strip()
    if len(key) < _SHORTEST_KEY:
        raise OptionError(
            f"{_KEY_VARIABLE} is {'too short' if key else 'not set'}; give every pod the same secret of "
            f"at least {_SHORTEST_KEY} characters in it, such as one from `openssl rand -hex 32`"
        )
    return os.fsencode(key)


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
    # "tls://" is every interface, in both IPv4 and IPv6.
    scheduler = {"dashboard": False, "host": "tls://", "port": port}
    with (
        dask.config.set({"distributed.scheduler.no-workers-timeout": _WAIT_FOR_ANY}),
        own_cluster(_key(), n_workers=0, scheduler_kwargs=scheduler) as client,
    ):
        started = time.monotonic()
        while (joined := _pods_of(client)) < pods:
            if time.monotonic() - started > (_WAIT_FOR_ALL if joined else _WAIT_FOR_ANY):
                break
            time.sleep(0.2)
        if not joined:
            raise BtcDaskError(f"none of the {pods} worker pod(s) joined within {_WAIT_FOR_ANY} s")
        print(f"{joined} of {pods} worker pod(s) have joined.", file=sys.stderr)
        yield
        try_briefly(lambda: client.run(_note_success, nanny=True, on_error="ignore"))


def _pods_of(client: Client) -> int:
    try:
        return len({address.rpartition(":")[0] for address in within(_LONGEST_SILENCE, client.nthreads)})
    except OSError:
        raise BtcDaskError("this pod's own scheduler has stopped answering") from None


def _note_success() -> None:
    _SUCCEEDED.set()


def work(host: str, port: int, sizing: Sizing) -> None:
    """Serve the leader until it goes away or falls silent. It must first say that the command succeeded.

    Workers that are still there by then end with this process.
    """
    with secured(_key()):
        processes, memory = sizing.shared(_BESIDE_THE_WORKERS)
        deadline = time.monotonic() + _WAIT_FOR_ANY
        print(f"Waiting for the scheduler at {host}:{port}.", file=sys.stderr)
        while not (ours := _address_toward(host, port)):
            if time.monotonic() > deadline:
                raise LeaderLost
            time.sleep(1)
        logging.getLogger("distributed").setLevel(logging.WARNING)
        options = {"nthreads": 1, "memory_limit": memory, "host": ours, "death_timeout": 60}
        serving = in_background(lambda: asyncio.run(_serve(f"tls://{host}:{port}", processes, options)))
        try:
            _follow(serving, host, port)
        except (OSError, RuntimeError) as error:
            if _address_toward(host, port):
                raise BtcDaskError(f"the workers could not start: {first_cause(error)}") from None
    if not _SUCCEEDED.is_set():
        raise LeaderLost


def _follow(serving: Future[None], host: str, port: int) -> None:
    """Dask's workers notice a closed connection, but would wait for ever on a leader that is frozen."""
    answered = time.monotonic()
    while not wait([serving], _PROBE_EVERY).done:
        if _address_toward(host, port):
            answered = time.monotonic()
        elif _SUCCEEDED.is_set() or time.monotonic() - answered > _LONGEST_SILENCE:
            return
    serving.result()


def _address_toward(host: str, port: int) -> str | None:
    """Our own, if the leader answers. Until its pod runs, its name does not even resolve.

    The kernel accepts connections for a frozen process too, so only a TLS handshake counts as an answer.
    """
    context = Security().get_connection_args("worker")["ssl_context"]
    try:
        with socket.create_connection((host, port), _PROBE_EVERY) as raw, context.wrap_socket(raw) as probe:
            return f"tls://{unparse_host_port(probe.getsockname()[0])}"
    except ssl.SSLCertVerificationError:
        raise BtcDaskError(
            f"the scheduler at {host}:{port} has another key; give every pod the same {_KEY_VARIABLE}"
        ) from None
    except OSError:
        return None


async def _serve(scheduler: str, processes: int, options: dict[str, Any]) -> None:
    shield_children()
    nannies = [Nanny(scheduler, dashboard=False, **options, **QUIET) for _ in range(processes)]
    await asyncio.gather(*nannies)
    print(f"Joined with {processes} worker process(es).", file=sys.stderr)
    await asyncio.gather(*(nanny.finished() for nanny in nannies))
