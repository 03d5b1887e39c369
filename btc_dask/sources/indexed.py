"""The images of a version's items, read from the source again."""

from collections.abc import Callable
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from btc_dask.errors import BtcDaskError, ImageError
from btc_dask.sources.read_ahead import Fetched
from btc_dask.sources.reading import Reader
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.source import Source
from btc_dask.storage.columns import count
from btc_dask.storage.location import Location
from btc_dask.store.manifest import Snapshot

#: What `map_indexed` needs of an item.
PLACE_COLUMNS = ["_file", "_kind", "_offset", "_length", "_size", "_fingerprint", "_digest"]


def map_indexed[T](
    work: Callable[[bytes], T], items: pa.Table, snapshot: Snapshot, index: Location
) -> list[T | str]:
    """For each item, `work` on the very bytes that were indexed, or the reason that there are none.

    A source that is out of reach is only one more such reason.
    """
    order = pc.sort_indices(items, [("_file", "ascending"), ("_offset", "ascending")]).to_numpy()
    items = items.select(PLACE_COLUMNS).take(order)
    results, digests = list[T | str](), items["_digest"].to_pylist()

    def use(_: int, fetched: Fetched) -> T | str:
        if xxhash.xxh3_128_digest(content := cast(bytes, fetched.content)) != digests[len(results)]:
            raise ImageError("it has changed since it was indexed")
        return work(content)

    while len(results) < len(items):
        try:
            location = Location.parse(snapshot.source, index.storage_options)
            source = Source.at(location, SourceOptions.of(snapshot.source_options), snapshot.public_table)
            for result in Reader(source).map(items[len(results) :], use, lambda _, error: str(error)):
                results.append(result)
        except (BtcDaskError, OSError) as error:
            # One archive may have been replaced. Trouble with a loose file is the storage's.
            if (rest := items[len(results) :]) and rest["_offset"][0].is_valid:
                lost = count(pc.equal(rest["_file"], rest["_file"][0]))
                results += ["its archive cannot be read as it was indexed"] * lost
            else:
                results += [str(error)] * len(rest)
    return [results[at] for at in order.argsort()]
