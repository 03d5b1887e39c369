from concurrent.futures import ThreadPoolExecutor

import pytest

from btc_dask import StorageError
from btc_dask.storage.location import Location
from btc_dask.storage.redaction import redact, redact_image_url
from tests.samples import shop


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@s s@cdn.example/a.jpg", "https://cdn.example/a.jpg"),
        (
            "https://cdn.example/a?w=5&X-Amz-Signature=abc&token=d",
            "https://cdn.example/a?w=5&X-Amz-Signature=&token=",
        ),
        ("http://cdn.example:8080/a@2x.jpg?key=shoe", "http://cdn.example:8080/a@2x.jpg?key=shoe"),
    ],
)
def test_redaction_takes_secrets_and_nothing_else(url, shown):
    assert redact_image_url(url) == shown
    assert redact(url + "&access_key=k&auth=a").endswith("&access_key=&auth=")


def test_of_many_creates_exactly_one_wins(place):
    for attempt in range(5):
        location = Location.parse(f"{place.url}/{attempt}.json")
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(location.create, (b"%d" % writer * 50_000 for writer in range(8))))
        assert (sum(won), location.read()) == (1, b"%d" % won.index(True) * 50_000)


def test_a_missing_bucket_is_named(minio, disk):
    disk.put(shop(3)).index = "s3://no-such-bucket/index"
    with pytest.raises(StorageError, match=r"s3://no-such-bucket/index.*its bucket does not exist"):
        disk.build()
