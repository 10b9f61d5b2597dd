"""[D]'s Gabor bank: 1,000 random filters in 75 groups, from each of which the training cases choose two.

A filter is a row: sigma, then its frequency along each axis. In a bank, the modality follows. A filter is a product
over the axes, and so are the two Gaussians of its spectrum, so none is ever built whole.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import fft

from segsweep.core.arrays import Array, Doubles, Floats, Integers
from segsweep.core.brain.cases import MODALITIES
from segsweep.core.sliding import bell, complex_response, extended, real_response

POOL, GROUPS = 1000, 75
_MARGIN = 12  # three of the widest sigma, so that nothing wraps around


@cache
def pool(dimensions: int) -> Doubles:
    rng = np.random.default_rng(dimensions)
    sigmas, frequencies, directions = (
        rng.uniform(1, 4, POOL),
        rng.uniform(0.05, 0.4, POOL),
        rng.normal(size=(POOL, dimensions)),
    )
    return np.column_stack([sigmas, directions * (frequencies / np.linalg.norm(directions, axis=1))[:, None]])


@cache
def _groups(dimensions: int) -> Integers:
    """By k-means on the filters' shapes."""
    from sklearn.cluster import KMeans

    filters, offsets = pool(dimensions), np.indices((9,) * dimensions).reshape(dimensions, -1) - 4
    shapes = np.exp(-(offsets**2).sum(axis=0) / (2 * filters[:, :1] ** 2)) * np.cos(
        2 * np.pi * filters[:, 1:] @ offsets
    )
    return KMeans(GROUPS, n_init=1, random_state=0).fit_predict(shapes / np.linalg.norm(shapes, axis=1)[:, None])  # type: ignore[no-any-return]


def _padded(shape: tuple[int, ...]) -> list[int]:
    return [fft.next_fast_len(size + _MARGIN, real=True) for size in shape]


def _bells(filters: Doubles, shape: list[int], sign: int) -> list[Floats]:
    """For each axis, (filters, frequencies): the factors of the Gaussian at `sign` times the filter's frequency."""
    bells = []
    for axis, size in enumerate(shape):
        away = (np.fft.fftfreq(size) - sign * filters[:, axis + 1, None] + 0.5) % 1 - 0.5
        exponent = 2 * (np.pi * filters[:, :1] * away) ** 2
        bells.append(np.where(exponent < 14, np.exp(-exponent), 0).astype(np.float32))  # tiny products are slow
    return bells


def _weighed(spectrum: Array, factors: list[Floats]) -> Array:
    """For each filter, the sum of `spectrum` times the product of its factors."""
    total: Any = np.tensordot(factors[0], spectrum.astype(np.float32), (1, 0))
    for factor in factors[1:]:
        total = np.einsum("fa,fa...->f...", factor, total)
    return total  # type: ignore[no-any-return]


def merits(scans: Floats, brain: Array, truth: Array) -> Floats:
    """(2, pool, modalities): each response's contrast between tumour and other brain, and its variance, by Parseval."""
    shape, filters = _padded(brain.shape), pool(brain.ndim)
    up, down, size = _bells(filters, shape, 1), _bells(filters, shape, -1), np.prod(shape)
    tumour, healthy = brain & truth, brain & ~truth
    contrast = fft.fftn(
        (tumour / tumour.sum() - healthy / max(1, healthy.sum())) if tumour.any() else tumour * 0.0, shape
    )
    found = np.empty((2, POOL, len(scans)), np.float32)
    for modality, scan in enumerate(scans):
        spectrum = fft.fftn(scan, shape)
        power = np.abs(spectrum / size) ** 2
        power.flat[0] = 0
        found[0, :, modality] = _weighed((spectrum * contrast.conj()).real / size, up)
        found[1, :, modality] = (
            sum(_weighed(power, [a * b for a, b in zip(up, other, strict=True)]) for other in (up, down)) / 2
        )
    return found


def select(mean_merits: Floats, dimensions: int) -> Integers:
    """(150, 2) filters with their modalities: each group's best by contrast, then its best other by variance."""
    chosen = []
    for group in range(GROUPS):
        members = np.flatnonzero(_groups(dimensions) == group)
        contrast, variance = np.abs(mean_merits[:, members]).reshape(2, -1)
        variance[first := contrast.argmax()] = -1
        chosen += [(members[at // len(MODALITIES)], at % len(MODALITIES)) for at in (first, variance.argmax())]
    return np.array(chosen)


def bank_of(chosen: Integers, dimensions: int) -> Doubles:
    return np.column_stack([pool(dimensions)[chosen[:, 0]], chosen[:, 1]])


def name_of(row: Sequence[float]) -> str:
    return f"{MODALITIES[int(row[-1])]} gabor sigma {row[0]:.2f} at {' '.join(f'{value:.3f}' for value in row[1:-1])}"


def responses(scans: Floats, bank: Doubles) -> Iterator[tuple[str, Array]]:
    """The real part of one complex wave after another, an axis each. All is 0 outside the scan."""
    for row in bank.tolist():
        envelope, scan = bell(row[0]), scans[int(row[-1])]
        reach, last = len(envelope) - 1, scan.ndim - 1
        waves = envelope * np.exp(2j * np.pi * np.outer(row[1:-1], np.arange(reach + 1)))
        # The last axis first: its loads are unaligned, and there is only a real part to load yet.
        parts = complex_response(extended(scan, reach, last), waves[last], last)
        if last == 2:
            real, imaginary = (extended(part, reach, 1) for part in parts)
            parts = real_response(real, imaginary, waves[1], 1), real_response(imaginary, real, waves[1].conj(), 1)
        real, imaginary = (extended(part, reach, 0) for part in parts)
        yield name_of(row), real_response(real, imaginary, waves[0], 0)
