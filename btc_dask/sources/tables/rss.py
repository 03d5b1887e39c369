"""The items of an RSS or Atom feed as rows, read as a stream."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import IO, Any

from lxml import etree

from btc_dask.errors import SourceError
from btc_dask.sources.tables.decoding import decoded
from btc_dask.storage.columns import column_name

_ROOTS, _GOOGLE = ("rss", "feed", "RDF"), "://base.google.com/"
_CHUNK_BYTES, _LARGEST_ITEM = 2**16, 2**24
_PROLOG = re.compile(r"<\?.*?\?>|<!--.*?-->", re.DOTALL)


def feed_rows(file: IO[bytes], start: str, encoding: str | None, origin: object) -> Iterator[dict[str, str]]:
    """`start` is the file's first text. Nothing outside the file is read, and no entity is resolved."""
    root = re.search(r"<(?:[\w.-]+:)?([^\W\d][\w.-]*)", _PROLOG.sub("", start))
    if root and root[1] not in _ROOTS:
        raise SourceError(f"{origin} is XML with the root <{root[1]}>; only RSS and Atom feeds can be read")
    safe = {"resolve_entities": False, "load_dtd": False, "no_network": True}
    bare = {"remove_comments": True, "remove_pis": True, "collect_ids": False}
    parser = etree.XMLPullParser(tag=("{*}item", "{*}entry"), encoding=encoding and "utf-8", **safe, **bare)
    chunks = (
        map(str.encode, decoded(file, encoding)) if encoding else iter(partial(file.read, _CHUNK_BYTES), b"")
    )
    pending = 0
    try:
        for chunk in chain([next(chunks, b"").lstrip()], chunks):  # PHP often prints an empty line first.
            parser.feed(chunk)
            for problem in parser.feed_error_log.filter_from_fatals():  # It would go on as if in a new file.
                raise SourceError(f"{origin} is no well-formed XML: {problem.message}, line {problem.line}")
            if (pending := pending + len(chunk)) > _LARGEST_ITEM:
                raise SourceError(f"{origin} has no whole item within the limit of {_LARGEST_ITEM:,} bytes")
            for _, item in parser.read_events():
                parent = item.getparent()
                if parent is not None and etree.QName(parent).localname in ("channel", *_ROOTS):
                    if item.getroottree().docinfo.doctype:
                        _check_entities(item, origin)
                    yield _fields(item)
                    pending = 0
                    item.clear()
                    del parent[: parent.index(item)]
        parser.close()
    except etree.XMLSyntaxError as error:
        advice = "; name its encoding with --encoding" * ("encoding" in error.msg.lower())
        raise SourceError(f"{origin} is no well-formed XML: {error.msg}{advice}") from None


def _check_entities(item: Any, origin: object) -> None:
    """One that is left unresolved would cut its text short, and an attribute would resolve it unasked."""
    declared = item.getroottree().docinfo.internalDTD
    for entity in [*(declared.iterentities() if declared else ()), *item.iter(etree.Entity)]:
        raise SourceError(f'{origin} has the XML entity "{entity.name}", and none is resolved; write it out')


def _fields(item: Any) -> dict[str, str]:
    """A repeated element has a line for each. Google's own outranks RSS's or Atom's of the same name."""
    general: dict[str, str] = {}
    googles: dict[str, str] = {}
    for child in item:
        name, is_googles = _name(child.tag)
        text, fields = _text(child) if len(child) else child.text, googles if is_googles else general
        if text := text or child.get("href") or child.get("url"):
            fields[name] = f"{fields[name].rstrip()}\n{text.lstrip()}" if name in fields else text
        elif name not in general:
            general[name] = ""
    return general | googles


def _text(element: Any) -> str:
    """Parts are set apart as in Google's text feeds, such as `US:Ground:4.95 USD`."""
    separator = ":" if _GOOGLE in element[0].tag else " "
    return separator.join(filter(None, map(str.strip, element.itertext())))


@lru_cache(maxsize=4096)
def _name(tag: str) -> tuple[str, bool]:
    return column_name(tag.rpartition("}")[2]), _GOOGLE in tag
