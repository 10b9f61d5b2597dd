"""What an optimiser sees: a batched cost on the unit cube, with a tally that it does not control.

The tally counts and caps evaluations and remembers the best point ever seen, for plug-ins as for built-ins.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
from annotated_types import Ge, Le
from numba.extending import overload

from segsweep.core.arrays import Array, Doubles, Floats
from segsweep.core.kernel import OPTIONS, inline, kernel
from segsweep.core.settings import Count
from segsweep.core.simd import WIDTH, any_lane, load, padded

_SPENT, _LIMIT, _ITERATIONS, _BEST = range(4)
_COSTS: dict[type, Callable[..., None]] = {}


@dataclass(frozen=True)
class Budget:
    """A search stops at whichever limit comes first. Starting costs evaluations but no iteration."""

    iterations: Count | None = None
    evaluations: Annotated[int, Ge(1), Le(10**10)] | None = None


class Terrain(Protocol):
    """A cost to minimise. It is small to pickle, so that island actors can be sent it."""

    @property
    def dims(self) -> int: ...

    @property
    def floor(self) -> float:
        """A lower bound on the cost that owes nothing to the exact optimum, or NaN."""

    @property
    def landscape(self) -> Any:
        """A named tuple with a `compiled_cost`, or a Python function `(x, count, out)`."""


class Tally(NamedTuple):
    marks: Doubles
    best: Floats


class Problem:
    """Call it with candidates as the columns of a `(dims, n)` array in [0, 1]. Lower costs win.

    Candidates past the budget are not evaluated and cost infinity.
    """

    def __init__(self, terrain: Terrain, budget: Budget) -> None:
        self.terrain, self.dims = terrain, terrain.dims
        marks = np.array([0, budget.evaluations or math.inf, budget.iterations or math.inf, math.inf])
        self.tally = Tally(marks, np.zeros(self.dims, np.float32))

    def __call__(self, x: Array) -> Doubles:
        x = np.asarray(x)
        if x.ndim != 2 or len(x) != self.dims:
            raise ValueError(f"candidates are the columns of a ({self.dims}, n) array, not of {x.shape}")
        count = x.shape[1]
        columns, costs = np.zeros((self.dims, padded(count)), np.float32), np.full(padded(count), np.nan)
        columns[:, :count] = x
        self.drive(_score_once, columns, count, costs)
        return costs[:count]

    def drive(self, loop: Any, *arguments: Any) -> None:
        """Run the kernel `loop(landscape, tally, *arguments)`: compiled, or as Python for a Python cost."""
        landscape = self.terrain.landscape
        (loop.py_func if callable(landscape) else loop)(landscape, self.tally, *arguments)

    def progress(self, generation: int) -> float:
        """How much of the budget has gone, from 0 to 1, for schedules."""
        return progress(self.tally, generation)

    @property
    def evaluations(self) -> int:
        return int(self.tally.marks[_SPENT])

    @property
    def exhausted(self) -> bool:
        return exhausted(self.tally)

    @property
    def best_cost(self) -> float:
        return float(self.tally.marks[_BEST])

    @property
    def best(self) -> Floats:
        return self.tally.best


def compiled_cost(landscape: type) -> Callable[[Any], Any]:
    """Register the kernel `(landscape, x, count, out)` that scores the first `count` columns of `x`."""
    return lambda cost: _COSTS.setdefault(landscape, cost)


def _evaluate(landscape: Any, x: Floats, count: int, out: Doubles) -> None:
    landscape(x, count, out)


@overload(_evaluate, jit_options={**OPTIONS, "forceinline": True})
def _evaluate_compiled(landscape, x, count, out):  # type: ignore[no-untyped-def]
    # Chosen by type while compiling. A function passed as an argument would defeat the disk cache.
    cost = _COSTS[landscape.instance_class]
    return lambda landscape, x, count, out: cost(landscape, x, count, out)


@inline
def exhausted(tally: Tally) -> bool:
    return bool(tally.marks[_SPENT] >= tally.marks[_LIMIT])


@inline
def progress(tally: Tally, generation: int) -> float:
    by_iterations = generation / max(tally.marks[_ITERATIONS] - 1, 1.0)
    return float(min(max(by_iterations, tally.marks[_SPENT] / tally.marks[_LIMIT]), 1.0))


@inline
def score(landscape: Any, tally: Tally, x: Floats, count: int, out: Doubles) -> None:
    """Score the first `count` columns of `x`, whose width is whole vectors. It may sort each column."""
    allowed = int(min(count, tally.marks[_LIMIT] - tally.marks[_SPENT]))
    _evaluate(landscape, x, allowed, out)
    _record(tally, x, allowed, count, out)


@kernel
def _score_once(landscape: Any, tally: Tally, x: Floats, count: int, out: Doubles) -> None:
    score(landscape, tally, x, count, out)


@kernel
def _record(tally: Tally, x: Floats, allowed: int, count: int, costs: Doubles) -> None:
    tally.marks[_SPENT] += allowed
    for at in range(allowed, count):
        costs[at] = math.inf
    best, winner = tally.marks[_BEST], -1
    for start in range(0, allowed, WIDTH):
        if any_lane(load(costs, start) < best):
            for at in range(start, min(start + WIDTH, allowed)):
                if costs[at] < best:
                    best, winner = costs[at], at
    if winner >= 0:
        tally.marks[_BEST] = best
        for dim in range(len(x)):
            tally.best[dim] = x[dim, winner]
