"""A broken export or a night of placeholders publishes nothing, and an ordinary night is not held up."""

import pytest

from btc_dask import NotPublishedError
from tests.samples import photo, picture, saved, shop
from tests.sources.rows import items

NAMES = list(shop(12))


def export(price=lambda at: f"{1288 + at}.50", rows=12, header="id,path,title,sale,price", end="\n"):
    lines = []
    for at, name in enumerate(NAMES[:rows]):
        cells = {
            "id": f"{at:03d}",
            "path": name,
            "title": f"No. {at}",
            "sale": "9" * (at < 2),
            "price": price(at),
        }
        lines.append(",".join(cells[column] for column in header.split(",")))
    return "\n".join([header, *lines]) + end


@pytest.fixture(params=["table", "feed"])
def night(request, disk, small_chunks):
    def run(text, **options):
        disk.put({"export.csv": text})
        if request.param == "table":
            return disk.build("export.csv", **options)
        return disk.build(metadata=f"{disk.source}/export.csv", **options)

    disk.put(shop(12))
    return run


WHOLE, UNENDED = export(), export(end="")


@pytest.mark.parametrize(
    ("before", "broken", "message"),
    [
        (WHOLE, export(lambda at: ""), '"price" has 0 filled cells, down from 12'),
        (WHOLE, export(lambda at: "N/A" if at > 2 else "1.5"), '"price" has 3 filled cells'),
        (WHOLE, export(header="id,path,sale,price"), 'lost the column "title"'),
        (WHOLE, WHOLE[:-6], 'cut off.*price was "1299.5" and is "12"'),
        (WHOLE, WHOLE[:-8], 'cut off.*price was "1299.5" and is ""'),
        (WHOLE, WHOLE[:-12], 'cut off.*title was "No. 11" and is "No."'),
        (WHOLE, export(lambda at: "1399.50", end="")[:-5], 'cut off.*is "13"'),
        (UNENDED, UNENDED[:-5], 'cut off.*is "12"'),
        (UNENDED, export(rows=11, end="")[:-4], 'cut off.*is "129"'),
        (WHOLE, WHOLE + "\0" * 4096, "NUL bytes"),
        (WHOLE, WHOLE[:-6] + "\0" * 6, "NUL bytes"),
    ],
    ids=range(11),
)
def test_a_broken_export_is_refused_until_it_is_accepted(disk, night, before, broken, message):
    night(before)
    with pytest.raises(NotPublishedError, match=f"{message}.*--accept-losses"):
        night(broken)
    assert (disk.open().version, night(before).published) == (1, False)
    assert night(broken, accept_losses=True).items >= 11
    assert "\\x00" not in str(items(disk))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (WHOLE, export(lambda at: "999.90", end="")),
        (UNENDED, export(lambda at: "1299" if at == 11 else "5", end="").replace("1299", "1298")),
        (UNENDED, export(rows=11, end="")),
        (WHOLE, export(rows=11, end="")),
        (UNENDED, UNENDED[:-7]),
        (WHOLE, WHOLE.replace(",9,", ",,")),
        (WHOLE, export(lambda at: "12" * (at > 1))),
    ],
    ids=[
        "no line end",
        "never one",
        "a row less",
        "both",
        "the last cell goes",
        "the sale ends",
        "two prices go",
    ],
)
def test_an_ordinary_change_is_published(night, before, after):
    night(before)
    assert night(after).version == 2


def test_items_that_lose_their_feed_row_are_counted(disk):
    feed = {"metadata": f"{disk.source}/export.csv"}
    assert disk.put(shop(12) | {"export.csv": WHOLE}).build(**feed).lost_feed_rows == 0
    disk.put({"export.csv": export(rows=9)}).delete(NAMES[-1:])
    report = disk.build()
    assert (report.lost_feed_rows, report.warnings) == (2, ["2 item(s) have lost their row in the feed"])
    assert disk.build().lost_feed_rows == 0


@pytest.mark.parametrize("padding", [0, 1], ids=["the same bytes", "the same picture"])
def test_a_night_of_placeholders_is_refused(disk, small_chunks, padding):
    disk.put(shop(12)).build()
    disk.put({name: photo(99) + b"x" * at * padding for at, name in enumerate(NAMES)})
    with pytest.raises(NotPublishedError, match="12 of 12 different photos have become the same"):
        disk.build()
    assert disk.build(accept_losses=True).changed == 12
    disk.put(dict.fromkeys(NAMES, photo(98)))  # They were one picture already.
    assert padding or disk.build().changed == 12
    assert disk.put({name: saved(picture(at)) for at, name in enumerate(NAMES)}).build().changed == 12


def test_naming_one_columns_type_excuses_no_other(night):
    night(WHOLE)
    with pytest.raises(NotPublishedError, match='"price" has 0 filled cells'):
        night(export(lambda at: ""), column_types="title=text")
