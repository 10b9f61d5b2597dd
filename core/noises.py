"""The four noises of [A] and [B], as MATLAB's `imnoise` defines them, and two artefacts of MRI.

Each works on x = g / 255, clips to [0, 1] and rounds to 8 bits.
"""

import math
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from segsweep.core.arrays import Doubles, Floats, Pixels, frozen
from segsweep.core.histogram import as_pixels
from segsweep.core.kernel import kernel
from segsweep.core.registry import NOISES, noise
from segsweep.core.settings import Seed, Share, annotations, build, checked, reject_others
from segsweep.core.simd import WIDTH, clip, convert, fma, lane_numbers, load, padded, sqrt, store, where
from segsweep.core.streams import bits, branch, uniform

_GAUSSIAN, _SALT_PEPPER, _SPECKLE, _RICIAN = range(4)
_CHUNK = 1024


@noise("gaussian")
@dataclass(frozen=True)
class Gaussian:
    """x + N(mean, variance). The papers sweep the mean, which shifts brightness at one variance."""

    variance: Share = 0.01
    mean: Annotated[float, Ge(-1), Le(1)] = 0.0
    model: ClassVar[int] = _GAUSSIAN

    def terms(self) -> tuple[float, float]:
        return 255 * math.sqrt(self.variance), 255 * self.mean


@noise("salt_pepper")
@dataclass(frozen=True)
class SaltPepper:
    """A share `density` of the pixels turns black or white, with equal odds."""

    density: Share = 0.05
    model: ClassVar[int] = _SALT_PEPPER

    def terms(self) -> tuple[float, float]:
        return self.density, 0.0


@noise("speckle")
@dataclass(frozen=True)
class Speckle:
    """x + x n, with n uniform (not Gaussian) of mean 0 and this variance."""

    variance: Share = 0.05
    model: ClassVar[int] = _SPECKLE

    def terms(self) -> tuple[float, float]:
        return math.sqrt(3 * self.variance), 0.0


@noise("rician")
@dataclass(frozen=True)
class Rician:
    """The magnitude of x plus complex Gaussian noise with this variance in each part."""

    variance: Share = 0.0025
    model: ClassVar[int] = _RICIAN

    def terms(self) -> tuple[float, float]:
        return 255 * math.sqrt(self.variance), 0.0


@noise("bias_field")
@dataclass(frozen=True)
class BiasField:
    """x exp(strength f), where f is a random quadratic surface that spans -1 to 1."""

    strength: Annotated[float, Ge(0), Le(3)] = 0.3

    def __call__(self, x: Doubles, rng: np.random.Generator) -> Doubles:
        rows, columns = np.ix_(*(np.linspace(-1, 1, size) for size in x.shape))
        a, b, c, d, e = rng.uniform(-1, 1, 5)
        field = rows * (a + b * rows) + columns * (c + d * columns + e * rows)
        return x * np.exp(self.strength * (2 * (field - field.min()) / (np.ptp(field) or 1) - 1))  # type: ignore[no-any-return]


@noise("ghosting")
@dataclass(frozen=True)
class Ghosting:
    """Periodic motion along the phase-encoding `axis` (0 is down), of `amplitude` pixels and `cycles` cycles a scan.

    Each line of k-space sees the object shifted by another amount, which leaves faint copies `cycles` pixels apart.
    """

    amplitude: Annotated[float, Ge(0), Le(100)] = 2.0
    cycles: Annotated[float, Ge(1), Le(4096)] = 32.0
    axis: Literal[0, 1] = 0

    def __call__(self, x: Doubles, rng: np.random.Generator) -> Doubles:
        lines = np.expand_dims(np.fft.fftfreq(x.shape[self.axis]), 1 - self.axis)
        shifts = self.amplitude * np.sin(2 * np.pi * (self.cycles * lines + rng.random()))
        return np.abs(np.fft.ifft(np.fft.fft(x, axis=self.axis) * np.exp(-2j * np.pi * lines * shifts), axis=self.axis))


class Noisy(NamedTuple):
    pixels: Pixels
    clipped: float  # the share of pixels that fell outside 0..255


