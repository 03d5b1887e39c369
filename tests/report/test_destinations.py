import pytest

import btc_dask
from btc_dask import OptionError
from tests.samples import SMALL, photo, picture, saved, shop

PHOTOS = shop(6) | {"bags/old.png": saved(picture(9))}
TABLES = {
    "tables/a.csv": "\n".join(["path,kind", *(f"../{name},{name[:4]}" for name in PHOTOS)]),
    "feeds/a.csv": "id,price\nbags/000.jpg,5",
}


@pytest.fixture
def folder(disk, tmp_path_factory):
    """The photos' folder, under another name."""
    (link := tmp_path_factory.mktemp("elsewhere") / "link").symlink_to(disk.put(PHOTOS | TABLES).path)
    return link / "photos"


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("tables/a.csv", "tables/a.csv"),
        ("tables", "tables/a.csv"),
        ("tables", "tables/new.csv"),
        ("tables", "tables"),
        ("tab*/*.csv", "tables/new.csv"),
        ("tables/a.csv", "../index/versions/00000001.json"),
    ],
)
def test_no_result_replaces_or_joins_a_table_source_or_the_index(disk, folder, source, out):
    disk.build(source)
    with pytest.raises(OptionError, match="write results elsewhere"):
        disk.open().search(photo(1), out=folder / out)
    assert not disk.build(source).published


def test_tables_may_lie_among_photos_but_not_in_the_feed_and_no_photo_is_replaced(disk, folder):
    btc_dask.build_index(folder, disk.index, metadata=folder / "feeds", **SMALL)
    index = disk.open()
    with pytest.raises(OptionError, match="source or feed"):
        index.search(photo(1), out=f"{disk.source}/feeds/new.csv")
    with pytest.raises(OptionError, match="source or feed"):
        index.evaluate("folder", plot=f"{disk.source}/bags/old.png")
    for _ in range(2):
        assert index.search(photo(1), out=folder).attrs["out"] == f"{folder}/results.parquet"
    assert not btc_dask.build_index(folder, disk.index).published
