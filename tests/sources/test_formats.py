"""Each format of table by itself: what it holds, and what is refused."""

import csv
import datetime
import gzip
import io
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from btc_dask import OptionError, SourceError
from btc_dask.sources.tables.batches import named_by
from btc_dask.sources.tables.formats import read_tables
from btc_dask.storage.location import Location
from tests.samples import photo, zip_of
from tests.sources.rows import CLEAN, IMAGES, items, workbook


def read(disk, content, encoding=None):
    location = Location.parse(f"{disk.put({'table': content}).source}/table")
    return [
        row
        for one in read_tables(location, named_by("--on", "id"), encoding)
        for row in one.table.to_pylist()
    ]


def rows_of(alphabet):
    cells = st.text(alphabet, max_size=5).map(str.strip)
    return st.integers(1, 3).flatmap(
        lambda width: st.lists(st.tuples(*[cells] * width), min_size=1, max_size=6)
    )


def numbered(rows):
    header = ["id", *"abc"[: len(rows[0])]]
    rows = [[f"n{at}", *row] for at, row in enumerate(rows)]
    return [header, *rows], [
        {name: cell or None for name, cell in zip(header, row, strict=True)} for row in rows
    ]


@given(rows_of('a" ,').filter(lambda rows: '""' not in "|".join(map("|".join, rows))))
@pytest.mark.parametrize("ending", ["", "\t"], ids=["full rows", "short rows"])
def test_an_unquoted_tsv_is_read_as_written(disk, ending, rows):
    lines, expected = numbered([*rows, ['5" heel'] * len(rows[0])])
    lines[0] += ["x", "y", "z"] * bool(ending)
    expected = [dict.fromkeys(lines[0]) | row for row in expected]
    assert read(disk, "".join("\t".join(line) + "\n" for line in lines)) == expected


@given(rows_of('a" ,\n'), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_a_quoted_tsv_is_read_as_its_writer_meant(disk, rows, quoting):
    lines, expected = numbered(rows)
    csv.writer(file := io.StringIO(), delimiter="\t", quoting=quoting).writerows(lines)
    assert read(disk, file.getvalue()) == expected


def test_tabs_within_quotes(disk):
    assert read(disk, 'id\ta\tb\n1\t"<ul>\n\t<li>"\tx\n2\t"p\tq"\ty\n') == [
        {"id": "1", "a": "<ul>\n\t<li>", "b": "x"},
        {"id": "2", "a": "p\tq", "b": "y"},
    ]


@pytest.mark.parametrize(
    ("saved", "named"), [("cp1252", "latin-1"), ("utf-16-le",) * 2, ("utf-8-sig", "cp1252")]
)
def test_an_encoding_is_named_once_and_a_mark_overrides_it(disk, monkeypatch, saved, named):
    monkeypatch.setattr("btc_dask.sources.tables.decoding._CHUNK_BYTES", 3)
    disk.put(IMAGES | {"a.csv": CLEAN.replace("\n", "\r\n").encode(saved)}).build("a.csv", encoding=named)
    assert (items(disk)["title"][1], disk.build("a.csv").published) == ("Größe", False)
    with pytest.raises(OptionError, match='--encoding knows no "ansii"'):
        disk.build("a.csv", encoding="ansii")


def rss(item, prolog=""):
    return (
        f'{prolog}<rss xmlns:g="http://base.google.com/ns/1.0"><channel><item>{item}</item></channel></rss>'
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_the_fields_of_an_item(disk, encoding):
    item = """<id>urn:1</id><g:id> 007 </g:id><title><![CDATA[<é>]]> &amp;<!-- c --> &#65;</title>
        <g:a>1</g:a><g:a>2</g:a><enclosure url="a.jpg"/><e/>
        <g:shipping><g:country>US</g:country> <g:price>4 USD</g:price></g:shipping>"""
    assert read(disk, rss(item, f'<?xml version="1.0" encoding="{encoding}"?>').encode(encoding)) == [
        {
            "id": "007",
            "title": "<é> & A",
            "enclosure": "a.jpg",
            "e": None,
            "a": "1\n2",
            "shipping": "US:4 USD",
        }
    ]


@pytest.mark.parametrize("use", ["<id>a&x;</id>", '<id>a</id><link href="&x;"/>'])
@pytest.mark.parametrize("declared", ['"text"', 'SYSTEM "file://{}/photos/secret"'])
def test_no_entity_is_resolved(disk, use, declared):
    prolog = f"<!DOCTYPE rss [<!ENTITY x {declared.format(disk.path)}>]>"
    with pytest.raises(SourceError, match=r"(?i)entity") as refusal:
        read(disk.put({"secret": "hunter2"}), rss(use, prolog))
    assert "hunter2" not in str(refusal.value)


def test_the_cells_of_a_workbook_are_what_it_shows(disk):
    shoes = [
        ["Shoes"],
        ["ID", "price", "new", "at"],
        [(7, "000"), (0.1 + 0.2, '#,##0.00\\ "€"'), True, None, "note"],
    ]
    bags = [["at", "id", "price"], [], [datetime.datetime(2026, 3, 4, 9), 4006381333931, (5, "[$£-809]0.00")]]
    assert read(disk, workbook([["Notes"]], shoes, [["hidden"], ["id"], ["old"]], bags)) == [
        {"id": "007", "price": "0.3 €", "new": "True", "at": None},
        {"id": "4006381333931", "price": "5 £", "at": "2026-03-04T09:00:00"},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "an old .xls workbook"),
        (zip_of({"content.xml": b""}), "an OpenDocument file"),
        (b"%PDF-1.7", "a PDF"),
        (b"", "is empty"),
        ('[\n {"id": 1}]', "a JSON array"),
        ("\n<!DOCTYPE html><title>Log in</title>", "an HTML page"),
        ('<?xml version="1.0"?><!-- <rss> --><products><item/></products>', "XML with the root <products>"),
        (rss("<id>1</id>")[:-9], "no well-formed XML"),
        (rss("<id>a&nbsp;</id>"), "'nbsp' not defined, line 1"),
        (rss("<id>é</id>").encode("cp1252"), "--encoding"),
        (gzip.compress(rss("<a>b</a>" * 2**22).encode(), 1), "no whole item within the limit"),
        (zip_of({"xl/workbook.xml": b"<"}), "a broken workbook"),
        (zip_of({"xl/workbook.xml": b"", "xl/styles.xml": bytes(2**24 + 1)}), "past the limit"),
        (workbook([["sku", "image"]]), r'no "id" column \(found: sku, image\)'),
    ],
    ids=lambda one: one[:24] if isinstance(one, str) else "",
)
def test_what_is_no_table_is_refused_by_its_name(disk, content, message):
    with pytest.raises(SourceError, match=message):
        read(disk, content)


