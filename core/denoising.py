"""`filter: auto`: finding the kind and strength of noise from the image alone, and removing it.

Impulses are filled in along edges. Other noise is shrunk out of an undecimated wavelet transform, by as much as the
noise at each brightness warrants, so thin bright structures stay. Rician bias is then inverted.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from segsweep.core.arrays import LEVELS, Doubles, Floats, Pixels
from segsweep.core.kernel import inline, kernel

NATIVE = 6.5  # a deviation, in grey levels, that a good scan may have anyway
_HOPELESS = 130  # the Rician sigma at which inverting the bias would only amplify what noise is left
_SCALE_NOISE = (0.8908, 0.2007, 0.0855, 0.0412, 0.0204)  # of unit white noise, in each scale of the B3 spline transform
_BANDS = 12
_FRAME = 3


class Diagnosis(NamedTuple):
    """`deviation` is the noise in grey levels at each local mean level, once impulses are gone."""

    impulses: bool
    kind: Literal["none", "additive", "multiplicative", "rician"]
    deviation: Floats
    sigma: float  # of each complex part if Rician; else the typical deviation


@kernel
def _spline(source: Floats, step: int, line: Floats, target: Floats) -> None:
    rows, columns = source.shape
    inner = line[2 * step : 2 * step + columns]
    for row in range(rows):
        a, b, c = source[_mirrored(row - 2 * step, rows)], source[_mirrored(row - step, rows)], source[row]
        d, e = source[_mirrored(row + step, rows)], source[_mirrored(row + 2 * step, rows)]
        for at in range(columns):
            inner[at] = _weighed(a[at], b[at], c[at], d[at], e[at])
        for at in range(1, 2 * step + 1):
            line[2 * step - at] = inner[_mirrored(-at, columns)]
            line[2 * step + columns - 1 + at] = inner[_mirrored(columns - 1 + at, columns)]
        f, g, h, out = line[step:], line[3 * step :], line[4 * step :], target[row]
        for at in range(columns):
            out[at] = _weighed(line[at], f[at], inner[at], g[at], h[at])


@inline
def _weighed(a: float, b: float, c: float, d: float, e: float) -> float:
    return (a + e + np.float32(4) * (b + d) + np.float32(6) * c) * np.float32(1 / 16)  # type: ignore[return-value]


@inline
def _mirrored(at: int, size: int) -> int:
    at %= 2 * size
    return min(at, 2 * size - 1 - at)


def blurred(values: Floats, step: int) -> Floats:
    """By 1 4 6 4 1 along both axes, with `step` between the taps and mirrored borders."""
    _spline(values, step, np.empty(values.shape[1] + 4 * step, np.float32), result := np.empty_like(values))
    return result


def _scales(pixels: Pixels) -> list[Floats]:
    scales = [pixels.astype(np.float32)]
    for level in range(len(_SCALE_NOISE)):
        scales.append(blurred(scales[-1], 2**level))
    return scales


@kernel
def _doubt(framed: Pixels, width: int, trusted: Pixels) -> None:
    """An extreme pixel is trusted where it is part of a flat area, or of a line, of its own value."""
    for at in range(_FRAME * (width + 1), framed.size - _FRAME * (width + 1)):
        level = framed[at]
        if level in (0, 255):
            around, longest = 0, 0
            for direction in range(4):
                step, along = width - 2 + direction if direction else 1, 0
                for reach in range(1, _FRAME + 1):
                    along += (framed[at - reach * step] == level) + (framed[at + reach * step] == level)
                around, longest = around + along, max(longest, along)
            trusted[at] = around >= 15 or (level == 255 and longest >= 5)


@kernel
def _fill(framed: Pixels, width: int, trusted: Pixels, filled: Pixels, known: Pixels) -> None:
    """Each direction's nearest trusted pair votes, the more the better it agrees."""
    for at in range(_FRAME * (width + 1), framed.size - _FRAME * (width + 1)):
        if not trusted[at]:
            total, weights = 0.0, 0.0
            for direction in range(4):
                step, back, ahead = width - 2 + direction if direction else 1, 1, 1
                while back < _FRAME and not trusted[at - back * step]:
                    back += 1
                while ahead < _FRAME and not trusted[at + ahead * step]:
                    ahead += 1
                if trusted[at - back * step] and trusted[at + ahead * step]:
                    a, b = float(framed[at - back * step]), float(framed[at + ahead * step])
                    span = (back + ahead) * (1.4 if direction & 1 else 1.0)
                    weight = 1 / (span**3 * (400 + (a - b) ** 2))
                    total, weights = total + weight * (a * ahead + b * back) / (back + ahead), weights + weight
            if weights:
                filled[at], known[at] = total / weights + 0.5, 1


def without_impulses(pixels: Pixels) -> Pixels:
    """Only pixels that are 0 or 255 can change."""
    trusted = np.pad((pixels > 0) & (pixels < 255), 2 * _FRAME, "reflect").view(np.uint8).ravel()
    framed = np.pad(pixels, 2 * _FRAME, "reflect")
    _doubt(framed.ravel(), framed.shape[1], trusted)
    if (salt := np.mean(pixels == 255)) < 0.25:  # white patches larger than chance makes, such as a curved sheet
        patches = ndimage.label(framed == 255)[0].ravel()
        trusted |= (np.bincount(patches) > 3 + 70 * salt)[patches] & (patches > 0)
    for _ in range(3):
        _fill(framed.ravel(), framed.shape[1], trusted.copy(), framed.ravel(), trusted)
    return np.ascontiguousarray(framed[2 * _FRAME : -2 * _FRAME, 2 * _FRAME : -2 * _FRAME])


