"""Ctrl-C, and output that cannot be written."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading

import pytest

from tests.cli.processes import command, ending_of, worker_runs
from tests.deploy.hosts import until
from tests.samples import photo
from tests.servers import web_server

INTERRUPTED = 1, ["Error: interrupted"]

# Each of these sends Ctrl-C, and treats the KeyboardInterrupt as some library does.
CTRL_C = """
def plainly():
    signal.raise_signal(signal.SIGINT)

def as_another_error():
    try:
        plainly()
    except KeyboardInterrupt:
        raise ImportError("the extension could not be loaded") from None

class in_a_finaliser:
    def __del__(self):
        plainly()

def with_an_endless_clean_up():
    import threading
    sys.modules["btc_dask.cli.ending"]._GRACE = 0.1
    try:
        plainly()
    finally:
        threading.Event().wait()
"""


@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("click", "plainly"),
        ("btc_dask.cli.commands", "plainly"),
        ("numpy", "plainly"),
        ("numpy", "as_another_error"),
        ("numpy", "in_a_finaliser"),
        ("numpy", "with_an_endless_clean_up"),
    ],
)
def test_ctrl_c_during_an_import(shop_index, module, how):
    hook = (
        f"sys.addaudithook(lambda event, details: event == 'import' and details[0] == {module!r} and {how}())"
    )
    with command("info", shop_index.index, first=CTRL_C + hook) as job:
        assert ending_of(job) == INTERRUPTED


def test_ctrl_c_after_the_result_changes_nothing():
    with command("--version", first=CTRL_C + "import atexit; atexit.register(plainly)") as job:
        assert ending_of(job) == (0, [])


def test_a_thread_that_never_ends_does_not_hold_the_exit():
    first = "import threading, btc_dask.cli.ending as ending; ending._GRACE = 0.1\n"
    with command("serch", first=first + "threading.Thread(target=threading.Event().wait).start()") as job:
        code, lines = ending_of(job)
    assert (code, len(lines)) == (2, 1)


def test_ctrl_c_while_a_cluster_starts(shop_index, tmp_path):
    sign = tmp_path / "starting"
    stuck = worker_runs(f"import time; open({str(sign)!r}, 'w'); time.sleep(600)")
    with command("verify", shop_index.index, "--workers=2", **stuck) as job:
        until(sign.exists, "a worker process")
        for child in job.children():  # They may well get it first.
            child.send_signal(signal.SIGINT)
        os.killpg(job.pid, signal.SIGINT)
        assert ending_of(job) == INTERRUPTED


@pytest.mark.parametrize("again", [False, True], ids=["once", "again and again"])
def test_ctrl_c_while_a_cluster_works(disk, again):
    asked, is_over = threading.Event(), threading.Event()
    with web_server(disk.put({"a.jpg": photo(1)}).source) as server, contextlib.ExitStack() as stack:
        stack.callback(is_over.set)
        server.fault = lambda path: asked.set() or (is_over.wait() and 404)
        disk.put({"items.csv": f"path\n{server.url}/a.jpg\n"}, ".")
        job = stack.enter_context(command("index", f"{disk.url}/items.csv", disk.index, "--workers=1"))
        until(asked.is_set, "a request for the photo")
        if again:  # A frozen worker makes the clean-up last, and cannot end by itself.
            max(job.children(), key=lambda child: child.memory_info().rss).suspend()
            until(lambda: os.killpg(job.pid, signal.SIGINT) or job.poll() is not None, "the end")
        else:
            os.killpg(job.pid, signal.SIGINT)
        code, lines = ending_of(job)
    assert (code, [line for line in lines if not line[-1].isdigit()]) == INTERRUPTED  # But for progress.


def in_a_shell(line, **options):
    call = f"{shlex.quote(sys.executable)} -m btc_dask {line}"
    return subprocess.run(call, shell=True, text=True, stderr=subprocess.PIPE, check=False, **options)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--help >/dev/full", "No space left on device"),
        ("--version >&-", "Bad file descriptor"),
        ("index --help <&- >&-", "Bad file descriptor"),
        ("index --help", "Broken pipe"),
        ("info {} --json >/dev/full", "No space left on device"),
        ("info {} --json >&-", "Bad file descriptor"),
    ],
)
def test_stdout_that_cannot_be_written(shop_index, line, reason):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as broken:
        finished = in_a_shell(line.format(shop_index.index), stdout=broken)
    assert (finished.returncode, finished.stderr) == (1, f"Error: stdout cannot be written: {reason}\n")


@pytest.mark.parametrize(
    ("line", "code"),
    [("serch 2>/dev/full", 2), ("2>&-", 2), ("--help >/dev/full 2>&1", 1), ("--help 2>/dev/full", 0)],
)
def test_the_exit_code_needs_no_stderr(line, code):
    assert in_a_shell(line, stdout=subprocess.DEVNULL).returncode == code


def test_a_job_whose_warnings_are_lost_finishes_and_then_fails(disk):
    disk.put({"a.jpg": photo(1), "b.jpg": photo(2), "bad.jpg": b""})
    finished = in_a_shell(f"index {disk.source} {disk.index} 2>/dev/full", stdout=subprocess.PIPE)
    assert (finished.returncode, finished.stdout.startswith("Published version 1")) == (1, True)


def test_help_loads_nothing_heavy():
    listing = "import atexit; atexit.register(lambda: print(*sys.modules))"
    with command("--help", first=listing) as job:
        loaded = set(job.communicate()[0].split())
    assert loaded & {"click", "numpy", "numba", "dask", "pandas", "PIL", "cryptography"} == {"click"}
