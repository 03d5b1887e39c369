"""The pages, as a real browser shows them."""

import base64
import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from btc_dask.report import gallery
from tests import oracles
from tests.conftest import missing
from tests.samples import photo, picture, shop, tar_of, zip_of

HOSTILE = (
    """<img src=x onerror="document.title='run'"><script>document.title='run'</script>&amp; "q" {{7*7}}"""
)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    def opened(html):
        (tmp_path / "shown.html").write_text(html, encoding="utf-8")
        page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "shown.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    return opened


def pictures(html):
    return [
        np.asarray(Image.open(io.BytesIO(base64.b64decode(one))), int)
        for one in re.findall(r'base64,([^"]+)', html)
    ]


def test_the_page_shows_the_results_and_keeps_text_as_text(disk, show, tmp_path):
    items = pd.DataFrame({"id": [f"{at}{HOSTILE}" for at in range(9)], "path": list(shop(9)), "<b>": HOSTILE})
    disk.put(shop(9) | {"items.csv": items.to_csv(index=False)}).build("items.csv")
    index, asked = disk.open(), {"ids": items["id"][2], "top": 3, "weights": {"color": 2, "texture": 0}}
    hits = index.search(photo(50), html=tmp_path / "page.html", **asked)
    features = dict(zip(items["id"], index.features.compute(), strict=True))
    only_color = oracles.distances(
        features[hits["query"][3]],
        [features[hits["id"][3]]],
        index.parts,
        {"color": 2, "shape": 0, "texture": 0},
        "l2",
    )
    share = round(100 * (only_color[0] / hits["distance"][3]) ** 2)
    for html in (
        (tmp_path / "page.html").read_text(encoding="utf-8"),
        index.gallery(photo(50), **asked)._repr_html_(),
    ):
        page = show(html)
        assert page.locator(".lead .name").all_inner_texts() == ["0", items["id"][2]]
        assert page.locator(".hit .name").all_inner_texts() == hits["id"].tolist()
        assert page.locator(".distance").all_inner_texts() == [f"{one:.3f}" for one in hits["distance"]]
        assert page.locator(".hit .facts").first.inner_text().split("\n") == ["<b>", HOSTILE]
        assert page.locator(".shares").nth(3).inner_text() == f"color {share}% shape {100 - share}%"
        assert (page.title() != "run", page.locator("script").count(), page.locator("img").count()) == (
            True,
            0,
            8,
        )


def test_thumbnails_come_from_archives_and_buckets(place):
    packers = {"a.tar": tar_of, "b.zip": zip_of, "c.tar.gz": lambda files: tar_of(files, "w:gz")}
    shards = {
        name: pack({f"{seed}.jpg": photo(seed) for seed in (at, at + 3)})
        for at, (name, pack) in enumerate(packers.items())
    }
    place.put(shards | {"6.jpg": photo(6)}).build()
    index = place.open()
    seeds = [int(one[-5]) for one in index.search(photo(9))["id"]]
    shown = pictures(index.gallery(photo(9)).html())
    assert [np.argmin([np.abs(one - picture(seed)).mean() for seed in range(10)]) for one in shown] == [
        9,
        *seeds,
    ]

    place.put({"a.tar": tar_of({"other.jpg": photo(8)}), "6.jpg": photo(7)}).delete(["b.zip"])
    html = index.gallery(photo(9)).html()
    assert (len(pictures(html)), html.count("No picture")) == (3, 5)


def test_duplicates_show_the_largest_group_first(disk, show, tmp_path):
    copies = {f"z{number:02d}.jpg": photo(7) for number in range(30)} | {"bags/again.jpg": photo(0)}
    disk.put(shop(3) | copies).build()
    disk.open().duplicates(html=tmp_path / "page.html", threshold=0.01)
    page = show((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert page.locator(".badge").all_inner_texts() == ["Group 2", "Group 1"]
    assert page.locator(".reason").all_inner_texts() == ["same file"] * 24
    assert (page.locator(".more").inner_text(), page.locator("img").count()) == ("and 6 more", 26)


def test_a_skipped_query_among_more_than_a_page_holds(disk, monkeypatch, tmp_path):
    disk.put(shop(3)).build()
    disk.put({"bags/0.jpg": b"junk"})
    monkeypatch.setattr(gallery, "MOST_QUERIES", 2)
    assert "The first 2 of 3 queries" in disk.open().gallery(disk.source, top=1).html()


def test_a_page_is_bounded_and_says_so(shop_index, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PICTURES", 10)
    html = shop_index.open().gallery(f"{shop_index.source}/hats", top=4).html()
    assert (len(pictures(html)), "The first 2 of 20 queries" in html) == (10, True)
