"""The spatial steps that any method may take: a filter, a choice of pixels to fit, and a majority vote."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from segsweep.core.arrays import Array, Pixels, frozen
from segsweep.core.errors import InputError
from segsweep.core.histogram import Histogram
from segsweep.core.sliding import bell, smoothed

_STRENGTHS = {"gaussian": 1.5, "median": 3, "tv": 1.5, "nlm": 0.8}
COSTS = {
    "none": 0,
    "gaussian": 3e-9,
    "median": 3e-9,
    "impulse": 4e-8,
    "tv": 3e-8,
    "nlm": 7e-8,
    "auto": 4e-8,
}  # seconds a pixel


@dataclass(frozen=True)
class Steps:
    """`filter_strength` is the Gaussian's sigma (1.5), the median's width (3), or the weight of `tv` (1.5) or `nlm`
    (0.8) in estimated noise deviations. `majority` is the width of a vote on the labels. `ignore_extremes` leaves 0 and
    255 out of the fit, and `foreground` the background.
    """

    filter: Literal["none", "auto", "gaussian", "median", "impulse", "tv", "nlm"] = "none"
    filter_strength: Annotated[float, Ge(0.01), Le(64)] | None = None
    majority: Annotated[int, Ge(1), Le(63)] = 1
    ignore_extremes: bool = False
    foreground: bool = False

    def __post_init__(self) -> None:
        if self.filter_strength and self.filter not in _STRENGTHS:
            raise InputError(
                f"filter_strength goes with the filters {', '.join(_STRENGTHS)}. Remove it.", "filter_strength"
            )
        if self.majority % 2 == 0:
            raise InputError(f"majority cannot be {self.majority}: a window's width is odd.", "majority")
        if self.filter == "median" and (self.strength % 2 != 1 or self.strength > 15):
            raise InputError("a median's width is odd, and at most 15.", "filter_strength")

    @property
    def strength(self) -> float:
        return float(self.filter_strength or _STRENGTHS.get(self.filter, 0))

    @cached_property
    def view(self) -> tuple[str, float]:
        """Equal for steps that give the same filtered image."""
        return self.filter, self.strength

    def settings(self) -> dict[str, object]:
        """Those that are in use."""
        chosen = {
            "filter": self.filter != "none" and self.filter,
            "filter_strength": self.strength,
            "majority": self.majority > 1 and self.majority,
        }
        chosen |= {"ignore_extremes": self.ignore_extremes, "foreground": self.foreground}
        return {name: value for name, value in chosen.items() if value}

    def filtered(self, pixels: Pixels) -> Pixels:
        """Slice by slice."""
        if self.filter == "none":
            return pixels
        planes = [self._filter(frozen(plane)) for plane in pixels.reshape(-1, *pixels.shape[-2:])]
        return frozen(np.array(planes, np.uint8).reshape(pixels.shape))

    def _filter(self, plane: Pixels) -> Array:
        from segsweep.core import classic_filters, denoising

        if self.filter in ("auto", "impulse"):
            return denoising.denoised(plane) if self.filter == "auto" else denoising.without_impulses(plane)
        if self.filter == "median":
            return classic_filters.median(plane, int(self.strength))
        if self.filter == "gaussian":
            return np.rint(smoothed(plane, bell(self.strength), "symmetric"))
        sigma = max(denoising.noise_level(plane), 0.1)
        if self.filter == "tv":
            values = classic_filters.total_variation(plane, self.strength * sigma)
        else:
            values = classic_filters.non_local_means(plane, self.strength * sigma, sigma)
        return np.rint(values.clip(0, 255))  # type: ignore[no-any-return]

    @property
    def selects(self) -> bool:
        return self.ignore_extremes or self.foreground

    def fitted(self, pixels: Pixels, whole: Histogram, regions: int) -> Histogram:
        """The histogram of the chosen pixels; `whole` where those have too few levels."""
        if not self.selects:
            return whole

        def count() -> Histogram:
            counts = (
                np.bincount(pixels[foreground_of(pixels)], minlength=256) if self.foreground else whole.counts.copy()
            )
            counts[[0, -1]] *= not self.ignore_extremes
            return Histogram(counts) if counts.any() else whole

        chosen = whole.keep((self.ignore_extremes, self.foreground), count)
        return whole if chosen.shortfall(regions) else chosen

    def voted(self, labels: Pixels) -> Pixels:
        """Each pixel takes the commonest label in its window. A tie keeps its own label, else the lowest."""
        if self.majority == 1:
            return labels
        # One number ranks the labels at a pixel: votes first, then its own label, then the lowest.
        best = np.zeros(labels.shape, np.float32)
        for label in range(int(labels.max()) + 1):
            own = labels == label
            votes = smoothed(own, np.ones(self.majority // 2 + 1), "edge")
            np.maximum(best, 512 * votes + (own * np.float32(256) + (255 - label)), out=best)
        return ~best.astype(np.int32).astype(np.uint8)


def foreground_of(pixels: Pixels) -> Array:
    """The body: what is clearly above the darkest tenth once smoothed, with its holes filled. Slice by slice."""
    from scipy import ndimage

    masks = []
    for plane in pixels.reshape(-1, *pixels.shape[-2:]):
        smooth = smoothed(plane, bell(3), "symmetric")
        dark, bright = np.percentile(smooth, [10, 95])
        masks.append(ndimage.binary_fill_holes(smooth > dark + 0.1 * (bright - dark)))
    return np.reshape(masks, pixels.shape)
