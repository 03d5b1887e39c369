"""Particle swarm optimisation (equations 5 and 6 of the ODBTC paper) in the unit cube."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# The paper gives no constants. These are Clerc's, under which a swarm converges.
INERTIA, ATTRACTION = 0.729, 1.494

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Flight:
    #: `(runs, dimensions)`: each run's best position.
    best: Floats
    #: `(runs, iterations + 1)`: its best fitness at the start and after each move.
    history: Floats


def maximise(
    fitness: Callable[[Floats], Floats],
    start: Floats,
    *,
    particles: int,
    iterations: int,
    runs: int,
    seed: int,
) -> Flight:
    """Fly independent swarms side by side, each with one particle at `start`.

    `fitness` is given a whole generation, `(runs * particles, dimensions)`, so it can work in parallel.
    """
    randoms = np.random.default_rng(seed).spawn(runs)

    def uniform() -> Floats:
        return np.stack([random.random((particles, len(start))) for random in randoms])

    def score(positions: Floats) -> Floats:
        return fitness(positions.reshape(-1, len(start))).reshape(runs, particles)

    position = uniform()
    position[:, 0] = start
    velocity = (uniform() - position) / 2
    own_best, own_fitness = position.copy(), score(position)
    history = [own_fitness.max(axis=1)]
    for _ in range(iterations):
        leader = own_best[np.arange(runs), own_fitness.argmax(axis=1), None]
        velocity = (
            INERTIA * velocity
            + ATTRACTION * uniform() * (own_best - position)
            + ATTRACTION * uniform() * (leader - position)
        )
        moved = position + velocity
        position = moved.clip(0, 1)
        velocity[
            moved != position
        ] *= -0.5  # A particle that meets a wall rebounds, or all would stick there.
        scores = score(position)
        better = scores > own_fitness
        own_best[better], own_fitness[better] = position[better], scores[better]
        history.append(own_fitness.max(axis=1))
    return Flight(own_best[np.arange(runs), own_fitness.argmax(axis=1)], np.column_stack(history))
