"""The scores of a cell."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from segsweep.core.arrays import LEVELS, Integers, Pixels
from segsweep.core.histogram import label, paint
from segsweep.core.masks import dice
from segsweep.core.methods import Method
from segsweep.core.metrics import Joint, achievable_accuracy, agreement, best_match, mean_overlap
from segsweep.core.objectives import fitness_of
from segsweep.core.simd import canvas
from segsweep.core.ssim import Reference
from segsweep.sweep.spec.grid import Measures
from segsweep.sweep.store.schema import CARTILAGE, SCORES
from segsweep.sweep.studies.scenes import Cut, Fitted, Scene

_MASK_EDGES = np.array([0, 1, LEVELS])
_NO_SCORES = (math.nan,) * len(SCORES)


class Judge:
    """Scores one variant's results on an image. `shared` keeps what other variants on that image may reuse.

    `common` is the edges of the reference that all methods are compared with, or why there is none.
    """

    def __init__(
        self,
        key: int,
        method: Method,
        clean: Scene,
        common: Integers | str,
        measures: Measures,
        shared: dict[Any, Any],
    ) -> None:
        self._key, self._method, self._common, self._measures, self._shared = key, method, common, measures, shared
        # A filter can give an image more levels than the common reference has to work with.
        self._own = common if isinstance(common, str) else clean.fits[key]
        if isinstance(self._own, Fitted):
            self._cut = clean.cut(method, self._own.fit)
            self._regions = len(self._cut.edges) - 1
            self._values = measures.scoring.values(self._regions, self._cut.class_means)
            self._source = key if method.spatial else method.steps.view  # names the plane that its edges cut
            self._identity = self._source, self._cut.edges.tobytes()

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
            *self._accuracy(scene, cut),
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
        return (
            fit.evaluations or 0,
            scores,
            None if fit.labels is not None else fit.edges[1:-1].tolist(),
            vertices,
            history,
            None,
        )

    def _joint(self, scene: Scene, cut: Cut) -> Joint:
        """Of the planes under the clean and the noisy result."""
        if self._method.spatial:
            return Joint(self._cut.plane.pixels, cut.plane.pixels)
        if self._method.steps.filter == "none":
            return cut.plane.with_clean
        if (identity := (self._source, scene.condition.key)) not in self._shared:
            self._shared[identity] = Joint(self._cut.plane.pixels, cut.plane.pixels)
        return self._shared[identity]  # type: ignore[no-any-return]

    def _stability(self, scene: Scene, cut: Cut) -> tuple[float, ...]:
        scoring, own = self._measures.scoring, self._cut
        confusion = self._joint(scene, cut).overlap(own.edges, cut.edges)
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

    def _accuracy(self, scene: Scene, cut: Cut) -> tuple[float, ...]:
        assert not isinstance(self._common, str)
        confusion = cut.plane.with_clean.overlap(self._common, cut.edges)
        if self._method.unordered:
            confusion = np.ascontiguousarray(confusion[:, best_match(confusion)])
        common = mean_overlap(confusion)[0], cut.plane.with_clean.explained_variance(cut.edges)
        masked = cut.plane.with_mask
        achievable = achievable_accuracy(masked.overlap(_MASK_EDGES, cut.edges)) if masked else (math.nan, math.nan)
        return *common, *self._cartilage(scene, cut), *achievable

    def _cartilage(self, scene: Scene, cut: Cut) -> tuple[float, ...]:
        """The `CARTILAGE` columns. They cost more than all the others, and methods often agree on that one class."""
        if (picking := self._measures.picking) is None:
            return _NO_SCORES[: len(CARTILAGE)]
        from segsweep.core.cartilage import Shape

        image, labels = scene.image, label(cut.plane.pixels, cut.edges)
        chosen = picking.chosen(labels, cut.source.pixels, image.mask)
        identity = self._source, scene.condition.key, *cut.edges[chosen : chosen + 2].tolist()
        if identity not in self._shared:
            shape = Shape(picking.within(labels == chosen), image.spacing)
            scores = [*shape.in_pixels, *shape.in_mm]
            if image.mask is not None:
                if "truth" not in self._shared:
                    self._shared["truth"] = Shape(picking.within(image.mask), image.spacing)
                truth = self._shared["truth"]
                scores += [dice(shape.mask, truth.mask), shape.surface.hd95(truth.surface), *shape.errors(truth)]
            self._shared[identity] = (*scores, *_NO_SCORES)[: len(CARTILAGE)]
        return self._shared[identity]  # type: ignore[no-any-return]
