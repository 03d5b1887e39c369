"""The two things that are done to S3 a million times: list a page of keys, and get a small object.

s3fs spends more CPU on either than an image takes to index, so they go through obstore, with the
endpoint and the credentials that s3fs resolved. Whenever that fails, s3fs makes the same request, and so
it is s3fs that decides on retries and errors.
"""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from fsspec.asyn import sync
lazy from obstore.exceptions import InvalidPathError
lazy from obstore.store import S3Store

from btc_dask.errors import BtcDaskError
from btc_dask.storage.location import File, Location
from btc_dask.storage.redaction import redact

_log = logging.getLogger(__name__)

_PAGE = 1000
_GIVEN_UP_AFTER = 20  # Requests in a row that only s3fs could make.
#: obstore strips a slash from either end of a key, and so would name another object. The rest it refuses.
_ODD_KEY = re.compile(r"^/|/$|//|(^|/)\.\.?(/|$)|[\x00-\x1f\x7f]")
_AWS = re.compile(r"https://(s3(?:-fips)?(?:\.dualstack)?)(?:\.[\w-]+)?\.(amazonaws\.com(?:\.cn)?)")


class _Bucket:
    def __init__(self, fs: Any, name: str) -> None:
        self._name, self._misses, self._has_warned = name, 0, False
        # With these settings of s3fs's, which obstore would not honour, it is never asked.
        self._is_usable = not (
            "proxies" in fs.config_kwargs or "verify" in fs.client_kwargs or fs.version_aware
        )
        self._store = lru_cache(partial(_store, fs, name))

    def request[T](self, quickly: Callable[[Any], T | None], surely: Callable[[], T]) -> T:
        """`quickly` takes obstore's store, and gives None where it cannot be trusted."""
        failure = None
        if self._is_usable and self._misses < _GIVEN_UP_AFTER:
            try:
                result = quickly(self._store())
            except BtcDaskError:
                raise
            except Exception as error:
                failure = error
            else:
                self._misses = 0
                if result is not None:
                    return result
        result = surely()
        if failure:
            self._misses += 1
            if not self._has_warned or self._misses == _GIVEN_UP_AFTER:
                self._has_warned, which = True, "all" if self._misses == _GIVEN_UP_AFTER else "some"
                reason = redact(str(failure).partition("\n")[0])
                message = "%s requests to s3://%s take a slower way, through s3fs, since obstore failed: %s"
                _log.warning(message, which, self._name, reason)
        return result


_bucket = lru_cache(maxsize=64)(_Bucket)


def get[T](
    location: Location, take: Callable[[Any], T], surely: Callable[[], T], span: tuple[int, int] | None = None
) -> T:
    """What `take` makes of obstore's reply, whose body is yet to be read."""
    bucket, _, key = location.path.partition("/")
    if _ODD_KEY.search(key):
        return surely()
    options = {"range": span} if span else {}
    return _bucket(location.fs, bucket).request(lambda store: take(store.get(key, options=options)), surely)


def is_hidden(location: Location) -> bool:
    """To one who may not list a bucket, S3 answers alike for a missing key and a forbidden one."""
    bucket, _, key = location.path.partition("/")
    for verb, request in (("head_object", {"Key": key}), ("list_objects_v2", {"Prefix": key, "MaxKeys": 1})):
        with contextlib.suppress(Exception):
            try:
                location.call("call_s3", verb, Bucket=bucket, **request, **location.fs.req_kw)
            except PermissionError:
                continue
        return False
    return True


def list_keys(folder: Location, start: str = "") -> Iterator[File]:
    """The objects below a folder whose paths start so, in order."""
    # obstore lists only whole folders. A first page that is short spares it a thousand other keys.
    page, is_last = _page(folder, start, "") if start else (list_page(folder, ""), False)
    while page:
        yield from (file for file in page if file.path.startswith(start))
        if is_last or not page[-1].path.startswith(start):
            return
        page = list_page(folder, page[-1].path or "\1")


def list_page(folder: Location, after: str) -> list[File]:
    """The next files below a folder in the order of their paths; none at the end."""
    bucket, _, prefix = f"{folder.path}/".partition("/")

    def quickly(store: Any) -> list[File] | None:
        try:
            page: list[Any] = next(
                iter(store.list(prefix, offset=prefix + after if after else None, chunk_size=_PAGE)), []
            )
        except InvalidPathError:  # An odd key is no failure of obstore's.
            return None
        # An empty object may stand for a folder, and have lost its last slash.
        if not all(one["size"] for one in page):
            return None
        return [File(one["path"][len(prefix) :], one["size"], etag(one["e_tag"])) for one in page]

    def surely() -> list[File]:
        return _page(folder, "", after)[0]

    if _ODD_KEY.search((prefix + after).removesuffix("/" * (not after))) or (not prefix and after < "0"):
        return surely()  # Keys that start with a slash sort before "0".
    return _bucket(folder.fs, bucket).request(quickly, surely)


def _page(folder: Location, start: str, after: str) -> tuple[list[File], bool]:
    """Through s3fs. Also says whether it is the last."""
    bucket, _, prefix = f"{folder.path}/".partition("/")
    request = {"Bucket": bucket, "Prefix": prefix + start, "StartAfter": prefix + after, **folder.fs.req_kw}
    while True:
        reply = folder.attempt("list", lambda: folder.call("call_s3", "list_objects_v2", **request))
        listed, is_last = reply.get("Contents", []), not reply.get("IsTruncated")
        if listed or is_last:
            return [
                File(one["Key"][len(prefix) :], one["Size"], etag(one["ETag"])) for one in listed
            ], is_last
        request["ContinuationToken"] = reply["NextContinuationToken"]


def etag(quoted: str) -> str:
    return quoted.strip('"')


def addressing(endpoint: str, bucket: str, region: str) -> dict[str, Any]:
    """obstore's settings for botocore's endpoint. At AWS it keeps its kind, in the bucket's region."""
    if not (aws := _AWS.fullmatch(endpoint)):
        return {"region": region, "endpoint": endpoint, "virtual_hosted_style_request": False}
    is_virtual = bool(re.fullmatch(r"[a-z0-9-]+", bucket))  # FIPS endpoints take only this style.
    endpoint = f"https://{f'{bucket}.' * is_virtual}{aws[1]}.{region}.{aws[2]}"
    return {"region": region, "endpoint": endpoint, "virtual_hosted_style_request": is_virtual}


def _store(fs: Any, bucket: str) -> Any:
    meta = fs.connect().meta
    region = _region(fs, bucket) if _AWS.fullmatch(meta.endpoint_url) else meta.region_name or "us-east-1"
    return S3Store(
        bucket,
        **addressing(meta.endpoint_url, bucket, region),
        request_payer=bool(fs.req_kw),
        skip_signature=fs.anon,
        credential_provider=None if fs.anon else lambda: _credentials(fs),
        client_options={"allow_http": meta.endpoint_url.startswith("http://")},
        retry_config={"max_retries": 0},
    )


def _region(fs: Any, bucket: str) -> str:
    try:
        reply = fs.call_s3("head_bucket", Bucket=bucket, timeout=60)
    except PermissionError as error:  # Without s3:ListBucket, the refusal still names the region.
        reply = error.__cause__.response  # type: ignore[union-attr]
    return reply["ResponseMetadata"]["HTTPHeaders"]["x-amz-bucket-region"]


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
