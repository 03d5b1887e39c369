"""A file's bytes as lines of text."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO

import webencodings

from btc_dask.errors import SourceError

_CHUNK_BYTES, _LONGEST_LINE = 2**20, 2**26


def decoded(file: IO[bytes], encoding: str, errors: str = "strict") -> Iterator[str]:
    """A byte-order mark overrides the `encoding`."""
    fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
    return webencodings.iter_decode(iter(partial(file.read, _CHUNK_BYTES), b""), fallback, errors)[0]


@dataclass
class Lines:
    """Each iteration starts from the top."""

    file: IO[bytes]
    encoding: str
    origin: object
    #: Whether NUL bytes were left out.
    is_damaged: bool = False

    def __iter__(self) -> Iterator[str]:
        self.file.seek(0)
        rest = ""
        for text in decoded(self.file, self.encoding):
            self.is_damaged |= "\0" in text
            *lines, rest = io.StringIO(rest + text.replace("\0", ""), newline="").readlines() or [""]
            if len(rest) > _LONGEST_LINE:
                raise SourceError(f"{self.origin} has a line past the limit of {_LONGEST_LINE:,} characters")
            yield from lines
        if rest:
            yield rest
