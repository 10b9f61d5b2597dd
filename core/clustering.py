"""The baselines that need no search: K-means, fuzzy c-means and [B]'s banded Otsu, all on the histogram."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from segsweep.core.arrays import LEVELS, Doubles, Integers
from segsweep.core.histogram import Histogram
from segsweep.core.kernel import inline, kernel
from segsweep.core.objectives import Otsu
from segsweep.core.settings import Count, Share
from segsweep.core.simd import WIDTH, convert, greater, lane_numbers, lane_sum, load, store
from segsweep.core.streams import branch, draw


@dataclass(frozen=True)
class KMeans:
    """Lloyd's iterations on intensity, from distinct occupied levels. The best of `restarts` is kept."""

    iterations: Count = 300
    restarts: Count = 1
    init: Literal["random", "kmeans++"] = "random"

    def solve(self, histogram: Histogram, regions: int, seed: int) -> Integers:
        def attempt(restart: int) -> Integers:
            centres = first_centres(histogram, regions, seed, restart, self.init == "kmeans++")
            return lloyd(histogram, centres, self.iterations)

        return min(map(attempt, range(self.restarts)), key=lambda edges: Otsu().score(histogram, edges))


@dataclass(frozen=True)
class FuzzyCMeans:
    """Fuzzy c-means (Bezdek 1981) from distinct occupied levels, labelled by largest membership."""

    iterations: Count = 100
    fuzziness: Annotated[float, Ge(1.1), Le(10)] = 2.0
    tolerance: Annotated[Share, Gt(0)] = 1e-5

    def solve(self, histogram: Histogram, regions: int, seed: int) -> Integers:
        centres = first_centres(histogram, regions, seed)
        scratch = np.empty((regions + 1, LEVELS))
        _soften(histogram.counts, centres, float(self.fuzziness), self.tolerance, self.iterations, scratch)
        return lloyd(histogram, np.sort(centres), 0)


@dataclass(frozen=True)
class BandedOtsu:
    """[B] eqs. 6-7: one two-class Otsu threshold in each of k - 1 equal bands of the grey range."""

    def solve(self, histogram: Histogram, regions: int, seed: int) -> Integers:
        edges = np.empty(regions + 1, np.int64)
        _split_bands(Otsu().table(histogram), edges)
        return edges


def first_centres(histogram: Histogram, regions: int, seed: int, restart: int = 0, spread: bool = False) -> Doubles:
    centres = np.empty(regions)
    _pick_levels(histogram.counts, seed, restart, spread, np.empty(LEVELS), centres)
    centres.sort()
    return centres


def lloyd(histogram: Histogram, centres: Doubles, iterations: int) -> Integers:
    """The edges after K-means from sorted centres. An empty class keeps its centre."""
    edges = np.zeros(len(centres) + 1, np.int64)
    _lloyd(histogram.sums, centres.copy(), iterations, edges)
    return edges


@kernel
def _pick_levels(counts: Integers, seed: int, restart: int, spread: bool, odds: Doubles, centres: Doubles) -> None:
    """Distinct occupied levels: all equally likely, or by k-means++ (Arthur and Vassilvitskii 2007)."""
    key = branch(seed, restart)
    for level in range(LEVELS):
        odds[level] = counts[level] if spread else min(counts[level], 1)
    for pick in range(centres.size):
        total = 0.0
        for level in range(LEVELS):
            total += odds[level]
        target, chosen = draw(key, pick) * total, 0
        for level in range(LEVELS):
            if odds[level] > 0 and target >= 0:
                target, chosen = target - odds[level], level
        centres[pick], odds[chosen] = chosen, 0
        if spread:
            for level in range(LEVELS):
                distance = float(counts[level] * (level - chosen) ** 2)
                odds[level] = min(odds[level], distance) if pick else distance


@kernel
def _lloyd(sums: Doubles, centres: Doubles, iterations: int, edges: Integers) -> None:
    edges[-1] = LEVELS
    for iteration in range(iterations + 1):
        moved = iteration == 0
        for j in range(1, centres.size):
            edge = int((centres[j - 1] + centres[j]) / 2) + 1
            moved |= sums[0, edge] != sums[0, edges[j]]
            edges[j] = edge
        if not moved:
            return
        for j in range(centres.size):
            mass = sums[0, edges[j + 1]] - sums[0, edges[j]]
            if mass:
                centres[j] = (sums[1, edges[j + 1]] - sums[1, edges[j]]) / mass


@inline
def _raise(row: Doubles, power: float) -> None:
    for level in range(LEVELS):
        row[level] = row[level] ** power


@kernel
def _soften(
    counts: Integers, centres: Doubles, fuzziness: float, tolerance: float, iterations: int, scratch: Doubles
) -> None:
    regions = centres.size
    totals = regions * LEVELS
    grey = convert(lane_numbers(), np.float64)
    for _ in range(iterations):
        for at in range(0, LEVELS, WIDTH):
            store(scratch, totals + at, 0)
        for j in range(regions):
            for at in range(0, LEVELS, WIDTH):
                distance = grey + (at - centres[j])
                store(scratch, j * LEVELS + at, 1 / greater(distance * distance, 1e-24))
            if fuzziness != 2:
                _raise(scratch[j], 1 / (fuzziness - 1))
            for at in range(0, LEVELS, WIDTH):
                store(scratch, totals + at, load(scratch, totals + at) + load(scratch, j * LEVELS + at))
        shift = 0.0
        for j in range(regions):
            for at in range(0, LEVELS, WIDTH):
                store(scratch, j * LEVELS + at, load(scratch, j * LEVELS + at) / load(scratch, totals + at))
            if fuzziness != 2:
                _raise(scratch[j], fuzziness / 2)
            mass = moment = grey * 0
            for at in range(0, LEVELS, WIDTH):
                root = load(scratch, j * LEVELS + at)
                weight = root * root * convert(load(counts, at), np.float64)
                mass, moment = mass + weight, moment + weight * (grey + at)
            centre = lane_sum(moment) / lane_sum(mass)
            shift, centres[j] = max(shift, abs(centre - centres[j])), centre
        if shift < tolerance:
            return


@kernel
def _split_bands(table: Doubles, edges: Integers) -> None:
    bands = edges.size - 2
    edges[0], edges[-1] = 0, LEVELS
    for band in range(bands):
        start, stop = band * LEVELS // bands, (band + 1) * LEVELS // bands
        least = math.inf
        for edge in range(start + 1, stop):
            cost = table[start, edge] + table[edge, stop]
            if cost < least:
                least, edges[band + 1] = cost, edge
