"""Images and tables behind web URLs. Somebody else's server is down more often than storage is."""

import tempfile
import threading
import time
from collections import Counter
from functools import lru_cache, partial
from typing import IO, NamedTuple
from urllib.parse import urlsplit

import aiohttp

from btc_dask.errors import HostDownError, ImageError, SourceError, StorageError, UnavailableImageError
from btc_dask.limits import MAX_TABLE_BYTES, check_file_size
from btc_dask.runtime.stalls import stall_seconds
from btc_dask.storage.http import BUSY, Agent, PrivateAddressError, RefusedError, Request, is_unreachable
from btc_dask.storage.redaction import redact
from btc_dask.storage.spool import Spool
from btc_dask.storage.validators import Validators

_GONE = (404, 410)
_OUTAGE = 25  # Failures in a row from one host, none of which says that the image is gone.
_FAILURES = (aiohttp.ClientError, TimeoutError)


class Download(NamedTuple):
    #: None if the image is as the validators say.
    body: Spool | None
    validators: Validators


class Downloader:
    """Gets images, with at most `connections` requests at once to a host from this process.

    Only a server's word that an image is gone, or another image, says anything about it. A host that keeps
    throttling or stalling on new images fails the job. One that is gone, or that only fails to confirm images
    already `known`, is left alone for a while: it must not block the job night after night.
    """

    def __init__(self, connections: int) -> None:
        self._agent, self._lock = Agent(connections), threading.Lock()
        self._overloads, self._misses, self._gone_until = Counter[str](), Counter[str](), dict[str, float]()

    def get(self, url: str) -> bytes:
        body = self.download(url).body
        assert body is not None
        return body.taken()

    def download(self, url: str, known: Validators | None = None, public_only: bool = False) -> Download:
        stall, body = stall_seconds(), Spool()
        request = Request(url, body, check_file_size, stall, stall, public_only, known or Validators())
        try:
            host = urlsplit(url).netloc.rpartition("@")[2]
            reply = self._agent.get(request, partial(self._check, host))
        except ImageError:
            raise
        except RefusedError as error:
            is_barred = isinstance(error, PrivateAddressError)
            raise (UnavailableImageError if is_barred else HostDownError)(str(error)) from None
        except _FAILURES as error:
            if isinstance(error, aiohttp.InvalidURL):
                raise UnavailableImageError("the URL is malformed") from None
            self._count_failure(host, url, is_fatal=not known and not is_unreachable(error))
            raise HostDownError(f"the server gave no image ({_cause(error)})") from None
        except ValueError:
            raise UnavailableImageError("the URL is malformed") from None
        except OSError as error:
            raise StorageError(
                f"cannot hold a download in {tempfile.gettempdir()}: {error.strerror}"
            ) from None
        if reply.status in BUSY:
            self._count_failure(host, url, is_fatal=not known)
        else:
            self._overloads[host] = self._misses[host] = 0
        if reply.status == 200 or (reply.status == 304 and reply.validators.conditions):
            return Download(body if reply.status == 200 else None, reply.validators)
        raise (UnavailableImageError if reply.status in _GONE else HostDownError)(f"HTTP {reply.status}")

    def _check(self, host: str) -> None:
        if time.monotonic() < self._gone_until.get(host, 0):
            raise HostDownError(f"the server gave no image (it has failed {_OUTAGE} requests in a row)")

    def _count_failure(self, host: str, url: str, is_fatal: bool) -> None:
        with self._lock:
            counts = self._overloads if is_fatal else self._misses
            counts[host] += 1
            if counts[host] < _OUTAGE:
                return
            del counts[host]
        if is_fatal:
            raise StorageError(f"{host} failed {_OUTAGE} requests in a row, last {redact(url)}") from None
        # Trying each of a million URLs would take days.
        self._gone_until[host] = time.monotonic() + 10 * stall_seconds()


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientSSLError):
        return "its TLS certificate or handshake is bad"
    if is_unreachable(error):
        return "it cannot be reached"
    return "it is too slow" if isinstance(error, TimeoutError) else type(error).__name__


def downloader(connections: int, job: object = None) -> Downloader:
    """The one that this process's threads share. What a `job` learns of a host does not bind the next."""
    with _SHARING:
        return _shared(connections, job)


_SHARING = threading.Lock()


@lru_cache(maxsize=4)
def _shared(connections: int, job: object) -> Downloader:
    return Downloader(connections)


def download_table(url: str) -> tuple[IO[bytes], bool]:
    """The file, and whether a public host gave it. A shop may take minutes to make an export."""

    def check_size(size: int) -> None:
        if size > MAX_TABLE_BYTES:
            raise SourceError(f"{redact(url)} is past the limit of {MAX_TABLE_BYTES:,} bytes")

    body, stall = Spool(), stall_seconds()
    try:
        reply = Agent(1).get(Request(url, body, check_size, 10 * stall, stall))
    except (RefusedError, ValueError) as error:
        raise SourceError(f"{redact(url)} cannot be read: {redact(str(error))}") from None
    except _FAILURES as error:
        raise StorageError(f"cannot read {redact(url)}: {_cause(error)}") from None
    if reply.status in _GONE:
        raise SourceError(f"{redact(url)} does not exist")
    if reply.status != 200:
        raise StorageError(f"cannot read {redact(url)}: HTTP {reply.status}")
    body.seek(0)
    return body, reply.is_public
