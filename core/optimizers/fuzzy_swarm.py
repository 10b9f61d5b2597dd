"""[B]'s fuzzy adaptive swarm: nine rules steer the inertia weight (after Shi and Eberhart 2001)."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segsweep.core.arrays import Doubles, Integers, frozen
from segsweep.core.errors import InputError
from segsweep.core.kernel import inline, kernel
from segsweep.core.objectives import INFEASIBLE
from segsweep.core.optimizers.population import lowest
from segsweep.core.optimizers.swarm import Flight, Swarm, follow_leader, launch, step
from segsweep.core.problem import Problem, Tally, exhausted
from segsweep.core.registry import optimizer
from segsweep.core.settings import Weight
from segsweep.core.simd import WIDTH, greater, lane_sum, lesser, load

_INERTIA, _COST_MIN, _COST_MAX = range(3)
_SAMPLES = 128


class Controller(NamedTuple):
    inputs: Doubles  # (2, 3, 2): where low, medium and high begin and end, for the error and the inertia
    changes: Doubles  # the output axis, sampled
    outputs: Doubles  # (3, samples): the output sets on that axis
    rules: Integers  # (3, 3): the output set for each pair of input sets


@optimizer("fpso")
@dataclass(frozen=True)
class FuzzySwarm(Flight):
    """Particle swarm whose inertia a fuzzy controller adjusts from the normalised best cost.

    [B] lists neither sets nor rules. Each `_sets` gives the ends of low, medium and high. `rules` has a word
    for each error set, with a letter for each inertia set.
    """

    inertia: Weight = 0.9
    error_sets: str = "0 0.06, 0.05 0.4, 0.3 1"
    inertia_sets: str = "0.2 0.6, 0.4 0.9, 0.6 1.1"
    change_sets: str = "-0.12 -0.02, -0.04 0.04, 0 0.05"
    rules: str = "MLL HML HMM"

    def __post_init__(self) -> None:
        controller(self)

    def start(self, problem: Problem, seed: int) -> Swarm:
        swarm = launch(problem, seed, self.population, memory=3)
        costs = np.sort(swarm.cost[swarm.cost < INFEASIBLE])
        best, median = (costs[0], (costs[len(costs) // 2] + costs[~(len(costs) // 2)]) / 2) if costs.size else (0, 0)
        floor = problem.terrain.floor
        # Without a known bound, assume as much room below the best as there is above it.
        swarm.memory[:] = self.inertia, 2 * best - median if math.isnan(floor) else floor, median
        return swarm

    def evolve(self, state: Swarm, problem: Problem, generations: range) -> None:
        problem.drive(_fly, state, self.population, self.pulls, controller(self), generations.start, generations.stop)


def _sets(name: str, text: str) -> Doubles:
    try:
        ends = np.array(text.replace(",", " ").split(), float).reshape(3, 2)
        if np.isfinite(ends).all() and (ends[:, 0] < ends[:, 1]).all():
            return ends
    except ValueError:
        pass
    raise InputError(f"{name} cannot be {text!r}: give three rising pairs, as in '0 1, 0.5 2, 1 3'.", name)


@cache
def controller(settings: FuzzySwarm) -> Controller:
    letters = settings.rules.upper().replace(" ", "")
    if len(letters) != 9 or set(letters) - set("LMH"):
        raise InputError(f"rules cannot be {settings.rules!r}: give nine of L, M and H.", "rules")
    error, inertia, change = (_sets(name, getattr(settings, name)) for name in _SETS)
    changes = np.linspace(change.min(), change.max(), _SAMPLES)
    outputs = np.array([[_membership(change, which, value) for value in changes] for which in range(3)])
    rules = np.array(["LMH".index(letter) for letter in letters]).reshape(3, 3)
    return Controller(frozen(np.array([error, inertia])), frozen(changes), frozen(outputs), frozen(rules))


_SETS = ("error_sets", "inertia_sets", "change_sets")


@inline
def _membership(sets: Doubles, which: int, value: float) -> float:
    rise = (value - sets[which, 0]) / (sets[which, 1] - sets[which, 0])
    height = 1 - rise if which == 0 else rise if which == 2 else 1 - abs(2 * rise - 1)
    return float(min(max(height, 0.0), 1.0))


@kernel
def adjust(rules: Controller, error: float, inertia: float) -> float:
    """The next inertia: min for AND, max to combine, and the centroid as a relative change."""
    low = medium = high = 0.0
    for i in range(3):
        for j in range(3):
            firing = min(_membership(rules.inputs[0], i, error), _membership(rules.inputs[1], j, inertia))
            low = max(low, firing if rules.rules[i, j] == 0 else 0.0)
            medium = max(medium, firing if rules.rules[i, j] == 1 else 0.0)
            high = max(high, firing if rules.rules[i, j] == 2 else 0.0)
    area = moment = load(rules.changes, 0) * 0
    for at in range(0, _SAMPLES, WIDTH):
        height = greater(lesser(load(rules.outputs, at), low), lesser(load(rules.outputs, _SAMPLES + at), medium))
        height = greater(height, lesser(load(rules.outputs, 2 * _SAMPLES + at), high))
        area, moment = area + height, moment + height * load(rules.changes, at)
    change = lane_sum(moment) / lane_sum(area) if lane_sum(area) > 0 else 0.0
    return float(min(max(inertia * (1 + change), rules.inputs[1, 0, 0]), rules.inputs[1, 2, 1]))


@kernel
def _steer(swarm: Swarm, count: int, rules: Controller) -> None:
    memory = swarm.memory
    spread = memory[_COST_MAX] - memory[_COST_MIN]
    error = (swarm.cost[lowest(swarm.cost, count)] - memory[_COST_MIN]) / spread if spread > 0 else 0.0
    memory[_INERTIA] = adjust(rules, min(max(error, 0.0), 1.0), memory[_INERTIA])


@kernel
def _fly(
    landscape: Any,
    tally: Tally,
    swarm: Swarm,
    count: int,
    pulls: tuple[float, float, float],
    rules: Controller,
    first: int,
    last: int,
) -> None:
    for generation in range(first, last):
        if exhausted(tally):
            return
        follow_leader(swarm, count)
        step(landscape, tally, swarm, count, pulls, swarm.memory[_INERTIA], generation)
        _steer(swarm, count, rules)
