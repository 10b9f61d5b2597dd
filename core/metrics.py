"""How far two label maps agree. Everything but SSIM follows from their joint histogram."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from segsweep.core.arrays import LEVELS, Array, Doubles, Integers, Pixels, frozen
from segsweep.core.errors import InputError
from segsweep.core.histogram import paint
from segsweep.core.kernel import kernel
from segsweep.core.settings import MAX_REGIONS, Regions, build, checked
from segsweep.core.simd import canvas
from segsweep.core.ssim import Reference

AGREEMENT = ("mse", "correlation", "snr", "dice", "jaccard")
METRICS = ("ssim", *AGREEMENT)
_INDICES = np.arange(MAX_REGIONS, dtype=np.uint8)


@dataclass(frozen=True)
class Scoring:
    """What a label is worth in SSIM, MSE, SNR and correlation.

    `index` is 0..k-1, `unit` is index / (k - 1), and `class_mean` is the class's mean level, rounded, / 255.
    `snr: power_ratio` is the ratio of the maps' powers on labels 1..k, which gives the scale of [B]'s tables.
    """

    label_encoding: Literal["index", "unit", "class_mean"] = "index"
    snr: Literal["error", "power_ratio"] = "error"

    def values(self, regions: int, class_means: Callable[[], Doubles]) -> Pixels:
        """Each class's value as a small integer, in units of `step`."""
        return np.rint(class_means()).astype(np.uint8) if self.label_encoding == "class_mean" else _INDICES[:regions]

    def value_range(self, regions: int) -> int:
        return 255 if self.label_encoding == "class_mean" else regions - 1

    def step(self, regions: int) -> float:
        return 1.0 if self.label_encoding == "index" else 1 / self.value_range(regions)


class Joint:
    """The joint histogram of two 8-bit images: made once, it scores any pair of their segmentations."""

    def __init__(self, first: Pixels, second: Pixels) -> None:
        self._below = np.zeros((LEVELS + 1, LEVELS), np.int32)
        self._moments = np.zeros((3, LEVELS), np.int64)
        _tally(frozen(first).ravel(), frozen(second).ravel(), self._below, self._moments)

    @property
    def second_counts(self) -> Integers:
        return self._moments[0]  # type: ignore[no-any-return]

    def overlap(self, first_edges: Integers, second_edges: Integers) -> Doubles:
        """The confusion matrix of two segmentations."""
        confusion = np.empty((len(first_edges) - 1, len(second_edges) - 1))
        _overlap(self._below, first_edges, second_edges, confusion)
        return confusion

    def explained_variance(self, second_edges: Integers) -> float:
        """The share of the first image's variance that the classes of the second explain."""
        return _explained(self._moments, second_edges)


def agreement(
    confusion: Doubles, first_values: Pixels, second_values: Pixels, scoring: Scoring
) -> tuple[float, float, float, float, float]:
    """The `AGREEMENT` metrics, with the first map as the reference."""
    step, power_ratio = scoring.step(len(confusion)), scoring.snr == "power_ratio"
    return _agreement(confusion, first_values, second_values, step, power_ratio)


def best_match(confusion: Doubles) -> Integers:
    """For each row, the column that it gets in the pairing of most overlap."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(confusion, maximize=True)[1]  # type: ignore[no-any-return]


def achievable_accuracy(confusion: Doubles) -> tuple[float, float]:
    """[D]'s ASA and ASA-Dice, from the (outside, inside) x clusters counts. Both use the truth: upper bounds."""
    clusters = confusion.T.tolist()  # too few for numpy to pay
    lesions = [(outside, inside) for outside, inside in clusters if inside > outside]
    sizes = sum(map(sum, lesions)) + sum(inside for _, inside in clusters)
    found = sum(inside for _, inside in lesions)
    return sum(map(max, clusters)) / sum(map(sum, clusters)), 2 * found / sizes if sizes else 1.0


def compare(reference: Array, other: Array, regions: int, *, match: bool = False, **scoring: Any) -> dict[str, float]:
    """SSIM, MSE, correlation, SNR, Dice and Jaccard of two label maps with values 0..regions-1.

    Correlation is NaN for a constant map, and SNR infinite for equal maps. Volumes, with slices along the first
    axis, get the mean SSIM of their slices. `label_encoding` and `snr` are those of `Scoring`. `match` first
    renames the other map's classes by largest overlap, for clusters that have no order.
    """
    regions = checked("regions", regions, Regions)
    rule = build(Scoring, scoring)
    if set(scoring) - {"label_encoding", "snr"} or rule.label_encoding == "class_mean":
        raise InputError("compare takes label_encoding (index or unit; class_mean needs a sweep) and snr.")
    first, second = _as_labels(reference, regions), _as_labels(other, regions)
    if first.shape != second.shape:
        raise InputError(f"the label maps differ in shape: {first.shape} and {second.shape}.")
    edges, values = identity_edges(regions), _INDICES[:regions]
    if match:
        second = frozen(values[best_match(Joint(first, second).overlap(edges, edges)).argsort()][second])
    planes = zip(first.reshape(-1, *first.shape[-2:]), second.reshape(-1, *first.shape[-2:]), strict=True)
    ssim = [
        Reference(paint(x, edges, values, canvas(x.shape)), regions - 1).ssim(paint(y, edges, values, canvas(y.shape)))
        for x, y in planes
    ]
    rest = agreement(Joint(first, second).overlap(edges, edges), values, values, rule)
    return dict(zip(METRICS, (sum(ssim) / len(ssim), *rest), strict=True))


