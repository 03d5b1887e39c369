"""JSON objects as rows of text."""

import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from btc_dask.errors import SourceError
from btc_dask.storage.columns import column_name

_JSON = json.JSONDecoder(parse_float=Decimal, strict=False)


def json_rows(lines: Iterable[str], origin: object) -> Iterator[dict[str, str | None]]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield json_cells(line)
        except ValueError as error:
            raise SourceError(f"{origin}, line {number}: not one JSON object a line ({error})") from None


def json_cells(text: str) -> dict[str, str | None]:
    """A JSON object's fields as text, or a `ValueError`. Numbers keep every digit."""
    try:
        fields = _JSON.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(fields, dict):
        raise ValueError("it is no object")
    return {column_name(name): _json_cell(value) for name, value in fields.items()}


def _json_cell(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, default=float, ensure_ascii=False)
    # Half of an escaped emoji is valid JSON, and invalid UTF-8.
    return None if value is None else str(value).encode(errors="replace").decode()
