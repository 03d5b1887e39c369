"""From pairs of copies to groups that do not chain: each member is a copy of its group's first."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from btc_dask.kernels.topl import Integers
from btc_dask.pixels.copies import Match

#: Shades that each pass for the next would take a round for every few of them.
_ROUNDS = 3


def components(links: Integers) -> Integers:
    """`(count, 2)`: the lowest photo of each connected component, beside each of its others. Sorted."""
    photos, nodes = np.unique(links, return_inverse=True)
    graph = coo_array(
        (np.ones(len(links), bool), tuple(nodes.reshape(-1, 2).T)), shape=(len(photos) + 1,) * 2
    )
    return _beside_lowest(connected_components(graph, directed=False)[1][:-1], photos)


def _beside_lowest(labels: Integers, photos: Integers) -> Integers:
    """The photos of each label must ascend."""
    _, starts, places = np.unique(labels, return_index=True, return_inverse=True)
    pairs = np.column_stack([photos[starts][places], photos])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pairs[np.argsort(pairs[:, 0], kind="stable")]


def grouped(links: Integers, verdicts_on: Callable[[Integers], np.ndarray]) -> Integers:
    """Each group's first beside each of its others.

    All of a component is compared with its first, and those that fail with the first of them. What is left
    after a few such rounds is grouped by the links alone.
    """
    asked, found = components(links), []
    for _ in range(_ROUNDS):
        verdicts = verdicts_on(asked).clip(0)
        sharper = _beside_lowest(
            *asked[verdicts & Match.SHARPER > 0].T
        )  # They must agree with each other too.
        is_copy = (verdicts > 0) & ~np.isin(asked[:, 1], sharper[verdicts_on(sharper) <= 0, 1])
        found.append(asked[is_copy])
        asked = _beside_lowest(*asked[~is_copy].T)
    left, rest = set(asked.ravel().tolist()), []
    for first, other in np.unique(links[np.isin(links, asked).all(axis=1)], axis=0).tolist():
        if first in left and other in left:  # Sorted, so no photo that leads a group is offered to another.
            left.remove(other)
            rest.append((first, other))
    return np.concatenate([*found, np.array(rest, np.int64).reshape(-1, 2)])
