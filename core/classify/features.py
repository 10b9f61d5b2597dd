"""An image's features: the texture of its region, then what we add about its shape and surroundings."""

import numpy as np
from scipy import ndimage

from segsweep.core.arrays import Array, Doubles, Pixels
from segsweep.core.classify.texture import quantised, texture
from segsweep.core.masks import boundary, box_of

_SMALLEST_PATCH = 25  # in pixels from the centre
_RINGS = np.array([0, 1.5, 3, 5, 7.5, 11, 16, 24]) / _SMALLEST_PATCH


def _shape(region: Array) -> list[float]:
    """Size, roundness, elongation and raggedness."""
    if not region.any():
        return [0.0] * 5
    places, edge = np.argwhere(region), np.argwhere(boundary(region))
    axes = np.sqrt(np.linalg.eigvalsh(np.cov(places.T, ddof=0) + np.eye(2) / 12))
    radii = np.hypot(*(edge - places.mean(axis=0)).T) + 0.5
    fill = len(places) / (4 * np.pi * axes.prod())
    return [np.log(len(places)), len(edge) / np.sqrt(len(places)), axes[0] / axes[1], fill, radii.std() / radii.mean()]


def _surroundings(x: Doubles, centre: tuple[int, ...], reach: float) -> list[float]:
    """Rings around the centre, blob and ridge responses there, and the part that it belongs to at several levels."""
    rings = np.digitize(np.hypot(*(np.indices(x.shape) - np.reshape(centre, (2, 1, 1)))) / reach, _RINGS)
    found = []
    for ring in range(1, len(_RINGS)):
        found += np.percentile(x[rings == ring] if (rings == ring).any() else x, [10, 50, 90]).tolist()
    for sigma in np.array([1, 2, 3.5, 6]) * reach / _SMALLEST_PATCH:
        yy, xy, xx = (ndimage.gaussian_filter(x, sigma, order)[centre] * sigma**2 for order in ((2, 0), (1, 1), (0, 2)))
        slope = np.hypot(*(ndimage.gaussian_filter(x, sigma, order)[centre] * sigma for order in ((1, 0), (0, 1))))
        found += [*np.linalg.eigvalsh([[yy, xy], [xy, xx]]), slope]
    smooth = ndimage.gaussian_filter(x, 0.7)
    floor = np.percentile(smooth, 10)
    for share in (0.3, 0.6, 0.85):
        parts, _ = ndimage.label(smooth >= floor + share * (smooth[centre] - floor))
        found += _shape((parts == parts[centre]) & (parts > 0))
    return found


def features_of(pixels: Pixels, region: Array) -> Doubles:
    """It starts with `texture.TEXTURE`. A small image is taken as a patch that is centred on its subject."""
    box, values = box_of(region), pixels[region] / 255
    found = [*texture(quantised(pixels[box], region[box])), *_shape(region[box])]
    found += [values.mean(), values.std(), *np.percentile(values, [10, 50, 90]), pixels[boundary(region)].mean() / 255]
    depth = ndimage.distance_transform_edt(np.pad(region[box], 1))[1:-1, 1:-1]
    core = pixels[box][depth >= depth.max() / 2] / 255
    # In a lung window, calcium is what saturates.
    found += [np.log(depth.max()), core.mean(), core.std(), np.mean(values >= 0.98), np.mean(core >= 0.98)]
    centre, reach = tuple(size // 2 for size in pixels.shape), float(_SMALLEST_PATCH)
    if max(pixels.shape) > 4 * _SMALLEST_PATCH:
        centre = tuple((side.start + side.stop) // 2 for side in box)
        reach = max(reach, *(side.stop - side.start for side in box))
    near = tuple(slice(max(0, at - 2 * int(reach)), at + 2 * int(reach)) for at in centre)
    local = tuple(at - side.start for at, side in zip(centre, near, strict=True))
    return np.array(found + _surroundings(pixels[near] / 255, local, reach))
