"""Particle swarm optimisation, and the motion that the fuzzy and Darwinian swarms share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Gt, Le

from segsweep.core.arrays import Array, Doubles, Floats
from segsweep.core.kernel import inline, kernel
from segsweep.core.optimizers.population import founders, keep_better, key_for, lowest, take_columns
from segsweep.core.problem import Problem, Tally, exhausted, progress, score
from segsweep.core.registry import optimizer
from segsweep.core.settings import Share, Size, Weight
from segsweep.core.simd import WIDTH, aligned, clip, fma, load, store
from segsweep.core.streams import uniform_pair


class Swarm(NamedTuple):
    best: Floats  # each particle's own best
    cost: Doubles
    stream: Array
    x: Floats
    velocity: Floats
    guide: Floats  # the best that each particle follows
    scores: Doubles
    memory: Doubles  # what a variant carries between generations


@dataclass(frozen=True)
class Flight:
    """The settings of every swarm. `max_velocity` is a share of the range."""

    population: Size = 50
    c1: Weight = 2.0
    c2: Weight = 2.0
    max_velocity: Annotated[float, Gt(0), Le(1)] = 0.2

    @property
    def pulls(self) -> tuple[float, float, float]:
        return float(self.c1), float(self.c2), float(self.max_velocity)


def launch(problem: Problem, seed: int, count: int, memory: int = 0, room: int = 0) -> Swarm:
    """A scored swarm at rest."""
    best, cost, stream = founders(problem, seed, count, room)
    x, velocity, guide = aligned((3, *best.shape))
    x[:] = best
    return Swarm(best, cost, stream, x, velocity, guide, cost.copy(), np.zeros(memory))


@optimizer("pso")
@dataclass(frozen=True)
class ParticleSwarm(Flight):
    """Particle swarm with inertia that falls linearly (Shi and Eberhart 1998).

    [B]'s equation has no inertia weight: set both inertias to 1 for that. `neighbourhood` is the share of the
    swarm, on a ring, whose best a particle follows; 1 is the global best.
    """

    inertia: Weight = 0.9
    final_inertia: Weight = 0.4
    neighbourhood: Share = 1.0

    @staticmethod
    def defaults(chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"c1": 2.5, "c2": 0.5, "neighbourhood": 0.05} if chosen["encoding"] == "centroids" else {}

    def start(self, problem: Problem, seed: int) -> Swarm:
        return launch(problem, seed, self.population)

    def evolve(self, state: Swarm, problem: Problem, generations: range) -> None:
        count = self.population
        reach = max(1, int(self.neighbourhood * count) // 2)
        ring = np.empty((2, 2 * count + WIDTH), np.uint32)
        schedule = float(self.inertia), float(self.final_inertia)
        problem.drive(_fly, state, count, self.pulls, schedule, reach, ring, generations.start, generations.stop)


@kernel
def _fly(
    landscape: Any,
    tally: Tally,
    swarm: Swarm,
    count: int,
    pulls: tuple[float, float, float],
    schedule: tuple[float, float],
    reach: int,
    ring: Array,
    first: int,
    last: int,
) -> None:
    for generation in range(first, last):
        if exhausted(tally):
            return
        if 2 * reach + 1 >= count:
            follow_leader(swarm, count)
        else:
            _follow_neighbours(swarm, count, reach, ring)
        step(landscape, tally, swarm, count, pulls, falling(schedule, tally, generation), generation)


@inline
def falling(schedule: tuple[float, float], tally: Tally, generation: int) -> float:
    return schedule[0] + (schedule[1] - schedule[0]) * progress(tally, generation)


@inline
def step(
    landscape: Any,
    tally: Tally,
    swarm: Swarm,
    count: int,
    pulls: tuple[float, float, float],
    inertia: float,
    generation: int,
) -> None:
    """Move towards the guides, score, and remember each particle's best."""
    _accelerate(swarm, pulls, inertia, generation)
    score(landscape, tally, swarm.x, count, swarm.scores)
    keep_better(swarm.best, swarm.cost, swarm.x, swarm.scores)


@kernel
def _accelerate(swarm: Swarm, pulls: tuple[float, float, float], inertia: float, generation: int) -> None:
    """v = w v + c1 r1 (own best - x) + c2 r2 (guide - x). A particle that would leave stops on the bound."""
    c1, c2, limit = pulls
    key = key_for(swarm.stream, generation, 0)
    for at in range(0, swarm.x.size, WIDTH):
        r1, r2 = uniform_pair(key, at)
        x = load(swarm.x, at)
        velocity = fma(r1 * c1, load(swarm.best, at) - x, load(swarm.velocity, at) * inertia)
        velocity = clip(fma(r2 * c2, load(swarm.guide, at) - x, velocity), -limit, limit)
        store(swarm.velocity, at, velocity)
        store(swarm.x, at, clip(x + velocity, 0, 1))


@kernel
def follow_leader(swarm: Swarm, count: int) -> None:
    leader = lowest(swarm.cost, count)
    dims, width = swarm.best.shape
    for dim in range(dims):
        for at in range(dim * width, (dim + 1) * width, WIDTH):
            store(swarm.guide, at, swarm.best[dim, leader])


@kernel
def _follow_neighbours(swarm: Swarm, count: int, reach: int, ring: Array) -> None:
    """The best within `reach` on a ring, in O(n) by van Herk's running minimum."""
    window, cost = 2 * reach + 1, swarm.cost
    forward, backward = ring[0], ring[1]
    size = count + window - 1
    for start in range(0, size, window):
        stop = min(start + window, size)
        _running_best(cost, count, reach, start, stop, 1, forward)
        _running_best(cost, count, reach, stop - 1, start - 1, -1, backward)
    for at in range(count):
        left, right = backward[at], forward[at + window - 1]
        backward[at] = right if cost[right] < cost[left] else left
    take_columns(swarm.best, backward, count, swarm.guide)


@inline
def _running_best(cost: Doubles, count: int, reach: int, start: int, stop: int, way: int, out: Array) -> None:
    least, winner = np.inf, 0
    for place in range(start, stop, way):
        at = place - reach
        at = at + count if at < 0 else at - count if at >= count else at
        value = cost[np.uint64(at)]
        winner = at if value <= least else winner
        least = min(value, least)
        out[np.uint64(place)] = winner
