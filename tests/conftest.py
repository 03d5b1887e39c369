import logging
import os
import uuid
from pathlib import Path

import dask.config
import fsspec
import pytest
from hypothesis import HealthCheck, settings

import btc_dask
from tests import servers
from tests.samples import SMALL, Place, shop

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# No test may reach a real account or scheduler, whatever the developer's shell holds.
for name in [name for name in os.environ if name.startswith(("AWS_", "DASK_"))]:
    del os.environ[name]
os.environ.update(servers.CREDENTIALS, AWS_ENDPOINT_URL="http://127.0.0.1:9", AWS_CONFIG_FILE=os.devnull)

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}


def missing(reason):
    (pytest.fail if os.environ.get("BTC_DASK_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("BTC_DASK_DATA", Path(__file__).parents[2] / "shared/data"))
    if not (folder / "corel1k").is_dir():
        missing(f"the photo sets are not in {folder}; BTC_DASK_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not servers.minio_program():
        missing("MinIO is not installed, and `make test` found no micromamba to install it with")
    with servers.minio(tmp_path_factory.mktemp("minio")) as endpoint, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        fsspec.filesystem("s3", use_listings_cache=False).mkdir("shop")
        yield endpoint


@pytest.fixture
def disk(tmp_path):
    return Place(fsspec.filesystem("file", auto_mkdir=True), str(tmp_path), str(tmp_path))


@pytest.fixture
def s3(minio):
    path = f"shop/{uuid.uuid4().hex}"
    return Place(fsspec.filesystem("s3", use_listings_cache=False), path, f"s3://{path}")


@pytest.fixture(params=["disk", "s3"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(minio):
    with servers.Proxy(minio) as running:
        running.options = {"storage_options": {"endpoint_url": running.endpoint}}
        yield running


@pytest.fixture
def small_chunks():
    """So that a few images make several chunks, ranges and shards."""
    with dask.config.set({"btc_dask.chunk_rows": 7, "btc_dask.shard_bytes": 60_000}):
        yield


@pytest.fixture(scope="session")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as running:
        yield running


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as connected:
        yield connected


@pytest.fixture(scope="session")
def shop_index(tmp_path_factory):
    """Sixty photos in three classes, and two exact copies, in nine chunks. Not to be changed."""
    folder = tmp_path_factory.mktemp("shop")
    files = shop(60)
    files |= {"bags/copy.jpg": files["hats/001.jpg"], "shoes/copy.jpg": files["hats/001.jpg"]}
    place = Place(fsspec.filesystem("file", auto_mkdir=True), str(folder), str(folder)).put(files)
    with dask.config.set({"btc_dask.chunk_rows": 7}):
        btc_dask.build_index(place.source, place.index, recipe="edbtc", **SMALL)
    return place


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A small `product` index, to copy and fill with other rows."""
    folder = tmp_path_factory.mktemp("template")
    place = Place(fsspec.filesystem("file", auto_mkdir=True), str(folder), str(folder))
    place.put(shop(3)).build()
    return place.index
