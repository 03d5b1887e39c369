import contextlib
import os
import pty
import re
import subprocess
import sys
import time

import psutil
import pytest

from tests.samples import cli, cli_json, photo, rows_by_id, shop
from tests.servers import free_port

SMALL = ("--colors", 8, "--patterns", 12)


def test_every_command_gives_its_json(place, tmp_path):
    place.put(shop(45) | {"bad.jpg": b"junk"})
    built = cli_json("index", place.source, place.index, "--recipe", "edbtc", *SMALL)
    expected = {
        "version": 1,
        "items": 45,
        "added": 45,
        "changed": 0,
        "removed": 0,
        "unchanged": 0,
        "failed": 1,
    }
    assert built.items() >= expected.items()
    query = f"{place.source}/hats/004.jpg"
    hits = cli_json("search", place.index, query, "--id", "bags/000.jpg", "--top", 2)
    assert hits[0] == {"query": query, "rank": 1, "id": "hats/004.jpg", "distance": 0, "folder": "hats"}
    assert [hit["rank"] for hit in hits] == [1, 2, 1, 2]
    measured = cli_json(
        "evaluate", place.index, "--label", "folder", "--top", 5, "--include-query", "--weights", "bhf=2"
    )
    assert measured == dict(place.open().evaluate("folder", 5, include_query=True, weights={"bhf": 2}))
    tuned = cli_json(
        "tune", place.index, "--label", "folder", "--top", 5, "--iterations", 15, "--particles", 12, "--apply"
    )
    info = cli_json("info", place.index)
    assert (info["version"], info["recipe"], info["weights"], info["failures"][0]["id"]) == (
        2,
        "edbtc",
        tuned["weights"],
        "bad.jpg",
    )
    assert cli_json("rollback", place.index, 1)["version"] == 3
    assert cli_json("verify", place.index, "--version", 2)["ok"]
    assert cli_json("compress", query, tmp_path / "a.npz")["bits_per_pixel"] == 4
    assert cli_json("decompress", tmp_path / "a.npz", tmp_path / "a.png")["width"] == 32


def test_output_for_people_keeps_names_as_text(disk):
    name = "[bold]x\x1b[2J.jpg"
    built = cli("index", disk.put(shop(9) | {name: photo(50), "bad.jpg": b""}).source, disk.index, *SMALL)
    assert built.stdout.startswith(
        "Published version 1: 10 items (10 added, 0 changed, 0 removed, 0 unchanged, 1 failed)"
    )
    assert re.sub(r"(?m)^\w+: \d+ of \d+\n", "", built.stderr) == "Skipped bad.jpg: the file is empty\n"
    assert (
        "1  [bold]x\\x1b[2J.jpg      0.0000  photos"
        in cli("search", disk.index, f"{disk.source}/{name}").stdout
    )
    assert "Precision at 2: " in cli("evaluate", disk.index, "--label", "folder", "--top", 2).stdout
    assert "held-out queries" in cli("tune", disk.index, "--label", "folder", "--iterations", 2).stdout
    assert "bad.jpg  the file is empty" in cli("info", disk.index).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("index {tmp}/nowhere {tmp}/new", 1, "nowhere does not exist"),
        ("index {tmp} {tmp}/new", 1, "has no images"),
        ("index {photos} {photos}", 1, "holds other files"),
        ("index {photos} {tmp}/new --block-size 5", 2, "--block-size cannot be 5"),
        ("index {photos} {tmp}/new --workers -1", 2, "--workers"),
        ("index {photos} {index} --recipe btc", 2, "--retrain"),
        ("index bogus://a {tmp}/new", 2, "bogus"),
        ("search {photos} a.jpg", 1, "is not an index"),
        ("search {index} {index}/versions/00000001.json", 1, "not a JPEG"),
        ("search {index} {index}/versions", 1, "holds no images"),
        ("search {index} a.jpg --top many", 2, "'many' is not a valid integer"),
        ("search {index} --id a --scheduler tcp://127.0.0.1:9", 1, "no Dask scheduler answers"),
        ("evaluate {index}", 2, "Missing option '--label'"),
        ("evaluate {index} --label folder --plot a.doc", 2, "must end in"),
        ("info {index} --version 5", 1, "does not exist"),
        ("member --leader 127.0.0.1:9 --rank 0 --pods 1 info {index}", 2, "info does not run on a cluster"),
        ("serch", 2, "No such command"),
    ],
)
def test_a_mistake_gets_one_line(shop_index, tmp_path, arguments, code, message):
    filled = arguments.format(tmp=tmp_path, photos=shop_index.source, index=shop_index.index)
    finished = cli(*filled.split(), DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="1s")
    assert (finished.returncode, finished.stdout, finished.stderr.count("\n")) == (code, "", 1), (
        finished.stderr
    )
    assert message in finished.stderr
    assert not (tmp_path / "new").exists()


