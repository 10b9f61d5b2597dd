"""Generated sagittal knee slices with known cartilage. They are drawings, not scans."""

from typing import NamedTuple

import numpy as np

from segsweep.core.arrays import Pixels

_FINE = 3  # drawn this many times finer and averaged, which gives partial volume


class Phantom(NamedTuple):
    pixels: Pixels
    cartilage: Pixels  # 1 where at least half of the pixel is cartilage


def knee_phantom(seed: int, size: int = 256, thinned: bool = False) -> Phantom:
    """Femur, tibia and patella under bright cartilage, as in a fat-suppressed scan, with a bias field.

    `thinned` wears the femoral cartilage away around one spot.
    """
    rng = np.random.default_rng(seed)
    axis = np.linspace(-1, 1, size * _FINE, dtype=np.float32)
    y, x = axis[:, None] + float(rng.uniform(-0.05, 0.05)), axis[None, :] + float(rng.uniform(-0.05, 0.05))
    radius, thickness, lesion = rng.uniform([0.32, 0.04, -0.4], [0.38, 0.055, 0.4]).tolist()

    condyle = np.hypot(x / 1.15, y + 0.3) - radius
    femur = np.minimum(condyle, np.maximum(np.abs(x + 0.04) - 0.2, y + 0.4))
    plateau = radius - 0.3 + 2 * thickness + 0.03
    depth = plateau - y - 0.1 * x**2
    tibia = np.maximum(depth, np.abs(x) - 0.2 - 0.24 * np.exp(-4 * np.maximum(y - plateau, 0)))
    patella = np.hypot((x + 1.15 * radius + 0.22) / 0.45, y + 0.4) * 0.45 - 0.09
    angle = np.arctan2(x, y + 0.3)
    worn = thickness * (1 - 1.1 * thinned * np.exp(-(((angle - lesion) / 0.35) ** 2)))
    cartilage = (
        ((femur > 0) & (condyle < worn) & (np.abs(angle) < 1.9))
        | ((depth > 0) & (depth < 0.8 * thickness) & (np.abs(x) < 0.38))
        | ((patella > 0) & (patella < thickness) & (x > -1.15 * radius - 0.19))
    )
    outline = np.abs(x + 0.03) - 0.68 - 0.13 * np.exp(-3 * (y + 0.25) ** 2)
    tissue = np.where(outline < -0.07, 0.42 + 0.03 * np.sin(45 * x + 6 * y), np.where(outline < 0, 0.24, 0))
    tissue[np.minimum(np.minimum(femur, tibia), patella) <= 0] = 0.14
    tissue[cartilage] = 0.85
    slope_x, slope_y = rng.uniform(-0.1, 0.1, 2)

    def coarse(fine: np.ndarray) -> np.ndarray:
        return fine.reshape(size, _FINE, size, _FINE).mean(axis=(1, 3))  # type: ignore[no-any-return]

    real, imaginary = rng.normal(0, 0.015, (2, size, size))
    magnitude = np.hypot(coarse(tissue * (1 + slope_x * x + slope_y * y)) + real, imaginary)
    return Phantom(np.rint(255 * magnitude.clip(0, 1)).astype(np.uint8), (coarse(cartilage) >= 0.5).astype(np.uint8))
