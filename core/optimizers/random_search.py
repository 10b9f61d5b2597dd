"""Random search: the floor that every optimiser has to beat at the same budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segsweep.core.arrays import Doubles, Floats
from segsweep.core.kernel import kernel
from segsweep.core.optimizers.population import Population, founders, keep_better, scatter
from segsweep.core.problem import Problem, Tally, exhausted, score
from segsweep.core.registry import optimizer
from segsweep.core.settings import Size
from segsweep.core.simd import aligned


@optimizer("random")
@dataclass(frozen=True)
class RandomSearch:
    """Fresh uniform candidates in every iteration."""

    population: Size = 50

    def start(self, problem: Problem, seed: int) -> Population:
        return founders(problem, seed, self.population)

    def evolve(self, state: Population, problem: Problem, generations: range) -> None:
        x, scores = aligned(state.best.shape), np.full(len(state.cost), np.nan)
        problem.drive(_sample, state, self.population, x, scores, generations.start, generations.stop)


@kernel
def _sample(
    landscape: Any,
    tally: Tally,
    state: Population,
    count: int,
    x: Floats,
    scores: Doubles,
    first: int,
    last: int,
) -> None:
    for generation in range(first, last):
        if exhausted(tally):
            return
        scatter(x, state.stream, generation)
        score(landscape, tally, x, count, scores)
        keep_better(state.best, state.cost, x, scores)
