"""An image as points in space and intensity, and what it costs to cluster them around centroids ([D]).

A point's distance to a centroid is sum_m w_m (exp((a_m d_m)^2) - 1), with a = 1 for intensities and the exponent
capped at 50. Points lie in compact blocks of 16, and a centroid that is too far from a block is never measured.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from segsweep.core.arrays import Array, Doubles, Floats, Integers, frozen
from segsweep.core.kernel import inline, kernel
from segsweep.core.simd import (
    WIDTH,
    Lanes,
    any_lane,
    convert,
    expm1,
    fma,
    greater,
    lesser,
    load,
    padded,
    small_expm1,
    sqrt,
    store,
    where,
)

Criterion = Literal["paper", "likelihood"]
_COST_OF_A_CENTROID = 0.01  # so that of two equal fits the smaller wins


class Blocks(NamedTuple):
    points: Floats  # (blocks, terms, 16): coordinates times their scale, then intensities
    mass: Floats  # (blocks, 16); 0 for padding
    box: Floats  # (blocks, axes, 2)
    weights: Floats  # of the terms


@dataclass(frozen=True, eq=False)
class Cloud:
    """`points` is (n, axes + channels), in [0, 1]. `weights` has one entry for each of those terms.

    As a `Terrain`, a candidate is its cluster count followed by that many centroids.
    """

    points: Floats
    mass: Floats
    axes: int
    weights: tuple[float, ...]
    scale: float
    most: int
    criterion: Criterion = "paper"
    rooted: bool = False  # the authors' code takes sqrt(sum w exp(.))
    floor: float = 0.0

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def dims(self) -> int:
        return 1 + self.most * len(self.weights)

    @cached_property
    def _terms(self) -> tuple[list[int], Floats]:
        """The terms that count, and the scale of each."""
        used = [term for term, weight in enumerate(self.weights) if weight or term < self.axes]
        return used, np.array([self.scale if term < self.axes else 1 for term in used], np.float32)

    @cached_property
    def _order(self) -> Integers:
        """Bands, and runs along each, so that 16 points in a row make a compact block."""
        place = self.points[:, : self.axes]
        side = (WIDTH * np.prod(np.ptp(place, axis=0) + 1e-3) / len(place)) ** (1 / self.axes)
        return np.lexsort([place[:, -1], *np.floor(place[:, :-1] / side).T])

    @cached_property
    def _blocks(self) -> Blocks:
        (used, scales), spare = self._terms, (0, padded(len(self.points)) - len(self.points))
        points = (
            (self.points[np.pad(self._order, spare, "edge")][:, used] * scales)
            .reshape(-1, WIDTH, len(used))
            .swapaxes(1, 2)
        )
        box = np.stack([points[:, : self.axes].min(axis=2), points[:, : self.axes].max(axis=2)], axis=2)
        mass = np.pad(self.mass[self._order], spare).reshape(-1, WIDTH)
        return Blocks(*map(frozen, (points, mass, box, np.array(self.weights, np.float32)[used])))

    def centroids(self, candidate: Floats) -> Floats:
        return candidate[1 : 1 + int(candidate[0]) * self.points.shape[1]].reshape(int(candidate[0]), -1)

    def _measure(self, centroids: Floats) -> tuple[Array, Doubles, Doubles]:
        """Each point's cluster in block order, and each cluster's mass and summed distance."""
        (used, scales), count = self._terms, len(centroids)
        across = np.zeros((len(used), padded(count)), np.float32)
        across[:, :count] = (centroids[:, used] * scales).T
        nearest, sums = np.empty(self._blocks.mass.shape, np.int32), np.zeros((2, count, WIDTH), np.float32)
        lift = sum(self.weights) if self.rooted else 0.0
        _assign(self._blocks, across, count, float(lift), np.empty(padded(count), np.float32), nearest, sums)
        sizes, errors = sums.sum(axis=2, dtype=float)
        return nearest.ravel(), sizes, errors

    def labels(self, centroids: Floats) -> Integers:
        labels = np.empty(len(self.points), np.int64)
        labels[self._order] = self._measure(centroids)[0][: len(labels)]
        return labels

    def cost(self, centroids: Floats) -> float:
        _, sizes, errors = self._measure(centroids)
        total, filled = sizes.sum(), sizes > 0
        if self.criterion == "paper":
            return float(math.sqrt(len(sizes)) / total * (errors[filled] ** 2 / np.sqrt(sizes[filled])).sum())
        # The description length of a point (Celeux and Govaert 1992): which cluster, then where in it.
        shares, stiffness = sizes[filled] / total, self._blocks.weights * self._terms[1] ** 2
        freedom = float(stiffness.sum() ** 2 / (stiffness**2).sum())
        entropy = -sum(share * math.log(share) for share in shares.tolist())
        return freedom / 2 * math.log(max(errors.sum() / total, 1e-9)) + entropy + _COST_OF_A_CENTROID * len(sizes)

    def landscape(self, x: Floats, count: int, out: Doubles) -> None:
        for column in range(count):
            out[column] = self.cost(self.centroids(x[:, column]))


@inline
def _distance(blocks: Blocks, block: int, centroids: Floats, j: int) -> Lanes:
    terms, axes = blocks.points.shape[1], blocks.box.shape[1]
    total = load(blocks.mass, 0) * 0
    for term in range(terms):
        gap = load(blocks.points, (block * terms + term) * WIDTH) - centroids[term, j]
        total = fma(expm1(gap * gap) if term < axes else small_expm1(gap * gap), blocks.weights[term], total)
    return total


@kernel
def _assign(
    blocks: Blocks, centroids: Floats, count: int, lift: float, bounds: Floats, nearest: Array, sums: Floats
) -> None:
    first = 0
    for block in range(len(nearest)):
        for at in range(0, count, WIDTH):
            bound = load(centroids, at) * 0
            for axis in range(blocks.box.shape[1]):
                place = load(centroids, axis * bounds.size + at)
                gap = greater(greater(blocks.box[block, axis, 0] - place, place - blocks.box[block, axis, 1]), 0)
                bound = fma(expm1(gap * gap), blocks.weights[axis] * 0.999, bound)
            store(bounds, at, bound)
        # The last block's winner is likely to be near, and then rules most others out.
        least = _distance(blocks, block, centroids, first)
        winner = convert(least * 0, np.int32) + first
        for j in range(count):
            if j != first and any_lane(least >= bounds[j]):
                distance = _distance(blocks, block, centroids, j)
                winner, least = where(distance < least, j, winner), lesser(distance, least)
        store(nearest, block * WIDTH, winner)
        first, mass = nearest[block, WIDTH - 1], load(blocks.mass, block * WIDTH)
        error = (sqrt(least + lift) if lift else least) * mass
        for j in range(count):
            mine = (winner >= j) & (winner < j + 1)
            store(sums, j * WIDTH, load(sums, j * WIDTH) + where(mine, mass, 0))
            store(sums, (count + j) * WIDTH, load(sums, (count + j) * WIDTH) + where(mine, error, 0))
