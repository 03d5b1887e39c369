import shutil
from collections import Counter
from pathlib import Path

import dask.config
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import btc_dask
from btc_dask import OptionError
from btc_dask.pairs import checking, proposals
from btc_dask.pairs.grouping import grouped
from tests import oracles
from tests.edits import EDITS, notice, packshot, saved, size_chart, slogan
from tests.samples import cli, cli_json, tar_of

SHOP = {f"{seed:02d}.jpg": saved(packshot(seed)) for seed in range(16)}
COPIES = {f"{seed:02d}~{edit}.jpg": EDITS[edit](packshot(seed)) for seed, edit in enumerate(EDITS)}


def groups(found):
    return found.groupby("group")["id"].agg(list).tolist()


@pytest.fixture
def reads(monkeypatch):
    """How often each file is read for its pixels."""
    seen, portable = Counter(), checking.portable
    monkeypatch.setattr(checking, "portable", lambda file: seen.update([file]) or portable(file))
    return seen


@pytest.mark.parametrize("where", ["disk", "s3", "client"])
def test_each_copy_is_listed_with_its_original_and_the_reason(where, request, small_chunks):
    place = request.getfixturevalue("s3" if where == "s3" else "disk")
    if where == "client":
        request.getfixturevalue("client")
    place.put(SHOP | COPIES | {"99.jpg": SHOP["04.jpg"]}).build()
    index, before = place.open(), place.files()
    found = index.duplicates()
    assert groups(found) == [[f"{one[:2]}.jpg", one, *["99.jpg"] * (one[:2] == "04")] for one in COPIES]
    assert found[found["group"] == 5][["match", "kind"]].to_numpy().tolist() == [
        ["first", "photo"],
        ["same pixels: mirrored", "photo"],
        ["same file", "photo"],
    ]
    rows = dict(zip(index.items.compute()["id"], index.features.compute(), strict=True))
    weights, firsts = (
        {"color": 0.4, "shape": 1, "texture": 0.5},
        found.groupby("group")["id"].transform("first"),
    )
    assert found["distance"].tolist() == pytest.approx(
        [
            oracles.distances(rows[first], rows[one][None], index.parts, weights, "l2")[0]
            for first, one in zip(firsts, found["id"], strict=True)
        ],
        abs=1e-5,
    )
    assert (found.attrs["groups"], found.attrs["unchecked"], place.files()) == (len(COPIES), 0, before)


@pytest.mark.parametrize("recipe", ["product", "edbtc"])
def test_prints_on_one_template_and_size_charts_are_no_groups_but_their_copies_are(disk, recipe):
    random = np.random.default_rng(0)
    pictures = [slogan(f"BORN IN {year}") for year in range(1980, 1992)]
    pictures += [size_chart(random.integers(60, 100, (6, 4))) for _ in range(12)]
    files = {f"{at:02d}.jpg": saved(one) for at, one in enumerate(pictures)}
    disk.put(files).build(recipe=recipe)
    assert list(disk.open().duplicates()) == ["group", "id", "distance", "match", "kind"]
    assert disk.open().duplicates().empty
    disk.put({f"{at:02d}b.jpg": saved(one, quality=50) for at, one in enumerate(pictures)}).build(
        recipe=recipe
    )
    assert groups(disk.open().duplicates()) == [[name, name.replace(".", "b.")] for name in files]


def test_shades_that_each_pass_for_the_next_do_not_chain(disk):
    def shade(step):
        ImageDraw.Draw(image := packshot(0)).circle((120, 175), 25, (100 + 4 * step, 90, 90))
        return saved(image, "PNG")

    disk.put({f"{step:02d}.png": shade(step) for step in range(30)}).build()
    spans = [int(one[-1][:2]) - int(one[0][:2]) for one in groups(disk.open().duplicates())]
    assert (len(spans) > 4, max(spans) <= 4) == (True, True)


@given(st.lists(st.integers(0, 60), min_size=2, max_size=40), st.integers(0, 99))
def test_every_member_is_a_copy_of_its_first_whatever_the_links(places, seed):
    is_copy, asked = np.abs(np.subtract.outer(places, places)) <= 3, []
    links = np.argwhere(np.triu(is_copy & (np.random.default_rng(seed).random(is_copy.shape) < 0.7), 1))
    pairs = grouped(links, lambda pairs: asked.extend(pairs) or is_copy[tuple(pairs.T)].astype(int))
    firsts, others = map(set, pairs.T)
    assert is_copy[tuple(pairs.T)].all()
    assert (firsts & others, len(others), (pairs[:, 0] < pairs[:, 1]).all()) == (set(), len(pairs), True)
    assert not any({*link} - firsts - others == {*link} for link in links)
    assert len(asked) <= 3 * len(places)


def test_large_groups_of_one_photo_are_joined_without_comparing_all_pairs(disk, monkeypatch):
    monkeypatch.setattr(proposals, "_SMALL_JOB", 0)
    photo = packshot(3)
    encodings = [saved(photo), EDITS["a third of the size"](photo), EDITS["8% darker"](photo)]
    files = {f"x{at:03d}.jpg": encodings[at % 3] + bytes(at) for at in range(150)}
    disk.put(SHOP | files).build()
    found = disk.open().duplicates()
    assert (groups(found), set(found["kind"])) == ([["03.jpg", *files]], {"placeholder"})
    assert found.attrs["compared"] < 6 * len(files)


