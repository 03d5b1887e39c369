"""Mutual TLS for a run's own cluster. A Dask scheduler or worker runs the code of anyone whom it admits."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import dask.config
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from btc_dask.cli import sockets


@contextmanager
def secured(key: bytes) -> Iterator[None]:
    """Schedulers, workers and clients that are made inside talk only to those that have the same `key`."""
    certificate, private_key = _credentials(key)
    roles = {role: {"cert": certificate, "key": private_key} for role in ("scheduler", "worker", "client")}
    protocol = {"min-version": 1.3, "max-version": None, "ciphers": None}
    sockets.dask_setup()
    with dask.config.set(
        {
            "distributed.worker.preload": [
                *dask.config.get("distributed.worker.preload", []),
                sockets.__name__,
            ],
            "distributed.comm.require-encryption": True,
            "distributed.comm.tls": {"ca-file": certificate, **protocol, **roles},
            # Dask always opens an HTTP port, which asks for no certificate. It gets nothing to serve.
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
        }
    ):
        yield


def _credentials(key: bytes) -> tuple[str, str]:
    """A self-signed certificate and its private key, as PEM.

    Ed25519 signs without randomness, so every holder of `key` makes the very same certificate. It is valid
    at any date, since it lives as long as the key, and a node's clock may be wrong.
    """
    private_key = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(b"btc-dask cluster\0" + key).digest())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "btc-dask")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=private_key.public_key(),
        serial_number=1,
        not_valid_before=datetime(1970, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
    ).sign(private_key, algorithm=None)
    return (
        certificate.public_bytes(Encoding.PEM).decode(),
        private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
    )
