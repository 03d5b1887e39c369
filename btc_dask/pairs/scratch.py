"""Where a job keeps its working files, and the finished parts that a second try resumes from."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import google_crc32c
import numpy as np
import pyarrow as pa

from btc_dask.errors import BtcDaskError, StorageError
from btc_dask.runtime import execution
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import to_arrow
from btc_dask.store import layout, leases
from btc_dask.store.layout import PAIRS_FILE, new_run


@dataclass(frozen=True)
class Scratch:
    folder: Location
    #: A digest of all that decides the files' content.
    key: str
    #: Whether the workers see the place that the caller named, or its temporary folder.
    is_shared: bool = True

    def name(self, kind: str, number: int) -> str:
        return layout.pairs_file(self.key, kind, number)

    def write_part(self, number: int, table: pa.Table) -> None:
        """A later run has no description of it, so it starts with its own checksum."""
        data = to_arrow(table)
        (self.folder / self.name("part", number)).write(google_crc32c.value(data).to_bytes(8) + data)

    def read_part(self, number: int) -> pa.Table:
        name = self.name("part", number)
        with suppress(FileNotFoundError):
            data = (self.folder / name).read()
            if google_crc32c.value(np.frombuffer(data, np.uint8)[8:]).to_bytes(8) == data[:8]:
                return pa.ipc.open_stream(memoryview(data)[8:]).read_all()
        self.folder.remove([name])
        raise BtcDaskError(f"the working file {self.folder / name} was lost or damaged; run the job again")


@contextmanager
def scratch_for(job: str, out: Location | None, index: Location, version: int) -> Iterator[Scratch]:
    """Beside `out`, and kept if the job fails; without one, temporary.

    Workers on other machines cannot see the caller's disk, and use the index's `staging` instead.
    """
    key = hashlib.sha256((f"{job} {out}" if out else new_run()).encode()).hexdigest()[:16]
    within = index / layout.pairs_folder(key)
    with ExitStack() as stack:
        if out:  # Parquet readers pass over a name that starts with an underscore.
            scratch = Scratch(out.parent / f"_{out.name}.partial", key)
        else:
            scratch = Scratch(Location.parse(stack.enter_context(tempfile.TemporaryDirectory())), key)
        # It lets `prune` find the files, and spare them meanwhile. Many who search may not write there.
        lease, places = within / f"{new_run()}{layout.LEASE}", (str(scratch.folder), str(out or ""))
        holding, is_leased = ExitStack(), False
        with suppress(StorageError):
            if not index.is_web:
                holding.enter_context(leases.held(lease, *places, version, retry=False))
                is_leased = True
        is_kept = bool(out)
        try:
            sign = scratch.folder / scratch.name("sign", 0)
            sign.write(b"", durable=False)
            if not execution.holds_everywhere(sign.exists):
                scratch.folder.remove([sign.name])
                scratch = Scratch(within, key, is_shared=False)
            yield scratch
            is_kept = False
        finally:
            holding.close()
            ours = [name for name in scratch.folder.files() if PAIRS_FILE.fullmatch(name)]
            kept = [name for name in ours if is_kept and name.startswith(f"{key}-part-")]
            with _leaving_files():
                scratch.folder.remove(sorted(set(ours) - set(kept)))
                if is_leased and kept:
                    leases.write(lease, leases.Lease(scratch=places[0], out=places[1]))
                elif is_leased:
                    within.remove([name for name in within.files() if PAIRS_FILE.fullmatch(name)])
                    within.parent.remove_if_empty()


@contextmanager
def _leaving_files() -> Iterator[None]:
    """The result is there, or the job has failed for a better reason."""
    try:
        yield
    except StorageError as error:
        logging.getLogger(__name__).warning("working files were left for `btc-dask prune`: %s", error)
