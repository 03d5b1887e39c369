"""Filters as users write them, read into plain data. Nothing in one is ever evaluated."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from btc_dask.errors import OptionError
from btc_dask.storage.columns import find_column

OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")

_SPELLINGS = {"=": "==", "<>": "!="}
_OPERATOR = r"\s*(==|!=|<>|<=|>=|=(?![<>])|<|>|(?<=\s)(?:not\s+)?in(?=[\s(\[]))\s*"
_QUOTED = r""""[^"]*"|'[^']*'"""
_EXAMPLE = 'such as "colour=Black", "price<50" or "type in Heels,Flats"'


class Condition(NamedTuple):
    column: str
    operator: str
    #: One, unless the operator is `in` or `not in`.
    values: tuple[Any, ...]


#: A row matches if it meets all the conditions of any one alternative. With none, every row does.
Filter = tuple[tuple[Condition, ...], ...]
Where = str | Sequence[Any] | None


def parse_filter(where: Where, columns: Sequence[str], flag: str = "--where") -> Filter:
    """From text, a `(column, operator, value)`, a list of those, or a list of such lists."""
    if where is None:
        return ()
    given = [where] if _is_condition(where) or not isinstance(where, list | tuple) else where
    are_lists = [isinstance(one, list | tuple) and not _is_condition(one) for one in given]
    if any(are_lists) and not all(are_lists):
        raise OptionError(f"{flag} takes conditions, or lists of conditions, but not both: {where!r}")
    alternatives = given if all(are_lists) else [given]
    return tuple(tuple(_condition(one, columns, flag) for one in conditions) for conditions in alternatives)


def columns_of(*filters: Filter) -> list[str]:
    return list(dict.fromkeys(one.column for where in filters for conditions in where for one in conditions))


def _is_condition(given: object) -> bool:
    if isinstance(given, list | tuple) and len(given) == 3 and all(isinstance(one, str) for one in given[:2]):
        return not re.search(_OPERATOR, given[0]) or _spelled(given[1]) in OPERATORS
    return isinstance(given, str)


def _spelled(operator: str) -> str:
    return _SPELLINGS.get(operator, " ".join(operator.lower().split()))


def _condition(given: Any, columns: Sequence[str], flag: str) -> Condition:
    if not _is_condition(given):
        raise OptionError(f"{flag} takes (column, operator, value) or text {_EXAMPLE}, not {given!r}")
    column, operator, value = _from_text(given, columns, flag) if isinstance(given, str) else given
    if (operator := _spelled(operator)) not in OPERATORS:
        raise OptionError(f'{flag} has no operator "{operator}"; choose from: {", ".join(OPERATORS)}')
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_list != operator.endswith("in"):
        raise OptionError(f'"{operator}" takes {"one value" if is_list else "a list"}, not {value!r}')
    return Condition(find_column(column, columns), operator, tuple(value) if is_list else (value,))


def _from_text(text: str, columns: Sequence[str], flag: str) -> tuple[str, str, Any]:
    # Known names first, so that a column may be called "made in".
    known = "|".join(map(re.escape, sorted(columns, key=len, reverse=True)))
    match = re.fullmatch(rf"\s*({known}|{_QUOTED}|.+?){_OPERATOR}(.*?)\s*", text, re.IGNORECASE | re.DOTALL)
    if not match or not match[3]:
        raise OptionError(f'{flag} "{text}" is no condition; write one {_EXAMPLE}')
    column, operator, value = match.groups()
    joined = rf"(\s(and|or)\s|[&|,;])\s*({known}){_OPERATOR}"
    if re.search(joined, re.sub(_QUOTED, "", value), re.IGNORECASE):
        raise OptionError(f'"{text}" holds several conditions; give each its own {flag}, or use "in"')
    if not _spelled(operator).endswith("in"):
        return _unquoted(column), operator, _unquoted(value)
    listed = value[1:-1] if value[0] + value[-1] in ("()", "[]") else value
    values = re.findall(rf"\s*({_QUOTED}|[^,\s][^,]*?)\s*(?:,|$)", listed)
    return _unquoted(column), operator, list(map(_unquoted, values))


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text
