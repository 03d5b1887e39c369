"""No task takes on more than its share of bytes, however long the cells are and however they are ordered."""

import json

import dask
import numpy as np
import pandas as pd
import pytest

from btc_dask.sources import feed
from btc_dask.storage import batching, shuffle
from tests.samples import photo, tar_of

LIMIT, ROWS = 65_000, 600


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "tar", "feed", "feed of folders"])
def test_tables_in_memory_stay_near_the_limit(disk, monkeypatch, kind):
    ids = [f"{number:04d}" for number in np.random.default_rng(0).permutation(ROWS)]
    texts = {one: one * (1000 if "0200" < one < "0500" else 1) for one in ids}
    table, options = pd.DataFrame({"id": ids, "path": "a.jpg", "text": texts.values()}), {}
    disk.put(
        {
            "a.jpg": photo(1),
            "t.csv": table.to_csv(index=False),
            "t.jsonl": table.to_json(orient="records", lines=True),
        }
    )
    table.to_parquet(f"{disk.source}/t.parquet")
    source = f"t.{kind}"
    if kind == "tar":
        sidecars = {
            f"{one}.json": json.dumps({"id": one, "text": text}).encode() for one, text in texts.items()
        }
        disk.put({"t.tar": tar_of({f"{one}.jpg": photo(1) for one in ids} | sidecars)})
        options = {"id_column": "id"}
    elif kind.startswith("feed"):
        source, options = "bare.csv", {"metadata": f"{disk.source}/t.csv"}
        bare = table[["id", "path"]]
        if kind != "feed":  # One row serves every item.
            bare, texts, options["on"] = bare.assign(group="g"), dict.fromkeys(ids, "x" * 4000), "group"
            disk.put({"t.csv": "group,text\ng," + "x" * 4000 + "\n"})
        disk.put({source: bare.to_csv(index=False)})

    sizes, read, write = [], shuffle.Partition.read, shuffle.write_pieces
    monkeypatch.setattr(
        shuffle.Partition, "read", lambda *all: (found := read(*all), sizes.append(found.nbytes))[0]
    )
    monkeypatch.setattr(
        shuffle,
        "write_pieces",
        lambda *all, **rest: (made := write(*all, **rest), sizes.append(sum(one.size for one in made)))[0],
    )
    for module in (batching, feed):
        monkeypatch.setattr(module, "BATCH_BYTES", LIMIT)
    monkeypatch.setattr("btc_dask.sources.tables.columnar._PARQUET_ROWS", 8)
    with dask.config.set({"btc_dask.chunk_bytes": LIMIT}):
        disk.build(source, **options)
        assert not disk.build(source).published
    assert dict(zip(*(disk.items()[name] for name in ("id", "text")), strict=True)) == texts
    assert max(sizes) < 4 * LIMIT < sum(map(len, texts.values())) / 4
    assert max(one.size for one in disk.open()._snapshot.items.pieces) < 2 * LIMIT
