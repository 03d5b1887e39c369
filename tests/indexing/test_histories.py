"""Whatever nights came before, an index equals a fresh build with the same codebooks."""

import io
import os
import shutil

import dask
import numpy as np
import pandas as pd
import pytest

import btc_dask
from tests.samples import assert_equals_a_fresh_build, counts, photo, shop, tar_of, zip_of

KINDS = ["folder", "tars", "parquet", "table", "shared"]


def image(seed):
    return photo(seed) if seed % 11 else b"bad %d" % seed


def as_parquet(rows):
    file = io.BytesIO()
    pd.DataFrame(rows).to_parquet(file, row_group_size=3)
    return file.getvalue()


def laid_out(kind, state):
    """Files, the source among them, and options to choose from. A name's `code` is another item's name."""
    images = {f"{name}.jpg": image(seed) for name, seed in state.items()}
    codes = dict(zip(sorted(state), sorted(state)[1:] + sorted(state)[:1], strict=True))
    shards = [[name for name in state if int(name[1]) % 3 == number] for number in range(3)]
    by_id = [{"id_column": ""}, {"id_column": "code"}]
    if kind == "folder":
        return images, "", [{"product_column": ""}, {"product_column": "folder"}]
    if kind == "tars":
        sidecars = {f"{name}.json": b'{"code": "n%s"}' % code.encode() for name, code in codes.items()}
        tars = {
            f"{at}.tar": tar_of(
                {file: data for file, data in (images | sidecars).items() if file[:2] in names}
            )
            for at, names in enumerate(shards)
        }
        return tars, "", by_id
    if kind == "parquet":
        rows = {
            name: {"id": name, "code": codes[name], "image": image(seed), "back": image(seed + 1)}
            for name, seed in state.items()
        }
        files = {
            f"{at}.parquet": as_parquet([rows[name] for name in names])
            for at, names in enumerate(shards)
            if names
        }
        return files, "", [one | {"path_column": column} for one in by_id for column in ("", "back")]
    if kind == "table":
        lines = (
            f"n{name[::-1]},n{codes[name]},{name}.jpg,{codes[name]}.jpg,{state[name]}\n" for name in state
        )
        choices = [one | {"path_column": column} for one in by_id for column in ("", "back")]
        return images | {"t.csv": "id,code,path,back,seed\n" + "".join(lines)}, "t.csv", choices
    # Products share photos, so some ids are `path#product`.
    lines = (
        f"{name}.jpg,p{(int(name) + at) % 9},q{at}\n"
        for name, seed in state.items()
        for at in range(seed % 4 + 1)
    )
    return (
        images | {"t.csv": "path,sku,style\n" + "".join(lines)},
        "t.csv",
        [{"product_column": "sku"}, {"product_column": "style"}],
    )


@pytest.mark.parametrize(
    ("where", "kind", "seed"),
    [*(("disk", kind, 0) for kind in KINDS), ("s3", "parquet", 1)],
)
def test_any_sequence_of_updates_equals_a_fresh_build(request, where, kind, seed):
    place, random = request.getfixturevalue(where), np.random.default_rng([len(kind), seed])
    state, written = {f"{n:02d}": n for n in range(0, 60, 3)}, {}
    for step in range(7):
        files, source, choices = laid_out(kind, state)
        place.delete(written.keys() - files.keys())
        place.put({name: data for name, data in files.items() if written.get(name) != data})
        written, options = files, choices[(step + step // 4) % len(choices)]
        sizes = {
            "chunk_rows": random.choice([3, 8, 50]),
            "chunk_bytes": random.choice([2000, 2**25]),
            "shard_bytes": 90_000,
        }
        with dask.config.set({"btc_dask": sizes}):
            report = place.build(source, accept_losses=True, **options)
            assert not place.build(source).published
        assert_equals_a_fresh_build(place, f"{place.source}/{source}", f"fresh{step}", **options)
        assert report.items == len(place.open())
        # On every other night only the options change.
        for action in random.choice(["add", "change", "remove", "rename", "swap"], 9 * (step % 2)):
            (old, other), new = random.choice(list(state), 2, replace=False), f"{random.integers(100):02d}"
            if action == "swap":
                state[old], state[other] = state[other], state[old]
            elif action in {"remove", "rename"}:
                seed = state.pop(old)
                state |= {new: seed} if action == "rename" else {}
            else:
                state[new if action == "add" else old] = int(random.integers(1000))


def test_a_moved_source_is_recorded_and_nothing_is_decoded(disk):
    disk.put(shop(6)).build()
    disk.source = shutil.move(disk.source, f"{disk.path}/moved")
    report = disk.build()
    assert (counts(report), report.decoded, disk.open().info().source) == ((0, 0, 0, 6, 0), 0, disk.source)
    assert disk.open().gallery(photo(1), top=3).html().count("<img") == 4
    assert not disk.build().published


@pytest.mark.parametrize("options", [{}, {"fingerprint_column": "stamp"}], ids=["dates", "cells"])
def test_another_root_gives_its_own_photos_whatever_the_fingerprints_say(disk, options):
    disk.put({"items.csv": "path,stamp\na.jpg,1\nb.jpg,1\n"})
    for root, seeds in (("small", (1, 2)), ("large", (1, 3))):
        for name, seed in zip(("a.jpg", "b.jpg"), seeds, strict=True):
            disk.put({name: photo(seed).ljust(3000)}, root)
            os.utime(f"{disk.path}/{root}/{name}", (1, 1))
        report = disk.build("items.csv", image_root=f"{disk.path}/{root}", **options)
    assert (counts(report), disk.open().search(photo(3))["distance"][0]) == ((0, 1, 0, 1, 0), 0)


def test_a_source_within_an_archive_keeps_its_pictures(disk, monkeypatch):
    disk.put({"all.zip": zip_of(shop(6))})
    monkeypatch.chdir(disk.source)
    btc_dask.build_index("zip://hats::all.zip", disk.index)
    monkeypatch.chdir("/")
    source = disk.open().info().source
    assert (source, btc_dask.build_index(source, disk.index).published) == (
        f"zip://hats::{disk.source}/all.zip",
        False,
    )
    assert disk.open().gallery(photo(1)).html().count("<img") == 3
