"""From a case to its tumour mask: the working grid, the feature sets, and a trained model."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import ndimage

from segsweep.core.arrays import Array, Doubles, Floats, Pixels
from segsweep.core.brain import gabor
from segsweep.core.brain.cases import normalised
from segsweep.core.brain.context import Blur, context_features
from segsweep.core.brain.descriptors import cluster_features, local_features
from segsweep.core.images.loading import Image
from segsweep.core.islands import Placement, local
from segsweep.core.keys import content_key, key_of
from segsweep.core.learners import Boosting, Forest
from segsweep.core.masks import box_of
from segsweep.core.method_names import make_method
from segsweep.core.methods import CloudMethod
from segsweep.core.settings import build, settings_of
from segsweep.core.trees import Trees

Pipeline: TypeAlias = Literal["context_boosting", "gabor_forest", "gabor_mdpso_forest"]
MODEL_FORMAT = 1
_KEPT_PART = 0.15  # of the surest part's mass


class Working:
    """A case cropped to its brain, and averaged into blocks of about `voxel` mm."""

    def __init__(self, image: Image, voxel: float) -> None:
        self.image, self.box = image, box_of(image.pixels[0] > 0)
        self.factors = [max(1, round(voxel / spacing)) for spacing in image.spacing or ()]
        self._inside = image.pixels[0][self.box] > 0
        cover = self._shrunk(self._inside)
        self.brain = cover >= min(0.5, cover.max())
        self.scans: Array = np.stack(
            [self._shrunk(scan[self.box]) / np.maximum(cover, 0.01) * self.brain for scan in image.pixels]
        )

    def _shrunk(self, values: Array) -> Floats:
        values = np.pad(
            values.astype(np.float32),
            [(0, -size % step) for size, step in zip(values.shape, self.factors, strict=True)],
        )
        for axis, step in enumerate(self.factors):
            values = np.mean([values[(slice(None),) * axis + (slice(at, None, step),)] for at in range(step)], axis=0)
        return values

    @cached_property
    def truth(self) -> Array:
        assert self.image.mask is not None
        return self._shrunk(self.image.mask[self.box]) >= 0.5

    @cached_property
    def equalised(self) -> Floats:
        return normalised(self.scans)

    def expanded(self, values: Array, order: int) -> Array:
        """Back on the case's own grid, and 0 outside its brain."""
        if max(self.factors) > 1:
            values = ndimage.zoom(values, self.factors, order=order, mode="nearest", grid_mode=True)
        whole = np.zeros(self.image.pixels.shape[1:], values.dtype)
        whole[self.box] = values[tuple(map(slice, self._inside.shape))] * self._inside
        return whole

    def clusters(self, settings: Mapping[str, Any], seed: int, placement: Placement = local) -> tuple[Pixels, int]:
        """MDPSO's labels and their count. Coordinates are shares of the whole image, as in [D]."""
        method, most = swarm_of(settings)
        whole = [-(-size // step) for size, step in zip(self.image.pixels.shape[1:], self.factors, strict=True)]
        scans = np.pad(
            self.equalised,
            [(0, 0), *((0, max(0, size - own)) for size, own in zip(whole, self.brain.shape, strict=True))],
        )
        [fit] = method.cluster([(scans, key_of(seed, content_key(self.scans)), False)], most, placement)
        assert fit.labels is not None and fit.clusters
        return fit.labels[tuple(map(slice, self.brain.shape))], fit.clusters

    def features(self, bank: Doubles | None, clusters: Pixels | None) -> Iterator[tuple[str, Array]]:
        """[D]'s features for a Gabor bank, else the context features."""
        if bank is None:
            yield from context_features(self.scans, self.brain)
            return
        yield from gabor.responses(self.equalised, bank)
        yield from local_features(self.equalised, self.brain)
        if clusters is not None:
            yield from cluster_features(self.equalised, self.brain, clusters)

    def rows(self, at: Array, bank: Doubles | None, clusters: Pixels | None) -> tuple[list[str], Floats]:
        """The features' names, and their values at the voxels of a mask."""
        names, columns = zip(
            *((name, values[at].astype(np.float16)) for name, values in self.features(bank, clusters)), strict=True
        )
        return list(names), np.array(columns).T

    def sample(self, count: int, seed: int, focused: bool) -> tuple[Array, Floats]:
        """A mask of about `count` brain voxels, and their weights.

        `focused` favours the tumour, its rim and bright FLAIR, and the weights undo half of that on a log scale.
        """
        odds = self.brain.astype(np.float32)
        if focused:
            flair = self.scans[0]
            odds *= 1 + 4 * ndimage.maximum_filter(self.truth, 9) + 3 * (flair > np.percentile(flair[self.brain], 85))
        chance = np.minimum(1, odds * count / odds.sum())
        chosen = np.random.default_rng([seed, content_key(self.scans)]).random(chance.shape) < chance
        return chosen, 1 / np.sqrt(chance[chosen])


def swarm_of(settings: Mapping[str, Any]) -> tuple[CloudMethod, int]:
    """MDPSO, and the most clusters that it may choose."""
    method = make_method("mdpso", {name: value for name, value in settings.items() if name != "max_clusters"})
    assert isinstance(method, CloudMethod)
    return method, settings["max_clusters"]


class Recipe(NamedTuple):
    """All that a model needs beside its trees and its bank."""

    pipeline: Pipeline
    dimensions: int
    voxel: float
    seed: int
    mdpso: dict[str, Any]
    learner: Forest | Boosting


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    trees: Trees
    bank: Doubles | None
    names: list[str]

    def predict(self, image: Image, clusters: Pixels | None = None) -> Array:
        """The whole-tumour mask of a loaded case. `clusters` saves running MDPSO again."""
        if image.blank:
            return np.zeros(image.pixels.shape[1:], bool)
        recipe, case = self.recipe, Working(image, self.recipe.voxel)
        if clusters is None and recipe.pipeline == "gabor_mdpso_forest":
            clusters = case.clusters(recipe.mdpso, recipe.seed)[0]
        names, rows = case.rows(case.brain, self.bank, clusters)
        if names != self.names:
            raise ValueError("it was trained on other features")
        probability = np.zeros(case.brain.shape, np.float32)
        probability[case.brain] = recipe.learner.probability(self.trees, rows)
        if recipe.pipeline == "context_boosting":
            probability = _cleaned(
                Blur(case.brain)(probability, 1 / max(case.factors)), case.brain, recipe.learner.threshold
            )
        return case.expanded(probability, 1) > recipe.learner.threshold

    def arrays(self) -> dict[str, Array]:
        """For `numpy.savez`: numbers and one JSON text."""
        about = {
            **self.recipe._asdict(),
            "learner": settings_of(self.recipe.learner),
            "names": self.names,
            "format": MODEL_FORMAT,
        }
        return {
            "about": np.array(json.dumps(about)),
            **self.trees._asdict(),
            **({} if self.bank is None else {"bank": self.bank}),
        }

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> Self:
        about = json.loads(str(arrays["about"]))
        if about["format"] > MODEL_FORMAT:
            raise ValueError("a newer segsweep wrote it")
        about["learner"] = (
            build(Boosting, about["learner"]) if "bank" not in arrays else build(Forest, about["learner"])
        )
        recipe = Recipe(*(about[field] for field in Recipe._fields))
        return cls(recipe, Trees(*(arrays[field] for field in Trees._fields)), arrays.get("bank"), about["names"])


def _cleaned(probability: Floats, brain: Array, threshold: float) -> Floats:
    """Drop the parts that are faint beside the surest, and fill the holes of the rest."""
    parts, _ = ndimage.label((probability > threshold) & brain)
    mass = np.bincount(parts.ravel(), (probability**2).ravel())
    mass[0] = 0
    kept = (mass >= _KEPT_PART * mass.max())[parts] & (parts > 0)
    holes = ndimage.binary_fill_holes(kept) & ~kept
    return np.where(holes, 1, np.where(kept | (probability <= threshold), probability, 0)).astype(np.float32)
