"""Real servers on loopback: MinIO, a proxy that spoils its traffic, and a web server."""

import asyncio
import contextlib
import http.server
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from functools import partial
from pathlib import Path

KEY, SECRET = "test-access-key", "test-secret-b7f3a91c"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_EC2_METADATA_DISABLED": "true"}

_REQUEST = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) \S+")
_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
_DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def minio_program():
    installed = Path(__file__).parents[1] / ".tools/minio/bin"
    return shutil.which("minio") or shutil.which("minio", path=installed)


def minio_call(folder, address):
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    call = [
        minio_program(),
        "server",
        "--quiet",
        f"--address={address}",
        f"--certs-dir={folder}/certs",
        folder / "data",
    ]
    return call, {**os.environ, **quiet, "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}


@contextlib.contextmanager
def minio(folder):
    """Yields the endpoint."""
    address = f"127.0.0.1:{free_port()}"
    call, environment = minio_call(folder, address)
    with subprocess.Popen(
        call, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(600):
                with (
                    contextlib.suppress(OSError),
                    urllib.request.urlopen(f"http://{address}/minio/health/cluster"),
                ):
                    break
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            server.kill()


class Proxy:
    """Relays HTTP to a loopback server. `fault(request_line)` may name what happens instead:

    "503" or "403" answers so; "drop" hangs up; "cut" hangs up halfway through the answer; and "mute"
    lets the server act on the request, and hangs up before its answer.
    """

    def __init__(self, endpoint, delay=0.0):
        self.requests, self.fault = [], lambda request: None
        self._port, self._delay, self._loop = (
            int(endpoint.rpartition(":")[2]),
            delay,
            asyncio.new_event_loop(),
        )
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        async def close():
            self._server.close()
            relays = asyncio.all_tasks() - {asyncio.current_task()}
            for relay in relays:
                relay.cancel()
            await asyncio.gather(*relays, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _serve(self, client_in, client_out):
        server_in, server_out = await asyncio.open_connection("127.0.0.1", self._port)
        fault = None

        async def upstream():
            nonlocal fault
            while data := await client_in.read(2**18):
                if request := _REQUEST.match(data):
                    self.requests.append(request[0].decode())
                    fault = self.fault(request[0].decode())
                    if fault in {"503", "403"}:
                        body = b"" if request[1] == b"HEAD" else _SLOW_DOWN if fault == "503" else _DENIED
                        head = (
                            f"HTTP/1.1 {fault} No\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
                        )
                        client_out.write(head.encode() + body)
                    if fault in {"503", "403", "drop"}:
                        return
                    await asyncio.sleep(self._delay)
                server_out.write(data)

        async def downstream():
            while data := await server_in.read(2**18):
                if fault in {"cut", "mute"} and not data.startswith(b"HTTP/1.1 100"):
                    client_out.write(data[: len(data) * 9 // 10] if fault == "cut" else b"")
                    return
                client_out.write(data)
                await client_out.drain()

        relays = [asyncio.ensure_future(upstream()), asyncio.ensure_future(downstream())]
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait(relays, return_when=asyncio.FIRST_COMPLETED)
        for relay in relays:
            relay.cancel()
        await asyncio.gather(*relays, return_exceptions=True)
        client_out.close()
        server_out.close()


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        with server.lock:
            server.requests.append(self.path)
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(0.005)
        with server.lock:
            server.busy -= 1
        if status := server.fault(self.path):
            self.send_error(status)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def web_server(folder):
    """Serves a folder, and counts its `requests`. `fault(path)` may give an error status instead."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.socket.listen(128)
        server.url, server.lock = f"http://127.0.0.1:{server.server_port}", threading.Lock()
        server.requests, server.busy, server.most_busy, server.fault = [], 0, 0, lambda path: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
