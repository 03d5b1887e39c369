"""When an update replaces its codebooks by itself: once they are measured not to fit the catalogue.

Codebooks learn from whatever the source held on the first night, which may be placeholders or three photos.
"""

from btc_dask.storage import Location
from btc_dask.store.record import Record
from btc_dask.store.versions import read_record

#: A look is due once this share of the items, and so many, have been decoded since the last.
_UNSEEN_SHARE, _FEWEST_UNSEEN = 0.1, 16
#: Times the quantisation error of fresh codebooks. docs/operations.md has what that costs in precision.
_TOLERATED_MISFIT = 3.0
#: Codebooks that may have been borrowed get more. Another shop's reach 2.6, and a placeholder's pass 20.
_TOLERATED_IF_PERHAPS_BORROWED = 8.0
#: Of the items. A few photos that can never be had again must not keep bad codebooks for ever.
MOST_LOST = 0.01


def is_due(unseen: int, items: int) -> bool:
    return unseen >= max(_FEWEST_UNSEEN, _UNSEEN_SHARE * items)


def are_unfit(misfit: float, root: Location, base: Record) -> bool:
    stored = base.snapshot.codebooks
    if misfit <= _TOLERATED_MISFIT or stored.borrowed is not None:
        return misfit > _TOLERATED_MISFIT
    # The record does not say whose they are. Its own were trained on the source that first had them.
    first = base.snapshot
    for version in range(base.version - 1, 0, -1):
        if (earlier := read_record(root, version).snapshot).codebooks.checksums == stored.checksums:
            first = earlier
    most = first.recipe.training_images
    if not min(first.items.rows, most) <= stored.trained_on <= first.items.rows + first.failures.rows:
        return False
    return stored.trained_on < most or misfit > _TOLERATED_IF_PERHAPS_BORROWED
