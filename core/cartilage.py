"""Picking the cartilage out of a segmentation, and measuring it ([B] section 4.3)."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from annotated_types import Ge
from scipy import ndimage

from segsweep.core.arrays import LEVELS, Array, Pixels
from segsweep.core.errors import InputError
from segsweep.core.images.loading import Image
from segsweep.core.masks import Surface, boundary, box_of, framed
from segsweep.core.settings import Share

_Place = Annotated[int, Ge(0)]
_SMALLEST_LOBE = 0.05  # of the largest
_MOST_LOBES = 12
_EIGHT = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Picking:
    """Which class is the cartilage, within the `roi` (top, bottom, left, right, in pixels).

    `rank` counts from the brightest. `seed` takes the commonest class around a (row, column). `learned` takes the class
    with the best expected Dice under `profile`: the share of cartilage at each grey level in training masks.
    `best_match` takes the class nearest the test mask, so its scores are upper bounds.
    """

    pick: Literal["rank", "seed", "learned", "best_match"] = "rank"
    rank: Annotated[int, Ge(1)] = 1
    seed: tuple[_Place, _Place] | None = None
    roi: tuple[_Place, _Place, _Place, _Place] | None = None
    profile: tuple[Share, ...] | None = None

    def __post_init__(self) -> None:
        if (self.pick == "seed") != (self.seed is not None):
            raise InputError("`pick: seed` and `seed: [row, column]` go together. Give both.", "seed")
        if self.pick == "learned" and len(self.profile or ()) != LEVELS:
            raise InputError("`pick: learned` needs training `images` and `masks` under `cartilage`. Add them.", "pick")
        if self.roi and (self.roi[0] >= self.roi[1] or self.roi[2] >= self.roi[3]):
            raise InputError(f"roi cannot be {list(self.roi)}: give top < bottom, then left < right.", "roi")

        if (
            self.roi
            and self.seed
            and not all(side.start <= at < side.stop for side, at in zip(self.window, self.seed, strict=True))
        ):
            raise InputError(f"the seed {list(self.seed)} lies outside the roi. Move one of them.", "seed")

    @property
    def window(self) -> tuple[slice, slice]:
        return (slice(*self.roi[:2]), slice(*self.roi[2:])) if self.roi else (slice(None), slice(None))

    def within(self, mask: Array) -> Array:
        cropped = np.zeros(mask.shape, bool)
        cropped[self.window] = mask[self.window]
        return cropped

    def chosen(self, labels: Pixels, pixels: Pixels, truth: Array | None = None, brightest: int | None = None) -> int:
        """The cartilage's label. `pixels` is the image that was segmented, and ranks count from `brightest`."""
        inside = labels[self.window].ravel()
        if not inside.size or (self.seed and not all(np.less(self.seed, labels.shape))):
            raise InputError(f"the roi or seed lies outside an image of {labels.shape} pixels. Move it.")
        if self.seed:
            return int(np.bincount(labels[tuple(slice(max(0, at - 1), at + 2) for at in self.seed)].ravel()).argmax())
        if self.pick == "rank":
            return max(0, (brightest or int(labels.max())) + 1 - self.rank)
        if self.pick == "best_match" and truth is None:
            raise InputError("`pick: best_match` needs a mask for every image. Add them, or pick by rank.")
        chance = (np.take(self.profile, pixels) if self.profile else np.asarray(truth))[self.window].ravel()
        return int((np.bincount(inside, chance) / np.maximum(np.bincount(inside) + chance.sum(), 1)).argmax())

    def cartilage(self, labels: Pixels, pixels: Pixels, truth: Array | None = None) -> Array:
        return self.within(labels == self.chosen(labels, pixels, truth))

    def cartilage_of_volume(self, labels: Pixels, pixels: Pixels) -> Array:
        """One class serves all slices. Ranks are the whole volume's, because a slice may lack the brightest class."""
        middle = len(labels) // 2
        chosen = self.chosen(labels[middle], pixels[middle], brightest=int(labels.max()))
        return np.array([self.within(plane == chosen) for plane in labels])


def learn_profile(images: list[Image], picking: Picking) -> list[float]:
    """The share of cartilage at each grey level, smoothed over four levels."""
    counts = np.zeros((2, LEVELS))
    for image in images:
        levels = image.pixels[picking.window].ravel()
        counts += [
            np.bincount(levels, weights, LEVELS) for weights in (np.asarray(image.mask)[picking.window].ravel(), None)
        ]
    inside, everything = ndimage.gaussian_filter1d(counts, 4)
    return np.round(inside / np.maximum(everything, 1e-9), 4).tolist()  # type: ignore[no-any-return]


