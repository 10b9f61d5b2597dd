"""SLIC (Achanta et al. 2012) on a volume, with the seeds and the search window of scikit-image's."""

import math

import numpy as np

from segsweep.core.arrays import Array, Doubles, Floats, Integers
from segsweep.core.kernel import kernel
from segsweep.core.masks import box_of
from segsweep.core.simd import WIDTH, canvas, convert, fma, lane_numbers, load, store, where
from segsweep.core.sliding import on_canvas

ITERATIONS = 5


def supervoxels(channels: Array, count: int, compactness: float) -> Integers:
    """About `count` supervoxels, numbered from 0, over the voxels that are not 0 in all channels; else -1."""
    inside, owners = np.asarray(channels.any(axis=0)), np.full(channels.shape[1:], -1)
    box = box_of(inside)
    # Over the whole box, because seeding inside a mask takes longer than SLIC itself.
    members = slic(channels[(slice(None), *box)], int(count / inside[box].mean()), compactness)[inside[box]]
    owners[inside] = (np.cumsum(np.bincount(members) > 0) - 1)[members]
    return owners


def slic(channels: Array, count: int, compactness: float) -> Array:
    """Each voxel's seed, for (channels, z, y, x) values. A supervoxel need not be connected."""
    from skimage.util import regular_grid

    values, shape = on_canvas(channels), channels.shape[1:]
    values -= values.min()
    values *= 1 / (compactness * (values.max() or 1))
    grid = regular_grid(shape, count)
    seeds = np.stack(np.meshgrid(*(np.arange(size)[cut] for size, cut in zip(shape, grid, strict=True)), indexing="ij"))
    centres = np.zeros((seeds[0].size, 3 + len(values)), np.float32)
    centres[:, :3] = seeds.reshape(3, -1).T
    steps = np.array([cut.step or 1 for cut in regular_grid(shape, len(centres))])
    weight = 1 / max(cut.step or 1 for cut in grid) ** 2
    labels, least = canvas(shape, np.int32), canvas(shape, np.float32)
    for _ in range(ITERATIONS):
        least.fill(math.inf)
        _claim(values, centres, steps, weight, least, labels)
        _gather(values, labels, sums := np.zeros((len(centres), centres.shape[1] + 1)))
        centres = np.divide(sums[:, 1:], sums[:, :1], out=np.full_like(centres, np.nan), where=sums[:, :1] > 0)
    return labels


@kernel
def _claim(values: Floats, centres: Floats, steps: Integers, weight: float, least: Floats, labels: Array) -> None:
    """Each centre takes the voxels within two steps that it is the nearest to so far."""
    depth, rows, columns = labels.shape
    for number in range(len(centres)):
        z, y, x = centres[number, 0], centres[number, 1], centres[number, 2]
        if math.isnan(z):  # it has lost all its voxels
            continue
        left, right = int(max(x - 2 * steps[2], 0)), int(min(x + 2 * steps[2] + 1, columns))
        for start in range(left, right, WIDTH):
            gap = convert(lane_numbers() + start, np.float32) - x
            across = where(lane_numbers() < right - start, gap * gap * weight, math.inf)
            for plane in range(int(max(z - 2 * steps[0], 0)), int(min(z + 2 * steps[0] + 1, depth))):
                for row in range(int(max(y - 2 * steps[1], 0)), int(min(y + 2 * steps[1] + 1, rows))):
                    at = (plane * rows + row) * columns + start
                    distance = across + ((plane - z) ** 2 + (row - y) ** 2) * weight
                    for channel in range(len(values)):
                        difference = load(values, channel * labels.size + at) - centres[number, 3 + channel]
                        distance = fma(difference, difference, distance)
                    nearer = distance < load(least, at)
                    store(least, at, where(nearer, distance, load(least, at)))
                    store(labels, at, where(nearer, number, load(labels, at)))


@kernel
def _gather(values: Floats, labels: Array, sums: Doubles) -> None:
    """Each supervoxel's size, and the sums of its places and values."""
    for plane in range(labels.shape[0]):
        for row in range(labels.shape[1]):
            for column in range(labels.shape[2]):
                own = sums[np.uint32(labels[plane, row, column])]
                own[0], own[1], own[2], own[3] = own[0] + 1, own[1] + plane, own[2] + row, own[3] + column
                for channel in range(len(values)):
                    own[4 + channel] += values[channel, plane, row, column]
