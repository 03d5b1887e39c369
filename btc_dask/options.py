"""Options are declared once, as dataclass fields; the CLI and the Python API both follow from them."""

import dataclasses
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from btc_dask.errors import OptionError, choices_hint

_ACCEPTED: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    dict: (Mapping, "name=value pairs"),
}


@dataclass(frozen=True)
class Option:
    """A keyword of the Python API, which is also the CLI's `--flag`."""

    name: str
    kind: type
    help: str
    default: Any = None
    choices: tuple[Any, ...] = ()
    low: float | None = None
    high: float | None = None
    metavar: str | None = None
    #: The flag may be repeated, and the keyword takes one value or a list. Either gives a tuple.
    repeatable: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def check(self, value: Any) -> Any:
        """The value as a plain `kind` or a tuple of them, or an error that says what is wrong with it."""
        if not self.repeatable:
            return self._checked(value)
        is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        return tuple(map(self._checked, value if is_list else [value]))

    def _checked(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if self.kind is dict and isinstance(value, str):
            value = self._pairs(value)
        accepted, noun = _ACCEPTED[self.kind]
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            raise OptionError(f"{self.flag} must be {noun}, not {value!r}")
        value = self.kind(value)
        if self.choices and (value != "" or self.default is not None):  # Empty text clears a stored one.
            value = value.lower() if self.kind is str else value
            if value not in self.choices:
                hint = choices_hint(str(value), map(str, self.choices))
                raise OptionError(f"{self.flag} cannot be {value}; {hint}")
        if self.low is not None and not value >= self.low:
            raise OptionError(f"{self.flag} must be at least {self.low:,}, not {value}")
        if self.high is not None and not value <= self.high:
            raise OptionError(f"{self.flag} must be at most {self.high:,}, not {value}")
        return value

    def _pairs(self, text: str) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for pair in text.rstrip(", ").split(","):
            name, _, value = (piece.strip() for piece in pair.rpartition("="))
            if not name or not value:
                raise OptionError(f'{self.flag} takes {self.metavar}, not "{text}"')
            for earlier in pairs:
                if earlier.lower() == name.lower():
                    raise OptionError(f'{self.flag} names "{name}" twice, as {pairs[earlier]} and {value}')
            pairs[name] = value
        return pairs


def option(default: Any, help: str, *, kind: type | None = None, **rules: Any) -> Any:
    """A dataclass field that is an `Option`. With no default and no `kind`, it is text."""
    declaration = {
        "kind": kind or (str if default is None else type(default)),
        "help": help,
        "default": default,
        **rules,
    }
    return dataclasses.field(default=default, metadata={"option": declaration})


def options_of(declarer: Any) -> dict[str, Option]:
    """The options that a dataclass declares, by name."""
    return {
        field.name: Option(field.name, **field.metadata["option"])
        for field in dataclasses.fields(declarer)
        if "option" in field.metadata
    }


def checked(given: Mapping[str, Any], known: Iterable[Option]) -> dict[str, Any]:
    """Validate keyword arguments. `None` means not given, and is dropped."""
    by_name = {option.name: option for option in known}
    for name in given.keys() - by_name.keys():
        raise OptionError(f'unknown option "{name}"; {choices_hint(name, by_name)}')
    return {name: by_name[name].check(value) for name, value in given.items() if value is not None}


def parse[T](declarer: type[T], given: Mapping[str, Any]) -> T:
    """An instance of a dataclass of options, from keyword arguments."""
    return declarer(**checked(given, options_of(declarer).values()))


def own(declarer: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the keyword arguments that a dataclass declares."""
    return {name: given[name] for name in options_of(declarer) if name in given}
