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
