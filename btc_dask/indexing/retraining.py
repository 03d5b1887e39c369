"""When an update replaces its codebooks by itself: once they are measured not to fit the catalogue.

Codebooks learn from whatever the source held on the first night, which may be placeholders or three photos.
"""

from btc_dask.storage.location import Location
from btc_dask.store.manifest import Record
from btc_dask.store.versions import read_record

#: A look is due once this share of the items, and so many or all, have come or gone since the last.
_UNSEEN_SHARE, FEWEST_UNSEEN = 0.1, 16
#: Times the quantisation error of fresh codebooks. docs/operations.md has what that costs in precision.
_TOLERATED_MISFIT = 3.0
#: Codebooks that may have been borrowed get more. Another shop's reach 2.6, and a placeholder's pass 20.
_TOLERATED_IF_PERHAPS_BORROWED = 8.0
#: Of the items. A few photos that can never be had again must not keep bad codebooks for ever.
MOST_LOST = 0.01


def is_due(unseen: int, items: int) -> bool:
    return unseen >= max(min(FEWEST_UNSEEN, items), _UNSEEN_SHARE * items)


def are_unfit(misfit: float, added: int, root: Location, base: Record) -> bool:
    """`added` images are new since `base`."""
    stored = base.snapshot.codebooks
    if misfit <= _TOLERATED_MISFIT or stored.borrowed is not None:
        return misfit > _TOLERATED_MISFIT
    # The record does not say whose they are. Its own were trained on the source that first had them.
    records = [*(read_record(root, version) for version in range(1, base.version)), base]
    first, *later = (one for one in records if one.snapshot.codebooks.checksums == stored.checksums)
    items, most = first.snapshot.items.rows, first.snapshot.recipe.training_images
    if not min(items, most) <= stored.trained_on <= items + first.snapshot.failures.rows:
        return False
    # A full sample may be any index's. A smaller one that matches the source is surely this one's.
    new = sum(one.counts.get(name, 0) for one in later for name in ("added", "changed"))
    is_left_behind = stored.trained_on < most and 2 * (new + added) > items
    return is_left_behind or misfit > _TOLERATED_IF_PERHAPS_BORROWED
