"""How well a mask matches the truth."""

import math
from collections.abc import Sequence

import numpy as np

from segsweep.core.arrays import Array, Doubles
from segsweep.core.kernel import kernel

MASK_METRICS = ("dice", "precision", "sensitivity", "specificity", "accuracy", "hd95")


def box_of(mask: Array) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty."""
    hits = (np.flatnonzero(mask.any(axis=tuple(set(range(mask.ndim)) - {axis}))) for axis in range(mask.ndim))
    return tuple(slice(int(along[0]), int(along[-1]) + 1) for along in hits)


def boundary(mask: Array) -> Array:
    """The mask minus its face-connected erosion."""
    framed, inner = np.pad(mask.astype(bool), 1), mask.astype(bool)
    for axis in range(mask.ndim):
        for part in (slice(2, None), slice(-2)):
            inner &= framed[tuple(part if other == axis else slice(1, -1) for other in range(mask.ndim))]
    return mask.astype(bool) & ~inner  # type: ignore[no-any-return]


class Surface:
    """A mask's boundary, ready for distances to it."""

    def __init__(self, mask: Array, spacing: Sequence[float]) -> None:
        self._shape, self._spacing = mask.shape, np.array(spacing, float)
        box = box_of(mask) if mask.any() else (slice(0, 0),) * mask.ndim
        self._places = np.argwhere(boundary(mask[box])) + np.array([side.start for side in box])

    def _distances(self, places: Array) -> Doubles:
        if len(self._shape) > 2:
            from scipy.spatial import KDTree

            return KDTree(self._places * self._spacing).query(places * self._spacing)[0]  # type: ignore[no-any-return]
        starts = np.searchsorted(self._places[:, 0], np.arange(self._shape[0] + 1))
        _nearest(
            self._places[:, 1].copy(),
            starts,
            np.ascontiguousarray(places),
            self._spacing,
            found := np.empty(len(places)),
        )
        return found

    def hd95(self, other: "Surface") -> float:
        """The larger of the two directed 95th percentiles of boundary distances.

        A miss must not vanish from a mean, so one empty mask scores the image's diagonal, and two score 0.
        """
        if not (len(self._places) and len(other._places)):
            return math.hypot(*self._spacing * self._shape) if len(self._places) + len(other._places) else 0.0
        return max(float(np.percentile(a._distances(b._places), 95)) for a, b in ((self, other), (other, self)))


@kernel
def _nearest(columns: Array, starts: Array, places: Array, spacing: Doubles, found: Doubles) -> None:
    """`columns[starts[r]:starts[r + 1]]` are the targets in row r. Rows are searched outwards until none can win."""
    first, last = 0, starts.size - 2
    while starts[first + 1] == 0:
        first += 1
    while starts[last] == columns.size:
        last -= 1
    for at in range(len(places)):
        row, column, least = places[at, 0], places[at, 1], math.inf
        for begin, stop, step in ((max(row, first), last + 1, 1), (min(row - 1, last), first - 1, -1)):
            for other in range(begin, stop, step):
                down = ((other - row) * spacing[0]) ** 2
                if down >= least:
                    break
                across = 2**30
                for target in range(starts[other], starts[other + 1]):
                    across = min(across, abs(columns[np.uint64(target)] - column))
                least = min(least, down + (across * spacing[1]) ** 2)
        found[at] = math.sqrt(least)


def hd95(found: Array, truth: Array, spacing: Sequence[float]) -> float:
    return Surface(found, spacing).hd95(Surface(truth, spacing))


def mask_scores(found: Array, truth: Array, spacing: Sequence[float]) -> dict[str, float]:
    """The `MASK_METRICS` over the whole image. Two empty masks have Dice 1; any other 0/0 is NaN."""
    hits, claimed, real = (np.count_nonzero(mask) for mask in (np.logical_and(found, truth), found, truth))
    rejections = truth.size - claimed - real + hits
    ratios = (hits, claimed), (hits, real), (rejections, truth.size - real), (hits + rejections, truth.size)
    dice = 2 * hits / (claimed + real) if claimed + real else 1.0
    scores = dice, *(part / whole if whole else math.nan for part, whole in ratios), hd95(found, truth, spacing)
    return dict(zip(MASK_METRICS, map(float, scores), strict=True))
