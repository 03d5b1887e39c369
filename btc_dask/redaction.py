"""URLs without their credentials. The less is known about a text, the less may be taken from it."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_SIGNED = r"x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|signature|sig"
_TOKENS = rf"{_SIGNED}|expires|policy|key-pair-id|[\w-]*(?:signature|token|secret|password|api[_-]?key)"
_SUSPECT = rf"{_TOKENS}|[\w-]*(?:key|auth|cred|pass|token|secret|sig)[\w-]*"


def _parameter(names: str) -> str:
    return rf"(?i)([?&](?:{names}))=[^&\s'\"]*"


def _without(names: str, text: str) -> str:
    return re.sub(_parameter(names), r"\1=", re.sub(r"://[^/?#\n]*@", "://", text))


def redact(text: str) -> str:
    """For a message, or the URL of a source or a feed: anything that might be a secret goes."""
    return _without(_SUSPECT, text)


def redact_image_url(url: str) -> str:
    """The URL may be an item's id, so a parameter such as `key`, which may name the image, stays."""
    return _without(_TOKENS, url)


def redact_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """For metadata, which is the user's own text: only passwords and storage signatures go."""
    if not pc.any(pc.match_substring(column, "://")).as_py():
        return column
    column = pc.replace_substring_regex(column, r"://[^/?#\s:]*:[^/?#\s]*@", "://")
    return pc.replace_substring_regex(column, _parameter(_SIGNED), r"\1=")