def test_verify_fails_on_damage(disk):
    disk.put(shop(3)).build()
    disk.delete([name for name in disk.files() if name.endswith("features.zarr/c/0/0")], "index")
    finished = cli("verify", disk.index)
    assert (finished.returncode, "c/0/0 is missing" in finished.stderr) == (1, True)


def test_help_and_importing_load_nothing_heavy():
    script = "import sys, btc_dask.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "numba", "dask", "pandas", "PIL"} & set(loaded)
    assert "floyd-steinberg" in cli("index", "--help").stdout


def on_a_terminal(*arguments, **environment):
    main, terminal = pty.openpty()
    call = [sys.executable, "-m", "btc_dask", *arguments, "--json"]
    with subprocess.Popen(
        call, stderr=terminal, stdout=subprocess.PIPE, env=os.environ | {"TERM": "xterm"} | environment
    ) as job:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that it is closed.
            while piece := os.read(main, 4096):
                shown += piece
        assert job.stdout.read().startswith(b"{")
    os.close(main)
    return shown


def test_a_terminal_gets_progress_bars(disk):
    shown = on_a_terminal("index", disk.put(shop(9)).source, disk.index)
    assert (b"Indexing" in shown, b"9/9" in shown) == (True, True)


def test_only_a_first_run_says_that_it_compiles(shop_index, tmp_path):
    call = "evaluate", shop_index.index, "--label", "folder"
    runs = [on_a_terminal(*call, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [shown.count(b"Compiling") for shown in runs] == [1, 0]


def test_a_local_cluster_listens_on_loopback_only(disk):
    call = [sys.executable, "-m", "btc_dask", "index", disk.put(shop(9)).source, disk.index, "--workers", "2"]
    listening = set()
    with psutil.Popen(call, stderr=subprocess.PIPE) as job:
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                sockets = [
                    one
                    for process in [job, *job.children(recursive=True)]
                    for one in process.net_connections()
                ]
                listening |= {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}
            time.sleep(0.05)
        assert (job.returncode, job.stderr.read()) == (0, b"")
    assert (len(listening) >= 4, {address.ip for address in listening}) == (True, {"127.0.0.1"})


def test_a_separately_started_scheduler_and_workers(shop_index, tmp_path):
    import btc_dask

    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    calls = [
        ["scheduler", "--port", address.rpartition(":")[2]],
        *[["worker", address, "--nthreads=1", "--no-nanny"]] * 2,
    ]
    with contextlib.ExitStack() as stack:
        for call in calls:
            process = stack.enter_context(
                subprocess.Popen([*dask, *call, *loopback], cwd="/", stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
        source = os.path.relpath(shop_index.source)  # The workers start in another folder.
        cli_json(
            "index",
            source,
            tmp_path / "index",
            *SMALL,
            "--recipe=edbtc",
            "--scheduler",
            address,
            "--workers",
            2,
        )
        hits = cli_json("search", tmp_path / "index", "--id", "hats/001.jpg", DASK_SCHEDULER_ADDRESS=address)
    assert rows_by_id(btc_dask.open_index(tmp_path / "index")) == shop_index.rows()
    assert hits == shop_index.open().search(ids="hats/001.jpg").to_dict("records")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["index", "--bogus", "a", "b"], "--bogus"), (["--memory=banana", "index", "a", "b"], "banana")],
)
def test_a_member_refuses_a_wrong_call_before_it_waits(arguments, message):
    finished = cli("member", "--leader=127.0.0.1:9", "--pods=1", "--rank=1", *arguments)
    assert (finished.returncode, message in finished.stderr) == (2, True)