def _has_impulses(pixels: Pixels) -> bool:
    """Lone white pixels in dark surroundings, far more of them than of the levels just below white; or the reverse."""
    means = blurred(blurred(pixels.astype(np.float32), 1), 2)[1:-1, 1:-1]
    for x, dark in ((pixels, means < 110), (255 - pixels, means > 145)):
        dark &= np.maximum(np.maximum(x[:-2, 1:-1], x[2:, 1:-1]), np.maximum(x[1:-1, :-2], x[1:-1, 2:])) < 255
        lone = x[1:-1, 1:-1][dark & (x[1:-1, 1:-1] >= 200)]
        if np.count_nonzero(lone == 255) > 3 * np.count_nonzero(lone < 255) + pixels.size / 2000:
            return True
    return False


def _deviations(scales: list[Floats]) -> tuple[Doubles, Doubles]:
    """The mean level and the noise of equal shares of the pixels, from dark to bright."""
    x = scales[0]
    # The diagonal Haar detail is blind to straight edges. The mean of its smaller values is blind to the rest.
    detail = np.abs(x[:-1:2, :-1:2] - x[1::2, :-1:2] - x[:-1:2, 1::2] + x[1::2, 1::2]).ravel() / 2
    means = scales[2][:-1:2, :-1:2].ravel()
    bands = np.array_split(np.argsort(means), min(_BANDS, 1 + means.size // 200))
    kept = [np.sort(detail[band])[: 1 + len(band) * 6 // 10].mean() / 0.3966 for band in bands]
    return np.array([means[band].mean() for band in bands]), np.array(kept)


@lru_cache(maxsize=256)
def _rician_means(sigma: float) -> Doubles:
    """The mean of each level under Rician noise and clipping."""
    from scipy.special import chndtr

    levels = np.arange(0, 256, 3.0)
    above = 1 - chndtr((levels[:, None] / sigma) ** 2, 2, (levels / sigma) ** 2)
    return np.interp(np.arange(LEVELS), levels, np.trapezoid(above, dx=3, axis=0))  # type: ignore[no-any-return]


def _rician_sigma(floor: float) -> float:
    """The sigma under which black has this mean."""
    sigmas = np.arange(1.0, 400)
    return float(np.interp(floor, [s * math.sqrt(math.pi / 2) * math.erf(255 / s / 2**0.5) for s in sigmas], sigmas))


def _diagnose(pixels: Pixels, scales: list[Floats], impulses: bool) -> Diagnosis:
    means, deviations = _deviations(scales)
    curve, typical = np.interp(np.arange(LEVELS), means, deviations).astype(np.float32), float(np.median(deviations))
    if deviations.max() > 3 * deviations[0] and deviations[-1] > NATIVE * 1.3:
        slope = deviations[-1] / means[-1]
        return Diagnosis(
            impulses,
            "multiplicative",
            np.maximum(curve, slope * np.arange(LEVELS, dtype=np.float32) * (np.arange(LEVELS) > means[-1])),
            typical,
        )
    if typical < NATIVE:
        return Diagnosis(impulses, "none", curve, typical)
    floor = float(np.percentile(scales[4][::4, ::4], 10))
    if np.mean(pixels == 0) < 0.003 and floor < 2.7 * deviations[0]:
        return Diagnosis(impulses, "rician", curve, _rician_sigma(floor))
    return Diagnosis(impulses, "additive", curve, typical)


def noise_level(pixels: Pixels) -> float:
    """The deviation of the noise in the brighter half of the image."""
    deviations = _deviations(_scales(pixels))[1] if min(pixels.shape) > 1 else np.zeros(1)
    return float(deviations[len(deviations) // 2 :].mean())


def diagnose(pixels: Pixels) -> Diagnosis:
    return _examined(pixels)[2]


def _examined(pixels: Pixels) -> tuple[Pixels, list[Floats], Diagnosis]:
    pixels = without_impulses(pixels) if (impulses := _has_impulses(pixels)) else pixels
    return pixels, (scales := _scales(pixels)), _diagnose(pixels, scales, impulses)


def denoised(pixels: Pixels) -> Pixels:
    """A 2-D image without its noise. One that has no more than a good scan comes back as it is."""
    if min(pixels.shape) < 8:
        return pixels
    pixels, scales, diagnosis = _examined(pixels)
    if diagnosis.kind == "none":
        return pixels
    excess = np.maximum(diagnosis.deviation**2 - NATIVE**2 / 4, 0).astype(np.float32)
    variance, result = excess.take(scales[2].astype(np.uint8)), scales[-1]
    caution = 1.6 if diagnosis.kind == "rician" else 1.2
    for level, share in enumerate(_SCALE_NOISE):
        detail = scales[level] - scales[level + 1]
        energy = blurred(detail * detail, 2**level)
        energy = blurred(energy, 2 ** (level + 1)) if level < 2 else energy
        result = result + detail * np.maximum(1 - np.float32(caution * share**2) * variance / (energy + 1e-6), 0)
    if diagnosis.kind == "rician":
        means, trust = _rician_means(round(diagnosis.sigma * 2) / 2), max(0, 1 - diagnosis.sigma / _HOPELESS)
        stretched, fine = (means - means[0]) * 255 / (means[-1] - means[0]), np.arange(0, 256, 0.125)
        table = np.interp(fine, means, trust * np.arange(LEVELS) + (1 - trust) * stretched)
        result = table.take((8 * result).astype(np.intp), mode="clip")
    return np.rint(result.clip(0, 255)).astype(np.uint8)  # type: ignore[no-any-return]
