"""The fastest mix of libraries that we found: pygmo on a numba fitness, and OpenCV for noise and metrics."""

import math
from typing import Any

import ckwrap
import cv2
import numba
import numpy as np
import pygmo
from scipy import ndimage
from scipy.spatial import cKDTree

from segsweep.core.arrays import Array, Doubles, Pixels

cv2.setNumThreads(1)
_BELL = cv2.getGaussianKernel(11, 1.5, cv2.CV_32F)
# pygmo copies a problem often, so the tables stay outside it.
_current: list[Any] = [None, None]


@numba.njit(fastmath=True)
def _entropies(counts: Doubles) -> Doubles:
    table = np.full((257, 257), -1e9)
    terms = counts * np.log(np.maximum(counts, 1))
    for a in range(256):
        mass = total = 0.0
        for b in range(a, 256):
            mass, total = mass + counts[b], total + terms[b]
            if mass:
                table[a, b + 1] = math.log(mass) - total / mass
    return table


@numba.njit(fastmath=True)
def _costs(flat: Doubles, dims: int, table: Doubles, sums: Doubles, centroids: bool) -> Doubles:
    costs, point = np.empty(flat.size // dims), np.empty(dims)
    for candidate in range(costs.size):
        for at in range(dims):
            value, place = flat[candidate * dims + at], at
            while place and point[place - 1] > value:
                point[place], place = point[place - 1], place - 1
            point[place] = value
        entropy, variance, lower = 0.0, 0.0, 0
        for at in range(dims if centroids else dims + 1):
            if centroids:
                upper = int((point[at] + point[at + 1]) / 2) + 1 if at < dims - 1 else 256
                mass, moment = max(sums[0, upper] - sums[0, lower], 1), sums[1, upper] - sums[1, lower]
                variance += (sums[2, upper] - sums[2, lower] - 2 * point[at] * moment) / mass + point[at] ** 2
            else:
                upper = int(point[at] + 0.5) if at < dims else 256
            entropy, lower = entropy + table[lower, upper], upper
        costs[candidate] = -entropy / variance if centroids else -entropy
    return costs


class _Cuts:
    def __init__(self, dims: int, centroids: bool) -> None:
        self.dims, self.centroids = dims, centroids

    def get_bounds(self) -> tuple[list[int], list[int]]:
        return [0 if self.centroids else 1] * self.dims, [255] * self.dims

    def batch_fitness(self, flat: Doubles) -> Doubles:
        return _costs(flat, self.dims, _current[0], _current[1], self.centroids)

    fitness = batch_fitness


def counts_of(pixels: Pixels) -> Doubles:
    return cv2.calcHist([pixels], [0], None, [256], [0, 256]).ravel().astype(float)


def prepare(counts: Doubles) -> None:
    """Make the tables that all searches on one histogram share."""
    sums = np.zeros((3, 257))
    np.cumsum(np.arange(256.0) ** np.arange(3)[:, None] * counts, axis=1, out=sums[:, 1:])
    _current[:] = _entropies(counts), sums


def search(
    name: str, regions: int, seed: int, population: int = 50, iterations: int = 100, centroids: bool = False
) -> Any:
    """The final population. Only pygmo's swarm can take a batch; its bee colony scores twice its size a cycle."""
    batch = pygmo.bfe(pygmo.member_bfe())
    if name == "pso":
        algorithm = pygmo.pso_gen(gen=iterations, seed=seed)
        algorithm.set_bfe(batch)
    elif name == "ga":
        algorithm = pygmo.sga(gen=iterations, seed=seed)
    else:
        population //= 2
        algorithm = pygmo.bee_colony(gen=iterations, limit=population * (regions - 1), seed=seed)
    problem = _Cuts(regions if centroids else regions - 1, centroids)
    return pygmo.algorithm(algorithm).evolve(pygmo.population(problem, population, b=batch, seed=seed))


def labels_of(pixels: Pixels, thresholds: Array) -> Pixels:
    table = np.searchsorted(np.sort(np.rint(thresholds)), np.arange(256), side="right").astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, table))


