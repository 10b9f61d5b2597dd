"""How a point in the unit cube becomes a segmentation of a histogram, and what it costs.

`thresholds` has k - 1 coordinates. `fuzzy` ([B]'s vertices) and `centroids` ([A]) have k, and cut at their
midpoints. Coordinates span the occupied grey levels. They are clipped and sorted in place when scored, so
that a population agrees on which coordinate is which boundary.
"""

import math
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from segsweep.core.arrays import LEVELS, Array, Doubles, Floats, Integers, frozen
from segsweep.core.histogram import Histogram
from segsweep.core.kernel import inline, kernel
from segsweep.core.objectives import EMPTY, Additive, EntropyVariance, Kapur
from segsweep.core.problem import compiled_cost
from segsweep.core.simd import WIDTH, clip, convert, fma, greater, lesser, load, store

Encoding: TypeAlias = Literal["thresholds", "fuzzy", "centroids"]
_CHUNK = 64


class Decoder(NamedTuple):
    network: Array  # the pairs of rows that a sorting network compares
    low: float
    span: float
    midpoints: bool
    cuts: Array  # scratch: the thresholds of a chunk of candidates


class Intervals(NamedTuple):
    decoder: Decoder
    table: Doubles
    sums: Doubles
    over_variance: bool


class HistogramTerrain:
    """The cost of cutting one histogram into `regions` classes."""

    def __init__(self, histogram: Histogram, regions: int, encoding: Encoding, objective: Any) -> None:
        self.histogram, self.regions, self.encoding, self.objective = histogram, regions, encoding, objective
        midpoints = encoding != "thresholds"
        self.dims = regions if midpoints else regions - 1
        self.floor = objective.floor(regions) if isinstance(objective, Additive) else math.nan
        low, span = float(histogram.low), float(histogram.high - histogram.low)
        cuts = np.empty((regions - 1, _CHUNK), np.uint32)
        self._decoder = Decoder(_sorting_network(self.dims), low, span, midpoints, cuts)
        self.landscape: Any = self._plugin_cost
        if not callable(objective):
            over_variance = isinstance(objective, EntropyVariance)
            table = (Kapur() if over_variance else objective).table(histogram)
            self.landscape = Intervals(self._decoder, table, histogram.sums, over_variance)

    def __reduce__(self) -> tuple[Any, ...]:
        return HistogramTerrain, (self.histogram, self.regions, self.encoding, self.objective)

    def decode(self, point: Floats) -> tuple[Integers, Doubles]:
        """A point's edges, and its sorted coordinates as grey levels."""
        edges, levels = np.empty(self.regions + 1, np.int64), np.empty(self.dims)
        _decode(
            self._decoder,
            self.histogram.counts,
            point,
            np.zeros((self.dims, WIDTH), np.float32),
            edges,
            levels,
        )
        return edges, levels

    def _plugin_cost(self, x: Floats, count: int, out: Doubles) -> None:
        edges = np.empty((self.regions + 1, count), np.int64)
        _edges_of_all(self._decoder, x, edges)
        empty = (np.diff(self.histogram.sums[0][edges], axis=0) == 0).sum(axis=0)
        out[:count] = empty * EMPTY
        if (feasible := np.flatnonzero(empty == 0)).size:
            values = np.asarray(self.objective(self.histogram.counts, edges[:, feasible]), float)
            out[feasible] = np.where(np.isnan(values), EMPTY, -values if self.objective.maximise else values)


@cache
def _sorting_network(size: int) -> Array:
    """Batcher's merge exchange (Knuth 5.2.2, algorithm M)."""
    pairs = []
    top = p = (1 << (size - 1).bit_length()) // 2
    while p:
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(size - d) if i & p == r]
            q, r, d = q // 2, p, q - p
        p //= 2
    return frozen(np.array(pairs, np.int64).reshape(-1, 2))


@inline
def _cut(decoder: Decoder, x: Floats, start: int, stop: int) -> None:
    """Clip and sort columns start..stop of `x`, and leave their thresholds in `decoder.cuts`."""
    dims, width = x.shape
    for dim in range(dims):
        for at in range(dim * width + start, dim * width + stop, WIDTH):
            store(x, at, clip(load(x, at), 0, 1))
    for pair in range(len(decoder.network)):
        upper, lower = decoder.network[pair, 0] * width, decoder.network[pair, 1] * width
        for at in range(start, stop, WIDTH):
            a, b = load(x, upper + at), load(x, lower + at)
            store(x, upper + at, lesser(a, b))
            store(x, lower + at, greater(a, b))
    for row in range(len(decoder.cuts)):
        for at in range(start, stop, WIDTH):
            place = load(x, row * width + at)
            if decoder.midpoints:
                place = (place + load(x, (row + 1) * width + at)) * 0.5
            level = lesser(fma(place, decoder.span, decoder.low + 1), decoder.low + decoder.span)
            store(decoder.cuts, row * _CHUNK + at - start, convert(level, np.uint32))


@compiled_cost(Intervals)
@kernel
def _interval_cost(intervals: Intervals, x: Floats, count: int, out: Doubles) -> None:
    decoder, table, sums, over_variance = intervals
    cuts, last = decoder.cuts, len(decoder.cuts)
    for start in range(0, count, _CHUNK):
        stop = min(start + _CHUNK, count)
        _cut(decoder, x, start, stop)
        for column in range(stop - start):
            total, variance, lower = 0.0, 0.0, np.uint32(0)
            if not over_variance:
                for row in range(last):
                    upper = cuts[row, column]
                    total += table[lower, upper]
                    lower = upper
                out[start + column] = total + table[lower, LEVELS]
                continue
            for row in range(last + 1):
                upper = cuts[row, column] if row < last else np.uint32(LEVELS)
                centre = decoder.low + decoder.span * x[row, start + column]
                moments = sums[2, upper] - sums[2, lower] - 2 * centre * (sums[1, upper] - sums[1, lower])
                variance += moments / (sums[0, upper] - sums[0, lower]) + centre * centre
                total += table[lower, upper]
                lower = upper
            out[start + column] = total if total > EMPTY / 2 else total / max(variance, 1e-12)


@kernel
def _edges_of_all(decoder: Decoder, x: Floats, edges: Integers) -> None:
    for start in range(0, edges.shape[1], _CHUNK):
        stop = min(start + _CHUNK, edges.shape[1])
        _cut(decoder, x, start, stop)
        for column in range(start, stop):
            edges[0, column], edges[-1, column] = 0, LEVELS
            for row in range(len(decoder.cuts)):
                edges[row + 1, column] = decoder.cuts[row, column - start]


@kernel
def _decode(decoder: Decoder, counts: Integers, point: Floats, x: Floats, edges: Integers, levels: Doubles) -> None:
    for dim in range(point.size):
        x[dim, 0] = point[dim]
    _cut(decoder, x, 0, 1)
    for dim in range(point.size):
        levels[dim] = decoder.low + decoder.span * x[dim, 0]
    edges[0], edges[-1] = 0, LEVELS
    for row in range(len(decoder.cuts)):
        edge = np.int64(decoder.cuts[row, 0])
        while counts[edge - 1] == 0:  # ties go to the lowest threshold
            edge -= 1
        edges[row + 1] = edge
