import os

import pytest

import btc_dask
from btc_dask import OptionError, SourceError
from btc_dask.limits import MAX_FILE_BYTES
from tests.samples import SMALL, counts, photo, picture, saved, shop

ODD_NAMES = [
    "UPPER.JPG",
    "a.b.c.jpeg",
    "with space/and [brackets] (1).jpg",
    "靴/Größe ё.jpg",
    "100%/a%20b+c#d?e&f=*.jpg",
    "=cmd<b>'\".jpg",
    "no-extension",
]


def test_any_name_works_and_clutter_is_passed_over(place):
    images = {name: photo(seed) for seed, name in enumerate(ODD_NAMES)} | {
        "really-a-png.jpg": saved(picture(9))
    }
    clutter = [
        "._UPPER.JPG",
        "__MACOSX/a.jpg",
        ".cache/b.jpg",
        "Thumbs.db",
        "README",
        "notes.txt",
        "items.csv",
    ]
    report = place.put(images | dict.fromkeys(clutter, b"not an image")).build()
    assert counts(report) == (8, 0, 0, 0, 0)
    folders = dict(place.items().to_numpy())
    assert folders.keys() == images.keys()
    assert (folders["UPPER.JPG"], folders["靴/Größe ё.jpg"]) == ("photos", "靴")
    for name in images:
        assert place.open().search(f"{place.source}/{name}", top=1)["id"].tolist() == [name]
    assert not place.build().published


def test_bad_images_are_skipped_and_listed(place):
    bad = {"cut.jpg": photo(1)[:-200], "empty.png": b"", "page.jpg": b"<html>"}
    report = place.put(shop(6) | bad).build()
    assert counts(report) == (6, 0, 0, 0, 3)
    assert place.open().failures.to_dict("records") == report.failures
    reasons = [failure["reason"] for failure in report.failures]
    assert ["truncated" in reasons[0], "empty" in reasons[1], "not a JPEG" in reasons[2]] == [True] * 3


def test_globs_and_folders_that_look_like_globs(place):
    place.put(
        shop(9) | {"[sale]/a.jpg": photo(50), "[sale]/b.jpg": photo(51), "hats/x.png": saved(picture(1))}
    )
    for source, ids in {
        "h*/*.jpg": ["hats/001.jpg", "hats/004.jpg", "hats/007.jpg"],
        "**/*.png": ["hats/x.png"],
        "[sale]": ["a.jpg", "b.jpg"],
        "[sale]/a*": ["a.jpg"],
    }.items():
        place.build(source, accept_losses=True)
        assert place.items()["id"].tolist() == ids


def test_an_index_inside_its_source_is_not_indexed(place):
    place.put(shop(6)).index = f"{place.source}/index"
    assert place.build().items == 6
    assert (place.build().published, place.build(retrain=True).failed) == (False, 0)


def test_a_missing_or_empty_source_leaves_no_index(place):
    with pytest.raises(SourceError, match=r"does not exist|has no images"):
        place.build()
    with pytest.raises(SourceError, match=r"has no images \(only 1 other files\)"):
        place.put({"notes.txt": "hello"}).build()
    with pytest.raises(SourceError, match=r"none of the 1 images tried can be used \(a.jpg: not a JPEG"):
        place.put({"a.jpg": "hello"}).build()
    assert place.files() == []


def test_table_options_make_no_sense_on_a_folder(disk):
    with pytest.raises(OptionError, match="--id-column needs a table"):
        disk.put(shop(3)).build(id_column="sku")


def test_links_are_followed_but_not_in_circles(disk, tmp_path):
    disk.put(shop(3)).put({"real.jpg": photo(9)}, "elsewhere")
    links = {
        "file.jpg": "../elsewhere/real.jpg",
        "linked": "../elsewhere",
        "hats/up": "..",
        "dead.jpg": "gone",
    }
    for name, target in links.items():
        (tmp_path / "photos" / name).symlink_to(target)
    assert counts(disk.build()) == (5, 0, 0, 0, 1)
    assert counts(disk.put({"real.jpg": photo(10)}, "elsewhere").build()) == (0, 2, 0, 3, 1)


def test_a_name_that_is_not_utf8_and_a_huge_file_are_single_failures(disk):
    disk.put(shop(3) | {"huge.jpg": photo(1)})
    os.truncate(f"{disk.source}/huge.jpg", MAX_FILE_BYTES + 1)
    with open(os.fsencode(disk.source) + b"/caf\xe9.jpg", "wb") as file:
        file.write(photo(2))
    failures = {one["id"]: one["reason"] for one in disk.build().failures}
    assert failures == {
        "caf\\xe9.jpg": "its name is not UTF-8",
        "huge.jpg": "268,435,457 bytes is past the limit of 268,435,456",
    }


def test_other_fsspec_file_systems():
    import fsspec

    fsspec.filesystem("memory").pipe({f"/shop/photos/{name}": data for name, data in shop(6).items()})
    assert btc_dask.build_index("memory://shop/photos", "memory://shop/index", **SMALL).items == 6
    assert not btc_dask.build_index("memory://shop/photos", "memory://shop/index").published
    assert btc_dask.open_index("memory://shop/index").search(photo(4))["id"][0] == "hats/004.jpg"


@pytest.mark.parametrize("fast", [True, False])
def test_listings_of_many_pages_with_folder_markers(s3, monkeypatch, fast):
    from btc_dask.sources import files
    from btc_dask.storage import s3 as bulk
    from btc_dask.storage.location import Location

    names = [f"{number % 3}/{number:04d}.jpg" for number in range(1100)]
    s3.fs.pipe({f"{s3.path}/photos/{name}": b"x" for name in names} | {f"{s3.path}/photos-old/a.jpg": b"x"})
    s3.fs.call_s3("put_object", Bucket="shop", Key=f"{s3.path[5:]}/photos/empty.jpg/")
    folder = Location.parse(s3.source)
    assert bulk.get(folder / names[0], lambda reply: bytes(reply.bytes()), lambda: None) == b"x"
    if not fast:
        monkeypatch.setattr(bulk, "_GIVEN_UP_AFTER", 0)
    assert [file.path for file in files.walk(folder)] == sorted(names)
    asked = [names[5], "0/0001.jpg", names[1099], "9/0.jpg", "0"]
    assert [bool(file) for file in files.describe_all([folder / name for name in asked])] == [
        True,
        False,
        True,
        False,
        False,
    ]
