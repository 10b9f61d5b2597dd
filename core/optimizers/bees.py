"""The artificial bee colony (Karaboga 2005), as [B] uses it."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from segsweep.core.arrays import Array, Doubles, Floats, Integers
from segsweep.core.kernel import kernel
from segsweep.core.optimizers.population import (
    build_wheel,
    copy_all,
    copy_column,
    founders,
    key_for,
    scatter,
    spin,
    take_columns,
    wheel_for,
)
from segsweep.core.problem import Problem, Tally, exhausted, score
from segsweep.core.registry import optimizer
from segsweep.core.settings import Count
from segsweep.core.simd import aligned
from segsweep.core.streams import branch

_EMPLOYED, _ONLOOKERS = 1, 2


class Hive(NamedTuple):
    best: Floats  # the food sources
    cost: Doubles
    stream: Array
    failures: Integers


class Flights(NamedTuple):
    """Scratch space for one phase."""

    trials: Floats
    scores: Doubles
    wheel: Doubles
    sources: Array


@optimizer("abc")
@dataclass(frozen=True)
class BeeColony:
    """Artificial bee colony: half the population tends a source each, and half follows the better sources.

    A source that fails more than `limit` times in a row (default: sources x dimensions) is redrawn. The bees
    of one phase fly together, so each sees the sources as they stood when the phase began.
    """

    population: Annotated[int, Ge(4), Le(100_000)] = 50
    limit: Count | None = None

    def start(self, problem: Problem, seed: int) -> Hive:
        return Hive(*founders(problem, seed, self.population // 2), np.zeros(self.population // 2, np.int64))

    def evolve(self, state: Hive, problem: Problem, generations: range) -> None:
        flights = Flights(aligned(state.best.shape), np.full_like(state.cost, np.nan), *wheel_for(state.cost))
        limit = self.limit or len(state.failures) * problem.dims
        problem.drive(_forage, state, flights, limit, generations.start, generations.stop)


@kernel
def _forage(landscape: Any, tally: Tally, hive: Hive, flights: Flights, limit: int, first: int, last: int) -> None:
    for generation in range(first, last):
        if exhausted(tally):
            return
        for phase in (_EMPLOYED, _ONLOOKERS):
            _depart(hive, flights, generation, phase)
            score(landscape, tally, flights.trials, hive.failures.size, flights.scores)
            _return(hive, flights)
        stale = _stalest(hive)
        if hive.failures[stale] > limit:
            scatter(flights.trials, hive.stream, generation)
            score(landscape, tally, flights.trials, 1, flights.scores)
            copy_column(flights.trials, 0, hive.best, stale)
            hive.cost[stale], hive.failures[stale] = flights.scores[0], 0


@kernel
def _depart(hive: Hive, flights: Flights, generation: int, phase: int) -> None:
    """Each bee moves one coordinate of its source by phi (x - partner), with phi uniform on [-1, 1]."""
    count, dims = hive.failures.size, len(hive.best)
    if phase == _EMPLOYED:
        copy_all(hive.best, flights.trials)
        for bee in range(count):
            flights.sources[bee] = bee
    else:
        build_wheel(hive.cost, count, False, flights.wheel)
        spin(flights.wheel, count, key_for(hive.stream, generation, 3), count, flights.sources)
        take_columns(hive.best, flights.sources, count, flights.trials)
    key = key_for(hive.stream, generation, phase)
    for bee in range(count):
        roll = np.int64(branch(key, bee) >> np.uint64(1))  # three draws of 21 bits
        dim = np.uint64((roll >> 42) * dims >> 21)
        partner = (roll >> 21 & 0x1FFFFF) * (count - 1) >> 21
        partner += partner >= flights.sources[bee]
        x = flights.trials[dim, bee]
        moved = x + ((roll & 0x1FFFFF) * 2.0**-20 - 1) * (x - hive.best[dim, np.uint64(partner)])
        flights.trials[dim, bee] = min(max(moved, 0.0), 1.0)


@kernel
def _return(hive: Hive, flights: Flights) -> None:
    for bee in range(hive.failures.size):
        source = flights.sources[bee]
        hive.failures[source] += 1
        if flights.scores[bee] < hive.cost[source]:
            copy_column(flights.trials, bee, hive.best, source)
            hive.cost[source], hive.failures[source] = flights.scores[bee], 0


@kernel
def _stalest(hive: Hive) -> int:
    stale, most = 0, 0
    for source in range(hive.failures.size):
        if hive.failures[source] > most:
            stale, most = source, hive.failures[source]
    return stale
