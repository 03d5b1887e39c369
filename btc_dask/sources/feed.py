"""A product feed, joined to the entries of any source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.sources.settings import FEED_KEYS
from btc_dask.sources.tables.batches import OPEN_IN_FEED, Batch, Required, with_open_end
from btc_dask.sources.tables.formats import read_tables
from btc_dask.storage.batching import BATCH_BYTES, row_bytes, spans
from btc_dask.storage.columns import as_text, column_name, first_repeat, metadata_name, with_columns
from btc_dask.storage.location import Location
from btc_dask.storage.redaction import redact_ids

KEY, FED = "_key", "_fed"

_COLUMN = "column "  # Before the name of an item column, which sets it apart from `FEED_KEYS`.
#: What is cut from a path to leave each key.
_CUT = {"path": r"^$", "name": r"^.*/", "stem": r"^.*/|\.[^./]*$", "folder": r"^(?:.*/)?([^/]*)/[^/]*$|^.*$"}


def read_feed(location: Location, on: str, taken: Iterable[str]) -> Iterator[Batch]:
    """The rows that have a key. A column that the items already have becomes `feed_<name>`."""
    on, taken = column_name(on), set(taken)
    for batch in read_tables(location, Required(on, "--on")):
        keys = as_text(batch.table[on], on)
        names = {name: metadata_name(name) for name in batch.table.column_names if name != on}
        names = {name: f"feed_{kept}" if kept in taken else kept for name, kept in names.items()}
        columns = {KEY: redact_ids(pc.replace_substring(keys, "\\", "/"))}
        for name, column in zip(batch.table.column_names, batch.table.columns, strict=True):
            if name != on:
                columns[names[name]] = column
            elif on != "id" and on not in taken:
                columns[metadata_name(on)] = keys
        table = with_open_end(pa.table(columns), OPEN_IN_FEED, batch, names, location)
        yield replace(batch, table=table.filter(keys.is_valid()))


def keys_for(on: str, columns: Iterable[str]) -> tuple[str | None, list[str]]:
    """The key that `on` names by its own name, if any, and the item columns that any key needs."""
    on = column_name(on)
    known = [name for name in columns if name in {"id", "_file", "_offset", "folder", metadata_name(on)}]
    if on != "id" and metadata_name(on) in known:
        return _COLUMN + metadata_name(on), known
    return on if on in ("id", "path") else None, known


def item_keys(items: pa.Table, key: str) -> pa.ChunkedArray:
    """Empty where an item has none."""
    if key.startswith(_COLUMN) or (key in ("id", "folder") and key in items.column_names):
        name = key.removeprefix(_COLUMN)
        return as_text(items[name], name).fill_null("")
    path = pc.if_else(items["_offset"].is_null(), items["_file"], items["id"])
    return pc.replace_substring_regex(path, _CUT[key], r"\1" * (key == "folder")).fill_null("")


def choose_key(
    items: pa.Table,
    feed_keys: Iterable[pa.ChunkedArray],
    on: str,
    named: str | None,
    last: Sequence[str],
    origin: Location,
) -> list[str]:
    """Which of the items' names the feed may use, best first. They join a sample of the items alike.

    That is the one `named`, if any. Of several that fit, it is that of `on`'s own name, or else those that
    fitted on the `last` run.
    """
    own = keys_for(on, items.column_names)[0]
    keys = {name: item_keys(items, name) for name in ([named] if named else filter(None, [own, *FEED_KEYS]))}
    matched, example = {name: np.zeros(len(items), bool) for name in keys}, None
    for some in feed_keys:
        example = example or some[0].as_py()
        for name, column in keys.items():
            matched[name] |= pc.is_in(column, some).to_numpy()
    found = {name: pc.if_else(matched[name], keys[name], None) for name in keys if matched[name].any()}
    if not found:
        tried = named or "id, path, file name or folder"
        raise SourceError(
            f'no "{on}" of {origin} (such as "{example}") matches the {tried} '
            f'of an item (such as "{items["id"][0]}"); name the column to join on with --on'
            + ", or another --feed-key"
            * bool(named)
        )
    # A key that reaches few items may still be the right one, if it reaches as many of the feed's rows.
    reach = {name: (int(matched[name].sum()), pc.count_distinct(found[name]).as_py()) for name in found}
    best = max(reach, key=lambda name: reach[name][0])
    fitting = [
        name
        for name in found
        if any(2 * ours >= most for ours, most in zip(reach[name], reach[best], strict=True))
    ]
    fitting = [own] if own and own in fitting else [name for name in fitting if name in last] or fitting
    best, *rivals = sorted(fitting, key=lambda name: -reach[name][0])
    for rival in rivals:
        if not found[rival].equals(found[best]):
            at = pc.index(pc.not_equal(found[best].fill_null(""), found[rival].fill_null("")), True).as_py()
            raise SourceError(
                f'the "{on}" of {origin} fits the items in two ways: "{items["id"][at]}" is '
                f'"{keys[best][at]}" by its {best}, and "{keys[rival][at]}" by its {rival}; '
                f"choose with --feed-key {best} or --feed-key {rival}"
            )
    return [best, *rivals]


def join(items: pa.Table, feed: pa.Table, origin: Location) -> Iterator[pa.Table]:
    """A left join on `KEY`, by which the feed is sorted. In batches: a row may serve many items."""
    if (at := first_repeat(feed[KEY])) is not None:
        raise SourceError(f'{origin} has more than one row for "{feed[KEY][at]}"; each needs exactly one')
    places, feed = pc.index_in(items[KEY], feed[KEY]), feed.drop_columns(KEY).combine_chunks()
    items = items.drop_columns(KEY).append_column(FED, places.is_valid())
    sizes = np.append(row_bytes(feed), 0)[places.fill_null(-1).to_numpy()]
    for span in spans(sizes / BATCH_BYTES):
        yield with_columns(items[span], {name: feed[name].take(places[span]) for name in feed.column_names})