def make_noise(name: str, settings: dict[str, Any]) -> Any:
    cls = NOISES.find(name, name)
    reject_others(name, settings, annotations(cls))
    return build(cls, settings)


def degrade(pixels: Pixels, model: Any, seed: int) -> Noisy:
    """Apply a noise from `make_noise`."""
    if callable(model):
        return _degrade_in_numpy(pixels, model, seed)
    noisy = np.empty(padded(pixels.size), np.uint8)
    noisy[: pixels.size] = pixels.ravel()
    scratch = np.empty(_CHUNK, np.uint32), np.empty((2, _CHUNK), np.float32)
    scale, shift = model.terms()
    clipped = _degrade(noisy, pixels.size, model.model, scale, shift, seed, _normal_quantiles(), *scratch)
    return Noisy(noisy[: pixels.size].reshape(pixels.shape), clipped / pixels.size)


def add_noise(pixels: Pixels, noise: str, *, seed: int = 0, **settings: Any) -> Pixels:
    """A noisy copy of a uint8 image or volume, such as `add_noise(pixels, "rician", variance=0.02)`."""
    return degrade(as_pixels(pixels), make_noise(noise, settings), checked("seed", seed, Seed)).pixels


def _degrade_in_numpy(pixels: Pixels, model: Any, seed: int) -> Noisy:
    rng, planes = np.random.default_rng(seed), pixels.reshape(-1, *pixels.shape[-2:])
    levels = np.rint(255 * np.array([model(plane / 255, rng) for plane in planes], float))
    if levels.shape != planes.shape or np.isnan(levels).any():
        raise ValueError(f"{type(model).__name__} must return an array of the image's shape, without NaN")
    return Noisy(
        levels.clip(0, 255).astype(np.uint8).reshape(pixels.shape), float(np.mean((levels < 0) | (levels > 255)))
    )


@cache
def _normal_quantiles() -> Floats:
    """65,536 equally likely values of a standard normal, which reach 4.3 deviations."""
    lower = np.array(list(map(NormalDist().inv_cdf, ((np.arange(2**15) + 0.5) / 2**16).tolist())), np.float32)
    return frozen(np.concatenate([lower, -lower[::-1]]))


@kernel
def _degrade(
    pixels: Pixels,
    size: int,
    model: int,
    scale: float,
    shift: float,
    seed: int,
    quantiles: Floats,
    draws: Any,
    normals: Floats,
) -> int:
    key = branch(seed, 0)
    clipped = 0
    for start in range(0, size, _CHUNK):
        count = min(_CHUNK, size - start)
        if model in (_GAUSSIAN, _RICIAN):
            for at in range(0, count, WIDTH):
                store(draws, at, bits(key, start + at))
            for at in range(count):
                normals[0, at] = quantiles[np.uint16(draws[at])]
            if model == _RICIAN:
                for at in range(count):
                    normals[1, at] = quantiles[np.uint16(draws[at] >> 16)]
        outside = lane_numbers() * 0
        for at in range(0, count, WIDTH):
            level = convert(load(pixels, start + at), np.float32)
            if model == _GAUSSIAN:
                level = fma(load(normals, at), scale, level + shift)
            elif model == _RICIAN:
                real, imaginary = fma(load(normals, at), scale, level), load(normals, _CHUNK + at) * scale
                level = sqrt(fma(real, real, imaginary * imaginary))
            elif model == _SPECKLE:
                level = fma(level, fma(uniform(key, start + at), 2 * scale, -scale), level)
            else:
                chance = uniform(key, start + at)
                level = where(chance < scale / 2, 0, where(chance < scale, 255, level))
            beyond = ((level < -0.5) | (level >= 255.5)) & (lane_numbers() < count - at)
            outside = where(beyond, outside + 1, outside)
            store(pixels, start + at, convert(convert(clip(level, 0, 255) + 0.5, np.int32), np.uint8))
        store(draws, 0, outside)
        for lane in range(WIDTH):
            clipped += draws[lane]
    return clipped
