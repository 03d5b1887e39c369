"""A lease tells a running job's files from those that a dead one left."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import psutil

from btc_dask.errors import StorageError
from btc_dask.storage.location import Location

_RENEWED_EVERY, _LAPSES_AFTER = 60, 15 * 60  # Seconds.


@dataclass(frozen=True)
class Lease:
    #: Where `process` means something, and when that started. Other machines go by `renewed`.
    machine: str = ""
    process: int = 0
    started: float = 0
    renewed: float = 0
    #: A folder of working files outside the index, and the file that the job is to write.
    scratch: str = ""
    out: str = ""
    #: The version that the job reads, unless it is one that follows the current.
    version: int = 0

    @property
    def is_held(self) -> bool:
        if self.machine == _machine():
            try:
                process = psutil.Process(self.process)
                if process.status() == psutil.STATUS_ZOMBIE:
                    return False
                if abs(process.create_time() - self.started) < 2:
                    return True
            except psutil.Error:
                if not psutil.pid_exists(self.process):
                    return False
        return time.time() - self.renewed < _LAPSES_AFTER


def _machine() -> str:
    """Containers share a kernel, and may share a name, but not their process numbers."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return socket.gethostname()


def read(location: Location) -> Lease:
    try:
        return msgspec.json.decode(location.read(), type=Lease)
    except FileNotFoundError, msgspec.MsgspecError:  # Given up just now, or cut short by a power cut.
        return Lease()


def write(location: Location, lease: Lease, *, retry: bool = True) -> None:
    location.write(msgspec.json.encode(lease), durable=False, retry=retry)


@contextlib.contextmanager
def held(
    location: Location, scratch: str = "", out: str = "", version: int = 0, *, retry: bool = True
) -> Iterator[None]:
    """Take it before the job's first file. The job deletes it with its last."""
    lease = Lease(_machine(), os.getpid(), psutil.Process().create_time(), time.time(), scratch, out, version)
    write(location, lease, retry=retry)
    is_over = threading.Event()

    def renew() -> None:
        while not is_over.wait(_RENEWED_EVERY):
            with contextlib.suppress(StorageError):
                if location.exists() and not is_over.is_set():  # One that was taken away stays so.
                    write(location, replace(lease, renewed=time.time()))

    threading.Thread(target=renew, name="btc-dask-lease", daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
