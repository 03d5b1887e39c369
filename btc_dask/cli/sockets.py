"""TLS sockets whose failures stay their own.

CPython leaves a broken pipe in its thread's queue of OpenSSL errors, and then reports it on every healthy
connection of that thread (gh-148594). One worker's death would cut a scheduler off from all the others.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _clear_errors() -> None:
    """The module has no call for it, but empties the queue when it refuses a cipher."""
    with suppress(ssl.SSLError):
        _SPARE.set_ciphers("no such cipher")


def _clearing(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLWantReadError | ssl.SSLWantWriteError):
                _clear_errors()
            raise

    return call


class _Socket(ssl.SSLSocket):
    read, send = _clearing(ssl.SSLSocket.read), _clearing(ssl.SSLSocket.send)

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        finally:  # It succeeds even if the pipe breaks under its last message.
            _clear_errors()


def dask_setup(_: object = None) -> None:
    """For this whole process. Dask calls it, by this name, in each worker that preloads the module."""
    ssl.SSLContext.sslsocket_class = _Socket
