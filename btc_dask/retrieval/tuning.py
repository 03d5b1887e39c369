"""Learn the parts' weights from labels: PSO on half of the queries, judged on the other half."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask import execution
from btc_dask.errors import NotPublishedError, OptionError
from btc_dask.features.distances import Metric, Terms, as_queries, part_sums
from btc_dask.jit import read_only
from btc_dask.results import Result
from btc_dask.retrieval import contenders, scoring
from btc_dask.retrieval.blocks import Block
from btc_dask.retrieval.contenders import Contenders, Field
from btc_dask.retrieval.evaluation import Trial
from btc_dask.retrieval.labels import Sample
from btc_dask.retrieval.ranking import query_batches
from btc_dask.retrieval.settings import TuneOptions
from btc_dask.retrieval.swarm import Floats, maximise
from btc_dask.storage import Location
from btc_dask.store import versions
from btc_dask.store.record import Record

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


def split(trial: Trial) -> tuple[Trial, Trial]:
    """Training and held-out queries, with each class shared evenly, and a product's photos on one side."""
    _, first, product = np.unique(trial.sample.owners, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise OptionError("tuning needs at least 2 queries: one to learn from and one to judge by")
    sides = np.empty(len(first), int)
    sides[np.lexsort((first, trial.sample.labels[first]))] = np.arange(len(first)) % 2
    halves = (trial.sample.take(np.flatnonzero(sides[product] == side)) for side in (0, 1))
    training, held_out = (replace(trial, sample=half) for half in halves)
    return training, held_out


def tune(trial: Trial, label: str, stored: Metric, options: TuneOptions, version: int) -> Tuning:
    start = stored.changed(options.distance, options.weights)
    dropped = {name.lower() for name in options.weights or {} if not start.weights[name.lower()]}
    free = [part for part in start.parts if part not in dropped]
    training, held_out = split(trial)
    with trial.monitor.stage("Tuning", options.iterations + 1) as advance:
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
        spread={
            "best": float(finals.max()),
            "worst": float(finals.min()),
            "mean": float(finals.mean()),
            "std": float(finals.std()),
        },
        history=flight.history.tolist(),
        objection=objection,
        applied=False,
        version=version,
    )


def check_current(root: Location, record: Record) -> Record:
    """Weights are published only on top of the version that they were judged on."""
    current = versions.open_record(root)
    if current.version != record.version:
        raise NotPublishedError(
            f"weights tuned on version {record.version} of {root} cannot be applied, since version "
            f"{current.version} is current; tune that one"
        )
    return current


def apply(tuning: Tuning, root: Location, record: Record) -> Tuning:
    if tuning.objection:
        return tuning
    changes = {"distance": tuning.distance, "weights": tuning.weights}
    published = versions.publish_after(root, check_current(root, record), "tune", **changes)
    return replace(tuning, applied=True, version=published.version)


def _as_weights(positions: Floats) -> Floats:
    """Only ratios matter. Scored as they will be reported: with a mean of 1, to four decimals."""
    return (positions / positions.mean(axis=1, keepdims=True).clip(min=1e-300)).round(4)


class Fitness:
    """Mean precision at L for any weights of the free parts, scored in parallel on Dask."""

    def __init__(self, trial: Trial, metric: Metric, free: Collection[str], top: int) -> None:
        self._terms = metric.changed(weights={part: int(part in free) for part in metric.parts}).terms()
        self._top, self._results = trial.depth(top), top * len(trial.sample)
        self._found = execution.persist(_contenders(trial, self._terms, self._top))
        self._shares = -(-execution.thread_count() // len(self._found))

    def __call__(self, weights: Floats) -> Floats:
        """`(particles, free parts)` weights to their precisions. All-zero weights score -1."""
        scaled = weights.astype(np.float32) * self._terms.weights
        shares = np.array_split(scaled, min(self._shares, len(scaled)))
        tasks = [
            execution.task(
                scoring.relevant_ranked, found, weights=share, kind=self._terms.kind, top=self._top
            )
            for found in self._found
            for share in shares
        ]
        relevant = np.concatenate(execution.run(tasks)).reshape(len(self._found), -1).sum(axis=0)
        return np.where(weights.any(axis=1), relevant / self._results, -1)


def _contenders(trial: Trial, terms: Terms, top: int) -> list[Delayed]:
    """One `Contenders` for each batch of queries."""
    found = []
    for batch in query_batches(len(trial.sample), len(trial.blocks)):
        queries = [execution.constant(one) for one in (trial.sample.take(batch), trial.own[batch])]
        leaves = [
            execution.task(_block_contenders, block, *queries, terms=terms, top=top) for block in trial.blocks
        ]
        found += execution.tree_reduce(contenders.merge, leaves, top=top)
    return found


def _block_contenders(
    block: Block, sample: Sample, own: NDArray[np.int64], terms: Terms, top: int
) -> Contenders:
    names, classes = np.unique(sample.labels, return_inverse=True)
    labels = block.items["label"].take(block.members)
    member_classes = pc.index_in(labels, pa.array(names)).fill_null(-1).to_numpy()
    rows, _, owners, has_products = block.candidates.read_only()
    members, owners, found = read_only(block.members), owners[block.members], []
    step = max(_PAIRS_AT_ONCE // max(len(members), 1), 1)
    for first in range(0, len(own), step):
        queries = as_queries(sample.rows[first : first + step], terms)
        for query, sums in enumerate(part_sums(rows, members, queries, terms), first):
            field = Field(sums, member_classes == classes[query], owners)
            found.append(contenders.narrowed(field, top, has_products, int(own[query])))
    return contenders.collect(found, has_products)