def noisy(pixels: Pixels, noise: str, level: float) -> Pixels:
    draws: Any = np.empty(pixels.shape, np.float32)
    if noise == "gaussian":
        cv2.randn(draws, 255 * level, 25.5)
        return np.asarray(cv2.add(pixels, draws, dtype=cv2.CV_8U))
    if noise == "rician":
        other: Any = np.empty_like(draws)
        for part in (draws, other):
            cv2.randn(part, 0, 255 * level**0.5)
        return np.asarray(cv2.convertScaleAbs(cv2.magnitude(cv2.add(pixels, draws, dtype=cv2.CV_32F), other)))
    if noise == "speckle":
        cv2.randu(draws, 1 - (3 * level) ** 0.5, 1 + (3 * level) ** 0.5)
        return np.asarray(cv2.multiply(pixels, draws, dtype=cv2.CV_8U))
    cv2.randu(draws, 0, 1)
    return np.asarray(
        cv2.bitwise_and(cv2.bitwise_or(pixels, -(draws < level).view(np.uint8)), -(draws >= level / 2).view(np.uint8))
    )


def _blur(values: Array) -> Any:
    return cv2.sepFilter2D(values, cv2.CV_32F, _BELL, _BELL)


class Reference:
    """A clean label map with its local moments kept."""

    def __init__(self, labels: Pixels, regions: int) -> None:
        self.labels, self.regions, self.x = labels, regions, labels.astype(np.float32)
        self.c1, self.c2, self.mean = (0.01 * (regions - 1)) ** 2, (0.03 * (regions - 1)) ** 2, _blur(self.x)
        self.light, self.spread = self.mean**2 + self.c1, _blur(self.x * self.x) - self.mean**2 + self.c2

    def ssim(self, labels: Pixels) -> float:
        y = labels.astype(np.float32)
        mean = _blur(y)
        both, square = self.mean * mean, mean * mean
        above = (2 * both + self.c1) * (2 * (_blur(self.x * y) - both) + self.c2)
        return float(cv2.mean((above / ((self.light + square) * (self.spread + _blur(y * y) - square)))[5:-5, 5:-5])[0])

    def scores(self, labels: Pixels) -> tuple[float, ...]:
        k, values = self.regions, np.arange(self.regions)
        joint: Any = cv2.calcHist([self.labels, labels], [0, 1], None, [k, k], [0, k, 0, k]) / labels.size
        rows, columns, same = joint.sum(1), joint.sum(0), joint.diagonal()
        x, y, xx, yy, xy = (
            rows @ values,
            columns @ values,
            rows @ values**2,
            columns @ values**2,
            values @ joint @ values,
        )
        error = xx + yy - 2 * xy
        with np.errstate(all="ignore"):
            correlation, snr = (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)), 10 * np.log10(xx / error)
            return (
                self.ssim(labels),
                error,
                correlation,
                snr,
                (2 * same / (rows + columns)).mean(),
                (same / (rows + columns - same)).mean(),
            )


def exact_otsu(counts: Doubles, regions: int) -> Any:
    levels = np.flatnonzero(counts)
    return ckwrap.ckmeans(levels.astype(float), regions, counts[levels])


def hd95(first: Array, second: Array) -> float:
    """By OpenCV's distance transform on slices, and by k-d trees on volumes. Both are cropped first."""
    [box] = ndimage.find_objects((first | second).view(np.uint8))
    if first.ndim == 2:
        cross, masks = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), (first[box], second[box])
        edges = [m & ~cv2.erode(m.view(np.uint8), cross, borderValue=0).view(bool) for m in masks]
        fields = [cv2.distanceTransform((~edge).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for edge in edges]
        return max(float(np.percentile(field[edge], 95)) for field, edge in zip(fields, edges[::-1], strict=True))
    points = [np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])) for mask in (first, second)]
    return max(float(np.percentile(cKDTree(a).query(b)[0], 95)) for a, b in (points, points[::-1]))


def sweep_image(pixels: Pixels, levels: list[tuple[str, float]], methods: list[str], regions: list[int]) -> int:
    """All cells of one image, with each noisy image and its table shared. Returns the evaluations made."""
    references: dict[tuple[str, int], Reference] = {}
    evaluations = 0
    for seed, (noise, level) in enumerate([("none", 0.0), *levels]):
        image = pixels if noise == "none" else noisy(pixels, noise, level)
        prepare(counts_of(image))
        for method in methods:
            for k in regions:
                population = search(method, k, seed)
                labels = labels_of(image, population.champion_x)
                if noise == "none":
                    references[method, k] = Reference(labels, k)
                references[method, k].scores(labels)
                evaluations += population.problem.get_fevals()
    return evaluations
