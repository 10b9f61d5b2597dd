"""Structural similarity (Wang et al. 2004) of two small-integer maps.

An 11x11 Gaussian window of sigma 1.5, population covariance, K1 = 0.01, K2 = 0.03 and the 5-pixel border
dropped. Both papers print the denominator's last factor as a product; it is a sum.

With s = x + y and d = x - y, SSIM needs the local means of x, d, d^2 and s^2. The first belongs to the
reference and is kept. Maps are walked in tiles 16 pixels wide, so both blurs stay in the L1 cache.
"""

import math

import numpy as np

from segsweep.core.arrays import Floats, Pixels, frozen
from segsweep.core.kernel import inline, kernel
from segsweep.core.simd import (
    WIDTH,
    Lanes,
    aligned,
    convert,
    fma,
    lane_numbers,
    lane_sum,
    load,
    padded,
    prefetch,
    slides,
    store,
    where,
)

WINDOW = 11
_HALO = WINDOW - 1
_TILE = 140
_ROW = 3 * WIDTH  # a tile's row holds d, d^2 and s^2, blurred across


def _taps() -> tuple[float, ...]:
    """The weights from the edge to the centre, on a grid where their float32 sum is exactly 1."""
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    outer = np.round(bell[:5] / bell.sum() * 2**24) / 2**24
    return (*outer.tolist(), float(1 - 2 * outer.sum()))


_W0, _W1, _W2, _W3, _W4, _W5 = _taps()


class Reference:
    """A map on a `canvas`, prepared for comparison with many others. `value_range` is SSIM's L."""

    def __init__(self, values: Pixels, value_range: float) -> None:
        self._values, self._range = frozen(values), float(value_range)
        self._defined = min(values.shape) >= WINDOW
        self._tile = aligned((_TILE + _HALO, _ROW))
        if self._defined:
            self._means = aligned(((values.shape[0] - _HALO) * padded(values.shape[1] - _HALO),))
            _local_means(self._values, self._tile, self._means)

    def ssim(self, other: Pixels) -> float:
        """The mean SSIM against another map on a `canvas`; NaN for maps smaller than the window."""
        if not self._defined:
            return math.nan
        return _mean_ssim(self._values, self._means, other, self._range, self._tile)


@inline
def _weigh(v: Lanes) -> Lanes:
    outer = fma(v[2] + v[8], _W2, fma(v[1] + v[9], _W1, (v[0] + v[10]) * _W0))
    return fma(v[5], _W5, fma(v[4] + v[6], _W4, fma(v[3] + v[7], _W3, outer)))


@inline
def _down(tile: Floats, at: int) -> Lanes:
    return _weigh(
        (
            load(tile, at),
            load(tile, at + _ROW),
            load(tile, at + 2 * _ROW),
            load(tile, at + 3 * _ROW),
            load(tile, at + 4 * _ROW),
            load(tile, at + 5 * _ROW),
            load(tile, at + 6 * _ROW),
            load(tile, at + 7 * _ROW),
            load(tile, at + 8 * _ROW),
            load(tile, at + 9 * _ROW),
            load(tile, at + 10 * _ROW),
        )
    )


@inline
def _floats(values: Pixels, at: int) -> Lanes:
    return convert(load(values, at), np.float32)


@inline
def _terms(x: Pixels, y: Pixels, at: int) -> tuple[Lanes, ...]:
    """Two vectors each of d, d^2 and s^2."""
    x0, x1, y0, y1 = _floats(x, at), _floats(x, at + WIDTH), _floats(y, at), _floats(y, at + WIDTH)
    d0, d1, s0, s1 = x0 - y0, x1 - y1, x0 + y0, x1 + y1
    return d0, d1, d0 * d0, d1 * d1, s0 * s0, s1 * s1


@kernel
def _local_means(x: Pixels, tile: Floats, means: Floats) -> None:
    rows, columns = x.shape
    written = 0
    for top in range(0, rows - _HALO, _TILE):
        height = min(_TILE, rows - _HALO - top)
        for column in range(0, columns - _HALO, WIDTH):
            for row in range(height + _HALO):
                at = (top + row) * columns + column
                store(tile, row * _ROW, _weigh(slides(_floats(x, at), _floats(x, at + WIDTH))))
            for row in range(height):
                store(means, written, _down(tile, row * _ROW))
                written += WIDTH


@kernel
def _mean_ssim(x: Pixels, means: Floats, y: Pixels, value_range: float, tile: Floats) -> float:
    rows, columns = x.shape
    c1, c2 = 2 * (0.01 * value_range) ** 2, 2 * (0.03 * value_range) ** 2
    zero = convert(lane_numbers(), np.float32) * 0
    total, read = 0.0, 0
    for top in range(0, rows - _HALO, _TILE):
        height = min(_TILE, rows - _HALO - top)
        for column in range(0, columns - _HALO, WIDTH):
            terms = _terms(x, y, top * columns + column)
            for row in range(height + _HALO):
                # The next row's terms are begun first, or every blur would wait for its own.
                at = min(top + row + 1, rows - 1) * columns + column
                coming = _terms(x, y, at)
                # The processor cannot foresee a walk down columns, which matters once maps outgrow its cache.
                prefetch(x, at + 6 * WIDTH)
                prefetch(y, at + 6 * WIDTH)
                prefetch(means, read + row * WIDTH)
                store(tile, row * _ROW, _weigh(slides(terms[0], terms[1])))
                store(tile, row * _ROW + WIDTH, _weigh(slides(terms[2], terms[3])))
                store(tile, row * _ROW + 2 * WIDTH, _weigh(slides(terms[4], terms[5])))
                terms = coming
            loss = zero
            for row in range(height):
                mean_d = _down(tile, row * _ROW)
                mean_s = fma(load(means, read), 2, zero - mean_d)
                read += WIDTH
                s_squared, d_squared = mean_s * mean_s, mean_d * mean_d
                variance_d = _down(tile, row * _ROW + WIDTH) - d_squared
                light, spread = s_squared + c1, (_down(tile, row * _ROW + 2 * WIDTH) - s_squared) + c2
                similarity = (light - d_squared) * (spread - variance_d)
                loss = loss + (1 - similarity / ((light + d_squared) * (spread + variance_d)))
            total += lane_sum(where(lane_numbers() < columns - _HALO - column, loss, 0))
    return float(1 - total / ((rows - _HALO) * (columns - _HALO)))
