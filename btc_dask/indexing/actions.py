"""What an update does with each entry of the source, in the column `_action`.

Planning gives every entry one. Extraction gives another to each that was to be `READ`, the merge settles
those that depend on the last version, and the writer follows them.
"""

from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc


class Action(IntEnum):
    READ = 0  # Only its bytes can tell.
    KEEP = 1  # It keeps its `_row` of the last version.
    COPY = 2  # It takes the `_row` of an image with the same bytes, as a renamed one does.
    WRITE = 3  # It has new `_features`.
    HOLD = 4  # Its web host gave no image. An outage is no removal, so it keeps any `_row` that it has.
    FAIL = 5  # For its `_reason`, until its file changes.
    RETRY = 6  # For its `_reason`, which may pass by itself, so every run tries it.
    IGNORE = 7  # It is no image.


ITEMS = Action.KEEP, Action.COPY, Action.WRITE, Action.HOLD
FAILURES = Action.FAIL, Action.RETRY


def is_any(actions: pa.ChunkedArray, *wanted: Action) -> pa.ChunkedArray:
    return pc.is_in(actions, pa.array(wanted, pa.int8()))


def where(flags: pa.ChunkedArray, action: Action, otherwise: pa.ChunkedArray | Action) -> pa.ChunkedArray:
    return pc.if_else(flags.fill_null(False), action, otherwise).cast(pa.int8())
