"""The optimiser contract, and the kernels that several optimisers share.

Built-in populations are padded to whole vectors. A vacant column costs NaN, which never wins a comparison.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from segsweep.core.arrays import Array, Doubles, Floats
from segsweep.core.kernel import inline, kernel
from segsweep.core.objectives import INFEASIBLE
from segsweep.core.problem import Problem, Tally, score
from segsweep.core.simd import WIDTH, aligned, convert, load, padded, store, where
from segsweep.core.streams import branch, uniform


class Population(NamedTuple):
    """The least that a state holds. Islands exchange columns of `best`, ranked by `cost`."""

    best: Floats  # (dims, n)
    cost: Doubles  # (n,)
    stream: Array  # the seed, as one uint64


class Optimizer(Protocol):
    """A frozen dataclass of settings. All that changes lives in the state, a named tuple of arrays."""

    @property
    def population(self) -> int: ...

    def start(self, problem: Problem, seed: int) -> Any:
        """Draw and score the first candidates."""

    def evolve(self, state: Any, problem: Problem, generations: range) -> None:
        """Advance `state` in place. Splitting the range over several calls must change nothing."""


def founders(problem: Problem, seed: int, count: int, room: int = 0) -> Population:
    """`count` scored candidates, uniform on the cube, in arrays that can hold `room`."""
    width = padded(max(count, room))
    population = Population(aligned((problem.dims, width)), np.full(width, np.nan), np.array([seed], np.uint64))
    problem.drive(_found, population, count)
    return population


@kernel
def _found(landscape: Any, tally: Tally, population: Population, count: int) -> None:
    scatter(population.best, population.stream, -1)
    score(landscape, tally, population.best, count, population.cost)


@inline
def key_for(stream: Array, generation: int, purpose: int) -> Any:
    return branch(branch(stream[0], generation), purpose)


@kernel
def scatter(x: Floats, stream: Array, generation: int) -> None:
    """Fill `x` with uniform points."""
    key = key_for(stream, generation, 0)
    for at in range(0, x.size, WIDTH):
        store(x, at, uniform(key, at))


@kernel
def keep_better(best: Floats, cost: Doubles, x: Floats, scores: Doubles) -> None:
    """Each column of `best` takes that of `x` where it scored lower."""
    dims, width = best.shape
    for start in range(0, width, WIDTH):
        won = load(scores, start) < load(cost, start)
        store(cost, start, where(won, load(scores, start), load(cost, start)))
        for at in range(start, dims * width, width):
            store(best, at, where(won, load(x, at), load(best, at)))


@inline
def copy_column(source: Floats, column: int, target: Floats, into: int) -> None:
    for dim in range(len(source)):
        target[dim, into] = source[dim, column]


@inline
def take_columns(source: Floats, picks: Array, count: int, target: Floats) -> None:
    for dim in range(len(source)):
        row, into = source[dim], target[dim]
        for at in range(count):
            into[at] = row[picks[at]]


@inline
def copy_all(source: Array, target: Array) -> None:
    for at in range(0, source.size, WIDTH):
        store(target, at, load(source, at))


@inline
def lowest(cost: Doubles, count: int) -> int:
    winner, least = 0, math.inf
    for at in range(count):
        if cost[at] < least:
            winner, least = at, cost[at]
    return winner


@inline
def highest(cost: Doubles, count: int) -> int:
    loser, most = 0, -math.inf
    for at in range(count):
        if cost[at] > most:
            loser, most = at, cost[at]
    return loser


@kernel
def build_wheel(cost: Doubles, count: int, windowed: bool, wheel: Doubles) -> None:
    """Running roulette weights: the fitness itself, or, if `windowed`, its lead over the worst candidate.

    Fitness is F for a maximised F > 0, else Karaboga's 1 / (1 + cost). Infeasible candidates get none.
    """
    worst = -math.inf
    for at in range(count):
        worst = max(worst, cost[at] if cost[at] < INFEASIBLE else -math.inf)
    total, lift = 0.0, 1.0 if worst >= 0 else 0.0
    for at in range(count):
        if cost[at] < INFEASIBLE:
            total += worst - cost[at] if windowed else lift - cost[at] if cost[at] < 0 else 1 / (1 + cost[at])
        wheel[at] = total
    if not 0 < total < math.inf:
        for at in range(count):
            wheel[at] = at + 1


@kernel
def spin(wheel: Doubles, size: int, key: Any, count: int, picks: Array) -> None:
    """`count` roulette draws. All take each step of the binary search together, which avoids branches."""
    targets = wheel[wheel.size // 2 :]
    for at in range(0, count, WIDTH):
        store(targets, at, convert(uniform(key, at), np.float64) * wheel[size - 1])
        store(picks, at, 0)
    left = size
    while left > 1:
        half = left // 2
        ahead = wheel[half - 1 :]
        for at in range(count):
            picks[at] += half & -np.int64(ahead[picks[at]] <= targets[at])
        left -= half


def wheel_for(cost: Doubles) -> tuple[Doubles, Array]:
    """Room for `build_wheel` and `spin`: the weights, with scratch space behind them, and the picks."""
    return np.empty(2 * len(cost)), np.zeros(len(cost), np.uint32)