def test_a_pair_that_cannot_be_checked_is_counted_and_asked_about_again(disk, tmp_path):
    files = {"a.jpg": SHOP["00.jpg"], "b.jpg": saved(packshot(0), quality=50), "c.jpg": SHOP["00.jpg"]}
    disk.put(files).build()
    out = tmp_path / "out.csv"
    for change in (lambda: disk.put({"b.jpg": SHOP["00.jpg"]}), lambda: shutil.rmtree(disk.source)):
        change()
        finished = cli("duplicates", disk.index, out)
        assert groups(pd.read_csv(out)) == [["a.jpg", "c.jpg"]]
        assert "1 likely pair(s) could not be checked" in finished.stderr
    assert cli_json("duplicates", disk.index, out)["unchecked"] == 1
    disk.put(files)
    assert groups(disk.open().duplicates(out)) == [list(files)]


def test_a_products_own_sizes_are_no_finding_and_stand_ins_are_marked(disk):
    blank, soon = Image.new("RGB", (90, 90), "white"), saved(notice())
    files = SHOP | {
        "00b.jpg": COPIES["00~a third of the size.jpg"],
        "01b.jpg": saved(packshot(1), quality=50),
    }
    files |= {"blank.jpg": saved(blank), "blank.png": saved(blank.resize((60, 60)), "PNG"), "soon.jpg": soon}
    rows = [
        ("00.jpg", "A"),
        ("00.jpg", "A"),
        ("00b.jpg", "A"),
        ("01.jpg", "B"),
        ("01.jpg", "B"),
        ("01b.jpg", "C"),
    ]
    rows += [("02.jpg", ""), ("02.jpg", ""), ("blank.jpg", "D"), ("blank.png", "E")]
    rows += [("soon.jpg", sku) for sku in "FGH"]
    table = "id,path,sku\n" + "".join(f"{at:02d},{path},{sku}\n" for at, (path, sku) in enumerate(rows))
    disk.put(files | {"items.csv": table}).build("items.csv", product_column="sku")
    found = disk.open().duplicates().fillna("")
    assert found.groupby("group")["product"].sum().tolist() == ["BBC", "", "DE", "FGH"]
    assert found.groupby("group")["kind"].first().tolist() == ["photo", "photo", "blank", "placeholder"]


def test_a_filter_and_a_threshold_limit_what_is_compared(disk):
    disk.put(
        {"a/0.jpg": SHOP["00.jpg"], "b/0.jpg": SHOP["00.jpg"], "b/1.jpg": saved(packshot(0), quality=30)}
    ).build()
    assert groups(disk.open().duplicates(where="folder=b")) == [["b/0.jpg", "b/1.jpg"]]
    assert groups(disk.open().duplicates(threshold=0)) == [["a/0.jpg", "b/0.jpg"]]
    with pytest.raises(OptionError, match="no item matches --where"):
        disk.open().duplicates(where="folder=c")


def test_each_photo_of_an_archive_is_read_once_for_all_its_pairs(disk, reads):
    disk.put({"a.tar.gz": tar_of(SHOP | COPIES, "w:gz")}).build()
    assert (len(groups(disk.open().duplicates())), set(reads.values())) == (len(COPIES), {1})


@pytest.mark.parametrize("cell_rows", [256, 1])
def test_any_nights_give_what_a_first_run_does_and_read_only_near_the_changes(
    disk, tmp_path, reads, cell_rows
):
    files = {f"{seed:02d}.jpg": saved(packshot(seed)) for seed in range(50)}
    edits, random, out = (
        ["WebP", "mirrored", "JPEG quality 40"],
        np.random.default_rng(0),
        tmp_path / "out.csv",
    )
    disk.put(files).build()
    with dask.config.set({"btc_dask.cell_rows": cell_rows}):
        first = disk.open().duplicates(out).attrs["compared"]
        for _ in range(8):
            for seed in random.integers(4, size=2).tolist():
                disk.put({f"{random.integers(30):02d}.jpg": EDITS[random.choice(edits)](packshot(seed))})
            disk.delete([random.choice(disk.files("photos"))])
            disk.build(accept_losses=True)
            found = disk.open().duplicates(out)
            assert found.attrs["compared"] < first / 4
            pd.testing.assert_frame_equal(found, disk.open().duplicates())
        reads.clear()
        assert (disk.open().duplicates(out).equals(found), len(found) > 6, reads) == (True, True, {})


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-99], lambda data: data[:900] + b"x" * 99 + data[999:]]
)
def test_a_damaged_memory_or_other_settings_start_anew(disk, tmp_path, damage):
    disk.put(SHOP | COPIES).build()
    out = tmp_path / "out.csv"
    assert len(disk.open().duplicates(out, threshold=0)) < 6
    expected, memory = disk.open().duplicates(out), tmp_path / "_out.csv.checked"
    memory.write_bytes(damage(memory.read_bytes()))
    assert (len(expected), disk.open().duplicates(out).attrs) == (2 * len(COPIES), expected.attrs)


