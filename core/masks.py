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


def framed(mask: Array) -> Array:
    """The mask with an empty rim. `np.pad` would take as long as the measurements that need it."""
    wider = np.zeros([size + 2 for size in mask.shape], bool)
    wider[(slice(1, -1),) * mask.ndim] = mask
    return wider


def boundary(mask: Array) -> Array:
    """The mask minus its face-connected erosion."""
    wider, inner = framed(mask), mask.astype(bool)
    for axis in range(mask.ndim):
        for part in (slice(2, None), slice(-2)):
            inner &= wider[tuple(part if other == axis else slice(1, -1) for other in range(mask.ndim))]
    return mask.astype(bool) & ~inner  # type: ignore[no-any-return]


class Surface:
    """A mask's boundary, ready for distances to it."""

    def __init__(self, mask: Array, spacing: Sequence[float]) -> None:
        self._shape, self._spacing = mask.shape, np.array(spacing, float)
        box = box_of(mask) if mask.any() else (slice(0, 0),) * mask.ndim
        edge = boundary(mask[box])
        places = np.unravel_index(np.flatnonzero(edge), edge.shape)  # several times as fast as `argwhere`
        self._places = np.column_stack([along + side.start for along, side in zip(places, box, strict=True)])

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
        return max(_percentile_95(a._distances(b._places)) for a, b in ((self, other), (other, self)))


def _percentile_95(values: Doubles) -> float:
    """As `np.percentile`, without its 60 microseconds of preparation."""
    low, share = divmod(0.95 * (len(values) - 1), 1)
    ordered = np.partition(values, int(low))[int(low) :]
    return float(ordered[0] + share * (ordered[1:].min() - ordered[0]) if share else ordered[0])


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


def dice(found: Array, truth: Array) -> float:
    """Two empty masks score 1."""
    sizes = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(np.logical_and(found, truth)) / sizes) if sizes else 1.0


def mask_scores(found: Array, truth: Array, spacing: Sequence[float]) -> dict[str, float]:
    """The `MASK_METRICS` over the whole image. But for Dice, 0/0 is NaN."""
    hits, claimed, real = (np.count_nonzero(mask) for mask in (np.logical_and(found, truth), found, truth))
    rejections = truth.size - claimed - real + hits
    ratios = (hits, claimed), (hits, real), (rejections, truth.size - real), (hits + rejections, truth.size)
    scores = (
        dice(found, truth),
        *(part / whole if whole else math.nan for part, whole in ratios),
        hd95(found, truth, spacing),
    )
    return dict(zip(MASK_METRICS, map(float, scores), strict=True))
