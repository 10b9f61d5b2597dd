"""[C]'s real-coded genetic algorithm: roulette, BLX-alpha crossover and non-uniform mutation."""

from dataclasses import dataclass
from typing import Any, Literal

from segsweep.core.arrays import Array
from segsweep.core.kernel import kernel
from segsweep.core.optimizers.genetic import Nursery, nursery_for, succeed
from segsweep.core.optimizers.population import (
    Population,
    build_wheel,
    copy_column,
    founders,
    key_for,
    spin,
    take_columns,
)
from segsweep.core.problem import Problem, Tally, exhausted, progress, score
from segsweep.core.registry import optimizer
from segsweep.core.settings import Share, Size, Weight
from segsweep.core.simd import WIDTH, any_lane, clip, fma, greater, lesser, load, store
from segsweep.core.streams import draw, uniform


@optimizer("rcga")
@dataclass(frozen=True)
class RealGenetic:
    """Real-coded GA. Each couple has two children, and each parent gives way to the better one if it loses.

    A child's gene is uniform on its parents' interval widened by `alpha` on each side. Mutation steps shrink
    with the power `decay` of the budget that is left (Michalewicz 1996).
    """

    population: Size = 50
    crossover: Share = 0.8
    mutation: Share = 0.1
    alpha: Weight = 0.5
    decay: Weight = 5.0
    roulette: Literal["raw", "windowed"] = "raw"

    def start(self, problem: Problem, seed: int) -> Population:
        return founders(problem, seed, self.population)

    def evolve(self, state: Population, problem: Problem, generations: range) -> None:
        rates = float(self.crossover), float(self.mutation), float(self.alpha), float(self.decay)
        common = state, nursery_for(state), self.population, self.roulette == "windowed"
        problem.drive(_evolve, *common, rates, generations.start, generations.stop)


@kernel
def _evolve(
    landscape: Any,
    tally: Tally,
    state: Population,
    nursery: Nursery,
    count: int,
    windowed: bool,
    rates: tuple[float, float, float, float],
    first: int,
    last: int,
) -> None:
    crossover, mutation, alpha, decay = rates
    for generation in range(first, last):
        if exhausted(tally):
            return
        build_wheel(state.cost, count, windowed, nursery.wheel)
        _blend(state, nursery, count, crossover, alpha, generation)
        _mutate(state.stream, nursery, count, mutation, (1 - progress(tally, generation)) ** decay, generation)
        score(landscape, tally, nursery.children, count, nursery.scores)
        _survive(state, nursery, count)
        succeed(state, nursery, count)


@kernel
def _blend(state: Population, nursery: Nursery, count: int, crossover: float, alpha: float, generation: int) -> None:
    """Columns 2i and 2i + 1 are a couple. A couple that does not cross has copies for children."""
    spin(nursery.wheel, count, key_for(state.stream, generation, 0), count, nursery.picks)
    take_columns(state.best, nursery.picks, count, nursery.mothers)
    pairing, genes = key_for(state.stream, generation, 1), key_for(state.stream, generation, 2)
    for at in range(count):
        mate = min(at ^ 1, count - 1) if draw(pairing, at // 2) < crossover else at
        copy_column(nursery.mothers, mate, nursery.fathers, at)
    for at in range(0, state.best.size, WIDTH):
        mother, father = load(nursery.mothers, at), load(nursery.fathers, at)
        low, high = lesser(mother, father), greater(mother, father)
        store(
            nursery.children,
            at,
            clip(fma(fma(uniform(genes, at), 1 + 2 * alpha, -alpha), high - low, low), 0, 1),
        )


@kernel
def _mutate(stream: Array, nursery: Nursery, count: int, rate: float, exponent: float, generation: int) -> None:
    chances, steps = key_for(stream, generation, 3), key_for(stream, generation, 4)
    children, rolls = nursery.children, nursery.fathers
    dims, width = children.shape
    for dim in range(dims):
        for start in range(0, count, WIDTH):
            roll = uniform(chances, dim * width + start)
            if not any_lane(roll < rate):
                continue
            store(rolls, 0, roll)
            for at in range(start, min(start + WIDTH, count)):
                if rolls[0, at - start] < rate:
                    bound = 1.0 if rolls[0, at - start] < rate / 2 else 0.0
                    children[dim, at] += (bound - children[dim, at]) * (1 - draw(steps, dim * width + at) ** exponent)


@kernel
def _survive(state: Population, nursery: Nursery, count: int) -> None:
    children, scores = nursery.children, nursery.scores
    for one in range(0, count, 2):
        other = min(one + 1, count - 1)
        better, worse = (other, one) if scores[other] < scores[one] else (one, other)
        copy_column(children, better, children, worse)
        scores[worse] = scores[better]
        for at in range(one, other + 1):
            if state.cost[nursery.picks[at]] < scores[at]:
                copy_column(nursery.mothers, at, children, at)
                scores[at] = state.cost[nursery.picks[at]]
