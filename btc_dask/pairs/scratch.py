"""Where a job keeps its working files, and the finished parts that a second try resumes from."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa

from btc_dask import execution
from btc_dask.errors import BtcDaskError, StorageError
from btc_dask.storage import Location
from btc_dask.store import leases
from btc_dask.store.record import new_run
from btc_dask.store.retention import PAIRS_FILE


@dataclass(frozen=True)
class Scratch:
    folder: Location
    #: A digest of all that decides the files' content.
    key: str
    #: Whether the workers see the place that the caller named, or its temporary folder.
    is_shared: bool = True

    def file(self, kind: str, number: int) -> Location:
        return self.folder / f"{self.key}-{kind}-{number}.arrow"


def dump(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()


def load(file: Location, start: int | None = None, stop: int | None = None) -> pa.Table:
    try:
        return pa.ipc.open_stream(file.read(start, stop)).read_all()
    except (OSError, pa.ArrowException) as error:
        raise BtcDaskError(f"a working file was lost during the job ({error}); run it again") from None


@contextmanager
def scratch_for(job: str, out: Location | None, index: Location, version: int) -> Iterator[Scratch]:
    """Beside `out`, and kept if the job fails; without one, temporary.

    Workers on other machines cannot see the caller's disk, and use the index's `staging` instead.
    """
    key = hashlib.sha256((f"{job} {out}" if out else new_run()).encode()).hexdigest()[:16]
    within = index / f"staging/pairs-{key}"
    with ExitStack() as stack:
        if out:  # Parquet readers pass over a name that starts with an underscore.
            scratch = Scratch(out.parent / f"_{out.name}.partial", key)
        else:
            scratch = Scratch(Location.parse(stack.enter_context(tempfile.TemporaryDirectory())), key)
        # It lets `prune` find the files, and spare them meanwhile. Many who search may not write there.
        lease, places = within / f"{new_run()}{leases.SUFFIX}", (str(scratch.folder), str(out or ""))
        holding, is_leased = ExitStack(), False
        with suppress(StorageError):
            if not index.is_web:
                holding.enter_context(leases.held(lease, *places, version, retry=False))
                is_leased = True
        is_kept = bool(out)
        try:
            sign = scratch.file("sign", 0)
            sign.write(b"", durable=False)
            if not execution.holds_everywhere(sign.exists):
                scratch.folder.remove([sign.name])
                scratch = Scratch(within, key, is_shared=False)
            yield scratch
            is_kept = False
        finally:
            holding.close()
            ours = [name for name in scratch.folder.names() if PAIRS_FILE.fullmatch(name)]
            kept = [name for name in ours if is_kept and name.startswith(f"{key}-part-")]
            with _leaving_files():
                scratch.folder.remove(sorted(set(ours) - set(kept)))
                if is_leased and kept:
                    leases.write(lease, leases.Lease(scratch=places[0], out=places[1]))
                elif is_leased:
                    within.remove([name for name in within.names() if PAIRS_FILE.fullmatch(name)])
                    within.parent.remove_if_empty()


@contextmanager
def _leaving_files() -> Iterator[None]:
    """The result is there, or the job has failed for a better reason."""
    try:
        yield
    except StorageError as error:
        logging.getLogger(__name__).warning("working files were left for `btc-dask prune`: %s", error)
