"""A row of features is a list of named parts. Free of NumPy, so that `--help` can list the recipes."""

from dataclasses import dataclass
from itertools import accumulate

DISTANCES = ("canberra", "l1", "l2", "chi2")


@dataclass(frozen=True)
class Part:
    name: str
    #: Its bins, of one byte each.
    width: int
    #: That of a row's first part is the index's distance. Choosing another replaces it wherever it stands.
    distance: str = "l2"
    #: Whether a byte is 255 times the feature's square root, or 255 times the feature.
    companded: bool = False


Parts = tuple[Part, ...]


def columns_of(parts: Parts) -> dict[str, slice]:
    """Where each part lies in a stored row."""
    stops = accumulate(part.width for part in parts)
    return {part.name: slice(stop - part.width, stop) for part, stop in zip(parts, stops, strict=True)}
