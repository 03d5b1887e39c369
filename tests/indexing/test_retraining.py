"""Codebooks that do not fit the catalogue are replaced without being asked, unless they are borrowed."""

import json

import pandas as pd
import pytest
from PIL import Image

import btc_dask
from btc_dask import NotPublishedError
from tests.samples import At, interrupt, rows_by_id, saved, shop
from tests.servers import web_server

PLACEHOLDER = saved(Image.new("RGB", (32, 24), "silver"), "JPEG")
PLACEHOLDERS = dict.fromkeys(shop(40), PLACEHOLDER)


def fresh_rows(disk, source=""):
    btc_dask.build_index(f"{disk.source}/{source}", f"{disk.url}/fresh", **disk.open().recipe.settings)
    return rows_by_id(btc_dask.open_index(f"{disk.url}/fresh"))


def forget_their_origin(disk):
    """As the first release wrote its records."""
    for name in [name for name in disk.files() if name.startswith("versions")]:
        record = json.loads(disk.read(name))
        del record["snapshot"]["codebooks"]["borrowed"], record["snapshot"]["codebooks"]["unseen"]
        disk.put({name: json.dumps(record)}, "index")


@pytest.mark.parametrize("recipe", ["product", "edbtc"])
@pytest.mark.parametrize("first", [PLACEHOLDERS, {"bags/000.jpg": PLACEHOLDER}], ids=["replaced", "grown"])
def test_codebooks_from_placeholders_give_way(disk, small_chunks, first, recipe):
    disk.put(first).build(recipe=recipe)
    report = disk.put(shop(40)).build()
    assert (report.retrained, report.decoded, "trained anew" in report.warnings[0]) == (True, 40, True)
    assert (disk.rows(), disk.build().published) == (fresh_rows(disk), False)


def test_new_photos_add_up_over_the_nights(disk):
    disk.put(PLACEHOLDERS).build()
    assert [disk.put(shop(count)).build().retrained for count in (6, 12, 18)] == [False, False, True]


def test_codebooks_that_fit_stay_and_only_new_photos_are_decoded(disk):
    disk.put(shop(40)).build()
    before, report = disk.rows(), disk.put(shop(70)).build()
    assert (report.retrained, report.decoded, disk.rows().items() > before.items()) == (False, 30, True)


@pytest.mark.parametrize("end", ["refused", "interrupted"])
def test_the_codebooks_of_a_run_that_published_nothing_do_not_serve_other_photos(disk, end):
    disk.put(PLACEHOLDERS | (dict.fromkeys(shop(30), b"junk") if end == "refused" else {}))
    with pytest.raises((NotPublishedError, KeyboardInterrupt)):
        disk.build(**{} if end == "refused" else {"monitor": At("Merging", interrupt)})
    disk.put(shop(40)).build()
    assert disk.rows() == fresh_rows(disk)


@pytest.mark.parametrize("recorded", [True, False])
def test_borrowed_codebooks_stay_even_when_their_lender_replaces_its_own(disk, recorded):
    lender = (f"{disk.url}/other", f"{disk.url}/lender")
    disk.put({"a.jpg": PLACEHOLDER}, "other").put(shop(20))
    btc_dask.build_index(*lender)
    btc_dask.build_index(disk.source, disk.index, codebooks=lender[1])
    if not recorded:
        forget_their_origin(disk)
    assert btc_dask.build_index(disk.put(shop(60)).source, disk.index).decoded == 40
    disk.put(shop(40), "other")
    assert btc_dask.build_index(*lender).retrained
    assert btc_dask.build_index(disk.source, disk.index, codebooks=lender[1]).decoded == 0


def test_an_index_of_the_first_release_is_mended_on_a_night_with_no_change(disk, monkeypatch):
    disk.put(PLACEHOLDERS).build()
    with monkeypatch.context() as patch:
        patch.setattr("btc_dask.indexing.retraining.is_due", lambda *_: False)
        disk.put(shop(40)).build()
    forget_their_origin(disk)
    assert (disk.build().retrained, disk.rows()) == (True, fresh_rows(disk))


def test_retraining_waits_for_a_night_on_which_it_costs_no_item(disk, tmp_path):
    with web_server(tmp_path / "site") as server:
        disk.put(PLACEHOLDERS, "site").put(
            {"t.csv": "\n".join(["path", *(f"{server.url}/{one}" for one in shop(40))])}
        )
        disk.build("t.csv")
        server.fault = lambda path: 403 if "hats" in path else None
        report = disk.put(shop(40), "site").build("t.csv")
        assert (report.items, report.retrained, "could not be replaced" in report.warnings[0]) == (
            40,
            False,
            True,
        )
        server.fault = lambda path: None
        assert (disk.build("t.csv").retrained, disk.rows()) == (True, fresh_rows(disk, "t.csv"))


def test_precision_after_a_start_with_three_photos_is_that_of_a_fresh_build(data, tmp_path):
    table = pd.read_csv(data / "catalog/items.csv")
    options = {"image_root": data / "catalog"}
    for count in (3, 15, 60, 400, len(table)):
        table[:count].to_csv(tmp_path / "items.csv", index=False)
        btc_dask.build_index(tmp_path / "items.csv", tmp_path / "grown", **options)
    btc_dask.build_index(tmp_path / "items.csv", tmp_path / "fresh", **options)
    grown, fresh = (
        btc_dask.open_index(tmp_path / name).evaluate("look", 10).precision for name in ("grown", "fresh")
    )
    assert grown > fresh - 0.01


def test_an_index_of_the_first_release_that_fits_is_looked_at_once(disk):
    disk.put(shop(20)).build()
    forget_their_origin(disk)
    looks = []
    for _ in range(2):
        assert not disk.build(monitor=At("Sampling", lambda: looks.append(1))).published
    assert looks == [1]


def test_placeholders_that_are_removed_count_too(disk):
    extra = {f"soon/{number}.jpg": PLACEHOLDER for number in range(1500)}
    disk.put(shop(12) | extra).build(colors=128)
    disk.delete(extra)
    assert (disk.build(accept_losses=True, colors=128).retrained, disk.rows()) == (True, fresh_rows(disk))
