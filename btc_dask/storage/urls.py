"""What a URL means to fsspec, and the URL of a path that fsspec gives."""

import os
import re
from pathlib import Path
from typing import Any

from btc_dask.errors import OptionError
from btc_dask.storage.redaction import redact

_S3_BUCKET = re.compile(r"s3a?://[A-Za-z0-9][\w.-]+[A-Za-z0-9](/|$)", re.ASCII)
_S3_EXPRESS = re.compile(r"s3a?://[^/]+--xa?-s3(/|$)")


def is_web_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def is_s3_url(text: str) -> bool:
    """Raises for one that cannot be used."""
    if not text.startswith(("s3://", "s3a://")):
        return False
    if not _S3_BUCKET.match(text):  # It is not shown, since the usual mistake is to put the keys there.
        raise OptionError("an S3 URL must start with a bucket's name; set credentials in the usual AWS ways")
    if _S3_EXPRESS.match(text):
        raise OptionError(
            f"{redact(text)} is in an S3 Express directory bucket, which cannot list its keys in order; "
            "use a general purpose bucket"
        )
    return True


def anchored(url: str) -> str:
    """The next run may start in another folder, so a local archive that ends a chain gets its whole path."""
    inner, link, outer = url.rpartition("::")
    if is_web_url(url) or "://" not in inner or "://" in outer.removeprefix("file://") or "[" in inner:
        return url
    return f"{inner}{link}{Path(outer.removeprefix('file://')).expanduser().absolute()}"


def settings_for(url: str, given: dict[str, Any]) -> dict[str, Any]:
    if is_web_url(url):
        return {"client_kwargs": {"trust_env": True}}
    # A cached listing would hide new keys from a long-lived worker.
    settings = {"use_listings_cache": False, **given}
    # AWS's other tools take this variable, and EKS sets it. botocore reads only AWS_DEFAULT_REGION.
    region = os.environ.get("AWS_REGION")
    if is_s3_url(url) and region and "region_name" not in given.get("config_kwargs", {}):
        settings["client_kwargs"] = {"region_name": region, **given.get("client_kwargs", {})}
    return settings


def url_of(path: str, origin: str, fs: Any) -> str:
    """`path` was reached from the URL `origin`, which has the host and any archive that it lies in."""
    url, *outer = origin.split("::")
    protocol, _, rest = url.partition("://")
    # What the URL has before the stretch that it shares with its own path stays before this one.
    named, own = rest.rstrip("/").split("/"), fs._strip_protocol(url).rstrip("/").split("/")
    while named and own and named[-1] == own[-1]:
        del named[-1], own[-1]
    below = path.removeprefix("/".join(own)).lstrip("/")
    return "::".join([f"{protocol}://{'/'.join([*named, below])}", *outer])
