"""[B]'s Darwinian PSO: several swarms that grow, shrink, spawn and die (Tillett et al. 2005).

All particles stay packed at the front of one `Swarm`, each with the number of the swarm that owns it.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from segsweep.core.arrays import Array, Doubles, Floats, Integers
from segsweep.core.errors import InputError
from segsweep.core.kernel import inline, kernel
from segsweep.core.optimizers.population import copy_column, key_for, take_columns
from segsweep.core.optimizers.swarm import Flight, Swarm, falling, launch, step
from segsweep.core.problem import Problem, Tally, exhausted
from segsweep.core.registry import optimizer
from segsweep.core.settings import Count, Weight
from segsweep.core.streams import branch, draw

_Swarms = Annotated[int, Ge(1), Le(64)]
SIZE, _STAGNATION, _KILLS, _LEADER = range(4)


class Colony(NamedTuple):
    best: Floats
    cost: Doubles
    swarm: Swarm  # shares `best` and `cost`; its memory is each swarm's record cost
    owner: Integers
    census: Integers  # (4, swarms)


class Limits(NamedTuple):
    size: int
    min_size: int
    max_size: int
    min_swarms: int
    stagnation: int


@optimizer("dpso")
@dataclass(frozen=True)
class DarwinianSwarm(Flight):
    """Swarms under selection. Each starts with population / swarms particles, and keeps 1/3 to 5/3 of that."""

    inertia: Weight = 0.9
    final_inertia: Weight = 0.4
    swarms: _Swarms = 4
    min_swarms: _Swarms = 2
    max_swarms: _Swarms = 6
    stagnation: Count = 10

    def __post_init__(self) -> None:
        if not self.min_swarms <= self.swarms <= self.max_swarms:
            raise InputError(
                f"swarms cannot be {self.swarms}: it should lie between min_swarms ({self.min_swarms}) "
                f"and max_swarms ({self.max_swarms}).",
                "swarms",
            )

    @property
    def limits(self) -> Limits:
        size = max(4, self.population // self.swarms)
        return Limits(size, max(2, round(size / 3)), round(size * 5 / 3), self.min_swarms, self.stagnation)

    def start(self, problem: Problem, seed: int) -> Colony:
        size, _, max_size, *_ = self.limits
        swarm = launch(problem, seed, size * self.swarms, self.max_swarms, room=max_size * self.max_swarms)
        swarm.memory[: self.swarms] = swarm.cost[: size * self.swarms].reshape(-1, size).min(axis=1)
        census = np.zeros((4, self.max_swarms), np.int64)
        census[SIZE, : self.swarms] = size
        return Colony(swarm.best, swarm.cost, swarm, np.arange(len(swarm.cost)) // size, census)

    def evolve(self, state: Colony, problem: Problem, generations: range) -> None:
        schedule, picks = (
            (float(self.inertia), float(self.final_inertia)),
            np.empty(len(state.cost), np.uint32),
        )
        problem.drive(_live, state, self.pulls, schedule, self.limits, picks, generations.start, generations.stop)


@kernel
def _live(
    landscape: Any,
    tally: Tally,
    colony: Colony,
    pulls: tuple[float, float, float],
    schedule: tuple[float, float],
    limits: Limits,
    picks: Array,
    first: int,
    last: int,
) -> None:
    for generation in range(first, last):
        if exhausted(tally):
            return
        count = _follow_leaders(colony, picks)
        step(landscape, tally, colony.swarm, count, pulls, falling(schedule, tally, generation), generation)
        _select(colony, limits, generation)


@inline
def _headcount(colony: Colony) -> int:
    count = 0
    for size in colony.census[SIZE]:
        count += size
    return count


@kernel
def _elect(colony: Colony) -> None:
    leaders = colony.census[_LEADER]
    for which in range(leaders.size):
        leaders[which] = -1
    for at in range(_headcount(colony)):
        leader = leaders[colony.owner[at]]
        if leader < 0 or colony.cost[at] < colony.cost[leader]:
            leaders[colony.owner[at]] = at


@kernel
def _follow_leaders(colony: Colony, picks: Array) -> int:
    _elect(colony)
    count = _headcount(colony)
    for at in range(count):
        picks[at] = colony.census[_LEADER, colony.owner[at]]
    take_columns(colony.best, picks, count, colony.swarm.guide)
    return count


@kernel
def _copy_particle(swarm: Swarm, source: int, target: int) -> None:
    for array in (swarm.best, swarm.x, swarm.velocity):
        copy_column(array, source, array, target)
    swarm.cost[target] = swarm.cost[source]


@kernel
def _add(colony: Colony, which: int, donor: int, key: Any) -> None:
    """Give a swarm a copy of a random particle of swarm `donor`, or a new particle if that is -1."""
    swarm, new = colony.swarm, _headcount(colony)
    if donor < 0:
        for dim in range(len(swarm.x)):
            swarm.x[dim, new] = swarm.best[dim, new] = draw(key, dim)
            swarm.velocity[dim, new] = 0
        swarm.cost[new] = math.inf
    else:
        skip = int(draw(key, 0) * colony.census[SIZE, donor])
        for at in range(new):
            if colony.owner[at] == donor:
                if skip == 0:
                    _copy_particle(swarm, at, new)
                skip -= 1
    colony.owner[new] = which
    colony.census[SIZE, which] += 1


@kernel
def _remove_worst(colony: Colony, which: int) -> None:
    worst, last = -1, _headcount(colony) - 1
    for at in range(last + 1):
        if colony.owner[at] == which and (worst < 0 or colony.cost[at] > colony.cost[worst]):
            worst = at
    _copy_particle(colony.swarm, last, worst)
    colony.owner[worst] = colony.owner[last]
    colony.cost[last] = colony.swarm.scores[last] = math.nan
    colony.census[SIZE, which] -= 1


@kernel
def _spawn(colony: Colony, parent: int, alive: int, size: int, key: Any) -> None:
    """A new swarm, half copied from the parent and half from another swarm."""
    census = colony.census
    child, mate, skip = 0, parent, int(draw(key, 0) * (alive - 1))
    for which in range(census.shape[1]):
        if census[SIZE, which] == 0:
            child = which
        elif which != parent:
            mate, skip = which if skip == 0 else mate, skip - 1
    census[_STAGNATION, child] = census[_KILLS, child] = 0
    census[_LEADER, child] = -1
    colony.swarm.memory[child] = math.inf
    for at in range(size):
        _add(colony, child, mate if at % 2 else parent, branch(key, at + 1))
        colony.swarm.memory[child] = min(colony.swarm.memory[child], colony.cost[_headcount(colony) - 1])


@kernel
def _select(colony: Colony, limits: Limits, generation: int) -> None:
    """Reward the swarms that improved and punish those that stagnate."""
    _elect(colony)
    census, records = colony.census, colony.swarm.memory
    alive = 0
    for which in range(records.size):
        if census[SIZE, which]:
            alive += 1
            cost = colony.cost[census[_LEADER, which]]
            census[_STAGNATION, which] = 0 if cost < records[which] else census[_STAGNATION, which] + 1
            records[which] = min(records[which], cost)
    for which in range(records.size):
        if census[_LEADER, which] < 0:
            continue
        key = key_for(colony.swarm.stream, generation, which + 1)
        if census[_STAGNATION, which] == 0:
            census[_KILLS, which] = 0
            if census[SIZE, which] < limits.max_size:
                _add(colony, which, -1, branch(key, 0))
        elif census[_STAGNATION, which] >= limits.stagnation:
            census[_KILLS, which] += 1
            # [B] eq. 13 misplaces the + 1. The counter stays above 0, which marks an improvement.
            census[_STAGNATION, which] = max(1, int(limits.stagnation * (1 - 1 / (census[_KILLS, which] + 1))))
            if census[SIZE, which] > limits.min_size:
                _remove_worst(colony, which)
            elif alive > limits.min_swarms:
                alive -= 1
                while census[SIZE, which]:
                    _remove_worst(colony, which)
        if census[_KILLS, which] == 0 and alive < records.size and draw(key, 1) < draw(key, 2) / alive:
            _spawn(colony, which, alive, limits.size, branch(key, 3))
            alive += 1