def identity_edges(regions: int) -> Integers:
    """The edges under which a label map is its own segmentation."""
    return np.append(np.arange(regions), LEVELS)


def _as_labels(labels: Array, regions: int) -> Pixels:
    labels = np.asarray(labels)
    if labels.ndim < 2 or labels.size == 0 or labels.dtype.kind not in "biu":
        raise InputError(f"a label map is a 2-D or 3-D integer array, not {labels.dtype} of shape {labels.shape}.")
    if labels.min() < 0 or labels.max() >= regions:
        raise InputError(f"labels run from {labels.min()} to {labels.max()}, outside 0..{regions - 1}. Check regions.")
    return frozen(labels.astype(np.uint8, copy=False))


@kernel
def _tally(first: Pixels, second: Pixels, below: Array, moments: Integers) -> None:
    """below[a, b] counts pixels with first < a and second == b; moments sums first^0, first, first^2 by b."""
    for at in range(first.size):
        below[np.uint64(first[at]) + np.uint64(1), second[at]] += 1
    for a in range(LEVELS):
        for b in range(LEVELS):
            count = below[a + 1, b]
            moments[1, b] += count * a
            moments[2, b] += count * (a * a)
        for b in range(LEVELS):
            below[a + 1, b] += below[a, b]
    for b in range(LEVELS):
        moments[0, b] = below[LEVELS, b]


@kernel
def _overlap(below: Array, first_edges: Integers, second_edges: Integers, confusion: Doubles) -> None:
    for i in range(first_edges.size - 1):
        lower, upper = below[first_edges[i]], below[first_edges[i + 1]]
        for j in range(second_edges.size - 1):
            count = 0
            for b in range(np.uint64(second_edges[j]), np.uint64(second_edges[j + 1])):
                count += upper[b] - lower[b]
            confusion[i, j] = count


@kernel
def _explained(moments: Integers, edges: Integers) -> float:
    mass = total = squares = between = 0.0
    for j in range(edges.size - 1):
        count = moment = 0
        for b in range(edges[j], edges[j + 1]):
            count += moments[0, b]
            moment += moments[1, b]
            squares += moments[2, b]
        if count:
            mass, total, between = mass + count, total + moment, between + float(moment) ** 2 / count
    return (between - total**2 / mass) / (squares - total**2 / mass)


@kernel
def mean_overlap(confusion: Doubles) -> tuple[float, float]:
    """Dice and Jaccard, each the plain mean over the classes that either map has."""
    dice = jaccard = present = 0.0
    for i in range(len(confusion)):
        sizes = 0.0
        for j in range(len(confusion)):
            sizes += confusion[i, j] + confusion[j, i]
        if sizes:
            dice += 2 * confusion[i, i] / sizes
            jaccard += confusion[i, i] / (sizes - confusion[i, i])
            present += 1
    return dice / present, jaccard / present


@kernel
def _agreement(
    confusion: Doubles, first: Pixels, second: Pixels, step: float, power_ratio: bool
) -> tuple[float, float, float, float, float]:
    n = sx = sy = 0.0
    for i in range(first.size):
        for j in range(second.size):
            n, sx, sy = n + confusion[i, j], sx + confusion[i, j] * first[i], sy + confusion[i, j] * second[j]
    vx = vy = covariance = signal = error = first_power = second_power = 0.0
    for i in range(first.size):
        for j in range(second.size):
            count, x, y = confusion[i, j], np.float64(first[i]), np.float64(second[j])
            vx += count * (x - sx / n) ** 2
            vy += count * (y - sy / n) ** 2
            covariance += count * (x - sx / n) * (y - sy / n)
            signal += count * x * x
            error += count * (x - y) ** 2
            first_power += count * (i + 1) ** 2
            second_power += count * (j + 1) ** 2
    ratio = first_power / second_power if power_ratio else signal / error if error else math.inf
    dice, jaccard = mean_overlap(confusion)
    return error / n * step**2, covariance / math.sqrt(vx * vy), 10 * math.log10(ratio), dice, jaccard
