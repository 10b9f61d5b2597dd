"""Windows that slide along one axis at a time: the Gaussian, box sums and Gabor waves."""

import math
from typing import Any

import numpy as np

from segsweep.core.arrays import Array, Floats
from segsweep.core.kernel import inline, kernel
from segsweep.core.simd import WIDTH, Lanes, canvas, convert, fma, lane_numbers, load, store


def bell(sigma: float) -> Array:
    """A Gaussian's weights from its centre out to four deviations. Both sides together sum to 1."""
    half = np.exp(-((np.arange(int(4 * sigma + 0.5) + 1) / sigma) ** 2) / 2)
    return half / (2 * half.sum() - 1)  # type: ignore[no-any-return]


def on_canvas(values: Array) -> Floats:
    (copy := canvas(values.shape, np.float32))[:] = values
    return copy


def extended(values: Array, reach: int, axis: int) -> Floats:
    """On a `canvas`, with `reach` zeros at both ends of one axis."""
    wider = canvas(tuple(size + 2 * reach * (at == axis) for at, size in enumerate(values.shape)), np.float32)
    wider.swapaxes(0, axis)[reach:-reach] = values.swapaxes(0, axis)
    return wider


def complex_response(values: Floats, taps: Array, axis: int) -> tuple[Floats, Floats]:
    """The real and imaginary response of values on a `canvas`, where the whole window fits.

    `taps` go from the centre outwards, and the other side has their conjugates.
    """
    real, imaginary = _room(values, taps, axis), _room(values, taps, axis)
    _correlate(values.ravel(), None, *_layout(values, taps, axis), real.ravel(), imaginary.ravel())
    return real, imaginary


def real_response(real: Floats, imaginary: Floats, taps: Array, axis: int) -> Floats:
    """As the first of `complex_response`, for complex values."""
    result = _room(real, taps, axis)
    _correlate(real.ravel(), imaginary.ravel(), *_layout(real, taps, axis), result.ravel(), None)
    return result


def smoothed(values: Array, taps: Array, border: str) -> Floats:
    """By the same symmetric taps down and across each plane. `border` is a mode of `np.pad`."""
    rim = [(0, 0)] * (values.ndim - 2) + [(len(taps) - 1,) * 2] * 2
    down, _ = complex_response(on_canvas(np.pad(values, rim, border)), taps, values.ndim - 2)  # type: ignore[call-overload]
    return complex_response(down, taps, values.ndim - 1)[0]


def _room(values: Floats, taps: Array, axis: int) -> Floats:
    shape = list(values.shape)
    shape[axis] -= 2 * (len(taps) - 1)
    return canvas(tuple(shape), np.float32, np.empty)


def _layout(values: Floats, taps: Array, axis: int) -> tuple[int, int, Array]:
    """How many contiguous runs the values make, and the stride of the axis within each."""
    return math.prod(values.shape[:axis]), math.prod(values.shape[axis + 1 :]), taps.astype(np.complex64)


@inline
def _begun(source: Floats, at: int, tap: complex) -> tuple[Lanes, Lanes]:
    return load(source, at) * tap.real, convert(lane_numbers() * 0, np.float32)


@inline
def _tapped(sums: Any, source: Floats, partner: Floats | None, at: int, away: int, tap: complex) -> tuple[Lanes, Lanes]:
    ahead, behind = load(source, at + away), load(source, at - away)
    change = ahead - behind if partner is None else load(partner, at + away) - load(partner, at - away)
    return fma(ahead + behind, tap.real, sums[0]), fma(change, tap.imag, sums[1])


@inline
def _deliver(sums: Any, at: int, real: Floats, imaginary: Floats | None) -> None:
    if imaginary is None:
        store(real, at, sums[0] - sums[1])
    else:
        store(real, at, sums[0])
        store(imaginary, at, sums[1])


@kernel
def _correlate(
    source: Floats, partner: Floats | None, runs: int, stride: int, taps: Array, real: Floats, imaginary: Floats | None
) -> None:
    # Four vectors at a time share each tap. A run's last ones spill into the next run, which then overwrites them.
    reach, length = taps.size - 1, real.size // runs
    for run in range(runs):
        for at in range(run * length, (run + 1) * length, 4 * WIDTH):
            centre = at + (2 * run + 1) * reach * stride
            a, b = _begun(source, centre, taps[0]), _begun(source, centre + WIDTH, taps[0])
            c, d = _begun(source, centre + 2 * WIDTH, taps[0]), _begun(source, centre + 3 * WIDTH, taps[0])
            for step in range(1, reach + 1):
                away, tap = step * stride, taps[np.uint64(step)]
                a = _tapped(a, source, partner, centre, away, tap)
                b = _tapped(b, source, partner, centre + WIDTH, away, tap)
                c = _tapped(c, source, partner, centre + 2 * WIDTH, away, tap)
                d = _tapped(d, source, partner, centre + 3 * WIDTH, away, tap)
            _deliver(a, at, real, imaginary)
            _deliver(b, at + WIDTH, real, imaginary)
            _deliver(c, at + 2 * WIDTH, real, imaginary)
            _deliver(d, at + 3 * WIDTH, real, imaginary)
