"""Windows that slide along one axis at a time: the Gaussian, box sums and Gabor waves."""

import math

import numpy as np

from segsweep.core.arrays import Array, Floats
from segsweep.core.kernel import kernel
from segsweep.core.simd import WIDTH, canvas, fma, load, store


def bell(sigma: float) -> Array:
    """A Gaussian's weights from its centre out to four deviations. Both sides together sum to 1."""
    half = np.exp(-((np.arange(int(4 * sigma + 0.5) + 1) / sigma) ** 2) / 2)
    return half / (2 * half.sum() - 1)  # type: ignore[no-any-return]


def on_canvas(values: Array) -> Floats:
    (copy := canvas(values.shape, np.float32))[:] = values
    return copy


def correlated(values: Floats, taps: Array, axis: int) -> tuple[Floats, Floats]:
    """The real and imaginary response of values on a `canvas`, where the whole window fits.

    `taps` go from the centre outwards, and the other side has their conjugates.
    """
    shape = list(values.shape)
    shape[axis] -= 2 * (len(taps) - 1)
    real, imaginary = (canvas(tuple(shape), np.float32, np.empty) for _ in range(2))
    runs, parts = math.prod(shape[:axis]), np.array([taps.real, taps.imag], np.float32)
    _correlate(
        values.reshape(runs, -1), math.prod(shape[axis + 1 :]), parts, *(x.reshape(runs, -1) for x in (real, imaginary))
    )
    return real, imaginary


def smoothed(values: Array, taps: Array, border: str) -> Floats:
    """By the same symmetric taps down and across each plane. `border` is a mode of `np.pad`."""
    rim = [(0, 0)] * (values.ndim - 2) + [(len(taps) - 1,) * 2] * 2
    down, _ = correlated(on_canvas(np.pad(values, rim, border)), taps, values.ndim - 2)  # type: ignore[call-overload]
    return correlated(down, taps, values.ndim - 1)[0]


@kernel
def _correlate(source: Floats, stride: int, taps: Floats, real: Floats, imaginary: Floats) -> None:
    # A run's last vector spills into the next run, which then overwrites it.
    reach, length = taps.shape[1] - 1, real.shape[1]
    for run in range(len(source)):
        for at in range(0, length, WIDTH):
            centre = run * source.shape[1] + at + reach * stride
            even = load(source, centre) * taps[0, 0]
            odd = even * 0
            for step in range(1, reach + 1):
                ahead, behind = load(source, centre + step * stride), load(source, centre - step * stride)
                even, odd = fma(ahead + behind, taps[0, step], even), fma(ahead - behind, taps[1, step], odd)
            store(real, run * length + at, even)
            store(imaginary, run * length + at, odd)
