"""URLs without their credentials. The less is known about a text, the less may be taken from it."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
lazy from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_SIGNED = r"x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|signature|sig"
_TOKENS = rf"{_SIGNED}|expires|policy|key-pair-id|[\w-]*(?:signature|token|secret|password|api[_-]?key)"
_SUSPECT = rf"{_TOKENS}|[\w-]*(?:key|auth|cred|pass|token|secret|sig)[\w-]*"
# Azure puts a container before the @. On the web, the name there is often a token.
_USER = re.compile(r"(?<!abfs)(?<!abfss)(?<!az)(?<!wasb)(?<!wasbs)://[^/?#\n]*@")
_LOGIN = re.compile(r"\b((?:s?ftp|ssh|smb|hdfs|webhdfs)://[^/?#\n:@]*)(?::[^/?#\n]*)?@")


def _parameter(names: str) -> str:
    """Also as HTML and JSON escape an ampersand."""
    return rf"(?i)((?:[?&]|&amp;|\\u0026)(?:{names}))=[^&\s'\"\\]*"


def _without(names: str, text: str) -> str:
    return re.sub(_parameter(names), r"\1=", text)


def redact(text: str) -> str:
    """For a message, or the URL of a source or a feed: anything that might be a secret goes.

    The name to log in under stays, since the source could not be reached again without it.
    """
    pieces = _LOGIN.split(text)
    kept = (f"{piece}@" if at % 2 else _USER.sub("://", piece) for at, piece in enumerate(pieces))
    return _without(_SUSPECT, "".join(kept))


def redact_image_url(url: str) -> str:
    """The URL may be an item's id, so a parameter such as `key`, which may name the image, stays."""
    return _without(_TOKENS, _USER.sub("://", f":{url}")[1:])  # It may start at its two slashes.


def unsigned(url: str) -> str:
    """Without what storage signs it with, which changes every night and never names the image."""
    return _without(rf"{_SIGNED}|expires|policy|key-pair-id", url)


def redact_ids(ids: Any) -> Any:
    """So that an id which is an image's URL equals that URL as it is stored."""
    if not _holds_urls(ids):
        return ids
    return pa.array(
        [(one and "://" in one and redact_image_url(one)) or one for one in ids.to_pylist()], ids.type
    )


def _holds_urls(text: Any) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r":\\?/\\?/|\?[\w-]+=")).as_py())


def redact_cells(column: Any) -> Any:
    """For metadata, which is the user's own text: only passwords and storage signatures go, at any depth."""
    kind = column.type
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(map(redact_cells, column.chunks), kind)
    if kind in (pa.string(), pa.large_string()):
        if not _holds_urls(column):
            return column
        column = pc.replace_substring_regex(column, r"://[^/?#\s:]*:[^/?#\s]*@", "://")
        return pc.replace_substring_regex(column, _parameter(_SIGNED), r"\1=")
    if kind == pa.string_view():
        return redact_cells(column.cast(pa.large_string())).cast(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, redact_cells(column.storage))
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(
            column.indices, redact_cells(column.dictionary), ordered=kind.ordered
        )
    if pa.types.is_struct(kind):
        fields = [redact_cells(column.field(at)) for at in range(kind.num_fields)]
        return (
            pa.StructArray.from_arrays(fields, fields=list(kind), mask=column.is_null()) if fields else column
        )
    if pa.types.is_nested(kind):  # A list or a map: the same offsets, into other values.
        column = pa.concat_arrays([column])
        buffers = column.buffers()[: kind.num_buffers]
        return pa.Array.from_buffers(kind, len(column), buffers, children=[redact_cells(column.values)])
    return column


@dataclass(frozen=True)
class Seal:
    """Lets a signed URL pass through a run's scratch files. The key is only ever in memory."""

    key: bytes = field(default_factory=partial(os.urandom, 32), repr=False)

    def close(self, url: str) -> bytes:
        nonce = os.urandom(12)
        return nonce + _cipher(self.key).encrypt(nonce, url.encode(), None)

    def open(self, sealed: bytes) -> str:
        return _cipher(self.key).decrypt(sealed[:12], sealed[12:], None).decode()


@lru_cache(maxsize=1)
def _cipher(key: bytes) -> Any:
    return AESGCM(key)
