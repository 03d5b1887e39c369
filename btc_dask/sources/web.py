"""Images behind web URLs. Somebody else's server is down more often than storage is."""

import threading
from collections import Counter
from functools import lru_cache
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from btc_dask.errors import StorageError, UnavailableImageError
from btc_dask.limits import check_file_size
from btc_dask.storage import redact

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
        except (
            requests.exceptions.RetryError,
            requests.Timeout,
            requests.exceptions.ChunkedEncodingError,
        ) as error:
            with self._lock:
                self._failures[host] += 1
                if self._failures[host] >= _OUTAGE:
                    del self._failures[host]
                    raise StorageError(
                        f"{host} failed {_OUTAGE} requests in a row, last {redact(url)}"
                    ) from None
            raise UnavailableImageError(f"the server kept failing ({type(error).__name__})") from None
        except requests.HTTPError as error:
            raise UnavailableImageError(f"HTTP {error.response.status_code}") from None
        except (requests.RequestException, UnicodeError) as error:
            raise UnavailableImageError(f"the server cannot be reached ({type(error).__name__})") from None
        self._failures[host] = 0
        return data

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
