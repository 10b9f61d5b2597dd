"""What the workers of a tumour study do."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from segsweep.core.arrays import Array, Arrays, Doubles, Pixels
from segsweep.core.brain import gabor
from segsweep.core.brain.pipelines import Model, Working, swarm_of
from segsweep.core.images.loading import Image
from segsweep.core.islands import Placement, local
from segsweep.core.learners import Boosting, Forest
from segsweep.core.masks import mask_scores
from segsweep.core.metrics import achievable_accuracy

if TYPE_CHECKING:
    from segsweep.cluster.pool import Shared


def _achievable(labels: Array, truth: Array) -> tuple[float, float]:
    return achievable_accuracy(
        np.array([np.bincount(labels[truth == side], minlength=labels.max() + 1) for side in (0, 1)])
    )


def cluster(
    images: Sequence[Image], voxel: float, settings: dict[str, Any], seed: int, placement: Placement = local
) -> Arrays:
    """ASA is measured on the case's own grid, over its brain."""
    case, [image] = Working(images[0], voxel), images
    labels, count = case.clusters(settings, seed, placement)
    assert image.mask is not None
    brain, scores = image.pixels[0] > 0, {}
    scores["asa"], scores["asa_dice"] = _achievable(case.expanded(labels, 0)[brain], image.mask[brain])
    if brain.ndim == 3:
        method, most = swarm_of(settings)
        owners = method.solver.optimizers[0].cloud(case.equalised, most)[1] + 1
        scores["supervoxel_asa_dice"] = _achievable(case.expanded(owners, 0)[brain], image.mask[brain])[1]
    return {"labels": labels, "clusters": np.array(count), **{name: np.array(value) for name, value in scores.items()}}


def rate_filters(images: Sequence[Image], voxel: float) -> Arrays:
    case = Working(images[0], voxel)
    return {"merits": gabor.merits(case.equalised, case.brain, case.truth)}


def sample(
    images: Sequence[Image], voxel: float, count: int, seed: int, bank: Doubles | None, clusters: Pixels | None
) -> Arrays:
    case = Working(images[0], voxel)
    chosen, weights = case.sample(count, seed, focused=bank is None)
    names, rows = case.rows(chosen, bank, clusters)
    return {"names": np.array(names), "rows": rows, "labels": case.truth[chosen].astype(np.uint8), "weights": weights}


def grow(images: Sequence[Image], learner: Forest | Boosting, data: "Shared", seed: int, numbers: range) -> Arrays:
    bins, labels, weights, edges = data.get()
    return learner.grow(bins, labels, weights, seed, numbers).unbinned(edges)._asdict()


def predict(images: Sequence[Image], shared: "Shared", clusters: Pixels | None) -> Arrays:
    model: Model = shared.get()
    started, [image] = time.perf_counter(), images
    mask = model.predict(image, clusters)
    assert image.mask is not None and image.spacing
    counts = {"tumour_voxels": np.count_nonzero(image.mask), "found_voxels": np.count_nonzero(mask)}
    scores = {"seconds": time.perf_counter() - started, **mask_scores(mask, image.mask, image.spacing), **counts}
    return {"mask": mask, **{name: np.array(value) for name, value in scores.items()}}
