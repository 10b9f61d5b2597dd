"""How well a mask matches the truth."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from segsweep.core.arrays import Array, Doubles

MASK_METRICS = ("dice", "precision", "sensitivity", "specificity", "accuracy", "hd95")


def box_of(mask: Array) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty."""
    return ndimage.find_objects(mask.astype(bool).view(np.uint8))[0]  # type: ignore[no-any-return]


def boundary(mask: Array) -> Array:
    """The mask minus its face-connected erosion."""
    framed, inner = np.pad(mask.astype(bool), 1), mask.astype(bool)
    for axis in range(mask.ndim):
        for part in (slice(2, None), slice(-2)):
            inner &= framed[tuple(part if other == axis else slice(1, -1) for other in range(mask.ndim))]
    return mask.astype(bool) & ~inner  # type: ignore[no-any-return]


def _surface(mask: Array, spacing: Sequence[float]) -> Doubles:
    box = box_of(mask)
    return (np.argwhere(boundary(mask[box])) + np.array([side.start for side in box])) * np.array(spacing, float)  # type: ignore[no-any-return]


def hd95(found: Array, truth: Array, spacing: Sequence[float]) -> float:
    """The larger of the two directed 95th percentiles of boundary distances.

    A miss must not vanish from a mean, so one empty mask scores the image's diagonal, and two score 0.
    """
    if not (found.any() and truth.any()):
        return math.hypot(*np.multiply(found.shape, spacing)) if found.any() or truth.any() else 0.0
    first, second = _surface(found, spacing), _surface(truth, spacing)
    return max(float(np.percentile(KDTree(to).query(start)[0], 95)) for start, to in ((first, second), (second, first)))


def mask_scores(found: Array, truth: Array, spacing: Sequence[float]) -> dict[str, float]:
    """The `MASK_METRICS` over the whole image. Two empty masks have Dice 1; any other 0/0 is NaN."""
    hits, claimed, real = (np.count_nonzero(mask) for mask in (np.logical_and(found, truth), found, truth))
    rejections = truth.size - claimed - real + hits
    ratios = (hits, claimed), (hits, real), (rejections, truth.size - real), (hits + rejections, truth.size)
    dice = 2 * hits / (claimed + real) if claimed + real else 1.0
    scores = dice, *(part / whole if whole else math.nan for part, whole in ratios), hd95(found, truth, spacing)
    return dict(zip(MASK_METRICS, map(float, scores), strict=True))
