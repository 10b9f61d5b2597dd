"""What a search optimises. Costs are minimised; `fitness` turns one back into the papers' quantity.

Kapur, Otsu, Tsallis and cross-entropy are sums over classes. A table of every interval's cost makes a
candidate k look-ups, and lets dynamic programming find the exact optimum.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Gt, Le

from segsweep.core.arrays import LEVELS, Array, Doubles, Integers, frozen
from segsweep.core.errors import InputError
from segsweep.core.histogram import Histogram
from segsweep.core.kernel import inline, kernel
from segsweep.core.registry import objective
from segsweep.core.simd import WIDTH, aligned, lane_numbers, lesser, load, log, padded, store, where

EMPTY = 1e30  # the cost of an empty class: such candidates rank last, and those with fewer rank higher
INFEASIBLE = EMPTY / 2
STRIDE = padded(LEVELS + 1)

_ENTROPY, _SQUARED_ERROR, _RENYI, _CROSS_ENTROPY = range(4)
_GREY = np.arange(LEVELS, dtype=float)


class Additive:
    """An objective that is a sum over classes. Subclasses give two per-level terms and a formula on their sums."""

    maximise: ClassVar[bool]
    formula: ClassVar[int]

    def terms(self, counts: Integers) -> tuple[Array, Array, float]:
        raise NotImplementedError

    def fitness(self, cost: float) -> float:
        return -cost if self.maximise else cost

    def floor(self, regions: int) -> float:
        """A cost that no candidate can beat, known without solving anything."""
        return -regions * math.log(LEVELS / regions) if self.maximise else 0.0

    def table(self, histogram: Histogram) -> Doubles:
        """table[a, b] is the cost of the class a <= g < b. It is undefined for b < a."""

        def fill() -> Doubles:
            table = aligned((LEVELS + 1, STRIDE), np.float64, np.empty)
            running = aligned((3, STRIDE), np.float64)
            _fill(self.formula, histogram.counts, *self.terms(histogram.counts), running, table)
            return frozen(table)

        return histogram.keep(self, fill)

    def score(self, histogram: Histogram, edges: Integers) -> float:
        """The fitness of a segmentation, over the classes that are not empty."""
        return self.fitness(_occupied_cost(self.table(histogram), edges))

    def solve(self, histogram: Histogram, regions: int) -> Integers:
        """The edges of the exact optimum, in O(k 256^2). Ties go to the lowest thresholds."""
        edges = np.empty(regions + 1, np.int64)
        _solve(self.table(histogram), aligned((regions, STRIDE), np.float64), edges)
        return edges

    def optimum(self, histogram: Histogram, regions: int) -> float:
        return histogram.keep((self, regions), lambda: self.score(histogram, self.solve(histogram, regions)))


@objective("kapur")
@dataclass(frozen=True)
class Kapur(Additive):
    """The sum of the classes' entropies (Kapur, Sahoo and Wong 1985), maximised."""

    maximise: ClassVar[bool] = True
    formula: ClassVar[int] = _ENTROPY

    def terms(self, counts: Integers) -> tuple[Array, Array, float]:
        return counts * _logs(counts), np.zeros(LEVELS), 0.0


@objective("otsu")
@dataclass(frozen=True)
class Otsu(Additive):
    """The total squared error within classes (Otsu 1979), minimised."""

    maximise: ClassVar[bool] = False
    formula: ClassVar[int] = _SQUARED_ERROR

    def terms(self, counts: Integers) -> tuple[Array, Array, float]:
        return counts * _GREY, counts * _GREY**2, 1.0


@objective("tsallis")
@dataclass(frozen=True)
class Tsallis(Additive):
    """Tsallis entropy of order q, maximised, composed over classes by S = A + B + (1 - q) A B.

    That rises with the sum of the classes' Renyi entropies, which is what the table holds.
    """

    q: Annotated[float, Gt(0), Le(10)] = 0.8
    maximise: ClassVar[bool] = True
    formula: ClassVar[int] = _RENYI

    def __post_init__(self) -> None:
        if self.q == 1:
            raise InputError("q cannot be 1: that limit is Kapur's entropy, so use kapur.", "q")

    def terms(self, counts: Integers) -> tuple[Array, Array, float]:
        return counts.astype(float) ** self.q, np.zeros(LEVELS), self.q

    def fitness(self, cost: float) -> float:
        return math.expm1((self.q - 1) * cost) / (1 - self.q)


