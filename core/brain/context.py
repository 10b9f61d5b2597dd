"""The features of the default pipeline: each voxel among its surroundings and against its mirror image.

Maps are cropped to the brain, and lengths are in voxels of the working grid.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from segsweep.core.arrays import Array, Floats
from segsweep.core.brain.cases import MODALITIES


class Blur:
    """Gaussian means over the brain alone, so that the dark background does not leak in."""

    def __init__(self, brain: Array) -> None:
        self._brain = brain.astype(np.float32)
        self._cover: dict[float, Floats] = {}

    def _plain(self, values: Floats, sigma: float) -> Floats:
        # As matrix products, which beat a sliding window at every width.
        for size in values.shape:
            offsets = np.arange(size, dtype=np.float32)
            bell = np.exp(-np.minimum(((offsets[:, None] - offsets) / sigma) ** 2 / 2, 30))
            values = np.tensordot(values, bell * (bell > 1e-6) / np.float32(sigma * 2.5066), (0, 0))
        return values

    def cover(self, sigma: float) -> Floats:
        if sigma not in self._cover:
            self._cover[sigma] = np.maximum(self._plain(self._brain, sigma), 1e-4)
        return self._cover[sigma]

    def __call__(self, values: Array, sigma: float) -> Floats:
        return self._plain(values * self._brain, sigma) / self.cover(sigma)


def _mirror_columns(brain: Array) -> Array:
    """For each column, the one across the midline: the fold along which the brain overlaps itself most."""
    rows = brain.reshape(-1, brain.shape[-1]).astype(np.float32)
    overlap, columns = rows.T @ rows, np.arange(brain.shape[-1])
    fold = np.bincount(np.add.outer(columns, columns).ravel(), overlap.ravel()).argmax()
    return np.clip(fold - columns, 0, columns[-1])  # type: ignore[no-any-return]


def _standardised(values: Floats, brain: Array) -> Floats:
    """Distances from the commonest tissue, in units of its spread. A large tumour shifts neither much."""
    inside = np.sort(values[brain])
    half = len(inside) // 2
    start = int(np.argmin(inside[half:][: half or 1] - inside[: half or 1]))
    low, high = inside[start], inside[start + half]
    return (values - (low + high) / 2) / max(high - low, 1e-3) * brain  # type: ignore[no-any-return]


def context_features(scans: Floats, brain: Array) -> Iterator[tuple[str, Array]]:
    blur, across = Blur(brain), _mirror_columns(brain)
    for sigma in (2, 8):
        yield f"depth {sigma}", blur.cover(sigma)
    yield "from the midline", np.broadcast_to(np.abs(across - np.arange(len(across))), brain.shape)
    standard = [_standardised(scan, brain) for scan in scans]
    for name, scan, values in zip(MODALITIES, scans, standard, strict=True):
        smooth = {sigma: blur(values, sigma) for sigma in (1, 2, 4, 8)}
        yield name, values
        yield f"{name} ratio", blur(scan, 1)
        yield from ((f"{name} mean {sigma}", mean) for sigma, mean in smooth.items())
        yield f"{name} deviation", np.sqrt(np.abs(blur(values**2, 2) - smooth[2] ** 2))
        yield f"{name} peak", smooth[1] - smooth[4]
        for sigma in (2, 4, 8):
            yield f"{name} asymmetry {sigma}", smooth[sigma] - smooth[sigma][..., across]
        if name in ("flair", "t2"):
            top = max(float(smooth[2][brain].max()), 1)
            yield from ((f"{name} share of the brightest {sigma}", smooth[sigma] / top) for sigma in (1, 4))
            yield f"{name} over its mirror", smooth[1] - ndimage.maximum_filter(smooth[1], 7)[..., across]
            for size in (5, 11):
                least, most = ndimage.minimum_filter(smooth[1], size), ndimage.maximum_filter(smooth[1], size)
                yield f"{name} opening {size}", ndimage.maximum_filter(least, size)
                yield f"{name} closing {size}", ndimage.minimum_filter(most, size)
    enhancement = _standardised(scans[1] - scans[2], brain)
    both = np.minimum(standard[0], standard[3])
    for sigma in (1, 4):
        yield f"enhancement {sigma}", blur(enhancement, sigma)
        yield f"bright in flair and t2 {sigma}", blur(both, sigma)
