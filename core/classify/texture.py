"""Co-occurrence and run-length features, as IBSI defines them.

Levels count from 1. Each feature is computed at distance 1 for 0, 45, 90 and 135 degrees, then averaged. Pairs and runs
stay inside the region.
"""

import math

import numpy as np

from segsweep.core.arrays import Array, Doubles, Pixels, frozen
from segsweep.core.kernel import inline, kernel

GLCM = ("contrast", "entropy", "energy", "homogeneity", "variance", "correlation")
RUNS = ("sre", "lre", "srlge", "srhge", "lrlge", "lrhge", "lgre", "hgre", "gln", "rln", "rp")
TEXTURE = (*GLCM, *RUNS)
PAPER = TEXTURE[:12]  # [C]'s inputs


def quantised(pixels: Pixels, region: Array, bins: int = 32) -> Pixels:
    """Equal bins from the region's darkest to its brightest level, numbered from 1; 0 outside."""
    inside = pixels[region]
    low, high = int(inside.min()), int(inside.max())
    table = np.clip((np.arange(256) - low) * bins // max(high - low, 1) + 1, 1, bins).astype(np.uint8)
    return table.take(pixels) * region


def texture(levels: Pixels) -> Doubles:
    """The `TEXTURE` features of a 2-D array of levels that is 0 outside the region."""
    framed, top = np.zeros((levels.shape[0] + 2, levels.shape[1] + 2), np.uint8), int(levels.max()) + 1
    framed[1:-1, 1:-1] = levels
    pairs, runs = np.zeros((4, top, top), np.int32), np.zeros((4, max(levels.shape) + 1, top), np.int32)
    _texture(
        frozen(framed).ravel(),
        framed.shape[1],
        np.zeros(framed.size, np.uint32),
        pairs,
        runs,
        features := np.zeros(len(TEXTURE)),
    )
    return features


@inline
def _add_pairs(pairs: Array, features: Doubles) -> None:
    total, moment = 0, 0
    for i in range(1, len(pairs)):
        for j in range(1, len(pairs)):
            total += 2 * pairs[i, j]
            moment += (i + j) * pairs[i, j]
    mean, variance, covariance = moment / max(total, 1), 0.0, 0.0
    for i in range(1, len(pairs)):
        for j in range(1, i + 1):
            if pairs[i, j] + pairs[j, i]:
                p = (pairs[i, j] + pairs[j, i]) / total
                share = p / 4 if i == j else p / 2  # the matrix is symmetric, and one of four
                features[0] += share * (i - j) ** 2
                features[1] -= share * math.log2(p)
                features[2] += share * p
                features[3] += share / (1 + (i - j) ** 2)
                variance += share * ((i - mean) ** 2 + (j - mean) ** 2) / 2
                covariance += share * (i - mean) * (j - mean)
    features[4] += variance
    features[5] += covariance / variance / 4 if variance > 1e-12 else 0.25


@inline
def _add_runs(runs: Array, features: Doubles) -> None:
    count, size = 0, 0
    for j in range(1, len(runs)):
        for i in range(1, runs.shape[1]):
            runs[0, i] += runs[j, i]
            runs[j, 0] += runs[j, i]
        count += runs[j, 0]
        size += runs[j, 0] * j
    share = 0.25 / count
    for j in range(1, len(runs)):
        if runs[j, 0]:
            plain, low, high = runs[j, 0] * share, 0.0, 0.0
            for i in range(1, runs.shape[1]):
                low += runs[j, i] * share / (i * i)
                high += runs[j, i] * share * (i * i)
            square = float(j * j)
            terms = plain / square, plain * square, low / square, high / square, low * square, high * square, low, high
            for at in range(len(terms)):
                features[6 + at] += terms[at]
            features[15] += plain * runs[j, 0]
    for i in range(1, runs.shape[1]):
        features[14] += share * runs[0, i] * runs[0, i]
    features[16] += count / size / 4


@kernel
def _texture(levels: Pixels, width: int, lengths: Array, pairs: Array, runs: Array, features: Doubles) -> None:
    for direction in range(4):
        step = width - 2 + direction if direction else 1
        for at in range(width + 1, levels.size - width - 1):
            level = levels[np.uint64(at)]
            if level:
                before = levels[np.uint64(at - step)]
                pairs[direction, before, level] += 1
                lengths[np.uint64(at)] = length = np.uint32(1 + lengths[np.uint64(at - step)] * (before == level))
                runs[direction, length, level] += levels[np.uint64(at + step)] != level
        _add_pairs(pairs[direction], features)
        _add_runs(runs[direction], features)
