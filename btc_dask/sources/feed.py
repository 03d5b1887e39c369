"""A product feed, joined to the entries of any source."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.sources.exports.keys import BY_PHOTO, CUTS, MEANING, keyed, keys_in, needed
from btc_dask.sources.exports.platforms import recognised
from btc_dask.sources.exports.products import Products
from btc_dask.sources.exports.rows import PRODUCT_COLUMN, marked, product_rows
from btc_dask.sources.settings import FEED_KEYS, SourceOptions
from btc_dask.sources.tables.batches import OPEN_IN_FEED, Batch, Required, with_open_end
from btc_dask.sources.tables.formats import read_tables
from btc_dask.sources.tables.photos import mentions
from btc_dask.storage.batching import BATCH_BYTES, row_bytes, spans
from btc_dask.storage.columns import as_text, column_name, first_repeat, metadata_name, with_columns
from btc_dask.storage.location import Location
from btc_dask.storage.redaction import redact_ids

KEY, FED = "_key", "_fed"

#: Item columns that may hold an export's keys.
CODE_COLUMNS = ("sku", "variant sku", "handle", PRODUCT_COLUMN, "item_id")
_COLUMN = "column "  # Before the name of an item column, which sets it apart from `FEED_KEYS`.


def read_feed(location: Location, options: SourceOptions, taken: Iterable[str]) -> Iterator[Batch]:
    """The rows that have a key, or all of an export's."""
    on, taken = column_name(options.on or "id"), set(taken)
    required = Required([on], "name one with --on", takes_exports=options.platform != "none")
    for batch in read_tables(location, required, options.encoding):
        table, names = batch.table, {name: metadata_name(name) for name in batch.table.column_names}
        if layout := required.takes_exports and recognised(names):
            if options.on and on not in (*names, PRODUCT_COLUMN):
                raise required.missing(location, [PRODUCT_COLUMN, *names])
            found = mentions(table, layout.photos)
            rows = product_rows(table, layout, with_columns(found, {"_file": redact_ids(found["_file"])}))
            yield marked(batch, rows, layout, OPEN_IN_FEED, location)
            continue
        keys = as_text(table[on], on)
        names = {name: fed_name(kept, taken) for name, kept in names.items() if name != on}
        columns = {KEY: redact_ids(pc.replace_substring(keys, "\\", "/"))}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name != on:
                columns[names[name]] = column
            elif on != "id" and on not in taken:
                columns[metadata_name(on)] = keys
        table = with_open_end(pa.table(columns), OPEN_IN_FEED, batch, names, location)
        yield replace(batch, table=table.filter(keys.is_valid()))


def fed_name(name: str, taken: Collection[str]) -> str:
    """A column that the items already have becomes `feed_<name>`."""
    return f"feed_{name}" if name in taken else name


def export_rows(products: Products, on: str, taken: Collection[str]) -> pa.Table:
    table = keyed(products, on, KEY)
    return table.rename_columns([fed_name(name, taken) for name in table.column_names])


def choose_column(
    items: pa.Table, rows: Iterable[pa.Table], ons: Sequence[str], named: str | None, last: Sequence[str]
) -> tuple[str, str | None]:
    """Which of an export's keys names the most of some items, and what of theirs, unless a path may be it.

    That of the `last` run stays while it names half as many.
    """
    codes = [_COLUMN + name for name in CODE_COLUMNS if name in items.column_names]
    pairs = [
        (on, key)
        for on in ons
        for key in ([BY_PHOTO[on]] if on in BY_PHOTO else [*codes, *FEED_KEYS])
        if key == (named or key)
    ]
    theirs = {key: item_keys(items, key) for _, key in pairs}
    matched = {pair: np.zeros(len(items), bool) for pair in pairs}
    for some in rows:
        ours = {on: keys_in(some, on).keys for on in ons}
        for on, key in matched:
            matched[on, key] |= pc.is_in(theirs[key], ours[on]).to_numpy()
    reach = {}
    for (on, key), flags in matched.items():
        counts = pc.value_counts(theirs[key].filter(flags)).field("counts").to_numpy()
        reach[on, key] = (
            (counts == 1).sum() if on in BY_PHOTO else len(counts)
        )  # A name of two photos is none.
    most = max(reach.values(), default=0)
    kept = [pair for pair in reach if f"on {pair[0]}" in last and 2 * reach[pair] >= most > 0]
    on, key = max(kept or reach, key=reach.__getitem__) if most else (ons[-1 - ("id" in ons[1:])], "")
    return on, key if on in BY_PHOTO or key in codes else named


def keys_for(on: str, columns: Iterable[str]) -> tuple[str | None, list[str]]:
    """The key that `on` names by its own name, if any, and the item columns that any key needs."""
    on = column_name(on)
    wanted = {"id", "_file", "_offset", "folder", metadata_name(on), *CODE_COLUMNS}
    known = [name for name in columns if name in wanted]
    if on != "id" and metadata_name(on) in known:
        return _COLUMN + metadata_name(on), known
    return on if on in ("id", "path") else None, known


def item_keys(items: pa.Table, key: str) -> pa.ChunkedArray:
    """Empty where an item has none."""
    if key.startswith(_COLUMN) or (key in ("id", "folder") and key in items.column_names):
        name = key.removeprefix(_COLUMN)
        return as_text(items[name], name).fill_null("")
    path = pc.if_else(items["_offset"].is_null(), items["_file"], items["id"])
    return pc.replace_substring_regex(path, CUTS[key], r"\1").fill_null("")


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
    advice = "each needs exactly one"
    if MEANING in feed.column_names:
        feed, advice = needed(feed, KEY, items[KEY]), "correct that, or join by another column with --on"
    if (at := first_repeat(feed[KEY])) is not None:
        raise SourceError(f'{origin} has more than one row for "{feed[KEY][at]}"; {advice}')
    places, feed = pc.index_in(items[KEY], feed[KEY]), feed.drop_columns(KEY).combine_chunks()
    items = items.drop_columns(KEY).append_column(FED, places.is_valid())
    sizes = np.append(row_bytes(feed), 0)[places.fill_null(-1).to_numpy()]
    for span in spans(sizes / BATCH_BYTES):
        yield with_columns(items[span], {name: feed[name].take(places[span]) for name in feed.column_names})
