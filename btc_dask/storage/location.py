"""A place on any fsspec file system, with retries, whole-or-nothing writes and a conditional create."""

import contextlib
import os
import posixpath
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Self
from urllib.parse import urljoin

import dask.config
import fsspec
import tenacity
from fsspec.implementations.local import LocalFileSystem
from toolz import partition_all

from btc_dask.errors import ArchivedError, BtcDaskError, OptionError, StorageError
from btc_dask.runtime.stalls import stall_seconds
from btc_dask.storage.redaction import redact
from btc_dask.storage.urls import anchored, is_s3_url, is_web_url, settings_for, url_of

StrPath = str | os.PathLike[str]

_ABSENT = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


class File(NamedTuple):
    """A file of a listing. Its path is relative to the listed folder."""

    path: str
    size: int
    fingerprint: str


@dataclass(frozen=True)
class Location:
    """A file or a folder. Reading one that is absent raises `FileNotFoundError`.

    Any other failure is retried with back-off and then raised as a `StorageError`.
    """

    fs: Any = field(repr=False)
    path: str
    storage_options: Mapping[str, Any] = field(repr=False, compare=False)
    #: The URL that it was reached from. fsspec's paths lack the host, and any archive that they lie in.
    origin: str = field(default="", repr=False, compare=False)

    @classmethod
    def parse(cls, url: StrPath, storage_options: Mapping[str, Any] | None = None) -> Self:
        """From a local path, which is made absolute, or an fsspec URL."""
        text, options = os.fspath(url), dict(storage_options or {})
        if not text:
            raise OptionError("a path is empty")
        if "://" not in text:
            path = Path(text).expanduser().absolute()
            return cls(
                LocalFileSystem(), (path.resolve() if ".." in path.parts else path).as_posix(), options
            )
        is_web, text, settings = is_web_url(text), anchored(text), settings_for(text, options)
        try:
            fs, path = fsspec.url_to_fs(text, **settings)
        except (ValueError, ImportError) as error:
            raise OptionError(f"cannot use {redact(text)}: {redact(str(error))}") from None
        except OSError as error:  # Some file systems connect at once.
            raise StorageError(f"cannot reach {redact(text)}: {redact(str(error))}") from None
        return cls(fs, path if is_web else path.rstrip("/"), options, text)

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def resolve(self, reference: str) -> Self:
        """A URL or an absolute path as it is; any other path from this folder."""
        if "://" in reference:
            if self.is_s3 and is_s3_url(reference):
                return replace(self, path=reference.partition("://")[2])
            return self.parse(reference, self.storage_options)
        if self.is_web:
            return replace(self, path=urljoin(self.path + "/", reference))
        if ".." not in reference and not reference.startswith("/"):
            return self / reference
        if reference.startswith("/") and not self.is_local:
            reference = reference.lstrip("/")
        return replace(self, path=posixpath.normpath(posixpath.join(self.path, reference)))

    def __str__(self) -> str:
        """A name that leads here again, given the credentials."""
        if self.is_local:
            return self.path
        if self.is_web or (self.is_s3 and "::" not in self.origin):
            return redact(self.fs.unstrip_protocol(self.path))
        return redact(url_of(self.path, self.origin, self.fs))

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_s3(self) -> bool:
        return "s3" in self.fs.protocol

    @property
    def is_web(self) -> bool:
        return is_web_url(self.path)

    @property
    def name(self) -> str:
        return (self.path.partition("?")[0] if self.is_web else self.path).rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return self.name.rpartition(".")[2].lower() if "." in self.name else ""

    @property
    def parent(self) -> Self:
        path = self.path.partition("?")[0] if self.is_web else self.path
        return replace(self, path=path.rpartition("/")[0] or "/")

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        if self.is_local and start is None:  # fsspec's extra system calls are 5% of indexing.
            return self.attempt("read", lambda: _read_local(self.path))
        # Unless told otherwise, s3fs asks for the size first, to read in parallel.
        options = {"max_concurrency": 1} if self.is_s3 else {}
        return self.attempt(
            "read", lambda: self.call("cat_file", self.path, start=start, end=stop, **options)
        )

    def info(self) -> dict[str, Any]:
        return self.attempt("read", lambda: self.call("info", self.path))

    def exists(self) -> bool:
        """Ask this before `names` at the top of an index: s3fs lists a missing folder's whole parent."""
        try:
            self.info()
        except FileNotFoundError:
            return False
        return True

    def is_folder(self) -> bool:
        return not self.is_web and self.attempt("list", lambda: self.call("isdir", self.path))

    def checked_for_writing(self, suffixes: Iterable[str]) -> Self:
        """Call this before the long work, so that a wrong name costs nothing."""
        if self.suffix not in suffixes:
            raise OptionError(f"{self.name} must end in .{' or .'.join(suffixes)}")
        if self.is_web or (self.is_local and self.is_folder()):
            raise OptionError(f"cannot write {self}: it is {'on the web' if self.is_web else 'a folder'}")
        return self

    def names(self) -> list[str]:
        """What this folder holds directly; nothing if it is absent. A file holds its own name."""
        try:
            paths = self.attempt("list", lambda: self.call("ls", self.path, detail=False))
        except FileNotFoundError:
            return []
        return sorted({path.rstrip("/").rpartition("/")[2] for path in paths if path != self.path + "/"})

    def files(self) -> dict[str, int]:
        """Every file below this folder, relative to it, with its bytes."""
        try:
            found = self.attempt("list", lambda: self.call("find", self.path, detail=True))
        except FileNotFoundError:
            return {}
        return {path.removeprefix(self.path + "/"): info.get("size", 0) for path, info in found.items()}

    def write(self, data: bytes, *, durable: bool = True, retry: bool = True) -> None:
        """A reader sees all of it or none. `durable` also outlasts a local power cut."""
        if self.is_local:
            self._attempt_write(lambda: self._write_local(data, os.replace, durable))
        else:
            self._attempt_write(lambda: self.call("pipe_file", self.path, data), retry)

    def unfinished(self) -> list[Path]:
        """What killed writers of this file have left beside it. An object store keeps nothing of the kind."""
        return (
            list(Path(self.path).parent.glob(f".{self._tag}{'[0-9a-f]' * 24}.tmp")) if self.is_local else []
        )

    @property
    def _tag(self) -> str:
        return f"{zlib.crc32(os.fsencode(self.name)):08x}"

    @contextlib.contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """`write` for content that is too large to hold. It is spooled to a local file first."""
        try:
            if self.is_local:
                with self._spooled(os.replace, durable=True) as file:
                    yield file
            else:
                with tempfile.NamedTemporaryFile() as spool:
                    yield spool
                    spool.flush()
                    self._attempt_write(lambda: self.fs.put_file(spool.name, self.path))
        except OSError as error:
            raise StorageError(f"cannot write {self}: {error.strerror or error}") from None

    def create(self, data: bytes) -> bool:
        """Write unless the file exists, and say whether it now holds `data`.

        The answer comes from reading back, since a retried request can lose to its own first try.
        """

        def create_once() -> bytes:
            with contextlib.suppress(FileNotFoundError):  # Some stores ignore the condition.
                return self.read()
            try:
                if self.is_local:
                    self._write_local(data, os.link, durable=True)
                else:
                    self.call("pipe_file", self.path, data, mode="create")
            except OSError:  # Stores report a lost race in different ways.
                if not self.call("exists", self.path):
                    raise
            return self.read()

        return self._attempt_write(create_once) == data

    def remove(self, files: list[str]) -> None:
        """Delete these files below this folder, and any local folders that are left empty."""
        paths = [(self / file).path for file in files]
        if self.is_local:
            for path in map(Path, paths):
                self.attempt("delete", lambda path=path: path.unlink(missing_ok=True))  # type: ignore[misc]
            for folder, _, _ in os.walk(self.path, topdown=False):
                replace(self, path=folder).remove_if_empty()
        elif self.is_s3:
            for some in partition_all(1000, paths):
                self.attempt("delete", partial(self._delete_objects, some))
        elif paths:
            with contextlib.suppress(FileNotFoundError):
                self.attempt("delete", lambda: self.call("rm", paths))

    def _delete_objects(self, paths: Iterable[str]) -> None:
        """S3 refuses single keys within a reply that succeeds, and s3fs drops those refusals."""
        keys = {"Objects": [{"Key": path.partition("/")[2]} for path in paths], "Quiet": True}
        bucket = self.path.partition("/")[0]
        reply = self.call("call_s3", "delete_objects", Bucket=bucket, Delete=keys, **self.fs.req_kw)
        if refused := [one for one in reply.get("Errors", []) if one.get("Code") != "NoSuchKey"]:
            reason = f"{len(refused):,} object(s), such as {refused[0]['Key']}: {refused[0].get('Code')}"
            if refused[0].get("Code") == "AccessDenied":
                raise StorageError(f"cannot delete {reason}; allow s3:DeleteObject on {self}")
            raise OSError(reason)

    def remove_if_empty(self) -> None:
        """Only a disk has empty folders."""
        if self.is_local:
            with contextlib.suppress(OSError):
                os.rmdir(self.path)

    def call(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        """A method of the file system, within a deadline: a server that trickles meets no other limit."""
        deadline = {"timeout": 20 * stall_seconds()} if self.fs.async_impl else {}
        return getattr(self.fs, method)(*arguments, **options, **deadline)

    def attempt[T](self, verb: str, operation: Callable[[], T], retry: bool = True) -> T:
        """Run an operation on this location under the class's rules for failure."""
        try:
            try:
                return operation()  # Setting up the retries costs as much as reading a small file.
            except Exception as error:
                if not (retry and _is_transient(error)):
                    raise
            return self._retries()(operation)
        except _ABSENT:
            raise FileNotFoundError(f"{self} does not exist") from None
        except BtcDaskError, MemoryError:
            raise
        except Exception as error:
            if _is_archived(error):
                raise ArchivedError(f"{self} is archived in cold storage; restore it") from None
            reason = getattr(error, "strerror", None) or str(error) or repr(error)
            raise StorageError(f"cannot {verb} {self}: {redact(reason)}") from None

    def _retries(self) -> tenacity.Retrying:
        patience = 0.2 if self.is_local else float(dask.config.get("btc_dask.retry_seconds", 30))
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            wait=tenacity.wait_random_exponential(multiplier=0.1, max=patience / 4),
            stop=tenacity.stop_after_delay(patience),
            reraise=True,
        )

    def _attempt_write[T](self, operation: Callable[[], T], retry: bool = True) -> T:
        try:
            return self.attempt("write", operation, retry)
        except FileNotFoundError:
            raise StorageError(f"cannot write {self}: its bucket does not exist") from None

    def _write_local(self, data: bytes, publish: Callable[[Path, str], None], durable: bool) -> None:
        with self._spooled(publish, durable) as file:
            file.write(data)

    @contextlib.contextmanager
    def _spooled(self, publish: Callable[[Path, str], None], durable: bool) -> Iterator[IO[bytes]]:
        path = Path(self.path)
        temporary = path.with_name(f".{self._tag}{os.urandom(12).hex()}.tmp")  # Readers skip dot files.
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            publish(temporary, self.path)
        except _ABSENT as error:  # Worth another try: some job's clean-up may have taken an empty folder.
            raise OSError(error.strerror) from None
        finally:
            with contextlib.suppress(OSError):
                temporary.unlink()


def _read_local(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _is_archived(error: BaseException) -> bool:
    """s3fs raises it as a PermissionError."""
    reply = getattr(error.__cause__, "response", None)
    return isinstance(reply, dict) and reply.get("Error", {}).get("Code") == "InvalidObjectState"


def _is_transient(error: BaseException) -> bool:
    permanent = isinstance(error, (*_ABSENT, BtcDaskError, MemoryError, TypeError, ValueError))
    permanent = permanent or _is_archived(error) or type(error).__name__ == "NoCredentialsError"
    return isinstance(error, Exception) and not permanent
