"""What lets a later run ask a web server whether an image has changed, or not ask at all (RFC 9111)."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

_DIGITS = 10  # Of a time in seconds, so that stored validators compare by it as text.


class Validators(NamedTuple):
    #: Until then the server asks not to be asked again.
    fresh_until: int = 0
    #: A digest of the URL that gave the image, after any redirects. The rest hold only for that URL.
    place: str = ""
    etag: str = ""
    last_modified: str = ""

    @classmethod
    def parse(cls, text: str | None) -> Self:
        fresh_until, *rest = (text or "0").split("\n")
        return cls(int(fresh_until), *rest)

    def __str__(self) -> str:
        return "\n".join([f"{min(self.fresh_until, 10**_DIGITS - 1):0{_DIGITS}d}", *self[1:]])

    @property
    def conditions(self) -> dict[str, str]:
        headers = {"If-None-Match": self.etag, "If-Modified-Since": self.last_modified}
        return {name: value for name, value in headers.items() if value}


def are_fresh(stored: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.greater(stored, f"{int(time.time()) + 1:0{_DIGITS}d}").fill_null(False)


def moment(date: str | None) -> float | None:
    """The time of an HTTP date."""
    try:
        return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else None
    except ValueError, OverflowError:
        return None


def lifetime(headers: Mapping[str, str]) -> float | None:
    """For how many more seconds a reply is fresh. None if the server does not say."""
    control, now = headers.get("Cache-Control", "").lower(), time.time()
    if re.search(r"no-store|no-cache(?!=)", control):
        return 0
    if max_age := re.search(r'(?<![\w-])max-age="?(\d{1,12})', control):
        seconds = float(max_age[1])
    elif "Expires" in headers:
        seconds = (moment(headers["Expires"]) or 0) - (moment(headers.get("Date")) or now)
    else:
        return None
    age = re.match(r"\d{1,12}", headers.get("Age", ""))
    return max(seconds - (int(age[0]) if age else 0), 0)
