"""[D]'s features beside the Gabor bank: local statistics, and what each voxel's cluster is like."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from segsweep.core.arrays import Array, Floats, Pixels
from segsweep.core.brain.cases import MODALITIES
from segsweep.core.brain.context import Blur
from segsweep.core.masks import boundary, box_of

_BOXES = (1, 2, 4, 8, 16)


def local_features(scans: Floats, brain: Array) -> Iterator[tuple[str, Array]]:
    blur = Blur(brain)
    for name, scan in zip(MODALITIES, scans, strict=True):
        yield name, scan
        yield f"{name} median", ndimage.median_filter(scan, 3)
        for sigma in (1, 3):
            yield f"{name} deviation {sigma}", np.sqrt(np.abs(blur(scan**2, sigma) - blur(scan, sigma) ** 2))


def fractal_dimension(mask: Array) -> float:
    """The box-counting dimension, over boxes of 1 to 16 voxels."""
    covered, counts = mask[box_of(mask)], []
    for _ in _BOXES:
        counts.append(np.count_nonzero(covered))
        covered = np.pad(covered, [(0, size % 2) for size in covered.shape])
        halves = [part for size in covered.shape for part in (size // 2, 2)]
        covered = covered.reshape(halves).max(axis=tuple(range(1, len(halves), 2)))
    return float(-np.polyfit(np.log(_BOXES), np.log(counts), 1)[0])


def shape_of(mask: Array, brain_size: int) -> dict[str, float]:
    """Lengths are shares of the brain's box."""
    box, dims = box_of(mask), mask.ndim
    cropped, sides = mask[box], np.array([side.stop - side.start for side in box])
    places = np.argwhere(cropped) + np.array([side.start for side in box])
    moments = np.cov(places.T / max(mask.shape), ddof=0)
    axes, edge = np.sqrt(np.linalg.eigvalsh(moments).clip(1e-12)), np.argwhere(boundary(cropped))
    # The hull of the voxels' corners, which has a volume even for a line.
    tips = edge[ConvexHull(edge, qhull_options="QJ").vertices] if len(edge) > 20 else edge
    hull = ConvexHull((tips[:, None] + np.indices((2,) * dims).reshape(dims, -1).T).reshape(-1, dims))
    parts = np.bincount(ndimage.label(cropped)[0].ravel())[1:]
    return {
        "size": len(places) / brain_size,
        "aspect": sides.max() / sides.min(),
        "density": len(places) / sides.prod(),
        "eccentricity": np.sqrt(1 - (axes[0] / axes[-1]) ** 2),
        "convexity": len(places) / hull.volume,
        "perimeter over area": len(edge) / len(places),
        "fractal dimension": fractal_dimension(cropped),
        "pieces": np.log(len(parts)),
        "largest piece": parts.max() / len(places),
        **{f"side {axis}": sides[axis] / mask.shape[axis] for axis in range(dims)},
        **{f"centroid {axis}": places[:, axis].mean() / mask.shape[axis] for axis in range(dims)},
        **{f"axis {axis}": axes[axis] for axis in range(dims)},
        **{f"moment {i}{j}": moments[i, j] for i in range(dims) for j in range(i, dims)},
    }


def cluster_features(scans: Floats, brain: Array, clusters: Pixels) -> Iterator[tuple[str, Array]]:
    described = {}
    for cluster in np.unique(clusters[brain]):
        described[cluster] = features = shape_of(mask := (clusters == cluster) & brain, int(brain.sum()))
        for name, values in zip(MODALITIES, scans[:, mask], strict=True):
            measures = {"mean": values.mean(), "deviation": values.std(), "contrast": np.ptp(values)}
            features |= {
                f"{name} {key}": value for key, value in (measures | {"homogeneity": 1 / (1 + values.std())}).items()
            }
    for name in features:
        table = np.zeros(256, np.float32)
        table[list(described)] = [each[name] for each in described.values()]
        yield f"cluster {name}", table[clusters]
