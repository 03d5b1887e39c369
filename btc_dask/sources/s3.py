"""The two things that are done to S3 a million times: list a page of keys, and get a small object.

s3fs spends more CPU on either than an image takes to index, so they go through obstore, with the
endpoint and the credentials that s3fs resolved. Whenever that fails, for any reason, s3fs makes the
same request, and so it is s3fs that decides on retries and errors.
"""

import contextlib
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from fsspec.asyn import sync

from btc_dask.sources.entries import File
from btc_dask.storage import Location

_PAGE = 1000


def get(location: Location, start: int | None = None, stop: int | None = None) -> Any:
    """obstore's reply, whose body is yet to be read, or None if s3fs must be asked."""
    bucket, _, key = location.path.partition("/")
    if store := _store(location.fs, bucket):
        with contextlib.suppress(Exception):
            return store.get(key, options={} if start is None else {"range": (start, stop)})
    return None


def body(reply: Any) -> bytes | None:
    with contextlib.suppress(Exception):
        return bytes(reply.bytes())
    return None


def list_page(folder: Location, after: str) -> list[File]:
    """The next files below a folder in the order of their paths; none at the end."""
    bucket, _, prefix = f"{folder.path}/".partition("/")
    if store := _store(folder.fs, bucket):
        with contextlib.suppress(Exception):
            page: list[Any] = next(
                iter(store.list(prefix, offset=prefix + after if after else None, chunk_size=_PAGE)), []
            )
            # It drops the slash from the empty objects that stand for folders, so s3fs lists those pages.
            if all(one["size"] for one in page):
                return [File(one["path"][len(prefix) :], one["size"], etag(one["e_tag"])) for one in page]
    request = {"Bucket": bucket, "Prefix": prefix, "StartAfter": prefix + after, **folder.fs.req_kw}
    while True:
        reply = folder.attempt("list", lambda: folder.fs.call_s3("list_objects_v2", **request))
        if reply.get("Contents") or not reply.get("IsTruncated"):
            listed = reply.get("Contents", [])
            return [File(one["Key"][len(prefix) :], one["Size"], etag(one["ETag"])) for one in listed]
        request["ContinuationToken"] = reply["NextContinuationToken"]


def etag(quoted: str) -> str:
    return quoted.strip('"')


@lru_cache(maxsize=64)
def _store(fs: Any, bucket: str) -> Any:
    """None where s3fs has settings that obstore would not honour."""
    from obstore.store import S3Store

    if "proxies" in fs.config_kwargs or "verify" in fs.client_kwargs or fs.version_aware:
        return None
    try:
        meta = fs.connect().meta
        settings: dict[str, Any] = {"region": meta.region_name, "request_payer": bool(fs.req_kw)}
        if meta.endpoint_url.endswith("amazonaws.com") and "vpce" not in meta.endpoint_url:
            headers = fs.call_s3("head_bucket", Bucket=bucket)["ResponseMetadata"]["HTTPHeaders"]
            settings["region"] = headers["x-amz-bucket-region"]
        else:
            settings["endpoint"] = meta.endpoint_url
        return S3Store(
            bucket,
            **settings,
            skip_signature=fs.anon,
            credential_provider=None if fs.anon else lambda: _credentials(fs),
            client_options={"allow_http": meta.endpoint_url.startswith("http://")},
            retry_config={"max_retries": 0},
        )
    except Exception:
        return None


def _credentials(fs: Any) -> Any:
    key = fs.key or fs.client_kwargs.get("aws_access_key_id")
    secret = fs.secret or fs.client_kwargs.get("aws_secret_access_key")
    token = fs.token or fs.client_kwargs.get("aws_session_token")
    if not key:
        key, secret, token = sync(fs.loop, sync(fs.loop, fs.session.get_credentials).get_frozen_credentials)[
            :3
        ]
    # botocore renews temporary credentials ten minutes or more before they lapse.
    expires = datetime.now(UTC) + timedelta(minutes=9)
    return {"access_key_id": key, "secret_access_key": secret, "token": token, "expires_at": expires}