def test_a_file_past_the_limit_is_not_read(disk):
    os.truncate(f"{disk.put({'a.xml': rss('')}).source}/a.xml", 2**35 + 1)
    with pytest.raises(SourceError, match="past the limit of 34,359,738,368 bytes"):
        disk.build("a.xml")


@pytest.mark.parametrize("has_bytes", [False, True])
def test_parquet_as_spark_writes_it(place, has_bytes):
    def part(number):
        image = {"image": [photo(number)]} if has_bytes else {"path": [f"../img/{number}.jpg"]}
        rows = pa.table({"id": [f"n{number}"], "until": [datetime.datetime(9999, 12, 31)], **image})
        pq.write_table(rows, file := io.BytesIO(), use_deprecated_int96_timestamps=True, store_schema=False)
        return file.getvalue()

    files = {
        "Brand=A%2FB/year=2026/part-0.parquet": part(0),
        "Brand=__HIVE_DEFAULT_PARTITION__/year=2025/part-0.parquet": part(1),
        "_temporary/0/task/Brand=C/year=2026/part-0.parquet": part(2),
        "_SUCCESS": b"",
    }
    report = place.put(IMAGES | {f"t/{name}": data for name, data in files.items()}).build("t")
    assert (report.failed, items(place)) == (
        0,
        {
            "id": ["n0", "n1"],
            "until": [datetime.datetime(9999, 12, 31)] * 2,
            "brand": ["A/B", None],
            "year": [2026, 2025],
        },
    )


@pytest.mark.parametrize(
    ("saved", "named"), [("latin-1", "latin_1"), ("utf-16-le",) * 2, ("utf-8-sig", "cp1252")]
)
def test_a_feed_takes_any_encoding_that_a_table_does(disk, saved, named):
    content = rss("<id>é</id>", '\n<?xml version="1.0" encoding="UTF-8"?>').encode(saved)
    assert read(disk, content, named) == [{"id": "é"}]


def test_a_workbooks_prices_are_not_ambiguous(disk):
    rows = [["path", "price", "cost"], ["img/0.jpg", (1.234, '"$"0.00'), (5, "0\\ \\z\\ł")]]
    disk.put(IMAGES | {"a.xlsx": workbook(rows)}).build("a.xlsx")
    assert (items(disk)["price"], disk.open().info().currencies) == ([1.234], {"price": "$", "cost": "zł"})


def test_paths_start_beside_a_file_in_a_partition_if_they_are_there(disk):
    disk.put(
        {
            f"day={day}/{name}": data
            for day in "12"
            for name, data in [("t.csv", "path\nx.jpg"), ("x.jpg", photo(1))]
        }
    )
    assert disk.build("*/t.csv").items == 2
