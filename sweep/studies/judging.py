"""The scores of a cell."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from segsweep.core.arrays import LEVELS, Integers, Pixels
from segsweep.core.histogram import paint
from segsweep.core.methods import Method
from segsweep.core.metrics import Joint, achievable_accuracy, agreement, best_match, mean_overlap
from segsweep.core.objectives import fitness_of
from segsweep.core.ssim import Reference, canvas
from segsweep.sweep.spec.grid import Measures
from segsweep.sweep.store.schema import SCORES
from segsweep.sweep.studies.scenes import Cut, Fitted, Scene

_MASK_EDGES = np.array([0, 1, LEVELS])
_NO_SCORES = (math.nan,) * len(SCORES)


class Judge:
    """Scores one variant's results on an image. `shared` keeps what other variants on that image may reuse."""

    def __init__(
        self,
        key: int,
        method: Method,
        clean: Scene,
        common: Integers | None,
        measures: Measures,
        shared: dict[Any, Any],
    ) -> None:
        self._key, self._method, self._common, self._measures, self._shared = key, method, common, measures, shared
        self._own = clean.fits[key]
        if isinstance(self._own, Fitted):
            self._cut = clean.cut(method, self._own.fit)
            self._regions = len(self._cut.edges) - 1
            self._values = measures.scoring.values(self._regions, self._cut.class_means)
            self._identity = key if method.spatial else self._cut.edges.tobytes()

    @cached_property
    def _reference(self) -> tuple[Reference, Pixels]:
        shape = self._cut.plane.pixels.shape
        painted = paint(self._cut.plane.pixels, self._cut.edges, self._values, canvas(shape))
        return Reference(painted, self._measures.scoring.value_range(self._regions)), canvas(shape)

    def columns(self, scene: Scene) -> tuple[Any, ...]:
        """A cell's columns from `evaluations` on."""
        result = scene.fits[self._key]
        if isinstance(self._own, str) or isinstance(result, str):
            reason = self._own if isinstance(self._own, str) else f"with this noise {result}"
            return None, _NO_SCORES, None, None, None, reason
        fit, cut = result.fit, scene.cut(self._method, result.fit)
        scores = (
            *self._stability(scene, cut),
            *self._accuracy(cut, fit.clusters or self._regions),
            *cut.extremes(),
            fit.clusters or math.nan,
            scene.clipped,
            fit.fitness,
            result.gap,
            result.seconds,
            result.cpu_seconds,
        )
        goal = self._method.objective
        history = [(*mark[:3], fitness_of(goal, mark.cost), mark.senders) for mark in fit.history] or None
        vertices = None if fit.vertices is None else fit.vertices.tolist()
        return fit.evaluations or 0, scores, None if fit.clusters else fit.edges[1:-1].tolist(), vertices, history, None

    def _stability(self, scene: Scene, cut: Cut) -> tuple[float, ...]:
        scoring, own = self._measures.scoring, self._cut
        joint = Joint(own.plane.pixels, cut.plane.pixels) if self._method.spatial else cut.plane.with_clean
        confusion = joint.overlap(own.edges, cut.edges)
        painted = values = scoring.values(self._regions, cut.class_means)
        if self._method.unordered:
            order = best_match(confusion)
            confusion = np.ascontiguousarray(confusion[:, order])
            values = values[order] if scoring.label_encoding == "class_mean" else values
            painted = values[order.argsort()]
        identity = self._identity, scene.condition.key, cut.edges.tobytes()  # searches often agree on thresholds
        if identity not in self._shared:
            reference, spare = self._reference
            self._shared[identity] = reference.ssim(paint(cut.plane.pixels, cut.edges, painted, spare))
        return self._shared[identity], *agreement(confusion, self._values, values, scoring)

    def _accuracy(self, cut: Cut, classes: int) -> tuple[float, ...]:
        assert self._common is not None
        confusion = cut.plane.with_clean.overlap(self._common, cut.edges)
        if self._method.unordered:
            confusion = np.ascontiguousarray(confusion[:, best_match(confusion)])
        common = mean_overlap(confusion)[0], cut.plane.with_clean.explained_variance(cut.edges)
        if cut.plane.with_mask is None:
            return *common, math.nan, math.nan, math.nan
        confusion = cut.plane.with_mask.overlap(_MASK_EDGES, cut.edges)
        outside, inside = confusion[:, max(0, classes - self._measures.mask_class)]
        sizes = outside + inside + confusion[1].sum()
        return *common, float(2 * inside / sizes) if sizes else 1.0, *achievable_accuracy(confusion)
