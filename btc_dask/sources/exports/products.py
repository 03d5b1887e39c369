"""Whole products from their rows: which row speaks for a photo, and where its empty cells come from.

Only the rows' content decides, and never their order, which changes from one export to the next.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from btc_dask.sources.entries import entries
from btc_dask.sources.exports.platforms import spelled
from btc_dask.sources.exports.rows import (
    IN_GALLERY,
    IS_HEAD,
    KEY,
    PHOTOS,
    PRODUCT,
    PRODUCT_COLUMN,
    VARIANTS_COLUMN,
    VIEW,
)
from btc_dask.sources.kinds import Kind
from btc_dask.sources.tables.batches import OPEN_IN_FEED, OPEN_IN_TABLE
from btc_dask.sources.tables.numbers import as_numbers, split_prices
from btc_dask.sources.tables.photos import ROLE
from btc_dask.storage.columns import metadata_of

Rows = NDArray[np.int64]

#: Cells of one variant's offer, which never pass to another that has a price; and those of one photo.
_OFFER = re.compile(
    r"^variant|price|sku$|barcode|gtin|mpn|cost|stock|inventory|qty|quantity|^option\d+_value"
)
_CAPTION = re.compile(r"image_(position|alt_text)")
_PRICES = ("variant_price", "price", "regular_price")
_STOCKS = ("availability", "in_stock?", "is_in_stock", "variant_inventory_qty", "inventory_quantity")
_SOLD_OUT = r"(?i)^(0([.,]0*)?|'?-[\d.,]+|false|out.of.stock|sold.out)$"
_FIRST = [PRODUCT_COLUMN, "title", "name", *_PRICES]
_MARKS = OPEN_IN_TABLE, OPEN_IN_FEED


def by_preference(rows: pa.Table, first: Mapping[str, Any], then: Mapping[str, Any]) -> Rows:
    """The order of the rows: by the keys that come `first`, in stock and cheap, `then`, and by any cell."""
    sold_out = pc.match_substring_regex(_cells(rows, _STOCKS), _SOLD_OUT).fill_null(False)
    distinct = pc.dictionary_encode(_cells(rows, _PRICES))
    amounts, currencies = split_prices(distinct.dictionary)
    whole = as_numbers(
        pc.if_else(currencies.is_valid(), amounts, None), "comma", whole=True
    )  # As in 1.200 €.
    prices = pc.coalesce(whole, as_numbers(amounts, "point"), as_numbers(amounts, "comma")).take(
        distinct.indices
    )
    cells = {name: rows[name] for name in sorted(metadata_of(rows.schema)) if _is_sortable(rows[name])}
    offer = {"_unpriced": prices.is_null(), "_sold_out": sold_out, "_price": prices}
    keys = pa.table({**first, **offer, **then, **cells}).combine_chunks()
    return (
        pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy().astype(np.int64)
    )


def _is_sortable(column: pa.ChunkedArray) -> bool:
    kinds = pa.types.is_string, pa.types.is_large_string, pa.types.is_primitive, pa.types.is_decimal128
    return column.null_count < len(column) and any(is_kind(column.type) for is_kind in kinds)


def _cells(rows: pa.Table, names: tuple[str, ...]) -> pa.Array:
    """As text, from the first of these columns that it has."""
    own = {spelled(name): name for name in rows.column_names}
    found = (rows[own[one]] for one in names if one in own and not pa.types.is_nested(rows[own[one]].type))
    return next(found, pa.chunked_array([pa.nulls(len(rows))])).cast(pa.string()).combine_chunks()


def _flags(column: Any) -> NDArray[np.bool_]:
    return np.asarray(column.fill_null(False), bool)


def run_starts(*columns: Any) -> NDArray[np.bool_]:
    """Where a row differs from the one before it."""
    changes = (_flags(pc.not_equal(one[1:], one[:-1])) for one in columns)
    return np.append(True, np.any(list(changes), axis=0))[: len(columns[0])]


def mentions_in(rows: pa.Table) -> tuple[pa.Table, Rows]:
    """Every mention of a photo, and its row."""
    lists = rows[PHOTOS].combine_chunks()
    return pa.Table.from_struct_array(lists.flatten()), pc.list_parent_indices(lists).to_numpy()


@dataclass(frozen=True)
class Products:
    rows: pa.Table
    #: For each row: its place in the order of preference, and the rows of its product's best offer and of its
    #: own cells. The last is -1 if there is none.
    ranks: Rows
    offers: Rows
    heads: Rows
    #: Whether it is of the default store view, or of the first if there is none.
    is_default: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        rows = rows.combine_chunks()
        views = pc.replace_substring_regex(rows[VIEW], r"(?i)^(default|admin)$", "\1").fill_null("")
        is_variant = pc.invert(rows[IS_HEAD])
        order = by_preference(
            rows, {PRODUCT: rows[PRODUCT], VIEW: views}, {IS_HEAD: is_variant, KEY: rows[KEY]}
        )
        ranks, starts = order.argsort(), run_starts(rows[PRODUCT].take(order))
        numbers = (starts.cumsum() - 1)[ranks]
        offers = order[starts][numbers]
        is_default = _flags(pc.equal(views, views.take(offers)))
        candidates = order[(is_default & ~_flags(is_variant))[order]]
        found, firsts = np.unique(numbers[candidates], return_index=True)
        heads = np.full(starts.sum(), -1)
        heads[found] = candidates[firsts]
        return cls(rows, ranks, offers, heads[numbers], is_default)

    def entries(self) -> pa.Table:
        """One for each photo of each product."""
        photos, rows = mentions_in(self.rows)
        chosen, cells = self.cells_for(photos["_file"], rows, photos[ROLE].to_numpy())
        fields = dict(zip(photos.column_names, photos.take(chosen).columns, strict=True))
        marks = {name: cells.pop(name) for name in (OPEN_IN_TABLE,) if name in cells}
        listed = entries(fields | {"id": fields["_file"], "_kind": Kind.FILE}, cells)
        return pa.table({**dict(zip(listed.column_names, listed.columns, strict=True)), **marks})

    def cells_for(self, keys: Any, rows: Rows, roles: Rows) -> tuple[Rows, dict[str, Any]]:
        """Of the mentions of each key within a product, the one that speaks for it, and its cells."""
        codes = pc.dictionary_encode(pa.chunked_array(keys).combine_chunks()).indices.to_numpy()
        groups = self.offers[rows] * len(codes) + codes
        order = np.lexsort(
            (self.ranks[rows], self.heads[rows] != rows, roles, ~self.is_default[rows], groups)
        )
        firsts = np.unique(groups[order], return_index=True)[1]
        chosen, captions = order[firsts], rows[order[np.append(firsts, len(order))[1:] - 1]]
        named = rows[chosen]
        at = np.where(roles[chosen] >= IN_GALLERY, self.offers[named], named)
        own = pa.array(at, mask=~self.is_default[at])
        has_price = _flags(_cells(self.rows, _PRICES).take(own).is_valid())
        offers, heads = (
            pa.array(self.offers[at], mask=has_price),
            pa.array(self.heads[at], mask=self.heads[at] < 0),
        )
        cells = {PRODUCT_COLUMN: self.rows[PRODUCT].take(at), VARIANTS_COLUMN: self._variants(at)}
        for name in metadata_of(self.rows.schema):
            column, other = self.rows[name], offers if _OFFER.search(spelled(name)) else heads
            filled = pc.if_else(column.is_valid().take(own).fill_null(False), own, other)
            # A variant's photo is described where the gallery lists it.
            cells[name] = column.take(captions if _CAPTION.fullmatch(spelled(name)) else filled)
        cells |= {name: self.rows[name].take(named) for name in _MARKS if name in self.rows.column_names}
        return chosen, {name: cells[name] for name in sorted(cells, key=_place)}

    def _variants(self, at: Rows) -> pa.ChunkedArray:
        """The keys of all the variants of these rows' products, of which most speak for no photo."""
        keys = pa.table({"offer": self.offers, KEY: self.rows[KEY]})
        keys = keys.filter(pc.not_equal(self.rows[KEY], self.rows[PRODUCT]))
        lists = keys.group_by(["offer", KEY], use_threads=False).aggregate([]).sort_by(KEY)
        lists = lists.group_by("offer", use_threads=False).aggregate([(KEY, "list")])
        return pc.binary_join(lists[f"{KEY}_list"], ", ").take(pc.index_in(self.offers[at], lists["offer"]))


def _place(name: str) -> tuple[int, str]:
    """A feed in XML has no order of its own."""
    return (*_FIRST, spelled(name)).index(spelled(name)), name
