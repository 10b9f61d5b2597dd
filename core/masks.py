"""How well a mask matches the truth."""

import math
from collections.abc import Sequence

import numpy as np

from segsweep.core.arrays import Array, Doubles
from segsweep.core.kernel import inline, kernel

MASK_METRICS = ("dice", "precision", "sensitivity", "specificity", "accuracy", "hd95")


def box_of(mask: Array) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty."""
    along = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
    side = slice(int(along[0]), int(along[-1]) + 1)
    return (side, *box_of(mask[side].any(axis=0))) if mask.ndim > 1 else (side,)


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
        self._diagonal = math.hypot(*np.multiply(spacing, mask.shape))
        flat = (1,) * (3 - mask.ndim)  # a slice is a volume of one plane
        self._extent, self._steps = (*flat, *mask.shape), np.array([*flat, *spacing], float)
        box = box_of(mask) if mask.any() else (slice(0, 0),) * mask.ndim
        edge = boundary(mask[box])
        places = np.unravel_index(np.flatnonzero(edge), edge.shape)  # several times as fast as `argwhere`
        self._places = np.zeros((len(places[0]), 3), np.int64)
        for axis, (along, side) in enumerate(zip(places, box, strict=True), len(flat)):
            self._places[:, axis] = along + side.start

    def _distances(self, places: Array) -> Doubles:
        depth, rows, _ = self._extent
        starts = np.searchsorted(self._places[:, 0] * rows + self._places[:, 1], np.arange(depth * rows + 1))
        _nearest(self._places[:, 2].astype(np.int32), starts, rows, places, self._steps, found := np.empty(len(places)))
        return found

    def hd95(self, other: "Surface") -> float:
        """The larger of the two directed 95th percentiles of boundary distances.

        A miss must not vanish from a mean, so one empty mask scores the image's diagonal, and two score 0.
        """
        if not (len(self._places) and len(other._places)):
            return self._diagonal if len(self._places) + len(other._places) else 0.0
        return max(_percentile_95(a._distances(b._places)) for a, b in ((self, other), (other, self)))


def _percentile_95(values: Doubles) -> float:
    """As `np.percentile`, without its 60 microseconds of preparation."""
    low, share = divmod(0.95 * (len(values) - 1), 1)
    ordered = np.partition(values, int(low))[int(low) :]
    return float(ordered[0] + share * (ordered[1:].min() - ordered[0]) if share else ordered[0])


@inline
def _nearest_in_plane(columns: Array, starts: Array, row: int, column: int, steps: Doubles, least: float) -> float:
    """The least squared distance, if below `least`. Rows are searched outwards until none can win."""
    for begin, stop, way in ((row, starts.size - 1, 1), (row - 1, -1, -1)):
        for other in range(begin, stop, way):
            down = ((other - row) * steps[1]) ** 2
            if down >= least:
                break
            across = 2**30
            for target in range(starts[np.uint64(other)], starts[np.uint64(other + 1)]):
                across = min(across, abs(columns[np.uint64(target)] - column))
            least = min(least, down + (across * steps[2]) ** 2)
    return least


@kernel
def _nearest(columns: Array, starts: Array, rows: int, places: Array, steps: Doubles, found: Doubles) -> None:
    """`columns[starts[r]:starts[r + 1]]` are the targets in row r, with rows counted through all planes."""
    least = math.inf
    for at in range(len(places)):
        plane, row, column = places[at, 0], places[at, 1], places[at, 2]
        if at:  # no farther than by way of the place before
            moved = 0.0
            for axis in range(3):
                moved += ((places[at, axis] - places[at - 1, axis]) * steps[axis]) ** 2
            least = 1.001 * (found[at - 1] + math.sqrt(moved)) ** 2
        for begin, stop, way in ((plane, (starts.size - 1) // rows, 1), (plane - 1, -1, -1)):
            for other in range(begin, stop, way):
                above, own = ((other - plane) * steps[0]) ** 2, starts[other * rows : (other + 1) * rows + 1]
                if above >= least:
                    break
                if own[0] < own[-1]:
                    least = min(least, above + _nearest_in_plane(columns, own, row, column, steps, least - above))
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
