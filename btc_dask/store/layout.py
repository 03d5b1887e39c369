"""The names of everything in an index. docs/format.md draws them.

Only names that are spelled out here are ever deleted.
"""

import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

VERSIONS, SNAPSHOTS, STAGING = FOLDERS = "versions", "snapshots", "staging"
LEASE, VALIDATORS, FIT = ".lease", "validators.json", "codebooks-fit.json"

_RUN = r"\d{8}T\d{6}Z-[0-9a-f]{8}"
_BASIS, _TEMPORARY = f"(?:first|{_RUN})", r"\.[0-9a-f]{32}\.tmp"

RUN = re.compile(_RUN)
RECORD = re.compile(r"(\d{8})\.json")
#: What a first run that published nothing may leave in each folder.
UNPUBLISHED = {SNAPSHOTS: RUN, STAGING: re.compile(_BASIS), VERSIONS: re.compile(r"\.\w+\.tmp")}
#: Within a longer path, so that a source can pass over an index that lies in it.
ANY_RUN_FOLDER = rf"(?:{SNAPSHOTS}|{STAGING})/{_BASIS}/"
#: The files of `index`.
BUILT = re.compile(
    rf"""
    ({SNAPSHOTS}/{_RUN}/ | {STAGING}/{_BASIS}/{_RUN}/)
      ( \w+\.parquet/(part-\d+\.parquet|{_TEMPORARY})
      | \w+\.zarr/(\w+/)?(zarr\.json|c/\d+/0|(c/\d+/)?{_TEMPORARY})
      | [\w-]+\.(pieces|lease) | {_TEMPORARY} )
    | {STAGING}/{_BASIS}/(shared|notes)/
      ([0-9a-f]{{32}}\.(parquet|npz)|{VALIDATORS}|{FIT}|{_TEMPORARY})
    """,
    re.VERBOSE,
)
#: Those of `neighbors` and `duplicates`, which run beside publications: in any folder, and in the index.
PAIRS_FILE = re.compile(rf"[0-9a-f]{{16}}-([a-z]+-\d+\.arrow|index/.+)|{_RUN}\.lease|{_TEMPORARY}")
PAIRS = re.compile(rf"{STAGING}/pairs-[0-9a-f]{{16}}/({PAIRS_FILE.pattern})")
#: What all the runs of `index` from one version use.
SHARED = re.compile(rf"{STAGING}/{_BASIS}/shared/")
_JOB = re.compile(rf"(?:{SNAPSHOTS}|{STAGING}/[^/]+)/({_RUN})/|{STAGING}/(pairs-\w+)/")


def new_run() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def record(version: int) -> str:
    return f"{VERSIONS}/{version:08d}.json"


def table_file(table: str, number: int) -> str:
    return f"{table}/part-{number:06d}.parquet"


def pairs_folder(key: str) -> str:
    return f"{STAGING}/pairs-{key}"


def pairs_file(key: str, kind: str, number: int) -> str:
    return f"{key}-{kind}-{number}.arrow"


def pairs_index(key: str) -> str:
    """An index that lasts as long as the job."""
    return f"{key}-index"


def job_of(path: str) -> str:
    """The run of `index`, or the job over pairs, that a file belongs to; empty if to none."""
    return match[1] or match[2] if (match := _JOB.match(path)) else ""


@dataclass(frozen=True)
class RunFolders:
    """Where one run of `index` writes."""

    run: str
    #: The run that chose the rows which this one starts from, if any did.
    basis: str | None

    @property
    def snapshot(self) -> str:
        return f"{SNAPSHOTS}/{self.run}"

    def array(self, name: str) -> str:
        return f"{self.snapshot}/{name}.zarr"

    def table(self, name: str) -> str:
        return f"{self.snapshot}/{name}.parquet"

    @property
    def staging(self) -> str:
        """Holds all that follows."""
        return f"{STAGING}/{self.basis or 'first'}"

    @property
    def shared(self) -> str:
        """What a later run from the same version resumes from."""
        return f"{self.staging}/shared"

    @property
    def notes(self) -> str:
        """What nights with nothing to publish have learned, for the next."""
        return f"{self.staging}/notes"

    def staged_shard(self, key: str) -> str:
        return f"{self.shared}/{key}.parquet"

    def staged_codebooks(self, key: str) -> str:
        return f"{self.shared}/{key}.npz"

    def new_note(self) -> str:
        return f"{self.notes}/{secrets.token_hex(16)}.parquet"

    @property
    def scratch(self) -> str:
        return f"{self.staging}/{self.run}"

    def scratch_file(self, name: str = "") -> str:
        """By default a new name each time, so that a task's second attempt cannot meet its first."""
        return f"{self.scratch}/{name or secrets.token_hex(16)}.pieces"

    @property
    def lease(self) -> str:
        return f"{self.scratch}/run{LEASE}"
