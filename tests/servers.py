"""Real servers on loopback: MinIO, a proxy that spoils its traffic, and a web server."""

import asyncio
import contextlib
import hashlib
import http.server
import json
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
from urllib.parse import parse_qsl, unquote

KEY, SECRET = "test-access-key", "test-secret-b7f3a91c"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_EC2_METADATA_DISABLED": "true"}

_REQUEST = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) \S+")
_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
_ARCHIVED = b"<Error><Code>InvalidObjectState</Code><Message>Not valid for its class</Message></Error>"
_DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
_REFUSALS = {"503": (503, _SLOW_DOWN), "403": (403, _DENIED), "archived": (403, _ARCHIVED)}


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

    "503", "403" or "archived" answers so; "drop" hangs up; "cut" hangs up halfway through the answer; and
    "mute" lets the server act on the request, and hangs up before its answer.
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
                    if fault in _REFUSALS:
                        status, body = _REFUSALS[fault]
                        body = b"" if request[1] == b"HEAD" else body
                        head = f"HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: {len(body)}"
                        client_out.write(f"{head}\r\n\r\n".encode() + body)
                    if fault in {*_REFUSALS, "drop"}:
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
        server, self.etag = self.server, None
        with server.lock:
            server.requests.append(self.path)
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(0.005)
        with server.lock:
            server.busy -= 1
        self.path = self.path.removeprefix(server.proxied)
        fault, file = server.fault(self.path), Path(self.translate_path(self.path))
        if "etag" in server.validators and file.is_file() and not fault:
            self.etag = f'"{hashlib.sha256(file.read_bytes()).hexdigest()}"'
        if self.etag or not server.validators:
            del self.headers["If-Modified-Since"]
        if callable(fault):
            with contextlib.suppress(OSError):
                fault(self)
        elif fault:
            self.send_error(fault)
        elif self.etag and self.headers["If-None-Match"] == self.etag:
            self.send_response(304)
            self.end_headers()
        else:
            super().do_GET()

    def send_response(self, status, message=None):
        self.server.statuses.append(int(status))
        super().send_response(status, message)
        for name, value in (self.server.headers | ({"ETag": self.etag} if self.etag else {})).items():
            self.send_header(name, value)

    def send_header(self, name, value):
        if name != "Last-Modified" or "date" in self.server.validators:
            super().send_header(name, value)

    def log_message(self, *_):
        pass


def answer(status, body=b"", **headers):
    """A fault that replies so."""

    def reply(handler):
        handler.send_response(status)
        for name, value in {**headers, "Content_Length": len(body)}.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(body)

    return reply


def trickle(start):
    """A fault that sends `start` at once, and then a byte now and then until the client hangs up."""

    def reply(handler):
        handler.wfile.write(start)
        for _ in range(2000):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    return reply


@contextlib.contextmanager
def web_server(folder, host="127.0.0.1"):
    """Serves a folder with `headers` and `validators`, and notes its `requests` and `statuses`.

    `fault(path)` may give an error status instead, or a function that answers.
    """
    with http.server.ThreadingHTTPServer((host, 0), partial(_Handler, directory=folder)) as server:
        server.socket.listen(128)
        server.url, server.lock = f"http://{host}:{server.server_port}", threading.Lock()
        server.requests, server.busy, server.most_busy, server.fault = [], 0, 0, lambda path: None
        server.statuses, server.headers, server.validators, server.proxied = [], {}, {"etag", "date"}, ""
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def s3_mock(objects, page=1000, is_slow=False):
    """The bucket "shop", to read only, for what MinIO will not do. Yields the storage options."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            key, asked = unquote(path.removeprefix("/shop").removeprefix("/")), dict(parse_qsl(query))
            if is_slow:
                with contextlib.suppress(OSError):
                    trickle(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")(self)
            elif "list-type" in asked:
                self._reply(200, self._listing(asked).encode())
            else:
                self._reply(200 if key in objects else 404, objects.get(key, b""))

        do_HEAD = do_GET

        def _listing(self, asked):
            after = asked.get("continuation-token") or asked.get("start-after", "")
            keys = sorted(key for key in objects if key.startswith(asked.get("prefix", "")) and key > after)
            rows = "".join(
                f"<Contents><Key>{key}</Key><Size>{len(objects[key])}</Size><ETag>e</ETag>"
                "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
                for key in keys[:page]
            )
            more = f"<NextContinuationToken>{keys[page - 1]}</NextContinuationToken>" if keys[page:] else ""
            more += f"<IsTruncated>{str(bool(more)).lower()}</IsTruncated>"
            return f"<ListBucketResult>{more}{rows}</ListBucketResult>"

        def _reply(self, status, body):
            self.send_response(status)
            for name, value in {
                "Content-Length": len(body),
                "ETag": "e",
                "Last-Modified": self.date_time_string(),
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield {"endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


@contextlib.contextmanager
def deny_deletes(place):
    """Yields the storage options of an anonymous user who may do all but delete in that place on MinIO."""
    statements = [
        {"Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::shop"]},
        {"Action": ["s3:GetObject", "s3:PutObject"], "Resource": [f"arn:aws:s3:::{place.path}/*"]},
    ]
    allowed = [{"Effect": "Allow", "Principal": "*", **one} for one in statements]
    policy = json.dumps({"Version": "2012-10-17", "Statement": allowed})
    place.fs.call_s3("put_bucket_policy", Bucket="shop", Policy=policy)
    try:
        yield {"anon": True}
    finally:
        place.fs.call_s3("delete_bucket_policy", Bucket="shop")
