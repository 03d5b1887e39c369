"""The photos that a table's rows name: in several columns, several to a cell, and spelled in many ways."""

import ast
import hashlib
import json
import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.sources.kinds import IMAGE_SUFFIX
from btc_dask.sources.source import FORBIDDEN, Source
from btc_dask.storage.columns import as_text
from btc_dask.storage.redaction import redact, redact_image_url, unsigned
from btc_dask.storage.urls import is_web_url

#: Of a mention of a photo: its row in the batch, and a rank by its column and by being a list's first.
ROW, ROLE = "_row", "_role"

_SUFFIX = rf"\.(?i:{IMAGE_SUFFIX})"
#: A URL may hold a comma, so a list is cut only where a URL starts, or where a file's name has ended.
_CUTS = (
    (r"\\,", "\1"),  # As WooCommerce escapes one.
    (r"\s*[,;|\s]\s*((?i:[a-z][a-z0-9]*:)?//)", "\n\\1"),
    (rf"(?m)({_SUFFIX}(?:\?[^\s,;|]*)?)\s*[,;|]+(?:\s+|$)", "\\1\n"),
    (r"\s*\n\s*", "\n"),
)
_NO_PHOTO = ["", "-", "n/a", "#n/a", "nan", "none", "null", "no_selection"]  # The last is Magento's.
_WITHOUT_SCHEME = re.compile(r"//[^/\\]+[.:][^/\\]+/")


def mentions(table: pa.Table, columns: Sequence[str]) -> pa.Table:
    """A `_file` as it is written, with its `ROW` and `ROLE`, in that order. A row names a photo once."""
    found = [pa.schema({"_file": pa.string(), ROW: pa.int64(), ROLE: pa.int64()}).empty_table()]
    for role, name in enumerate(columns):
        if name in table.column_names:
            lists = _lists(table[name].combine_chunks(), name)
            files, rows = pc.list_flatten(lists), pc.list_parent_indices(lists).to_numpy()
            some = pa.table(
                [files, rows, 2 * role + (np.diff(rows, prepend=-1) == 0)], schema=found[0].schema
            )
            found.append(
                some.filter(
                    pc.and_not(files.is_valid(), pc.is_in(pc.ascii_lower(files), pa.array(_NO_PHOTO)))
                )
            )
    every = pa.concat_tables(found).sort_by(ROW)
    if not pc.any(pc.equal(every[ROW][1:], every[ROW][:-1])).as_py():
        return every
    numbered = every.append_column("at", [np.arange(len(every))])
    firsts = numbered.group_by([ROW, "_file"], use_threads=False).aggregate([("at", "min")])["at_min"]
    return every.take(np.sort(firsts))


def _lists(cells: pa.Array, name: str) -> pa.Array:
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        as_text(cells.flatten(), name)  # Refuses what is no text.
        return cells.cast(pa.list_(pa.string()))
    text = as_text(cells, name)
    if not pc.any(pc.match_substring_regex(text, r"[,;|\s\[]")).as_py():
        return pc.split_pattern(text, "\n")
    if pc.any(pc.starts_with(text, "[")).as_py():
        text = pa.array([one and _from_json(one) for one in text.to_pylist()], pa.string())
    for pattern, replacement in _CUTS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    is_url = pc.match_substring_regex(text, r"^(?i:https?:)?//")
    text = pc.if_else(is_url, text, pc.replace_substring_regex(text, rf"({_SUFFIX})\s*[,;|]+", "\\1\n"))
    return pc.split_pattern(pc.replace_substring(text, "\1", ","), "\n")


def _from_json(cell: str) -> str:
    """A list as JSON writes it, or as pandas does."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError):
        if cell[0] == "[":
            return "\n".join(filter(None, (ast.literal_eval if cell[1:2] == "'" else json.loads)(cell)))
    return cell


def tidied(paths: Sequence[str], folder: str, source: Source) -> list[str]:
    """URLs, and paths from the source's root. The table lies in that `folder` below it."""
    root, on_web = source.root, source.root.is_web
    has_root = bool(source.options.image_root) and (on_web or root.is_local)
    scheme = "http:" if source.location.is_web and source.location.path.lower()[4] == ":" else "https:"
    below = f"{(urlsplit(root.path).path if on_web else root.path).rstrip('/')}/"

    def is_absolute(path: str) -> bool:
        """A shop writes /a.jpg for a file in its own folder of images."""
        return path.startswith(below) or (not on_web and source.may_name(path) and os.path.lexists(path))

    def tidy(path: str) -> str:
        if "://" in path.partition("?")[0] and not path.startswith("//"):
            return path
        if _WITHOUT_SCHEME.match(path):
            return path if on_web else scheme + path
        path, mark, query = path.partition("?") if on_web else (path, "", "")
        path = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
        if has_root and path[0] == "/" and not is_absolute(path):
            path = path.lstrip("/")
        return path + mark + query

    return list(map(tidy, paths))


def places(paths: Sequence[str], cells: Sequence[str | None], source: Source) -> dict[str, pa.Array]:
    """The fields of an entry that its path and any fingerprint's cell decide."""
    on_web = source.root.is_web
    shown = [redact_image_url(path) if on_web or "://" in path else path for path in paths]
    stamps = [
        digest(cell) if cell and ("@" in cell or "=" in cell) and redact(cell) != cell else cell
        for cell in cells
    ]
    # Only its server can say whether the image behind such a URL has changed.
    unstamped = [not stamp and is_web_url(path) for stamp, path in zip(stamps, paths, strict=True)]
    texts = {
        "_file": shown,
        "_fingerprint": [
            digest(unsigned(path)) if is_web else stamp
            for stamp, path, is_web in zip(stamps, paths, unstamped, strict=True)
        ],
        "_validators": ["" if is_web else None for is_web in unstamped],
        "_reason": [None if source.may_name(path) else FORBIDDEN for path in shown],
    }
    secrets = [
        source.seal.close(path) if path != public else None for path, public in zip(paths, shown, strict=True)
    ]
    return {name: pa.array(one, pa.string()) for name, one in texts.items()} | {
        "_secret": pa.array(secrets, pa.binary())
    }


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
