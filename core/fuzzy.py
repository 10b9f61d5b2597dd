"""The neighbourhood step of fuzzy thresholding (Aja-Fernandez et al. 2015)."""

import numpy as np

from segsweep.core.arrays import Doubles, Floats, Pixels
from segsweep.core.kernel import inline, kernel
from segsweep.core.simd import WIDTH, Lanes, clip, convert, greater, lesser, load, padded, store, where


def aggregate_labels(pixels: Pixels, vertices: Doubles) -> Pixels:
    """Label by the largest triangular membership after a 3x3 median of each membership map.

    Borders repeat their pixels, and a volume is treated slice by slice.
    """
    if pixels.ndim > 2:
        return np.stack([aggregate_labels(plane, vertices) for plane in pixels])
    rows, columns = pixels.shape
    width = padded(columns)
    framed = np.zeros((rows + 2, width + WIDTH), np.uint8)
    framed[1:-1, 1 : columns + 1] = pixels
    framed[:, 0], framed[:, columns + 1] = framed[:, 1], framed[:, columns]
    framed[0], framed[-1] = framed[1], framed[-2]
    labels = np.empty((rows, width), np.uint8)
    scratch = np.empty((3, width + WIDTH), np.float32), np.empty((2, width), np.float32)
    _aggregate(framed, vertices, *scratch, labels)
    return np.ascontiguousarray(labels[:, :columns])


@inline
def _middle(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return greater(lesser(a, b), lesser(greater(a, b), c))


@inline
def _membership(framed: Pixels, at: int, rise: tuple[float, float], fall: tuple[float, float]) -> Lanes:
    level = convert(load(framed, at), np.float32)
    return clip(lesser((level - rise[0]) * rise[1], (fall[0] - level) * fall[1]), 0, 1)


@kernel
def _aggregate(framed: Pixels, vertices: Doubles, ranked: Floats, leading: Floats, labels: Pixels) -> None:
    rows, width = labels.shape
    stride = framed.shape[1]
    for row in range(rows):
        for at in range(0, width, WIDTH):
            store(leading, at, -1)
        for j in range(vertices.size):
            rise = (vertices[j - 1], 1 / max(vertices[j] - vertices[j - 1], 1e-6)) if j else (-1.0, 1.0)
            last = j == vertices.size - 1
            fall = (256.0, 1.0) if last else (vertices[j + 1], 1 / max(vertices[j + 1] - vertices[j], 1e-6))
            # With each column of three sorted, the median of nine takes few comparisons.
            for at in range(0, stride, WIDTH):
                a = _membership(framed, row * stride + at, rise, fall)
                b = _membership(framed, (row + 1) * stride + at, rise, fall)
                c = _membership(framed, (row + 2) * stride + at, rise, fall)
                store(ranked, at, lesser(lesser(a, b), c))
                store(ranked, stride + at, _middle(a, b, c))
                store(ranked, 2 * stride + at, greater(greater(a, b), c))
            for at in range(0, width, WIDTH):
                mid, top = stride + at, 2 * stride + at
                median = _middle(
                    greater(greater(load(ranked, at), load(ranked, at + 1)), load(ranked, at + 2)),
                    _middle(load(ranked, mid), load(ranked, mid + 1), load(ranked, mid + 2)),
                    lesser(lesser(load(ranked, top), load(ranked, top + 1)), load(ranked, top + 2)),
                )
                won = median > load(leading, at)
                store(leading, at, where(won, median, load(leading, at)))
                store(leading, width + at, where(won, j, load(leading, width + at)))
        for at in range(0, width, WIDTH):
            store(labels, row * width + at, convert(convert(load(leading, width + at), np.int32), np.uint8))
