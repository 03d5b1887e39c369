"""The errors that btc-dask raises on purpose. Each message names the thing, the value and a way out."""

import difflib
from collections.abc import Iterable


class BtcDaskError(Exception):
    """The base of them all. The CLI prints the message and exits with 1."""


class OptionError(BtcDaskError, ValueError):
    """The call itself is wrong. The CLI exits with 2."""


class ImageError(BtcDaskError, ValueError):
    """These bytes are no picture or stream that can be used."""


class UnavailableImageError(ImageError):
    """The image cannot be had now, but a later run may get it, so every run tries it again."""


class HostDownError(UnavailableImageError):
    """A web host's answer says nothing about the image, so one that is indexed keeps its row."""


class NoImageError(ImageError):
    """A file whose name does not tell is no image, which is no failure."""


class SourceError(BtcDaskError):
    """The source as a whole is missing, empty or malformed."""


class StorageError(BtcDaskError):
    """Storage kept failing or refusing, which says nothing about the object asked for."""


class ArchivedError(StorageError):
    """The object is in cold storage, such as Glacier, and stays unreadable until it is restored."""


class BadIndexError(BtcDaskError):
    """The path is no index, or the version is damaged, expired or from a newer release."""


class NotPublishedError(BtcDaskError):
    """The job published nothing: it lost a race, the index is held, or too much was lost."""


def choices_hint(wrong: str, known: Iterable[str]) -> str:
    """What follows "unknown X": the nearest known name, then all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(wrong.lower(), names, n=1)
    hint = f'did you mean "{nearest[0]}"? ' if nearest else ""
    return f"{hint}choose from: {', '.join(names) or '(none)'}"
