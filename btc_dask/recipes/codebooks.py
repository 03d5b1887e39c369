"""A recipe's codebooks."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from btc_dask.kernels.vq import Vectors


@dataclass(frozen=True, eq=False)
class Codebooks:
    """`(words, dimensions)` bytes for each part that has one: colours, or bitmaps of 0 and 255."""

    parts: dict[str, Vectors]
    #: How many images were sampled to train them.
    trained_on: int = 0

    @cached_property
    def digest(self) -> str:
        content = (f"{name}{book.shape}".encode() + book.tobytes() for name, book in self.parts.items())
        return hashlib.sha256(b"".join(content)).hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Codebooks) and self.digest == other.digest
