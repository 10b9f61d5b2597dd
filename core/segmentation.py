"""Segmenting one image."""

import math
from dataclasses import dataclass
from typing import Any

from segsweep.core.arrays import Pixels
from segsweep.core.errors import InputError
from segsweep.core.histogram import Histogram, as_pixels
from segsweep.core.methods import Task, gap_between, make_method
from segsweep.core.settings import Regions, Seed, checked


@dataclass(frozen=True)
class Segmentation:
    labels: Pixels  # 0..regions-1, by rising intensity
    thresholds: tuple[int, ...]  # class j holds thresholds[j - 1] <= g < thresholds[j]
    fitness: float  # the objective's value; the total squared error for K-means and FCM
    gap: float | None  # relative to the exact optimum, where one is known
    evaluations: int  # 0 without a search
    settings: dict[str, Any]


def segment(pixels: Pixels, method: str = "otsu", *, regions: int = 4, seed: int = 0, **settings: Any) -> Segmentation:
    """Cut a uint8 image or volume into `regions` classes. `segsweep methods` lists the settings."""
    pixels, resolved = as_pixels(pixels), make_method(method, settings)
    histogram, regions = Histogram.of(pixels), checked("regions", regions, Regions)
    if reason := histogram.shortfall(regions):
        raise InputError(f"{reason}. Ask for fewer regions.", "regions")
    [fit] = resolved.fit([Task(histogram, regions, checked("seed", seed, Seed))])
    gap = gap_between(fit.fitness, resolved.optimum(histogram, regions))
    return Segmentation(
        labels=resolved.labels(pixels, fit),
        thresholds=tuple(fit.edges[1:-1].tolist()),
        fitness=fit.fitness,
        gap=None if math.isnan(gap) else gap,
        evaluations=fit.evaluations or 0,
        settings=resolved.settings,
    )
