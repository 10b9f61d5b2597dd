"""The genetic algorithms of [B] (`operators: uniform`) and of [A] (`operators: shares`)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from segsweep.core.arrays import Array, Doubles, Floats
from segsweep.core.errors import InputError
from segsweep.core.kernel import inline, kernel
from segsweep.core.optimizers.population import (
    Population,
    build_wheel,
    copy_all,
    copy_column,
    founders,
    highest,
    key_for,
    lowest,
    scatter,
    spin,
    take_columns,
    wheel_for,
)
from segsweep.core.problem import Problem, Tally, exhausted, score
from segsweep.core.registry import optimizer
from segsweep.core.settings import Share, Size
from segsweep.core.simd import WIDTH, aligned, lane_numbers, load, store, where
from segsweep.core.streams import uniform, uniform_pair


class Nursery(NamedTuple):
    """Scratch space for one generation."""

    children: Floats
    mothers: Floats
    fathers: Floats
    scores: Doubles
    wheel: Doubles
    picks: Array


def nursery_for(state: Population) -> Nursery:
    children, mothers, fathers = aligned((3, *state.best.shape))
    return Nursery(children, mothers, fathers, np.full_like(state.cost, np.nan), *wheel_for(state.cost))


@optimizer("ga")
@dataclass(frozen=True)
class Genetic:
    """A genetic algorithm with roulette selection on real genes.

    `uniform`: uniform crossover with chance `crossover`, each gene redrawn with chance `mutation`, one elite.
    `shares`: `selection`, `crossover` and `mutation` ([A]'s nSel, nCross, nMut) are the shares of the next
    generation that are kept, bred and mutated. The rest is new; shares that exceed 1 in all are scaled down.
    `roulette: raw` weighs candidates by their fitness, `windowed` by their lead over the worst.
    """

    population: Size = 50
    operators: Literal["uniform", "shares"] = "uniform"
    roulette: Literal["raw", "windowed"] = "raw"
    selection: Share = 0.0
    crossover: Share = 0.8
    mutation: Share = 0.1

    def __post_init__(self) -> None:
        if self.selection and self.operators == "uniform":
            raise InputError("selection is one of [A]'s shares. Add `operators: shares`.", "selection")

    @staticmethod
    def defaults(chosen: Mapping[str, Any]) -> dict[str, Any]:
        operators = chosen.get("operators", "shares" if chosen["encoding"] == "centroids" else "uniform")
        shares = {"operators": "shares", "selection": 0.2, "crossover": 0.3, "mutation": 0.28}
        return shares if str(operators).lower() == "shares" else {}

    def start(self, problem: Problem, seed: int) -> Population:
        return founders(problem, seed, self.population)

    def evolve(self, state: Population, problem: Problem, generations: range) -> None:
        common = state, nursery_for(state), self.population, self.roulette == "windowed"
        span = generations.start, generations.stop
        if self.operators == "uniform":
            problem.drive(_evolve_uniform, *common, float(self.crossover), float(self.mutation), *span)
            return
        scale = self.population / max(1.0, self.selection + self.crossover + self.mutation)
        kept, bred, mutated = (int(share * scale + 1e-9) for share in (self.selection, self.crossover, self.mutation))
        problem.drive(_evolve_shares, *common, kept, bred, mutated, *span)


@inline
def draw_parents(state: Population, nursery: Nursery, size: int, key: Any, count: int, parents: Floats) -> None:
    spin(nursery.wheel, size, key, count, nursery.picks)
    take_columns(state.best, nursery.picks, count, parents)


@kernel
def succeed(state: Population, nursery: Nursery, count: int) -> None:
    """The children replace their parents, but the best parent replaces the worst child if it beats them all."""
    elite = lowest(state.cost, count)
    if state.cost[elite] < nursery.scores[lowest(nursery.scores, count)]:
        worst = highest(nursery.scores, count)
        copy_column(state.best, elite, nursery.children, worst)
        nursery.scores[worst] = state.cost[elite]
    copy_all(nursery.children, state.best)
    copy_all(nursery.scores, state.cost)


@kernel
def _evolve_uniform(
    landscape: Any,
    tally: Tally,
    state: Population,
    nursery: Nursery,
    count: int,
    windowed: bool,
    crossover: float,
    mutation: float,
    first: int,
    last: int,
) -> None:
    for generation in range(first, last):
        if exhausted(tally):
            return
        build_wheel(state.cost, count, windowed, nursery.wheel)
        _breed_uniform(state, nursery, count, crossover, mutation, generation)
        score(landscape, tally, nursery.children, count, nursery.scores)
        succeed(state, nursery, count)


@kernel
def _breed_uniform(
    state: Population, nursery: Nursery, count: int, crossover: float, mutation: float, generation: int
) -> None:
    draw_parents(state, nursery, count, key_for(state.stream, generation, 0), count, nursery.mothers)
    draw_parents(state, nursery, count, key_for(state.stream, generation, 1), count, nursery.fathers)
    pairing, genes, fresh = (
        key_for(state.stream, generation, 2),
        key_for(state.stream, generation, 3),
        key_for(state.stream, generation, 4),
    )
    width = state.best.shape[1]
    for start in range(0, width, WIDTH):
        crossed = uniform(pairing, start) < crossover
        for at in range(start, state.best.size, width):
            coin, chance = uniform_pair(genes, at)
            gene = where(crossed & (coin < 0.5), load(nursery.fathers, at), load(nursery.mothers, at))
            store(nursery.children, at, where(chance < mutation, uniform(fresh, at), gene))


@kernel
def _evolve_shares(
    landscape: Any,
    tally: Tally,
    state: Population,
    nursery: Nursery,
    count: int,
    windowed: bool,
    kept: int,
    bred: int,
    mutated: int,
    first: int,
    last: int,
) -> None:
    for generation in range(first, last):
        if exhausted(tally):
            return
        build_wheel(state.cost, count, windowed, nursery.wheel)
        scatter(nursery.children, state.stream, generation)
        _breed_shares(state, nursery, count, bred, mutated, generation)
        score(landscape, tally, nursery.children, count - kept, nursery.scores)
        _keep_top(state, nursery, count, kept)


@kernel
def _breed_shares(state: Population, nursery: Nursery, count: int, bred: int, mutated: int, generation: int) -> None:
    """Turn the first of the random children into offspring, and the next into mutants."""
    draw_parents(state, nursery, count, key_for(state.stream, generation, 1), bred + mutated, nursery.mothers)
    draw_parents(state, nursery, count, key_for(state.stream, generation, 2), bred, nursery.fathers)
    coins, genes = key_for(state.stream, generation, 3), key_for(state.stream, generation, 4)
    dims, width = state.best.shape
    for start in range(0, bred + mutated, WIDTH):
        column = lane_numbers() + start
        half = where(uniform(coins, start) < 0.5, np.float32(dims // 2), np.float32((dims + 1) // 2))
        # Genes still to be taken from the father, or redrawn: selection sampling picks exactly that many.
        wanted = where(column < bred, half, where(column < bred + mutated, np.float32(max(1, round(0.3 * dims))), dims))
        for dim in range(dims):
            at = dim * width + start
            taken = uniform(genes, at) * (dims - dim) < wanted
            wanted = where(taken, wanted - 1, wanted)
            other = where(column < bred, load(nursery.fathers, at), load(nursery.children, at))
            store(nursery.children, at, where(taken, other, load(nursery.mothers, at)))


@kernel
def _keep_top(state: Population, nursery: Nursery, count: int, kept: int) -> None:
    """Complete the children with the best parents, found by quickselect, and make them the population."""
    order, cost = nursery.picks, state.cost
    for at in range(count):
        order[at] = at
    low, high = 0, count
    while low < kept < high:
        pivot = cost[order[(low + high) // 2]]
        below = _partition(order, cost, low, high, pivot, False)
        if kept <= below:
            high = below
        else:
            low = _partition(order, cost, below, high, pivot, True)
    for at in range(kept):
        copy_column(state.best, order[at], nursery.children, count - kept + at)
        nursery.scores[count - kept + at] = cost[order[at]]
    copy_all(nursery.children, state.best)
    copy_all(nursery.scores, state.cost)


@inline
def _partition(order: Array, cost: Doubles, low: int, high: int, pivot: float, or_equal: bool) -> int:
    split = np.uint64(low)
    for at in range(np.uint64(low), np.uint64(high)):
        item = order[at]
        order[at], order[split] = order[split], item
        split += np.uint64(cost[item] <= pivot if or_equal else cost[item] < pivot)
    return np.int64(split)  # type: ignore[return-value]
