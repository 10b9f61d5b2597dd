"""How well a mask matches the truth."""

import math
from collections.abc import Sequence

import numpy as np

from segsweep.core.arrays import Array, Doubles, Integers
from segsweep.core.kernel import inline, kernel

MASK_METRICS = ("dice", "precision", "sensitivity", "specificity", "accuracy", "hd95")
_FAR = 2**30


def box_of(mask: Array) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty."""
    along = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
    side = slice(int(along[0]), int(along[-1]) + 1)
    return (side, *box_of(np.asarray(mask[side].any(axis=0)))) if mask.ndim > 1 else (side,)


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
    """A mask's boundary, ready for distances to others of its shape. `diagonal` is the image's, if it was cropped."""

    def __init__(self, mask: Array, spacing: Sequence[float], diagonal: float | None = None) -> None:
        self._diagonal = diagonal or math.hypot(*np.multiply(spacing, mask.shape))
        # A slice is a volume whose middle axis has one entry.
        edge = boundary(mask).reshape(len(mask), -1, mask.shape[-1])
        self._steps = np.array([spacing[0], spacing[-2], spacing[-1]], float)
        self._places, self._depths = np.flatnonzero(edge), np.empty(edge.shape, np.int32)
        _sweep(edge.reshape(len(edge), -1), self._depths.reshape(len(edge), -1))

    def _distances(self, places: Integers) -> Doubles:
        _nearest(self._depths, places, self._steps, found := np.empty(len(places)))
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


@kernel
def _sweep(edge: Array, depths: Array) -> None:
    """How many steps along the first axis the nearest edge is; `_FAR` or more if there is none."""
    for at in range(edge.shape[1]):
        depths[0, at] = 0 if edge[0, at] else _FAR
    for layer in range(1, len(edge)):
        marks, before, own = edge[layer], depths[layer - 1], depths[layer]
        for at in range(own.size):
            further = before[at] + 1
            own[at] = 0 if marks[at] else further
    for layer in range(len(edge) - 2, -1, -1):
        after, own = depths[layer + 1], depths[layer]
        for at in range(own.size):
            own[at] = min(own[at], np.int32(after[at] + 1))


@inline
def _along_line(line: Array, column: int, steps: Doubles, least: float) -> float:
    """The least squared distance by way of this line, if below `least`."""
    for away in range(max(column + 1, line.size - column)):
        across = (away * steps[2]) ** 2
        if across >= least:
            break
        depth = min(line[np.uint64(max(column - away, 0))], line[np.uint64(min(column + away, line.size - 1))])
        least = min(least, across + (depth * steps[0]) ** 2)
    return least


@kernel
def _nearest(depths: Array, places: Integers, steps: Doubles, found: Doubles) -> None:
    """The other two axes are searched outwards from each place, until nothing nearer can come."""
    _, rows, columns = depths.shape
    for at in range(places.size):
        line, column = divmod(np.uint64(places[at]), np.uint64(columns))
        layer, row = divmod(line, np.uint64(rows))
        least = math.inf
        for away in range(rows):
            down = (away * steps[1]) ** 2
            if down >= least:
                break
            for other in range(np.int64(row) - away, np.int64(row) + away + 1, max(1, 2 * away)):
                if 0 <= other < rows:
                    least = down + _along_line(depths[layer, other], int(np.int64(column)), steps, least - down)
        found[at] = math.sqrt(least)


def hd95(found: Array, truth: Array, spacing: Sequence[float]) -> float:
    if not (either := np.logical_or(found, truth)).any():
        return 0.0
    box, diagonal = box_of(either), math.hypot(*np.multiply(spacing, truth.shape))
    return Surface(found[box], spacing, diagonal).hd95(Surface(truth[box], spacing, diagonal))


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
