"""One image under one noise, with everything about it that methods and metrics share."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segsweep.core.arrays import Doubles, Integers, Pixels, frozen
from segsweep.core.filters import Steps
from segsweep.core.histogram import Histogram
from segsweep.core.images.loading import Image
from segsweep.core.keys import key_of
from segsweep.core.methods import Fit, Method
from segsweep.core.metrics import Joint, identity_edges
from segsweep.core.noises import Noisy, degrade
from segsweep.sweep.spec.axes import Condition


class Fitted(NamedTuple):
    fit: Fit
    gap: float
    seconds: float
    cpu_seconds: float = math.nan


class Plane:
    """An 8-bit image that edges can segment: a noisy image, or the labels that a spatial method gave it."""

    def __init__(self, pixels: Pixels, image: Image) -> None:
        self.pixels = frozen(pixels)
        self.with_clean = Joint(image.pixels, pixels)
        self.with_mask = None if image.mask is None else Joint(image.mask, pixels)

    @cached_property
    def histogram(self) -> Histogram:
        return Histogram(self.with_clean.second_counts)


class Cut(NamedTuple):
    """A segmentation: `edges` on `plane`. `source` is the image that the method saw."""

    plane: Plane
    edges: Integers
    source: Plane

    def class_means(self) -> Doubles:
        if self.plane is self.source:
            return self.plane.histogram.class_means(self.edges)
        count = len(self.edges) - 1
        sums = np.bincount(self.plane.pixels.ravel(), self.source.pixels.ravel(), count)
        return sums / np.maximum(self.plane.histogram.counts[:count], 1)

    def extremes(self) -> tuple[float, float]:
        smallest, single = self.plane.histogram.class_extremes(self.edges)
        return smallest, single if self.plane is self.source else math.nan


class View(NamedTuple):
    """A noisy image after a filter. `plane` is its first channel."""

    channels: Pixels
    plane: Plane


def noisy_channels(image: Image, model: object, seed: int) -> Noisy:
    """All of an image's channels, stacked. The first gets the noise that it would get alone."""
    channels = image.pixels[None] if image.others is None else np.stack([image.pixels, *image.others])
    return degrade(channels, model, seed) if model else Noisy(channels, 0)


class Scene:
    """`fits` has the fits made on it so far. A string there says why there is none."""

    def __init__(self, image: Image, content: int, condition: Condition) -> None:
        self.image, self.condition = image, condition
        # The method has no say in either seed, so comparisons are paired. 48 bits survive a spreadsheet.
        self.noise_seed, self.seed = (key_of(use, content, condition.key) >> 15 for use in ("noise", "search"))
        channels, self.clipped = noisy_channels(image, condition.model, self.noise_seed)
        self.plain = View(channels, Plane(channels[0], image))
        self.views = {Steps().view: self.plain}
        self.fits: dict[int, Fitted | str] = {}

    def view(self, steps: Steps) -> View:
        """A filtered image is made once, for all methods and region counts."""
        if steps.view not in self.views:
            channels = steps.filtered(self.plain.channels)
            self.views[steps.view] = View(channels, Plane(channels[0], self.image))
        return self.views[steps.view]

    def cut(self, method: Method, fit: Fit) -> Cut:
        source = self.view(method.steps).plane
        if not method.spatial:
            return Cut(source, fit.edges, source)
        labels = Plane(method.labels(source.pixels, fit), self.image)
        return Cut(labels, identity_edges(len(fit.edges) - 1), source)
