import csv
import json

import pandas as pd
import pyarrow as pa
import pytest

from btc_dask.storage import export
from btc_dask.storage.location import Location

FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", '=HYPERLINK("x","y")']
PLAIN = ["00123", 'a "b", c;=1', "<b>é</b>", "line\n=1", "a-b"]
TABLE = pa.table({"id": FORMULAS + PLAIN, "=name": range(-6, 7), "tags": [["=x"]] * 13})


def written(place, name):
    assert (
        export.write_tables([TABLE[:5], TABLE[5:5], TABLE[5:]], Location.parse(f"{place.url}/out/{name}"))
        == 13
    )
    return place.read(name, "out")


def test_a_spreadsheet_runs_nothing_from_a_csv(place):
    header, *rows = csv.reader(written(place, "hits.CSV").decode().splitlines(keepends=True))
    assert header == ["id", "'=name", "tags"]
    assert [row[0] for row in rows] == [f"'{one}" for one in FORMULAS] + PLAIN
    assert rows[0][1:] == ["-6", '["=x"]']


def test_parquet_and_json_are_exact(disk):
    written(disk, "hits.parquet")
    assert pd.read_parquet(f"{disk.url}/out/hits.parquet")["id"].tolist() == FORMULAS + PLAIN
    assert json.loads(written(disk, "hits.json")) == TABLE.to_pylist()
    assert list(map(json.loads, written(disk, "hits.jsonl").splitlines())) == TABLE.to_pylist()


def test_a_failed_write_leaves_the_old_file(place):
    def failing():
        yield TABLE
        raise ZeroDivisionError

    old = written(place, "hits.csv")
    with pytest.raises(ZeroDivisionError):
        export.write_tables(failing(), Location.parse(f"{place.url}/out/hits.csv"))
    assert (place.files("out"), place.read("hits.csv", "out")) == (["hits.csv"], old)


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([b"\xff\x00"]), "/wA="),
        (pa.array([b"=1"], pa.binary(2)), "'=1"),
        (pa.array(["=1"], pa.string_view()), "'=1"),
        (pa.array([b"=1"]).dictionary_encode(), "'=1"),
        (pa.array([bytes(16)], pa.uuid()), "00000000-0000-0000-0000-000000000000"),
        (pa.array(['{"a":1}'], pa.json_()), '{"a":1}'),
        (pa.array([[("a", b"\xff")]], pa.map_(pa.string(), pa.binary())), '[["a","/w=="]]'),
        (pa.array([1.5], pa.float16()), "1.5"),
        (pa.array([90], pa.duration("s")), "90"),
        (pa.array([1], pa.decimal32(3, 1)), "1.0"),
        (pa.array([1], pa.time64("ns")), "00:00:00.000000001"),
        (pa.array([[1]], pa.list_(pa.timestamp("s"))), '["1970-01-01T00:00:01"]'),
        (pa.array([[1]], pa.list_(pa.timestamp("ns"))), '["1970-01-01 00:00:00.000000001"]'),
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), "[1,2,3]"),
        (pa.nulls(1), ""),
    ],
    ids=lambda one: str(getattr(one, "type", "")),
)
def test_any_type_can_be_written_to_csv(disk, column, text):
    export.write_tables([pa.table({"id": ["a"], "cell": column})], Location.parse(f"{disk.url}/out/a.csv"))
    assert list(csv.reader(disk.read("a.csv", "out").decode().splitlines()))[1] == ["a", text]