def test_a_suppliers_photos_are_found_in_the_catalogue_which_stays_as_it_is(place, tmp_path):
    place.put(SHOP | {"again.jpg": SHOP["00.jpg"], "slogan.jpg": saved(slogan("SINCE 1986"))}).build()
    new = {"new.jpg": saved(packshot(40)), "new-too.jpg": saved(packshot(40)), "broken.jpg": b"\xff\xd8\xff"}
    new |= {
        "slogan.jpg": saved(slogan("SINCE 1988")),
        "same.jpg": SHOP["15.jpg"],
        "twice.jpg": SHOP["15.jpg"],
    }
    place.put(COPIES | new, "supplier").put({"later.jpg": saved(packshot(41))}).build(retrain=True, seed=1)
    before = place.files(".")
    found = place.open(1).duplicates(against=f"{place.url}/supplier", html=tmp_path.parent / "against.html")
    assert found.groupby("query")["id"].agg(list).to_dict() == {
        name: [f"{name[:2]}.jpg", *["again.jpg"] * (name[:2] == "00")] for name in COPIES
    } | {"same.jpg": ["15.jpg"], "twice.jpg": ["15.jpg"]}
    assert found.set_index("query")["match"][["04~mirrored.jpg", "same.jpg"]].tolist() == [
        "same pixels: mirrored",
        "same file",
    ]
    assert found.attrs["undecided"] == ["broken.jpg"]
    assert (found.attrs["photos"], found.attrs["failed"], place.files(".")) == (len(COPIES) + 5, 1, before)
    assert (tmp_path.parent / "against.html").read_text().count("<img") == 2 * len(found) - 1


def test_the_other_photos_may_be_a_table_or_an_index_and_are_not_overwritten(disk, tmp_path):
    disk.put(SHOP).build()
    disk.put({"a.jpg": COPIES["04~mirrored.jpg"], "new.csv": "id,path\nX1,a.jpg\n"}, "supplier")
    table, index, out = tmp_path / "supplier/new.csv", disk.open(), tmp_path / "out.csv"
    btc_dask.build_index(table, tmp_path / "like", codebooks=disk.index)
    for source in (table, tmp_path / "like"):
        assert cli_json("duplicates", disk.index, out, "--against", source)["groups"] == 1
        assert pd.read_csv(out)[["query", "id"]].to_numpy().tolist() == [["X1", "04.jpg"]]
    assert index.duplicates(against=table, where="id!=04.jpg").empty
    btc_dask.build_index(table, tmp_path / "unlike")
    with pytest.raises(OptionError, match="is an index with other features"):
        index.duplicates(against=tmp_path / "unlike")
    with pytest.raises(OptionError, match=r"is part of .*new\.csv"):
        index.duplicates(table, against=table)


@pytest.mark.parametrize("recipe", ["product", "edbtc", "btc"])
def test_an_index_of_the_first_release_gets_right_answers(recipe, tmp_path):
    stored = Path(__file__).parents[1] / "released/format-1"
    source, index = shutil.copytree(stored / "photos", tmp_path / "photos"), tmp_path / "index"
    files = {"a.jpg": saved(slogan("BEST DAD")), "b.jpg": saved(slogan("BEST MOM"))}
    files["c.jpg"] = EDITS["8% darker"](slogan("BEST DAD"))
    for name, data in files.items():
        (source / name).write_bytes(data)
    with (source / "items.csv").open("a") as table:
        table.writelines(f"{name},{name},{name},1\n" for name in files)
    btc_dask.build_index(source / "items.csv", shutil.copytree(stored / recipe, index))
    opened = btc_dask.open_index(index)
    assert (opened.recipe.revision, groups(opened.duplicates())) == (1, [["a.jpg", "c.jpg"]])


def test_a_thumbnail_does_not_join_photos_that_it_is_too_small_to_tell_apart(disk):
    files = {f"{year}.jpg": saved(slogan(f"EST. {year}")) for year in (1985, 1986, 1968)}
    files |= {
        "0.jpg": saved(slogan("EST. 1985").resize((64, 64))),
        "x.jpg": EDITS["WebP"](slogan("EST. 1986")),
    }
    disk.put(files).build()
    found = groups(disk.open().duplicates())
    assert ([len(one) for one in found], found[-1]) == ([2, 2], ["1986.jpg", "x.jpg"])


def test_what_could_not_be_read_is_named_and_has_no_kind(disk):
    disk.put(SHOP | {"again.jpg": SHOP["00.jpg"]}).put(
        {"a.jpg": COPIES["04~mirrored.jpg"]}, "supplier"
    ).build()
    shutil.rmtree(disk.source)
    assert set(disk.open().duplicates()["kind"]) == {"unknown"}
    assert disk.open().duplicates(against=f"{disk.url}/supplier").attrs["undecided"] == ["a.jpg"]
