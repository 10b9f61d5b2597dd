"""Segmenting one image."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from segsweep.core.arrays import Pixels
from segsweep.core.errors import InputError
from segsweep.core.histogram import Histogram, as_pixels
from segsweep.core.method_names import make_method
from segsweep.core.methods import Task, gap_between
from segsweep.core.settings import Regions, Seed, checked


@dataclass(frozen=True)
class Segmentation:
    labels: Pixels  # 0..regions-1, by rising intensity
    thresholds: tuple[int, ...]  # class j holds thresholds[j - 1] <= g < thresholds[j]
    fitness: float  # the objective's value; the total squared error for K-means and FCM
    gap: float | None  # relative to the exact optimum, where one is known
    evaluations: int  # 0 without a search
    settings: dict[str, Any]
    clusters: int | None = None  # how many MDPSO chose; it has no thresholds


def segment(
    pixels: Pixels,
    method: str = "otsu",
    *,
    regions: int = 4,
    seed: int = 0,
    channel_axis: int | None = None,
    **settings: Any,
) -> Segmentation:
    """Cut a uint8 image or volume into `regions` classes. `segsweep methods` lists the settings.

    `mdpso` alone takes several channels, along `channel_axis`.
    """
    pixels, resolved = as_pixels(pixels), make_method(method, settings)
    if channel_axis is not None and not resolved.unordered:
        raise InputError(f"{method} takes one channel. Pick one, or use mdpso.")
    channels = pixels[None] if channel_axis is None else np.moveaxis(pixels, channel_axis, 0)
    channels = resolved.steps.filtered(channels)
    histogram, regions = Histogram.of(channels[0]), checked("regions", regions, Regions)
    if reason := histogram.shortfall(regions):
        raise InputError(f"{reason}. Ask for fewer regions.", "regions")
    histogram = resolved.steps.fitted(channels[0], histogram, regions)
    [fit] = resolved.fit([Task(histogram, regions, checked("seed", seed, Seed), channels=channels)])
    gap = gap_between(fit.fitness, resolved.optimum(histogram, regions))
    return Segmentation(
        labels=resolved.labels(channels[0], fit),
        thresholds=() if fit.labels is not None else tuple(fit.edges[1:-1].tolist()),
        fitness=fit.fitness,
        gap=None if math.isnan(gap) else gap,
        evaluations=fit.evaluations or 0,
        settings=resolved.settings,
        clusters=fit.clusters,
    )