@objective("cross_entropy")
@dataclass(frozen=True)
class CrossEntropy(Additive):
    """Cross-entropy per pixel between the image and its class means (Li and Lee 1993), on levels 1..256."""

    maximise: ClassVar[bool] = False
    formula: ClassVar[int] = _CROSS_ENTROPY

    def terms(self, counts: Integers) -> tuple[Array, Array, float]:
        return counts * (_GREY + 1), counts * (_GREY + 1) * _logs(_GREY + 1), 1 / counts.sum()


@objective("entropy_variance")
@dataclass(frozen=True)
class EntropyVariance:
    """[A]'s summed class entropies over summed class variances about the centroids, maximised."""

    maximise: ClassVar[bool] = True


def fitness_of(goal: Any, cost: float) -> float:
    """A cost as the objective's own value; NaN for a candidate with an empty class."""
    if not cost < INFEASIBLE:
        return math.nan
    if isinstance(goal, Additive):
        return goal.fitness(cost)
    return -cost if goal.maximise else cost


def _logs(values: Doubles | Integers) -> Doubles:
    """Through our own logarithm, because numpy's last bit depends on the processor."""
    logs = np.maximum(values, 1.0)
    _take_logs(logs)
    return logs


@kernel
def _take_logs(values: Doubles) -> None:
    for at in range(0, values.size, WIDTH):
        store(values, at, log(load(values, at)))


@inline
def _accumulate(running: Doubles, at: int, inside: Any, term: float) -> Any:
    total = load(running, at)
    total = where(inside, total + term, total)
    store(running, at, total)
    return total


@kernel
def _fill(
    formula: int,
    counts: Integers,
    first: Doubles,
    second: Doubles,
    factor: float,
    running: Doubles,
    table: Doubles,
) -> None:
    # Sums grow downwards from each b. Differences of prefix sums would cancel badly beside a tall bin.
    table[LEVELS, LEVELS] = EMPTY
    for a in range(LEVELS - 1, -1, -1):
        for b in range(a - a % WIDTH, STRIDE, WIDTH):
            inside = lane_numbers() + b > a
            mass = _accumulate(running, b, inside, counts[a])
            one = _accumulate(running, STRIDE + b, inside, first[a])
            if formula == _ENTROPY:
                cost = one / mass - log(mass)
            elif formula == _RENYI:
                cost = (log(mass) * factor - log(one)) / (1 - factor)
            else:
                two = _accumulate(running, 2 * STRIDE + b, inside, second[a])
                mean = one / mass
                cost = (two - one * (mean if formula == _SQUARED_ERROR else log(mean))) * factor
            store(table, a * STRIDE + b, where(mass > 0, cost, EMPTY))


@kernel
def _occupied_cost(table: Doubles, edges: Integers) -> float:
    total = 0.0
    for j in range(edges.size - 1):
        cost = table[edges[j], edges[j + 1]]
        total += cost if cost < INFEASIBLE else 0.0
    return total


@kernel
def _solve(table: Doubles, best: Doubles, edges: Integers) -> None:
    """best[j, b] is the least cost of cutting the levels below b into j + 1 classes."""
    regions = edges.size - 1
    for b in range(0, STRIDE, WIDTH):
        store(best, b, load(table, b))
    for j in range(1, regions - 1):
        for b in range(0, STRIDE, WIDTH):
            least = load(table, b) * 0 + math.inf
            for a in range(min(b + WIDTH, LEVELS)):
                least = lesser(load(table, a * STRIDE + b) + best[j - 1, a], least)
            store(best, j * STRIDE + b, least)
    edges[0], edges[regions] = 0, LEVELS
    for j in range(regions - 1, 0, -1):
        lowest = math.inf
        for a in range(edges[j + 1]):
            cost = best[j - 1, a] + table[a, edges[j + 1]]
            if cost < lowest:
                lowest, edges[j] = cost, a
