"""The grey-level histogram: all that any method of [A] and [B] sees of an image.

A segmentation is its *edges*, 0 = t_0 <= t_1 <= ... <= t_k = 256. Class j holds t_j <= g < t_(j+1).
"""

from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from segsweep.core.arrays import LEVELS, Array, Doubles, Integers, Pixels, frozen
from segsweep.core.errors import InputError
from segsweep.core.kernel import kernel

_T = TypeVar("_T")
_POWERS = np.arange(LEVELS, dtype=float) ** np.arange(3)[:, None]


def as_pixels(pixels: Array) -> Pixels:
    """Check a caller's image and make it ready for kernels."""
    pixels = np.asarray(pixels)
    if pixels.dtype != np.uint8 or pixels.size == 0:
        raise InputError(
            f"expected a uint8 image with some pixels, not {pixels.dtype} of shape {pixels.shape}. "
            "Use load_images, or segsweep.core.apply_window, to map it to 0..255."
        )
    return frozen(pixels)


def shortfall(levels: int, regions: int) -> str | None:
    return f"only {levels} grey levels occur, too few for {regions} regions" if levels < regions else None


class Histogram:
    """256 counts, and the tables made from them, which every method and region count shares."""

    def __init__(self, counts: Integers) -> None:
        self.counts = frozen(counts)
        self.occupied = np.flatnonzero(counts)
        self.low, self.high = int(self.occupied[0]), int(self.occupied[-1])
        self._kept: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, pixels: Pixels) -> "Histogram":
        counts = np.zeros((4, LEVELS), np.int64)
        _count(frozen(pixels).ravel(), counts)
        return cls(counts.sum(axis=0))

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.counts.tobytes(),)  # the tables are quicker to rebuild than to send

    @cached_property
    def sums(self) -> Doubles:
        """Shape (3, 257): the sums of h, g h and g^2 h below each level."""
        sums = np.zeros((3, LEVELS + 1))
        np.cumsum(_POWERS * self.counts, axis=1, out=sums[:, 1:])
        return frozen(sums)

    def keep(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """`make()`, computed once for this histogram."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]  # type: ignore[no-any-return]

    def forget(self) -> None:
        """Free the tables."""
        self._kept.clear()

    def class_extremes(self, edges: Integers) -> tuple[float, int]:
        """The smallest class's share of the pixels, and how many classes hold a single grey level."""
        return _class_extremes(self.counts, edges)

    def shortfall(self, regions: int) -> str | None:
        """Why this image cannot have that many regions, if it cannot."""
        return shortfall(len(self.occupied), regions)

    def class_means(self, edges: Integers) -> Doubles:
        """Each class's mean level; its lower edge where it is empty."""
        mass, moment, _ = np.diff(self.sums[:, edges])
        return np.divide(moment, mass, out=np.minimum(edges[:-1], 255.0), where=mass > 0)  # type: ignore[no-any-return]


@lru_cache(maxsize=128)
def _revive(counts: bytes) -> Histogram:
    return Histogram(np.frombuffer(counts, np.int64))


def paint(pixels: Pixels, edges: Integers, values: Pixels, out: Pixels) -> Pixels:
    """Fill `out` with the value of each pixel's class."""
    _paint(pixels.ravel(), edges, values, out.ravel())
    return out


def label(pixels: Pixels, edges: Integers) -> Pixels:
    """Each pixel's class, 0..k-1."""
    return paint(frozen(pixels), edges, np.arange(len(edges) - 1, dtype=np.uint8), np.empty(pixels.shape, np.uint8))


@kernel
def _count(pixels: Pixels, counts: Integers) -> None:
    # Four tallies, so that a run of one level does not wait on one counter.
    for at in range(pixels.size):
        counts[at & 3, pixels[at]] += 1


@kernel
def _class_extremes(counts: Integers, edges: Integers) -> tuple[float, int]:
    total, smallest, single = 0, 2**62, 0
    for j in range(edges.size - 1):
        mass = levels = 0
        for count in counts[edges[j] : edges[j + 1]]:
            mass, levels = mass + count, levels + (count > 0)
        total, smallest, single = total + mass, min(smallest, mass), single + (levels == 1)
    return smallest / total, single


@kernel
def _paint(pixels: Pixels, edges: Integers, values: Pixels, out: Pixels) -> None:
    # One pass a threshold compares 64 pixels at a time, which beats a table look-up for each pixel.
    for start in range(0, pixels.size, 8192):
        source, target = pixels[start : start + 8192], out[start : start + 8192]
        first = values[0]
        for at in range(target.size):
            target[at] = first
        for j in range(1, edges.size - 1):
            if edges[j] < LEVELS:
                edge, value = np.uint8(edges[j]), values[j]
                for at in range(target.size):
                    below = target[at]
                    target[at] = value if source[at] >= edge else below