class Measurements(NamedTuple):
    """In pixels, or in mm and mm^2."""

    area: float
    perimeter: float
    skeleton: float
    thickness: float


class Shape:
    """A 2-D mask. Its perimeter is its pixels with a Sobel edge, and its thickness is area over skeleton length."""

    def __init__(self, mask: Array, spacing: tuple[float, ...] | None = None) -> None:
        self.mask, self.spacing = mask, spacing
        self._cropped = framed(mask[box_of(mask)] if mask.any() else mask[:1, :1])

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.mask, self.spacing or (1, 1))

    @cached_property
    def _skeleton(self) -> Array:
        from skimage.morphology import skeletonize

        return skeletonize(self._cropped)  # type: ignore[no-any-return]

    @cached_property
    def _edge(self) -> Array:
        values = self._cropped.view(np.int8)
        down, across = values[:-2] + 2 * values[1:-1] + values[2:], values[:, :-2] + 2 * values[:, 1:-1] + values[:, 2:]
        return ((down[:, 2:] != down[:, :-2]) | (across[2:] != across[:-2])) & self._cropped[1:-1, 1:-1]  # type: ignore[no-any-return]

    @cached_property
    def in_pixels(self) -> Measurements:
        area, perimeter, skeleton = (
            float(np.count_nonzero(part)) for part in (self._cropped, self._edge, self._skeleton)
        )
        return Measurements(area, perimeter, skeleton, area / skeleton if skeleton else math.nan)

    @cached_property
    def in_mm(self) -> Measurements:
        """Lengths follow the steps between pixels, so that a diagonal counts for more. NaN without a spacing."""
        if not self.spacing:
            return Measurements(*[math.nan] * 4)
        area, skeleton = self.in_pixels.area * math.prod(self.spacing), self._length(self._skeleton)
        return Measurements(
            area, self._length(boundary(self._cropped)), skeleton, area / skeleton if skeleton else math.nan
        )

    def _length(self, line: Array) -> float:
        assert self.spacing
        a, b, c, d = line[:-1, :-1], line[:-1, 1:], line[1:, :-1], line[1:, 1:]
        steps = a & c, a & b, (a & d & ~b & ~c) | (b & c & ~a & ~d)
        return float(np.dot([np.count_nonzero(step) for step in steps], [*self.spacing, math.hypot(*self.spacing)]))

    def errors(self, truth: "Shape") -> list[float]:
        """100 |ours - truth| / truth, for each measurement in pixels."""
        return [
            100 * abs(ours - its) / its if its else math.nan
            for ours, its in zip(self.in_pixels, truth.in_pixels, strict=True)
        ]

    def report(self) -> list[dict[str, str | float]]:
        """A row in pixels and, with a spacing, one in mm."""
        rows: list[dict[str, str | float]] = []
        for unit, shape in {"pixels": Shape(self.mask), **({"mm": self} if self.spacing else {})}.items():
            gaps, measured = (
                [length for length, _, _ in shape.gaps()],
                shape.in_mm if shape.spacing else shape.in_pixels,
            )
            rows.append({"unit": unit, **measured._asdict(), "gaps": len(gaps), "widest_gap": max(gaps, default=0.0)})
        return rows

    def gaps(self) -> list[tuple[float, Array, Array]]:
        """The shortest bridges that would join the lobes: each one's length (mm where known) and its two ends."""
        from scipy.sparse.csgraph import minimum_spanning_tree
        from scipy.spatial import KDTree

        parts, _ = ndimage.label(self.mask, _EIGHT)
        sizes, scale = np.bincount(parts.ravel())[1:], np.array(self.spacing or (1.0, 1.0))
        largest = np.argsort(-sizes, kind="stable")[:_MOST_LOBES]
        lobes = [np.argwhere(boundary(parts == at + 1)) for at in largest if sizes[at] >= _SMALLEST_LOBE * sizes.max()]
        bridges, lengths = {}, np.zeros((len(lobes),) * 2)
        for i, j in itertools.combinations(range(len(lobes)), 2):
            distances, nearest = KDTree(lobes[j] * scale).query(lobes[i] * scale)
            lengths[i, j], start = distances.min(), distances.argmin()
            bridges[i, j] = float(distances.min()), lobes[i][start], lobes[j][nearest[start]]
        return (
            [bridges[min(pair), max(pair)] for pair in zip(*minimum_spanning_tree(lengths).nonzero(), strict=True)]
            if bridges
            else []
        )
