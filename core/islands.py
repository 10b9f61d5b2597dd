"""Running a search: epochs in lockstep on one or more islands, with migration between epochs.

Where the islands evolve is a `Placement`. They carry their whole state, so every placement gives one result.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from annotated_types import Ge, Le

from segsweep.core.arrays import Array, Doubles, Floats
from segsweep.core.kernel import kernel
from segsweep.core.keys import key_of
from segsweep.core.optimizers.population import Optimizer
from segsweep.core.problem import Budget, Problem, Terrain
from segsweep.core.settings import Count

_CURVE_POINTS = 25
_PATIENCE = 100  # generations without an evaluation, after which a search has stopped for good


@dataclass(frozen=True)
class Migration:
    """Every `interval` iterations each island's worst `migrants` give way to its neighbours' best."""

    islands: Annotated[int, Ge(1), Le(256)] = 1
    topology: Literal["ring", "full", "star", "random"] = "ring"
    interval: Count = 10
    migrants: Annotated[int, Ge(0), Le(10_000)] = 2

    def senders(self, seed: int, generation: int) -> list[list[int]]:
        """For each island, those that send to it. Island 0 is a star's hub; `random` is a new ring each time."""
        everyone = list(range(self.islands))
        if self.topology == "full":
            return [[other for other in everyone if other != island] for island in everyone]
        if self.topology == "star":
            return [everyone[1:]] + [[0]] * (self.islands - 1)
        ring = everyone if self.topology == "ring" else sorted(everyone, key=lambda i: key_of(seed, generation, i))
        return [[ring[ring.index(island) - 1]] for island in everyone]


@dataclass
class Island:
    optimizer: Optimizer
    problem: Problem
    seed: int
    state: Any = None


def advance(islands: list[Island], generations: range) -> list[Island]:
    """One epoch on each island, starting those that have not started."""
    for island in islands:
        if island.state is None:
            island.state = island.optimizer.start(island.problem, island.seed)
        if generations and not island.problem.exhausted:
            island.optimizer.evolve(island.state, island.problem, generations)
    return islands


class PlacementError(Exception):
    """The machines behind a placement failed, and not the search."""


# Takes, for each island number, that island of every search in a batch, and returns them advanced.
Placement: TypeAlias = Callable[[list[list[Island]], range], list[list[Island]]]


def local(batches: list[list[Island]], generations: range) -> list[list[Island]]:
    return [advance(batch, generations) for batch in batches]


class Mark(NamedTuple):
    """An island's progress at the end of an epoch, and the islands whose migrants then arrived."""

    island: int
    iteration: int
    evaluations: int
    cost: float
    senders: list[int]


@dataclass
class Search:
    """One problem on its islands."""

    islands: list[Island]
    seed: int
    traced: bool
    history: list[Mark] = field(default_factory=list)
    spent: int = 0
    active_at: int = 0

    @property
    def winner(self) -> Problem:
        return min((island.problem for island in self.islands), key=lambda problem: problem.best_cost)


