"""Learn the parts' weights from labels: PSO on half of the queries, judged on the other half."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask.errors import OptionError
from btc_dask.kernels.distances import Metric, Terms, as_queries, part_sums
from btc_dask.kernels.jit import read_only
from btc_dask.kernels.sampling import Sample
from btc_dask.learning import skyband
from btc_dask.learning.evaluation import Protocol
from btc_dask.learning.pso import Floats, maximise
from btc_dask.learning.skyband import Skyband, Skybands
from btc_dask.runtime import execution, monitor
from btc_dask.runtime.results import Result
from btc_dask.search.blocks import Block
from btc_dask.search.ranking import query_batches
from btc_dask.search.settings import TuneOptions

_SPREAD: dict[str, Any] = {"best": np.max, "worst": np.min, "mean": np.mean, "std": np.std}
_PAIRS_AT_ONCE = 2**19  # Several queries share one pass over a block's rows.


@dataclass(frozen=True)
class Tuning(Result):
    weights: dict[str, float]
    distance: str
    #: Precision at `top` on queries that the swarm never saw: with the starting weights, with
    #: `weights`, and with the index's stored distance and weights.
    before: float
    after: float
    stored: float
    held_out_queries: int
    #: The swarm's own fitness, which flatters it.
    training_before: float
    training_after: float
    training_queries: int
    top: int
    label: str
    #: The `best`, `worst`, `mean` and `std` of the runs' final fitness.
    spread: dict[str, float]
    #: For each run, its best fitness at the start and after each iteration.
    history: list[list[float]]
    #: Why `weights` are not to be published; None if they may be.
    objection: str | None
    #: Whether `weights` were published, and the version that they were tuned on or published as.
    applied: bool
    version: int


def split(protocol: Protocol) -> tuple[Protocol, Protocol]:
    """Training and held-out queries, with each class shared evenly, and a product's photos on one side."""
    _, first, product = np.unique(protocol.sample.owners, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise OptionError("tuning needs at least 2 queries: one to learn from and one to judge by")
    sides = np.empty(len(first), int)
    sides[np.lexsort((first, protocol.sample.classes[first]))] = np.arange(len(first)) % 2
    halves = (protocol.sample.take(np.flatnonzero(sides[product] == side)) for side in (0, 1))
    training, held_out = (replace(protocol, sample=half) for half in halves)
    return training, held_out


def tune(protocol: Protocol, label: str, stored: Metric, options: TuneOptions, version: int) -> Tuning:
    start = stored.changed(options.distance, options.weights)
    dropped = {name.lower() for name in options.weights or {} if not start.weights[name.lower()]}
    free = [part for part in start.weights if part not in dropped]
    training, held_out = split(protocol)
    with monitor.current().stage("Tuning", options.iterations + 1) as advance:
        fitness = Fitness(training, start, free, options.top)

        def score(positions: Floats) -> Floats:
            advance(1)
            return fitness(_as_weights(positions))

        initial = np.array([start.weights[part] for part in free])
        flight = maximise(
            score,
            initial / initial.max(),
            particles=options.particles,
            iterations=options.iterations,
            runs=options.runs,
            seed=options.seed,
        )
    finals, training_before = flight.history[:, -1], float(fitness(initial[None])[0])
    tuned = start
    if finals.max() > training_before:
        tuned = start.changed(weights=dict(zip(free, _as_weights(flight.best)[finals.argmax()], strict=True)))
    before = held_out.precision(start, options.top)
    after = held_out.precision(tuned, options.top)
    current = before if stored == start else held_out.precision(stored, options.top)
    objection = "these are the stored weights" if tuned == stored else None
    if after < max(before, current):
        rival = "stored" if current >= before else "starting"
        objection = (
            f"they do worse on the held-out queries than the {rival} weights' {max(before, current):.4f}"
        )
    return Tuning(
        weights=dict(tuned.weights),
        distance=tuned.distance,
        before=before,
        after=after,
        stored=current,
        held_out_queries=len(held_out.sample),
        training_before=training_before,
        training_after=max(training_before, float(finals.max())),
        training_queries=len(training.sample),
        top=options.top,
        label=label,
        spread={name: float(measure(finals)) for name, measure in _SPREAD.items()},
        history=flight.history.tolist(),
        objection=objection,
        applied=False,
        version=version,
    )


def _as_weights(positions: Floats) -> Floats:
    """Only ratios matter. Scored as they will be reported: with a mean of 1, to four decimals."""
    return (positions / positions.mean(axis=1, keepdims=True).clip(min=1e-300)).round(4)


class Fitness:
    """Mean precision at L for any weights of the free parts, scored in parallel on Dask."""

    def __init__(self, protocol: Protocol, metric: Metric, free: Collection[str], top: int) -> None:
        self._terms = metric.changed(weights={part: int(part in free) for part in metric.weights}).terms()
        self._top, self._results = protocol.depth(top), top * len(protocol.sample)
        self._found = execution.persist(_skybands(protocol, self._terms, self._top))
        self._shares = -(-execution.thread_count() // len(self._found))

    def __call__(self, weights: Floats) -> Floats:
        """`(particles, free parts)` weights to their precisions. All-zero weights score -1."""
        scaled = weights.astype(np.float32) * self._terms.weights
        shares = np.array_split(scaled, min(self._shares, len(scaled)))
        tasks = [
            execution.task(
                skyband.relevant_ranked, found, weights=share, is_rooted=self._terms.is_rooted, top=self._top
            )
            for found in self._found
            for share in shares
        ]
        relevant = np.concatenate(execution.run(tasks)).reshape(len(self._found), -1).sum(axis=0)
        return np.where(weights.any(axis=1), relevant / self._results, -1)


def _skybands(protocol: Protocol, terms: Terms, top: int) -> list[Delayed]:
    """One `Skybands` for each batch of queries."""
    found = []
    for batch in query_batches(len(protocol.sample), len(protocol.blocks)):
        queries = [execution.constant(one) for one in (protocol.sample.take(batch), protocol.own[batch])]
        leaves = [
            execution.task(_block_skybands, block, *queries, terms=terms, top=top)
            for block in protocol.blocks
        ]
        found += execution.tree_reduce(skyband.merge, leaves, top=top)
    return found


def _block_skybands(block: Block, sample: Sample, own: NDArray[np.int64], terms: Terms, top: int) -> Skybands:
    names, classes = np.unique(sample.classes, return_inverse=True)
    labels = block.items["label"].take(block.members)
    member_classes = pc.index_in(labels, pa.array(names)).fill_null(-1).to_numpy()
    rows, _, owners, has_products = block.candidates.read_only()
    members, owners, found = read_only(block.members), owners[block.members], []
    step = max(_PAIRS_AT_ONCE // max(len(members), 1), 1)
    for first in range(0, len(own), step):
        queries = as_queries(sample.rows[first : first + step], terms)
        for query, sums in enumerate(part_sums(rows, members, queries, terms), first):
            band = Skyband(sums, member_classes == classes[query], owners)
            found.append(skyband.narrowed(band, top, has_products, int(own[query])))
    return skyband.collect(found, has_products)
