"""One GET over HTTP: its redirects, retries and deadline, and the addresses that it may reach.

aiohttp serves here because a deadline can end any step of it. A blocking client can only limit the
pause between two packets, which a server that trickles never reaches.
"""

import asyncio
import contextlib
import hashlib
import math
import socket
import ssl
import time
import urllib.request
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import IO, Any
from urllib.parse import quote, urljoin, urlsplit

import aiohttp
import certifi
from fsspec.asyn import get_loop
from yarl import URL

from btc_dask.storage import addresses
from btc_dask.storage.redaction import redact_image_url
from btc_dask.storage.urls import is_web_url
from btc_dask.storage.validators import Validators, lifetime, moment

BUSY = (408, 429, 500, 502, 503, 504)
_PERMANENT_REDIRECTS, _REDIRECTS = (301, 308), (301, 302, 303, 307, 308)
_ATTEMPTS, _FIRST_PAUSE, _MOST_REDIRECTS = 5, 0.25, 10
_SLOWEST = 2**13  # Bytes a second, on average.
_NAMES_KEPT = 60  # Seconds.


class RefusedError(Exception):
    """A redirect was not followed."""


class PrivateAddressError(RefusedError):
    """Something public leads there."""


@dataclass(frozen=True)
class Request:
    url: str
    #: Takes the body, and is emptied before each attempt.
    sink: IO[bytes]
    #: Raises for a size that is past the limit.
    check_size: Callable[[int], None]
    #: Seconds that the server may take to answer, and that it may then fall behind the slowest rate.
    patience: float
    stall: float
    #: Something public named this URL, so it must not lead to a private address.
    public_only: bool = False
    known: Validators = Validators()


@dataclass(frozen=True)
class Reply:
    status: int
    validators: Validators
    #: Whether a public host took part.
    is_public: bool


class Agent:
    """Makes at most `connections` requests at once to a host."""

    def __init__(self, connections: int) -> None:
        self._loop, self._sessions = get_loop(), dict[bool | None, aiohttp.ClientSession]()
        self._turns = defaultdict[str, asyncio.Semaphore](partial(asyncio.Semaphore, connections))
        self._routes: dict[str, tuple[float, asyncio.Future[tuple[bool, str | None]]]] = {}
        weakref.finalize(self, _close, self._loop, self._sessions)

    def get(self, request: Request, check_host: Callable[[], None] = lambda: None) -> Reply:
        """`check_host` may raise, once it is this request's turn."""
        return asyncio.run_coroutine_threadsafe(self._follow(request, check_host), self._loop).result()

    async def _follow(self, request: Request, check_host: Callable[[], None]) -> Reply:
        url, is_public, seconds = request.url, request.public_only, math.inf
        for _ in range(_MOST_REDIRECTS):
            target = _verbatim(url)
            public, proxy = await self._route(target)
            if is_public and not public:
                raise PrivateAddressError(f"a public host leads to {target.host}, which is a private address")
            is_public, place = public, hashlib.sha256(redact_image_url(url).encode()).hexdigest()[:8]
            known = request.known if request.known.place == place else Validators()
            async with self._turns[target.host or ""]:
                check_host()
                session = self._session(None if proxy else public)
                reply = await _retried(partial(session.get, target, proxy=proxy), request, known)
            headers = {**reply.headers, "Cache-Control": ",".join(reply.headers.getall("Cache-Control", []))}
            fresh_for = lifetime({name.title(): value for name, value in headers.items()})
            is_final = reply.status not in _REDIRECTS or "Location" not in reply.headers
            if is_final or fresh_for is not None or reply.status not in _PERMANENT_REDIRECTS:
                seconds = min(seconds, fresh_for or 0)
            if is_final:
                kept = known if reply.status == 304 else Validators(0, place, *_validators_of(reply))
                return Reply(
                    reply.status, kept._replace(fresh_until=int(seconds and time.time() + seconds)), public
                )
            url = urljoin(url, reply.headers["Location"])
        raise RefusedError(f"it is redirected more than {_MOST_REDIRECTS} times")

    async def _route(self, target: URL) -> tuple[bool, str | None]:
        """Whether the host is public, and the proxy that leads there. Both take the system a while."""
        origin = str(target.origin())
        if self._routes.get(origin, (-math.inf,))[0] < time.monotonic():
            finding = self._loop.run_in_executor(None, _route_to, target)
            self._routes[origin] = time.monotonic() + _NAMES_KEPT, finding
        return await self._routes[origin][1]

    def _session(self, public: bool | None) -> aiohttp.ClientSession:
        """It connects only to that kind of address, whatever a name resolves to by then. None: to a proxy."""
        if public not in self._sessions:
            self._sessions[public] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=0, ssl=_trust(), socket_factory=partial(_socket, public)
                ),
                headers={"User-Agent": "btc-dask"},
                max_line_size=2**16,
                max_field_size=2**16,
            )
        return self._sessions[public]


