"""No signature reaches storage, and the caller's process is left as it was found."""

import io
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from btc_dask.storage.location import Location
from btc_dask.storage.redaction import redact_cells
from tests.samples import photo, shop, tar_of
from tests.servers import web_server

SIGNED, BARE = (
    "https://cdn.example/a.jpg?w=1&X-Amz-Signature=hunter2",
    "https://cdn.example/a.jpg?w=1&X-Amz-Signature=",
)
TEXT = pa.string()


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        (pa.list_(TEXT), lambda url: [url, None, "x"]),
        (pa.large_list(pa.large_string()), lambda url: [url]),
        (pa.list_view(pa.string_view()), lambda url: [url]),
        (pa.list_(TEXT, 2), lambda url: [url, None]),
        (pa.map_(TEXT, TEXT), lambda url: [(url, url)]),
        (pa.list_(pa.dictionary(pa.int8(), TEXT)), lambda url: [url]),
        (
            pa.struct({"n": pa.int8(), "all": pa.list_(pa.struct({"url": TEXT}))}),
            lambda url: {"n": 1, "all": [{"url": url}]},
        ),
        (TEXT, lambda url: f'<img src="{url.replace("&", "&amp;")}">'),
        (TEXT, lambda url: '["%s"]' % url.replace("/", r"\/").replace("&", r"\u0026")),  # noqa: UP031
    ],
    ids=lambda one: "" if callable(one) else str(one),
)
def test_signatures_go_from_cells_of_any_shape(kind, cell):
    column, expected = (pa.array([cell("x"), None, cell(url), cell("y")], kind)[1:] for url in (SIGNED, BARE))
    redacted = redact_cells(pa.chunked_array([column]))
    assert (redacted.type, redacted.to_pylist()) == (kind, expected.to_pylist())


@pytest.fixture
def written(monkeypatch):
    """All that was ever written, as text: what a kill at any moment could leave."""
    texts, write = [], Location.write

    def noting(self, data, **options):
        for piece in data.replace(b"PAR1PAR1", b"PAR1|~|PAR1").split(b"|~|"):
            texts.append(str(pq.read_table(io.BytesIO(piece)).to_pylist() if piece[:4] == b"PAR1" else piece))
        write(self, data, **options)

    monkeypatch.setattr(Location, "write", noting)
    return texts


def test_no_signature_is_ever_written(disk, tmp_path, written):
    with web_server(tmp_path / "site") as server:
        server.fault = lambda path: None if path.endswith("hunter2") else 403
        urls = [f"{server.url}/{name}?X-Amz-Signature=hunter2" for name in shop(4)]
        columns = {"id": urls, "path": urls, "stamp": urls, "more": [[{"url": url}] for url in urls]}
        feed = "\n".join(["id,thumb", *(f"{url},{url}" for url in urls)])
        disk.put(shop(3) | {"feed.csv": feed}, "site").put({"t.parquet": b""})
        pq.write_table(pa.table(columns), f"{disk.source}/t.parquet")
        feed_url = f"{server.url}/feed.csv?token=hunter2"
        report = disk.build("t.parquet", fingerprint_column="stamp", metadata=feed_url)
    assert (report.items, report.failed, disk.items()["thumb"].notna().all()) == (3, 1, True)
    assert ("X-Amz-Signature=" in "".join(written), "hunter2" in "".join(written)) == (True, False)


def test_nor_from_an_archives_sidecars(disk, written):
    sidecar = b'{"url": "%s", "copy": "%s"}' % (SIGNED.encode(), SIGNED.encode())
    disk.put({"a.tar": tar_of({"a.jpg": photo(1), "a.json": sidecar})}).build(id_column="url")
    assert (disk.items()["id"].tolist(), "hunter2" in "".join(written)) == ([BARE], False)


CALLER = """
import atexit, copy, csv, os, signal, sys, threading
import dask, dask.dataframe, btc_dask
source, index, query = sys.argv[1:]

def use():
    opened = btc_dask.open_index(index)
    opened.persist().search(query), opened.items.compute(scheduler="sync")

def state():
    return csv.field_size_limit(), copy.deepcopy(dask.config.config), dict(os.environ), signal.getsignal(2)

import distributed, zarr
before = state()
btc_dask.build_index(source, index)
use()
hooks = atexit._ncallbacks()
threads = [threading.Thread(target=use) for _ in range(8)]
[one.start() for one in threads], [one.join() for one in threads]
assert (state(), atexit._ncallbacks()) == (before, hooks)
"""


def test_the_library_leaves_its_callers_process_as_it_was(disk):
    disk.put(shop(3) | {"t.csv": "\n".join(["path,text", *(f"{name},{'x' * 200_000}" for name in shop(3))])})
    call = [sys.executable, "-c", CALLER, f"{disk.source}/t.csv", disk.index, f"{disk.source}/bags/000.jpg"]
    finished = subprocess.run(call, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
