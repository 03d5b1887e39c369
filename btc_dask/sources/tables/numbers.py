"""Numbers as shops write them: with either decimal mark, grouped thousands, and a currency."""

from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
lazy from babel.numbers import get_currency_precision, get_currency_symbol
lazy from price_parser import Price

_SPACERS = " \u00a0\u202f'\u2019"  # They group thousands under either decimal mark.
_SIGN = "(?:'?[-\u2212])?"  # An export may put an apostrophe first, so that no spreadsheet sees a formula.
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # For decimals, and for thousands.


def _whole(grouping: str) -> str:
    # Longer ones are codes, and a float could not hold them. India groups by hundreds above a thousand.
    lakhs = r"|[1-9]\d?(,\d\d){1,5},\d{3}" * (grouping == ",")
    return rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{grouping}{_SPACERS}]\d{{3}}){{1,4}}{lakhs})"


INTEGER = {mark: f"^{_SIGN}{_whole(grouping)}$" for mark, (_, grouping) in _MARKS.items()}
NUMBER = {
    mark: rf"^{_SIGN}({_whole(grouping)}([{decimal}]\d+)?|[{decimal}]\d+)([eE][+-]?\d{{1,2}})?$"
    for mark, (decimal, grouping) in _MARKS.items()
}
#: Arrow compiles a pattern for each call, which is slow with Unicode's own class of letters.
LETTERS = r"A-Za-z\x{c0}-\x{1fff}"
_SYMBOLS = rf"{LETTERS}$\x{{a2}}-\x{{a5}}\x{{20a0}}-\x{{20cf}}\x{{4e00}}-\x{{ffff}}"
_WORD = rf"(?:[{_SYMBOLS}][{_SYMBOLS}.]{{0,5}})?"
#: A number with a short word on either side, which may be a currency or a unit.
QUANTITY = (
    rf"^(?P<sign>[-+\x{{2212}}]?)(?P<before>{_WORD})\pZ?(?P<amount>-?\.?\d(?:[\d.,{_SPACERS}]*\d)?)"
    rf"(?:[.,][-\x{{2013}}])?\pZ?(?P<after>{_WORD}|%)$"
)
_CODE = r"^([A-Za-z]*-?\d+|\d+[A-Z]+|-?[\d.,]*)$"  # Plain numbers, and TOP123, which is no sum in pa'anga.


@lru_cache(maxsize=4096)
def is_currency(word: str) -> bool:
    spellings = {word, word.rstrip("."), word.upper() if len(word) == 3 else word}
    return any(Price.fromstring(f"1 {one}").currency == one for one in spellings) or word == "元"


def symbol_of(currency: str) -> str:
    """The same for `EUR` and `€`."""
    return get_currency_symbol(currency.upper().rstrip("."), "en")


def has_no_cents(currency: str) -> bool:
    return currency in ("¥", "円", "₩", "₫") or get_currency_precision(currency.upper()) == 0


def narrowed(text: pa.Array) -> pa.Array:
    """With the wide digits and marks of Chinese and Japanese text as plain ones."""
    is_wide = pc.match_substring_regex(text, r"[\x{ff10}-\x{ff19}]")
    return pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text) if pc.any(is_wide).as_py() else text


def split_prices(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell without its currency, and that or null."""
    is_worded = pc.and_not(pc.match_substring_regex(text, QUANTITY), pc.match_substring_regex(text, _CODE))
    is_worded = pc.or_(is_worded, pc.match_substring_regex(text, r"^\d+(USD|EUR|GBP|JPY|CHF|CAD|AUD)$"))
    if not pc.any(is_worded).as_py():
        return text, pa.nulls(len(text), text.type)
    parts = pc.extract_regex(pc.if_else(is_worded, text, None), QUANTITY)
    sign, before, amount, after = parts.flatten()
    words = pc.unique(pa.concat_arrays([before, after])).drop_null().to_pylist()
    known = pa.array([one for one in words if not one or is_currency(one)], text.type)
    is_price = pc.and_(pc.is_in(before, known), pc.is_in(after, known))
    currency = pc.if_else(pc.greater(pc.utf8_length(before), pc.utf8_length(after)), before, after)
    is_price = pc.and_(is_price, pc.not_equal(currency, "")).fill_null(False)
    signed = pc.binary_join_element_wise(sign, amount, pa.scalar("", text.type))
    return pc.if_else(is_price, signed, text), pc.if_else(is_price, currency, None)


def as_numbers(text: Any, mark: str, *, whole: bool = False) -> Any:
    """Null where a cell is none."""
    fits, (decimal, grouping) = (
        pc.match_substring_regex(text, (INTEGER if whole else NUMBER)[mark]),
        _MARKS[mark],
    )
    cells = pc.replace_substring_regex(pc.if_else(fits, text, None), f"[{grouping}{_SPACERS}]", "")
    cells = pc.replace_substring(pc.replace_substring(cells, decimal, "."), "\u2212", "-")
    return cells.cast(pa.int64() if whole else pa.float64())
