"""A MinIO server on loopback, for the benchmarks of object storage."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import s3fs
from obstore.store import S3Store

from benchmarks.harness import fresh
from tests import servers


@contextlib.contextmanager
def bucket(work: Path) -> Iterator[s3fs.S3FileSystem]:
    """An empty bucket named "shop". Commands started meanwhile find it through the environment."""
    if not servers.minio_program():
        sys.exit("this benchmark needs MinIO, which `make test` installs where there is micromamba")
    with servers.minio(fresh(work / "minio")) as endpoint:
        os.environ.update(servers.CREDENTIALS, AWS_ENDPOINT_URL=endpoint)
        fs = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        fs.mkdir("shop")
        yield fs
    shutil.rmtree(work / "minio")


def upload(folder: Path, paths: list[Path], prefix: str) -> None:
    store = S3Store("shop", endpoint=os.environ["AWS_ENDPOINT_URL"], client_options={"allow_http": True})
    with ThreadPoolExecutor(32) as pool:
        list(
            pool.map(lambda path: store.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes()), paths)
        )
