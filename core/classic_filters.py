"""The median, total variation and non-local means, each on one 8-bit plane."""

import numpy as np

from segsweep.core.arrays import Floats, Pixels
from segsweep.core.kernel import inline, kernel
from segsweep.core.simd import (
    WIDTH,
    Lanes,
    aligned,
    canvas,
    expm1,
    fma,
    greater,
    lane_sum,
    load,
    padded,
    slides,
    sqrt,
    store,
)
from segsweep.core.sliding import on_canvas

_CHUNK = 2048
_TV_STEPS, _TV_TOLERANCE, _TV_RATE = 200, 2e-4, 0.25
_PATCH, _SEARCH, _BAND = 2, 6, 64  # the reach of a patch and of the search, and the rows done together


def median(plane: Pixels, width: int) -> Pixels:
    """With mirrored borders. `width` is odd and at most 15, so that a count fits a byte."""
    framed, (rows, columns) = np.pad(plane, width // 2, "symmetric"), plane.shape
    medians = np.zeros((rows, framed.shape[1]), np.uint8)
    _select(
        framed.ravel(), framed.shape[1], width, np.empty(_CHUNK, np.uint8), medians.ravel()[: medians.size - width + 1]
    )
    return medians[:, :columns]


@kernel
def _select(framed: Pixels, pitch: int, width: int, counts: Pixels, medians: Pixels) -> None:
    """Bit by bit from the top: a bit is set if more than half the window reaches the value with it."""
    half = np.uint8(width * width // 2)
    for start in range(0, medians.size, _CHUNK):
        found = medians[start : start + _CHUNK]
        for place in range(7, -1, -1):
            bit = np.uint8(1 << place)
            for at in range(found.size):
                counts[at] = 0
            for row in range(width):
                for column in range(width):
                    shifted = framed[start + row * pitch + column :]
                    for at in range(found.size):
                        counts[at] += shifted[at] >= np.uint8(found[at] | bit)
            for at in range(found.size):
                found[at] |= bit * (counts[at] > half)


def total_variation(plane: Pixels, weight: float) -> Floats:
    """Chambolle's projection (2004), until a step changes the energy by less than 0.02% of the first."""
    rows, columns = plane.shape
    # A rim on every side, so that no step needs a special case. `inside` is 1 where a gradient counts.
    pitch = padded(columns + 1)
    image, result, down, across, inside = aligned((5, rows + 2, pitch))
    image[1:-1, :columns], inside[1:-1, :columns] = plane, 1
    _project(image, inside, weight, down, across, result)
    return result[1:-1, :columns]  # type: ignore[no-any-return]


@kernel
def _project(image: Floats, inside: Floats, weight: float, down: Floats, across: Floats, result: Floats) -> None:
    rows, pitch = image.shape
    first = previous = 0.0
    for step in range(_TV_STEPS):
        energy = 0.0
        for row in range(1, rows):  # a row's result, then the dual field of the row above, while both are cached
            change = length = load(image, 0) * 0
            for at in range(row * pitch, min(row + 1, rows - 1) * pitch, WIDTH):
                divergence = (load(down, at - pitch) - load(down, at)) + (load(across, at - 1) - load(across, at))
                store(result, at, load(image, at) + divergence)
                change = fma(divergence, divergence, change)
            for at in range((row - 1) * pitch, row * pitch, WIDTH):
                here, counts = load(result, at), load(inside, at)
                fall = (load(result, at + pitch) - here) * (counts * load(inside, at + pitch))
                rise = (load(result, at + 1) - here) * (counts * load(inside, at + 1))
                norm = sqrt(fma(fall, fall, rise * rise))
                length, shrink = length + norm, 1 / fma(norm, _TV_RATE / weight, 1)
                store(down, at, fma(fall, -_TV_RATE, load(down, at)) * shrink)
                store(across, at, fma(rise, -_TV_RATE, load(across, at)) * shrink)
            energy += lane_sum(change) + weight * lane_sum(length)
        if step and not abs(previous - energy) >= _TV_TOLERANCE * first > 0:
            return
        first, previous = first if step else energy, energy


def non_local_means(plane: Pixels, decay: float, sigma: float) -> Floats:
    """Buades, Coll and Morel's (2005), on 5x5 patches within 13x13, with mirrored borders.

    A patch whose mean squared difference is d weighs exp(-max(d - 2 sigma^2, 0) / decay^2).
    """
    framed, (rows, columns) = on_canvas(np.pad(plane, _PATCH + _SEARCH, "reflect")), plane.shape
    result, area = canvas((rows, padded(columns)), np.float32), (2 * _PATCH + 1) ** 2
    _average(framed, 1 / (area * decay**2), 2 * sigma**2 / decay**2, aligned((_BAND, 2 * WIDTH)), result)
    return result[:, :columns]


@inline
def _row_distance(framed: Floats, at: int, shift: int) -> Lanes:
    near, far = load(framed, at) - load(framed, at + shift), load(framed, at + WIDTH) - load(framed, at + WIDTH + shift)
    squares = slides(near * near, far * far)
    return (squares[0] + squares[1]) + (squares[2] + squares[3]) + squares[4]


@kernel
def _average(framed: Floats, scale: float, allowance: float, sums: Floats, result: Floats) -> None:
    pitch = framed.shape[1]
    for top in range(0, len(result), _BAND):
        height = min(_BAND, len(result) - top)
        for column in range(0, result.shape[1], WIDTH):
            for at in range(0, sums.size, WIDTH):
                store(sums, at, 0)
            corner = (top + _SEARCH) * pitch + column + _SEARCH
            for down in range(-_SEARCH, _SEARCH + 1):
                for shift in range(down * pitch - _SEARCH, down * pitch + _SEARCH + 1):
                    a, b = _row_distance(framed, corner, shift), _row_distance(framed, corner + pitch, shift)
                    c = _row_distance(framed, corner + 2 * pitch, shift)
                    d = _row_distance(framed, corner + 3 * pitch, shift)
                    for row in range(height):
                        e = _row_distance(framed, corner + (row + 4) * pitch, shift)
                        weight = 1 / (expm1(greater(fma((a + b) + (c + d) + e, scale, -allowance), 0)) + 1)
                        value, at = load(framed, corner + (row + _PATCH) * pitch + _PATCH + shift), 2 * WIDTH * row
                        store(sums, at, fma(weight, value, load(sums, at)))
                        store(sums, at + WIDTH, load(sums, at + WIDTH) + weight)
                        a, b, c, d = b, c, d, e
            for row in range(height):
                mean = load(sums, 2 * WIDTH * row) / load(sums, 2 * WIDTH * row + WIDTH)
                store(result, (top + row) * result.shape[1] + column, mean)
