"""A product feed, joined to the entries of any source."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.sources.cells import Batch, Required, as_text
from btc_dask.sources.entries import column_name, first_repeat, metadata_name, metadata_of, with_column
from btc_dask.sources.tables import read_tables
from btc_dask.storage import Location

KEY = "_key"
#: What a feed's key may match, besides an item column of the same name. The first best one wins.
_ITEM_KEYS = ("id", "path", "file name", "file stem", "folder")


def read_feed(location: Location, on: str, taken: Iterable[str]) -> Iterator[Batch]:
    """The rows that have a key. A column that the items already have becomes `feed_<name>`."""
    on, taken = column_name(on), set(taken)
    for batch in read_tables(location, Required(on, "--on")):
        keys = as_text(batch.table[on], on)
        columns = {KEY: pc.replace_substring(keys, "\\", "/")}
        for name, column in zip(batch.table.column_names, batch.table.columns, strict=True):
            if name != on:
                kept = metadata_name(name)
                columns[f"feed_{kept}" if kept in taken else kept] = column
            elif on != "id" and on not in taken:
                columns[metadata_name(on)] = keys
        yield Batch(pa.table(columns).filter(keys.is_valid()), batch.decimal_commas)


def item_keys(items: pa.Table, key: str) -> pa.ChunkedArray:
    """`key` is a column of the items, or one of `_ITEM_KEYS`. Empty where an item has none."""
    if key in items.column_names:
        return as_text(items[key], key).fill_null("")
    path = pc.if_else(items["_offset"].is_null(), items["_file"], items["id"])
    patterns = {"path": r"^$", "file name": r"^.*/", "file stem": r"^.*/|\.[^./]*$"}
    return pc.replace_substring_regex(path, patterns.get(key, r"(?s).*"), "").fill_null("")


def choose_key(items: pa.Table, feed_keys: Iterable[pa.ChunkedArray], on: str, origin: Location) -> str:
    """Which of the items' names the feed uses, judged by a sample of the items."""
    on = metadata_name(column_name(on)) if column_name(on) != "id" else "id"
    names = [*([on] if on in metadata_of(items.schema) else []), *_ITEM_KEYS]
    unmatched = {name: item_keys(items, name) for name in names}
    example = None
    for keys in feed_keys:
        example = example or keys[0].as_py()
        unmatched = {name: left.filter(pc.invert(pc.is_in(left, keys))) for name, left in unmatched.items()}
    best = min(unmatched, key=lambda name: len(unmatched[name]))
    if len(unmatched[best]) == len(items):
        raise SourceError(
            f'no "{on}" of {origin} (such as "{example}") matches the id, path, file name or folder of an '
            f'item (such as "{items["id"][0]}"); name the column to join on with --on'
        )
    return best


def join(items: pa.Table, feed: pa.Table, origin: Location) -> tuple[pa.Table, int]:
    """A left join on `KEY`, by which the feed is sorted, and how many items found a row."""
    if (at := first_repeat(feed[KEY])) is not None:
        raise SourceError(f'{origin} has more than one row for "{feed[KEY][at]}"; each needs exactly one')
    matched = feed.take(pc.index_in(items[KEY], feed[KEY]))
    for name in metadata_of(feed.schema):
        items = with_column(items, name, matched[name])
    return items.drop_columns(KEY), len(items) - matched[KEY].null_count
