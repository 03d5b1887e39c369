"""Results keep their columns' types."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import dask.config
import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from btc_dask.cli.commands import cli
from tests.catalogues import stored_table

WIDTHS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
BIG = 2**53 + 1  # No float holds it.
TABLE = pa.table(
    {
        "id": list("abcde"),
        **{kind: pa.array([0, np.iinfo(kind).max, 1, None, 2], kind) for kind in WIDTHS},
        "sizes": [[], [BIG, None], [1], None, [2]],
        "box": [{"w": 0}, {"w": BIG}, {"w": None}, None, {"w": 2}],
        "stock": pa.array([[], [("x", BIG), ("y", None)], [], None, []], pa.map_(pa.string(), pa.int64())),
    }
)


@pytest.fixture(scope="module")
def index(template, tmp_path_factory):
    return stored_table(TABLE, template, tmp_path_factory.mktemp("frames"))


def as_json(rows):
    """As text, since 1.0 == 1."""
    return json.dumps([{name: row[name] for name in TABLE.column_names} for row in rows], default=list)


def test_frames_keep_integers_beside_empty_cells(index):
    for frame, expected in ((index.search(ids="a"), TABLE[1:]), (index.items.compute(), TABLE)):
        assert [str(frame[kind].dtype).lower() for kind in WIDTHS] == WIDTHS
        assert frame["uint64"].max() == 2**64 - 1
        row = frame.set_index("id").loc["b"]
        assert [int(one) for one in (row["sizes"][0], row["box"]["w"], row["stock"][0][1])] == [BIG] * 3
        assert frame["int8"].isna().tolist() == expected["int8"].is_null().to_pylist()
    assert index.items.dtypes.equals(index.items.partitions[0].compute().dtypes)


def test_the_command_keeps_them(index, tmp_path):
    def printed(*flags):
        return CliRunner().invoke(cli, ["search", str(index._root), "--id=a", *flags]).stdout

    printed("--out", str(tmp_path / "hits.json"))
    for text in (printed("--json"), (tmp_path / "hits.json").read_text()):
        assert as_json(json.loads(text)) == as_json(TABLE[1:].to_pylist())
    shown = printed()
    assert shown.count(".") == shown.count("0.0000") == 4
    assert all(cell in shown for cell in (f" {2**64 - 1} ", f"[{BIG}, None]", f"{{'w': {BIG}}}"))


def test_items_leaves_dasks_settings_alone(template, tmp_path, monkeypatch):
    columns = {"id": list("abc"), "tags": [["x"], [], ["y", "z"]], "cost": [Decimal("1.50")] * 3}
    index, changes = stored_table(pa.table(columns), template, tmp_path), []
    assert len(index.items) == 3
    monkeypatch.setattr(dask.config.set, "_assign", lambda _, keys, *__, **___: changes.append(keys))
    with ThreadPoolExecutor(8) as pool:
        frames = list(pool.map(lambda _: index.items, range(32)))
    monkeypatch.undo()
    assert changes == []
    for items in frames[::8]:
        assert items["tags"].compute().map(list).tolist() == columns["tags"]
        assert items[items["id"] > "a"][["cost"]].compute()["cost"].tolist() == columns["cost"][1:]
        assert (list(items.columns), items.loc[2:].compute()["id"].tolist()) == (list(columns), ["c"])
