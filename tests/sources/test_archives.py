import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import btc_dask
from btc_dask import SourceError, StorageError, limits
from btc_dask.sources.containers import tar
from tests.samples import counts, photo, rows_by_id, shop, tar_of, zip_of


class Unseekable(io.BytesIO):
    def seek(self, *_):
        raise OSError


def streamed_zip(files):
    """As a program that writes to a pipe makes it: sizes and checksums follow the data."""
    with zipfile.ZipFile(file := Unseekable(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def parquet_of(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


PACKERS = {
    "a.tar": tar_of,
    "a.tar.gz": lambda files: tar_of(files, "w:gz"),
    "a.ZIP": zip_of,
    "stored.zip": lambda files: zip_of(files, zipfile.ZIP_STORED),
    "streamed.zip": streamed_zip,
}


def loose_rows(place, files):
    place.put(files, "loose")
    btc_dask.build_index(f"{place.url}/loose", f"{place.url}/loose-index", codebooks=place.index)
    return rows_by_id(btc_dask.open_index(f"{place.url}/loose-index"))


@given(
    st.dictionaries(
        st.from_regex(r"([\wé靴 \[\]=-]{1,45}/){0,3}[\wé -]{1,30}\.jpg", fullmatch=True),
        st.binary(max_size=1100),
    ),
    st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]),
)
def test_the_tar_reader_agrees_with_tarfile(files, kind):
    if kind == tarfile.USTAR_FORMAT:
        files = {f"{'d' * 120}/{number}.jpg": data for number, data in enumerate(files.values())}
    data = tar_of(files, format=kind)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        expected = [(info.name, info.offset_data, info.size, info.size) for info in archive]
    assert list(tar.members(io.BytesIO(data))) == expected


def test_tar_links_folders_and_replaced_members(disk):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", pax_headers={"comment": "global"}) as archive:
        for name, kind, data in [
            ("./d", tarfile.DIRTYPE, b""),
            ("./d/a.jpg", tarfile.REGTYPE, photo(1)),
            ("./d/hard.jpg", tarfile.LNKTYPE, b""),
            ("./d/soft.jpg", tarfile.SYMTYPE, b""),
            ("./d/a.jpg", tarfile.REGTYPE, photo(2)),
        ]:
            info = tarfile.TarInfo(name)
            info.type, info.size, info.linkname = kind, len(data), "" if data else "./d/a.jpg"
            archive.addfile(info, io.BytesIO(data))
    disk.put({"x.tar": file.getvalue()}).build()
    assert disk.rows() == loose_rows(disk, {"x.tar/d/a.jpg": photo(2), "x.tar/d/hard.jpg": photo(1)})


@pytest.mark.parametrize("name", PACKERS)
def test_members_get_the_features_of_loose_files(place, small_chunks, name):
    images = shop(12) | {"top level é.JPG": photo(40), "no-extension": photo(41)}
    clutter = {"__MACOSX/._a.jpg": b"x", "README": b"hello", "inner.zip": b"x"}
    assert counts(place.put({f"2026/{name}": PACKERS[name](images | clutter)}).build()) == (14, 0, 0, 0, 0)
    assert place.rows() == loose_rows(place, {f"2026/{name}/{one}": data for one, data in images.items()})
    assert set(place.items()["folder"]) == {"bags", "hats", "shoes", "2026"}


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.ZIP"])
def test_sidecars_are_metadata_and_may_give_the_ids(disk, name):
    files = {
        "1.json": json.dumps({"SKU": "007", "price": 9.5, "rank": 3, "tags": ["a"]}).encode(),
        "1.jpg": photo(1),
        "1.txt": "Rote Schuhe für 5 €\n".encode(),
        "2.front.jpg": photo(2),
        "2.json": b'{"sku": 12345678901234567890, "price": 10}',
        "2.cls": b"4",
        "3.jpg": photo(3),
    }
    report = disk.put({name: PACKERS[name](files)}).build(id_column="sku")
    assert report.failures == [{"id": f"{name}/3.jpg", "reason": 'no sidecar gives it the field "sku"'}]
    assert disk.items().astype(object).fillna("-").to_dict("list") == {
        "id": ["007", "12345678901234567890"],
        "cls": ["-", 4],
        "folder": ["photos", "photos"],
        "item_rank": [3, "-"],
        "price": [9.5, 10],
        "tags": ['["a"]', "-"],
        "txt": ["Rote Schuhe für 5 €", "-"],
    }
    assert not disk.build().published


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.ZIP"])
def test_an_unchanged_archive_is_not_opened_and_a_changed_one_not_decoded_again(
    s3, proxy, small_chunks, name
):
    pack, files = PACKERS[name], shop(12)
    s3.put(
        {f"1{name}": pack(files), f"2{name}": pack({"a.jpg": photo(30), "bad.jpg": b"x", "README": b"y"})}
    ).build()
    del files["bags/000.jpg"]
    s3.put({f"1{name}": pack({"new.jpg": photo(31)} | files | {"hats/001.jpg": photo(32)})})
    report = s3.build(**proxy.options)
    assert (counts(report), report.decoded) == ((1, 1, 1, 11, 1), 2)
    assert not [request for request in proxy.requests if f"/photos/2{name}" in request]
    proxy.requests.clear()
    assert not s3.build(**proxy.options).published
    assert not [request for request in proxy.requests if name in request.partition("?")[0]]


def test_a_large_tar_is_split_among_tasks(disk, small_chunks, monkeypatch):
    from btc_dask.sources.reading import Reader

    sizes, read = [], Reader.fetch
    disk.put({"a.jpg": photo(99)}).build()
    monkeypatch.setattr(Reader, "fetch", lambda self, table: sizes.append(len(table)) or read(self, table))
    disk.put({"a.tar": tar_of(shop(40))}).build(codebooks=disk.index)
    assert (sum(sizes), len(sizes) > 4) == (40, True)


def test_broken_archives_give_what_they_can(place):
    whole, flipped = (
        tar_of(shop(6)),
        bytearray(zip_of({"a.jpg": photo(7), "b.jpg": photo(8)}, zipfile.ZIP_STORED)),
    )
    flipped[800] ^= 1
    cut = whole[: whole.index(photo(4)) + 100]
    report = place.put(
        {"cut.tar": cut, "flipped.zip": bytes(flipped), "x.zip": b"no", "y.tgz": b"no", "z.tar": b"n" * 600}
    ).build()
    assert [one["id"] for one in report.failures] == [
        "cut.tar",
        "flipped.zip/a.jpg",
        "x.zip",
        "y.tgz",
        "z.tar",
    ]
    assert report.items == 5
    assert not place.build().published


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.ZIP"])
def test_a_member_past_the_limit_is_refused(disk, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 5_000_000)
    report = disk.put(
        {name: PACKERS[name]({"a.jpg": photo(1), "bomb.jpg": photo(2) + bytes(6_000_000), "c.jpg": photo(3)})}
    ).build()
    assert (report.items, [one["id"] for one in report.failures]) == (2, [f"{name}/bomb.jpg"])
    assert "past the limit" in report.failures[0]["reason"]


def test_an_archive_replaced_during_the_run_fails_the_job(place):
    class Replacing(btc_dask.Monitor):
        def stage(self, name, total):
            if name == "Indexing":
                place.put({"a.tar": tar_of({"other.jpg": photo(50)} | shop(6))})
            return super().stage(name, total)

    with pytest.raises(StorageError, match="changed while it was being read"):
        place.put({"a.tar": tar_of(shop(6))}).build(monitor=Replacing())
    assert place.build().items == 7


def test_parquet_shards_of_image_bytes(place, small_chunks):
    hugging_face = {
        "image": [{"bytes": photo(n), "path": None} for n in range(9)],
        "label": [n % 2 for n in range(9)],
    }
    img2dataset = {"caption": ["a", "b"], "jpg": [photo(20), None]}
    files = {
        "data/hf.parquet": parquet_of(hugging_face, row_group_size=4),
        "i2d.parquet": parquet_of(img2dataset),
    }
    report = place.put(files | {"banner.jpg": photo(30), "i2d_stats.json": "{}"}).build()
    assert report.failures == []
    expected = {f"data/hf.parquet/{n}": photo(n) for n in range(9)} | {
        "i2d.parquet/0": photo(20),
        "banner.jpg": photo(30),
    }
    assert place.rows() == loose_rows(place, expected)
    assert place.items()["label"].dropna().tolist() == hugging_face["label"]
    assert not place.build().published


def test_parquet_ids_in_any_order(disk, small_chunks):
    ids = [f"{n * 7 % 23:03d}" for n in range(23)]
    disk.put(
        {"a.parquet": parquet_of({"id": ids, "image": list(map(photo, range(23)))}, row_group_size=5)}
    ).build("a.parquet")
    assert disk.rows() == loose_rows(disk, {one: photo(n) for n, one in enumerate(ids)})
    with pytest.raises(SourceError, match='the id "007" is repeated'):
        disk.put({"b.parquet": parquet_of({"id": ["007"], "image": [photo(1)]})}).build()


def test_a_gzip_stream_that_fails_its_checksum_is_not_trusted(disk):
    damaged = bytearray(tar_of(shop(6), "w:gz", compresslevel=0))
    damaged[damaged.index(photo(2)) + 700] ^= 1
    report = disk.put({"a.tgz": bytes(damaged), "b.tgz": tar_of(shop(2), "w:gz") + b"trailer"}).build()
    assert (report.items, [one["id"] for one in report.failures]) == (2, ["a.tgz"])


def test_an_empty_zip_is_no_failure(disk):
    report = disk.put({"empty.zip": zip_of({}), "a.jpg": photo(1)}).build()
    assert (report.items, report.failed) == (1, 0)


def test_a_zip_that_lost_its_start_gives_the_rest(disk):
    report = disk.put({"a.zip": zip_of({"a.jpg": photo(1), "b.jpg": photo(2)})[300:]}).build()
    assert (report.items, [one["id"] for one in report.failures]) == (1, ["a.zip"])
