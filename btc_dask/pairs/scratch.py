"""Where a job keeps its working files, and the finished parts that a second try resumes from."""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from btc_dask import execution
from btc_dask.errors import BtcDaskError
from btc_dask.storage import Location
from btc_dask.store.record import new_run

_OURS = re.compile(r"[0-9a-f]{16}-[a-z]+-\d+\.arrow|\.[0-9a-f]{32}\.tmp")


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
def scratch_for(job: str, out: Location | None, index: Location) -> Iterator[Scratch]:
    """Beside `out`, and kept if the job fails; without one, temporary.

    Workers on other machines cannot see the caller's disk, and use the index's `staging` instead.
    """
    key = hashlib.sha256((f"{job} {out}" if out else new_run()).encode()).hexdigest()[:16]
    with ExitStack() as stack:
        if out:  # Parquet readers pass over a name that starts with an underscore.
            scratch = Scratch(out.parent / f"_{out.name}.partial", key)
        else:
            scratch = Scratch(Location.parse(stack.enter_context(tempfile.TemporaryDirectory())), key)
        sign = scratch.file("sign", 0)
        sign.write(b"", durable=False)
        if (client := execution.active_client()) and not all(client.run(sign.exists).values()):
            scratch.folder.remove([sign.name])
            scratch = Scratch(index / f"staging/pairs-{key}", key, is_shared=False)
        has_failed = True
        try:
            yield scratch
            has_failed = False
        finally:
            kept = f"{key}-part-" if has_failed and out else "nothing"
            ours = filter(_OURS.fullmatch, scratch.folder.names())
            scratch.folder.remove([name for name in ours if not name.startswith(kept)])