@dataclass(frozen=True)
class Archipelago:
    """Optimisers, used in turn for the islands, which split the first one's population and the budget."""

    optimizers: tuple[Optimizer, ...]
    budget: Budget
    migration: Migration = Migration()

    @cached_property
    def shares(self) -> list[tuple[Optimizer, Budget]]:
        count = self.migration.islands
        shares = []
        for island in range(count):
            optimizer: Any = self.optimizers[island % len(self.optimizers)]
            population = len(range(island, self.optimizers[0].population, count))
            evaluations = self.budget.evaluations and len(range(island, self.budget.evaluations, count))
            shares.append(
                (
                    dataclasses.replace(optimizer, population=population),
                    Budget(self.budget.iterations, evaluations),
                )
            )
        return shares

    @cached_property
    def expected_iterations(self) -> int:
        by_evaluations = (self.budget.evaluations or math.inf) / self.optimizers[0].population
        return math.ceil(min(self.budget.iterations or math.inf, by_evaluations))

    def settle(self, terrain: Terrain, seed: int, traced: bool = False) -> Search:
        """A search that is ready to `run`. A traced one keeps its history."""
        islands = [
            Island(optimizer, Problem(terrain, budget), key_of(seed, number) if number else seed)
            for number, (optimizer, budget) in enumerate(self.shares)
        ]
        return Search(islands, seed, traced)

    def run(self, searches: Sequence[Search], placement: Placement = local) -> None:
        traced = any(search.traced for search in searches)
        if self.migration.islands == 1 and not traced and not self.budget.evaluations and placement is local:
            # Most searches: one epoch with nothing to record, whose bookkeeping would cost a tenth of the search.
            for search in searches:
                search.spent = advance(search.islands, range(self.expected_iterations))[0].problem.evaluations
            return
        stride = math.ceil(self.expected_iterations / (_CURVE_POINTS if traced else 1))
        if self.migration.islands > 1:
            stride = self.migration.interval
        limit = self.budget.iterations or 2**62
        epoch = range(0 if traced else min(stride, limit))
        while searches:
            batches = placement([list(batch) for batch in zip(*(s.islands for s in searches), strict=True)], epoch)
            for search, *islands in zip(searches, *batches, strict=True):
                search.islands = islands
            searches = [search for search in searches if self._end_epoch(search, epoch.stop, limit)]
            epoch = range(epoch.stop, min(epoch.stop + stride, limit))

    def _end_epoch(self, search: Search, generation: int, limit: int) -> bool:
        """Migrate and record. Returns whether the search goes on."""
        spent = [island.problem.evaluations for island in search.islands]
        if sum(spent) > search.spent:
            search.spent, search.active_at = sum(spent), generation
        going = (
            generation < limit
            and generation - search.active_at < _PATIENCE
            and not all(island.problem.exhausted for island in search.islands)
        )
        senders: list[list[int]] = [[]] * len(spent)
        if going and generation and len(spent) > 1 and self.migration.migrants:
            senders = self.migration.senders(search.seed, generation)
            _migrate([island.state for island in search.islands], senders, self.migration.migrants)
        if search.traced:
            for number, island in enumerate(search.islands):
                mark = Mark(number, generation, spent[number], island.problem.best_cost, senders[number])
                search.history.append(mark)
        return going


def _migrate(states: list[Any], senders: list[list[int]], migrants: int) -> None:
    points = np.empty((len(states), migrants, len(states[0].best)), np.float32)
    costs = np.empty((len(states), migrants))
    for number, state in enumerate(states):
        _emigrate(state.best, state.cost, points[number], costs[number])
    for state, sources in zip(states, senders, strict=True):
        _immigrate(state.best, state.cost, points, costs.copy(), np.array(sources), np.empty(migrants, np.int64))


@kernel
def _next_in_rank(cost: Array, sign: int, after: int) -> int:
    """The column that follows `after` (-1 for none) when ordered by sign * cost, then position; or -1."""
    found = -1
    for at in range(cost.size):
        value = sign * cost[at]
        later = after < 0 or value > sign * cost[after] or (value == sign * cost[after] and at > after)
        if later and not math.isnan(value) and (found < 0 or value < sign * cost[found]):
            found = at
    return found


@kernel
def _emigrate(best: Array, cost: Array, points: Floats, costs: Doubles) -> None:
    column = -1
    for migrant in range(costs.size):
        column = _next_in_rank(cost, 1, column) if column >= 0 or migrant == 0 else -1
        costs[migrant] = cost[column] if column >= 0 else math.inf
        for dim in range(len(best)):
            points[migrant, dim] = best[dim, column]


@kernel
def _immigrate(best: Array, cost: Array, points: Floats, costs: Doubles, sources: Array, worst: Array) -> None:
    for migrant in range(worst.size):
        after = worst[migrant - 1] if migrant else -1
        worst[migrant] = _next_in_rank(cost, -1, after) if after >= 0 or migrant == 0 else -1
    for column in worst:
        island, pick = sources[0], 0
        for source in sources:
            for migrant in range(worst.size):
                if costs[source, migrant] < costs[island, pick]:
                    island, pick = source, migrant
        if column >= 0 and costs[island, pick] < math.inf:
            cost[column], costs[island, pick] = costs[island, pick], math.inf
            for dim in range(len(best)):
                best[dim, column] = points[island, pick, dim]