def _close(loop: asyncio.AbstractEventLoop, sessions: dict[bool | None, aiohttp.ClientSession]) -> None:
    for session in sessions.values():
        with contextlib.suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(session.close(), loop).result(1)


@cache
def _trust() -> ssl.SSLContext:
    """The system's authorities, and certifi's for a system that has none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _route_to(target: URL) -> tuple[bool, str | None]:
    proxies = (
        {}
        if urllib.request.proxy_bypass(target.host_port_subcomponent or "")
        else urllib.request.getproxies()
    )
    proxy = proxies.get(target.scheme) or proxies.get("all")
    return addresses.is_public_host(target.raw_host or ""), proxy and "http://" * ("://" not in proxy) + proxy


def _socket(public: bool | None, address: Any) -> socket.socket:
    if public is not None and addresses.is_public(address[4][0]) != public:
        raise OSError("the host's name has moved between public and private addresses")
    return socket.socket(*address[:3])


def _verbatim(url: str) -> URL:
    """A signature covers the URL's very bytes, so only what cannot be sent is escaped."""
    if not is_web_url(url):
        raise RefusedError("it is redirected to what is no web URL")
    scheme, authority, path, query, _ = urlsplit(url)
    rest = quote(f"{path or '/'}{'?' * bool(query)}{query}", "%/:=&?~+!$,;'@()*[]", errors="surrogateescape")
    return URL(str(URL(f"{scheme}://{authority}")).rstrip("/") + rest, encoded=True)


def _validators_of(reply: aiohttp.ClientResponse) -> list[str]:
    found = (reply.headers.get(name, "") for name in ("ETag", "Last-Modified"))
    return [one if one.isascii() and one.isprintable() and len(one) < 500 else "" for one in found]


async def _retried(get: Callable[..., Any], request: Request, known: Validators) -> aiohttp.ClientResponse:
    """A pause keeps its turn, so a host that asks for one gets it from this whole process."""
    attempt = 0
    while True:
        attempt, pause = attempt + 1, _FIRST_PAUSE * 2**attempt
        try:
            reply = await _exchange(get, request, known.conditions)
        except aiohttp.ClientError as error:
            if isinstance(error, ValueError) or attempt >= (2 if is_unreachable(error) else _ATTEMPTS):
                raise
        else:
            if reply.status not in BUSY or attempt >= _ATTEMPTS:
                return reply
            pause = min(max(_asked_pause(reply.headers.get("Retry-After", "")), pause), request.stall)
        await asyncio.sleep(pause)


def is_unreachable(error: Exception) -> bool:
    return isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)


def _asked_pause(retry_after: str) -> float:
    """Shopify sends "2.0", which the standard does not allow."""
    with contextlib.suppress(ValueError):
        return seconds if (seconds := float(retry_after)) > 0 else 0
    return (moment(retry_after) or 0) - time.time()


async def _exchange(get: Callable[..., Any], request: Request, conditions: dict[str, str]) -> Any:
    loop, limits = asyncio.get_running_loop(), aiohttp.ClientTimeout(sock_connect=request.stall / 3)
    async with (
        asyncio.timeout(request.patience) as deadline,
        get(headers=conditions, allow_redirects=False, timeout=limits) as reply,
    ):
        if reply.status == 200:
            request.check_size(reply.content_length or 0)
            request.sink.seek(0)
            request.sink.truncate()
            deadline.reschedule(due := loop.time() + request.stall)
            async for piece in reply.content.iter_any():
                request.sink.write(piece)
                request.check_size(request.sink.tell())
                deadline.reschedule(due := min(due + len(piece) / _SLOWEST, loop.time() + request.stall))
        return reply
