"""Finding the lungs and a nodule by threshold and morphology. [C] gives no values, so these are ours."""

import numpy as np
from scipy import ndimage

from segsweep.core.arrays import Array, Pixels
from segsweep.core.segmentation import segment

AIR_BELOW = -400  # Hounsfield units
_DISC = np.hypot(*np.mgrid[-2:3, -2:3]) <= 2
_SMALLEST_LUNG = 0.01  # of the body
_WIDEST_NODULE_MM = 60


def is_hounsfield(values: Array) -> bool:
    """Lung, even dense lung, is far below any other modality's values."""
    return bool((values < -300).any())


def _smoothed(mask: Array) -> Array:
    """Opening and closing with a radius-2 disc, then hole filling. Borders repeat."""
    opened = ndimage.binary_opening(np.pad(mask, 4, "edge"), _DISC)
    return ndimage.binary_fill_holes(ndimage.binary_closing(opened, _DISC)[4:-4, 4:-4])  # type: ignore[no-any-return]


def _largest(mask: Array) -> Array:
    parts, count = ndimage.label(mask)
    return parts == 1 + np.bincount(parts.ravel())[1:].argmax() if count else mask


def lungs(hounsfield: Array, spacing: float) -> Array:
    """The air inside the body. Each lung is closed by a wide disc, which takes in nodules on the pleura."""
    tissue = ndimage.gaussian_filter(np.nan_to_num(hounsfield, nan=-1000).astype(np.float32), 1) > AIR_BELOW
    body = ndimage.binary_fill_holes(_largest(tissue))
    parts, _ = ndimage.label(body & ~tissue)
    sizes, found, radius = np.bincount(parts.ravel()), np.zeros_like(body), _WIDEST_NODULE_MM / 2 / spacing
    for part in 1 + np.flatnonzero(sizes[1:] > _SMALLEST_LUNG * body.sum()):
        grown = ndimage.distance_transform_edt(parts != part) <= radius
        found |= ndimage.binary_fill_holes(ndimage.distance_transform_edt(grown) > radius)
    return found & body  # type: ignore[no-any-return]


def nodule(hounsfield: Array, spacing: float) -> Array:
    """The solid part within the lungs that is widest: vessels, and slivers of the chest wall, are thin."""
    within = lungs(hounsfield, spacing)
    depth = ndimage.distance_transform_edt(ndimage.binary_opening((hounsfield > AIR_BELOW) & within, _DISC))
    parts, _ = ndimage.label(depth > depth.max() / 3)
    core = (parts == parts.flat[depth.argmax()]) & (depth > 0)
    return _smoothed((ndimage.distance_transform_edt(~core) <= depth.max() / 3 + 1) & (depth > 0))


def central_object(pixels: Pixels) -> Array:
    """In a patch: what is not 0 if its border has been blanked, else the bright part nearest its centre."""
    if not np.any([pixels[0], pixels[-1]]) and not pixels[:, [0, -1]].any():
        return pixels > 0
    bright = segment(pixels, regions=2).labels > 0
    parts, _ = ndimage.label(smooth if (smooth := _smoothed(bright)).any() else bright)
    places = np.argwhere(parts)
    return parts == parts[tuple(places[((places - np.array(pixels.shape) / 2) ** 2).sum(axis=1).argmin()])]  # type: ignore[no-any-return]
