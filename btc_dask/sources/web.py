"""Images behind web URLs. Somebody else's server is down more often than storage is."""

import threading
from collections import Counter
from functools import lru_cache
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import LocationValueError, ProtocolError, ReadTimeoutError
from urllib3.util import Retry

from btc_dask.errors import HostDownError, ImageError, StorageError, UnavailableImageError
from btc_dask.limits import check_file_size
from btc_dask.redaction import redact

_BUSY = (408, 429, 500, 502, 503, 504)
_TIMEOUT = (10, 30)  # Seconds to connect, and between two packets.
_OUTAGE = 25  # Failures in a row from one host, none of which says that the image is gone.


def _session(connections: int) -> requests.Session:
    session = requests.Session()
    retries = Retry(4, connect=1, backoff_factor=0.25, status_forcelist=_BUSY, retry_after_max=30)
    adapter = HTTPAdapter(
        pool_connections=256, pool_maxsize=connections, pool_block=True, max_retries=retries
    )
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    session.headers["User-Agent"] = "btc-dask"
    return session


def _is_overloaded(error: requests.RequestException) -> bool:
    """As against a host that is simply gone, which must not block the job night after night."""
    cause = getattr(error.args[0], "reason", error.args[0]) if error.args else None
    return isinstance(error, requests.exceptions.RetryError) or isinstance(
        cause, ReadTimeoutError | ProtocolError
    )


class Downloader:
    """Gets URLs, with at most `connections` requests at once to a host from this process.

    One URL that fails is one image that is tried again on the next run. A host that keeps
    throttling or timing out is an outage, and fails the job.
    """

    def __init__(self, connections: int) -> None:
        self._session = _session(connections)
        self._failures, self._lock = Counter[str](), threading.Lock()

    def get(self, url: str) -> bytes:
        try:
            host = urlsplit(url).hostname or ""
            data = self._download(url)
        except requests.HTTPError as error:
            status = error.response.status_code
            raise (HostDownError if status >= 500 else UnavailableImageError)(f"HTTP {status}") from None
        except ImageError:
            raise
        except (ValueError, LocationValueError):
            raise UnavailableImageError("the URL is malformed") from None
        except requests.RequestException as error:
            if _is_overloaded(error):
                self._count_failure(host, url)
            raise HostDownError(f"the server gave no image ({type(error).__name__})") from None
        self._failures[host] = 0
        return data

    def _count_failure(self, host: str, url: str) -> None:
        with self._lock:
            self._failures[host] += 1
            if self._failures[host] >= _OUTAGE:
                del self._failures[host]
                raise StorageError(f"{host} failed {_OUTAGE} requests in a row, last {redact(url)}") from None

    def _download(self, url: str) -> bytes:
        with self._session.get(url, stream=True, timeout=_TIMEOUT) as reply:
            reply.raise_for_status()
            if (length := reply.headers.get("Content-Length", "")).isdecimal():
                check_file_size(int(length))
            data = bytearray()
            for piece in reply.iter_content(2**18):
                data += piece
                check_file_size(len(data))
            return bytes(data)


def downloader(connections: int) -> Downloader:
    """The one that this process's threads share."""
    with _SHARING:
        return _shared(connections)


_SHARING = threading.Lock()
_shared = lru_cache(maxsize=4)(Downloader)
