"""What work gives back: frozen dataclasses, from each task to its stage and from a job to its caller."""

import dataclasses
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any


@dataclasses.dataclass(frozen=True)
class Result:
    """`report.items` and `report["items"]` are the same, and `dict(report)` is the JSON."""

    def keys(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self)]

    def __getitem__(self, name: str) -> Any:
        if name not in self.keys():
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())


def summed(parts: Sequence[Any], **given: Any) -> Any:
    """Field by field and key by key, but for the fields that are `given`. Lists are joined.

    Of flags and texts the lowest that is set stays, so the order of the parts does not matter.
    """
    kind = type(parts[0])
    if dataclasses.is_dataclass(kind):
        names = {field.name for field in dataclasses.fields(kind)} - given.keys()
        return kind(**{name: summed([getattr(one, name) for one in parts]) for name in names}, **given)
    if kind is dict:
        keys = dict.fromkeys(key for one in parts for key in one)
        return {key: summed([one[key] for one in parts if key in one]) for key in keys}
    if kind in (bool, str):
        return min(filter(None, parts), default=parts[0])
    return reduce(operator.iadd, parts, kind())
