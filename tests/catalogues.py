"""Random catalogues as stored indexes, and brute force over them in pandas."""

import operator
import shutil
import tempfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import strategies as st

from tests import oracles
from tests.samples import SMALL_BINS
from tests.synthetic import publish_rows

COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
VALUES = {
    "kind": ["bag", "Bag", "hat", "flip flop"],
    "price": [0.5, 9.99, 20.0],
    "stock": [-1, 0, 7],
    "new": [True, False],
}


def stored_table(table, template, folder, chunk_rows=2):
    """An index of identical rows, whose items keep their Arrow types."""
    path = shutil.copytree(template, tempfile.mkdtemp(dir=folder), dirs_exist_ok=True)
    parts = (table[at : at + chunk_rows] for at in range(0, len(table), chunk_rows))
    chunks = ((np.zeros((len(part), SMALL_BINS), np.uint8), part) for part in parts)
    return publish_rows(path, chunks, len(table), chunk_rows)


@dataclass
class Catalogue:
    rows: np.ndarray
    items: pd.DataFrame
    chunk_rows: int
    has_products: bool = False

    def stored(self, template, folder):
        path = shutil.copytree(template, tempfile.mkdtemp(dir=folder), dirs_exist_ok=True)
        table, size = pa.Table.from_pandas(self.items).replace_schema_metadata(), self.chunk_rows
        table = table.cast(
            pa.schema(
                (one.name, pa.string() if one.type == pa.large_string() else one.type) for one in table.schema
            )
        )
        chunks = ((self.rows[at : at + size], table[at : at + size]) for at in range(0, len(table), size))
        self.index = publish_rows(
            path, chunks, len(table), size, **{"product_column": "sku"} if self.has_products else {}
        )
        return self.index

    @property
    def owners(self):
        return self.items["sku"].fillna(self.items["id"]) if self.has_products else self.items["id"]

    def matching(self, where):
        met = np.ones(len(self.items), bool)
        for name, sign, value in where:
            column = self.items[name]
            found = (
                COMPARE[sign](column, value) if sign in COMPARE else column.isin(value) ^ (sign == "not in")
            )
            met &= found.fillna(False).to_numpy(bool) & (column.notna().to_numpy() | (sign == "not in"))
        return met

    def best(self, query, allowed, top, weights=None):
        """A row's nearest allowed rows, and their distances. Sums of whole numbers are exact."""
        distances = (
            oracles.distances(self.rows[query], self.rows, self.index.parts, weights or {}, "l2") / 255
        )
        owners, order = self.owners, np.argsort(distances, kind="stable")
        order = order[(allowed & (owners != owners[query]).to_numpy(bool))[order]]
        order = order[~owners[order].duplicated().to_numpy()][:top]
        return order, distances[order]


@st.composite
def catalogues(draw, bins):
    """Rows repeat, so that ties are common, and any cell may be empty."""
    random, count = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(1, 40))
    rows = random.integers(0, 256, (count // 2 + 1, bins), np.uint8)[
        random.integers(count // 2 + 1, size=count)
    ]
    choices = VALUES | {"sku": [f"p{number}" for number in range(count // 3 + 1)]}
    kinds = {"kind": "string", "sku": "string", "price": "Float64", "stock": "Int64", "new": "boolean"}
    columns = {
        name: pd.array([*values, None], kinds[name])[random.integers(len(values) + 1, size=count)]
        for name, values in choices.items()
    }
    items = pd.DataFrame({"id": [f"{row:03d}" for row in range(count)], **columns})
    return Catalogue(rows, items, draw(st.integers(count // 6 + 1, count)), draw(st.booleans()))


@st.composite
def filters(draw):
    where = []
    for name in draw(st.lists(st.sampled_from(list(VALUES)), max_size=2)):
        sign, value = draw(st.sampled_from([*COMPARE, "in", "not in"])), st.sampled_from(VALUES[name])
        where.append((name, sign, draw(value if sign in COMPARE else st.lists(value, max_size=12))))
    return where
