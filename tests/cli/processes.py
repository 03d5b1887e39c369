"""Commands in a process group of their own, as a shell starts them."""

import contextlib
import os
import subprocess
import sys

import psutil

from tests.deploy.hosts import kill, until

# Python leaves SIGINT ignored where the tests themselves are a background job.
_SCRIPT = """
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
{}
runpy.run_module("btc_dask", run_name="__main__")
"""


@contextlib.contextmanager
def command(*arguments, first="", **environment):
    """`first` is code to run before it."""
    with psutil.Popen(
        [sys.executable, "-c", _SCRIPT.format(first), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        start_new_session=True,
    ) as job:
        try:
            yield job
        finally:
            kill(job)


def worker_runs(code):
    """The environment in which each worker process does that before it joins."""
    return {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([code + "\n"])}


def ending_of(job):
    """The exit code and the lines on stderr, once no process of its group is left."""
    _, errors = job.communicate(timeout=120)
    until(lambda: not any(_is_alive_in(job.pid, pid) for pid in psutil.pids()), "its processes to exit")
    return job.returncode, errors.splitlines()


def _is_alive_in(group, pid):
    with contextlib.suppress(OSError, psutil.Error):
        return os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
