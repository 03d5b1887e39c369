"""Hosts of the test's own: network namespaces on a bridge that leads nowhere else."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

SUBNET = "10.77.0"


def until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return result


class Host:
    """Everything that is started on it is killed when `stack` closes."""

    def __init__(self, stack, folder, address):
        self.stack, self.folder, self.address, self._logs = stack, folder, address, 0
        folder.mkdir(parents=True)
        self.holder = self._spawn(["unshare", "--net", "--mount", "sleep", "infinity"])
        until(lambda: Path(f"/proc/{self.holder.pid}/comm").read_text() == "sleep\n", "a namespace")
        self.hosts = folder / "hosts"
        self.hosts.write_text("127.0.0.1 localhost\n")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        for name in ("hosts", "resolv.conf"):
            self.run("mount", "--bind", folder / name, f"/etc/{name}")
        self.run("ip", "link", "set", "lo", "up")

    def _spawn(self, call, **options):
        process = self.stack.enter_context(subprocess.Popen(call, start_new_session=True, **options))
        self.stack.callback(kill, process)
        return process

    def _inside(self, call):
        return [
            "nsenter",
            f"--target={self.holder.pid}",
            "--net",
            "--mount",
            f"--wd={self.folder}",
            *map(str, call),
        ]

    def run(self, *call, check=True, **options):
        finished = subprocess.run(self._inside(call), capture_output=True, text=True, check=False, **options)
        assert not (check and finished.returncode), (call, finished.stderr)
        return finished

    def start(self, *call, env=None):
        """The process gets a `log()` of its stdout and stderr together, as a pod has."""
        self._logs += 1
        log = self.folder / f"{self._logs}.log"
        with log.open("w") as file:
            process = self._spawn(self._inside(call), stdout=file, stderr=file, env=env)
        process.log = log.read_text
        return process

    def processes(self):
        """All but the one that holds the namespace."""
        ours, found = os.readlink(f"/proc/{self.holder.pid}/ns/net"), set()
        for link in Path("/proc").glob("[0-9]*/ns/net"):
            with contextlib.suppress(OSError):
                found |= {int(link.parts[2])} if os.readlink(link) == ours else set()
        return found - {self.holder.pid}


def kill(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Hub(Host):
    def __init__(self, stack, folder):
        super().__init__(stack, folder, f"{SUBNET}.1")
        self._last = 1
        self.run("ip", "link", "add", "switch", "up", "type", "bridge")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "switch")

    def new_host(self, stack):
        self._last += 1
        host, port = (
            Host(stack, self.folder / f"host{self._last}", f"{SUBNET}.{self._last}"),
            f"port{self._last}",
        )
        self.run("ip", "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", host.holder.pid)
        self.run("ip", "link", "set", port, "master", "switch", "up")
        host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        host.run("ip", "link", "set", "eth0", "up")
        host.run("ip", "route", "add", "default", "via", self.address)
        return host
