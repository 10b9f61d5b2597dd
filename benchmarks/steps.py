"""The steps on one slice, each beside its fastest peer, from small images to large."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import skfuzzy
from skimage.feature import graycomatrix, graycoprops
from skimage.restoration import denoise_nl_means, denoise_tv_chambolle

from benchmarks import bench, peers
from segsweep.core import add_noise, segment
from segsweep.core.arrays import Pixels
from segsweep.core.classic_filters import median, non_local_means, total_variation
from segsweep.core.classify.texture import quantised, texture
from segsweep.core.clustering import first_centres
from segsweep.core.denoising import denoised
from segsweep.core.filters import Steps
from segsweep.core.histogram import Histogram, label
from segsweep.core.masks import hd95
from segsweep.core.metrics import Joint, mean_overlap
from segsweep.core.noises import degrade, make_noise
from segsweep.core.objectives import Otsu
from segsweep.core.simd import canvas
from segsweep.core.ssim import Reference

SIZES = (64, 400, 2048)
NOISES = {"gaussian": "mean", "salt_pepper": "density", "speckle": "variance", "rician": "variance"}


class Contest(NamedTuple):
    step: str
    peer: str
    ours: Callable[[], object]
    theirs: Callable[[], object]


def fuzzy_c_means(pixels: Pixels) -> Contest:
    """From the same first centres, for the same 100 iterations at most."""
    values = pixels.reshape(1, -1).astype(float)
    nearness = 1 / np.maximum((values - first_centres(Histogram.of(pixels), 4, 0)[:, None]) ** 2, 1e-24)
    ours = partial(segment, pixels, "fcm", regions=4)
    labels = ours().labels.ravel()

    def theirs() -> None:
        centres, memberships, *_ = skfuzzy.cmeans(values, 4, 2, 1e-5, 100, init=nearness / nearness.sum(axis=0))
        assert np.mean(labels == centres.ravel().argsort().argsort()[memberships.argmax(axis=0)]) > 0.99

    return Contest("Fuzzy c-means", "scikit-fuzzy", ours, theirs)


def texture_features(patch: Pixels) -> Contest:
    region = np.ones(patch.shape, bool)

    def theirs() -> None:
        pairs = graycomatrix(quantised(patch, region) - 1, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
        for name in ("contrast", "entropy", "ASM", "homogeneity", "variance", "correlation"):
            graycoprops(pairs, name)

    return Contest(
        "17 texture features", "scikit-image, for its six", lambda: texture(quantised(patch, region)), theirs
    )


def overlaps(clean: Pixels, noisy: Pixels) -> Contest:
    """For the nine results that three methods at three region counts give on one noisy image."""
    cuts = [[Otsu().solve(Histogram.of(image), k) for image in (clean, noisy)] for k in (4, 7, 10) * 3]
    maps: Any = [([label(clean, a), label(noisy, b)], len(a) - 1) for a, b in cuts]

    def ours() -> object:
        joint = Joint(clean, noisy)
        return [mean_overlap(joint.overlap(*edges)) for edges in cuts]

    def theirs() -> object:
        return [cv2.calcHist(pair, [0, 1], None, [k, k], [0, k, 0, k]) for pair, k in maps]

    return Contest("Dice and Jaccard of 9 results", "OpenCV", ours, theirs)


def scores(clean: Pixels, noisy: Pixels) -> Iterator[Contest]:
    first, second = canvas(clean.shape), canvas(clean.shape)
    first[:], second[:] = segment(clean).labels, segment(noisy).labels
    for step, ours, theirs in (
        ("SSIM", partial(Reference(first, 3).ssim, second), partial(peers.Reference(first, 4).ssim, second)),
        ("HD95", partial(hd95, *(masks := (first == 3, second == 3)), (1, 1)), partial(peers.hd95, *masks)),
    ):
        assert abs(ours() - theirs()) < 1e-3
        yield Contest(step, "OpenCV", ours, theirs)
    yield overlaps(clean, noisy)


def filters(noisy: Pixels) -> Iterator[Contest]:
    values = noisy.astype(np.float32)
    means = partial(denoise_nl_means, values, patch_size=5, patch_distance=6, h=20)
    yield Contest("`filter: auto`", "scikit-image's non-local means", partial(denoised, noisy), means)
    yield Contest("`filter: nlm`", "scikit-image", partial(non_local_means, noisy, 20.0, 25.0), means)
    yield Contest(
        "`filter: tv`", "scikit-image", partial(total_variation, noisy, 38.0), partial(denoise_tv_chambolle, values, 38)
    )
    yield Contest("`filter: median`", "OpenCV", partial(median, noisy, 3), partial(cv2.medianBlur, noisy, 3))
    blur = partial(cv2.GaussianBlur, noisy, (13, 13), 1.5)
    yield Contest("`filter: gaussian`", "OpenCV", partial(Steps("gaussian").filtered, noisy), blur)


def contests(pixels: Pixels) -> Iterator[Contest]:
    for noise, setting in NOISES.items():
        ours = partial(degrade, pixels, make_noise(noise, {setting: 0.1}), 0)
        yield Contest(f"Noise: {noise}", "OpenCV", ours, partial(peers.noisy, pixels, noise, 0.1))
    yield from scores(pixels, noisy := add_noise(pixels, "gaussian"))
    yield from filters(noisy)
    yield texture_features(pixels)
    if pixels.size < 10**6:  # its peer would take minutes
        yield fuzzy_c_means(pixels)


def rows() -> list[list[object]]:
    found: dict[tuple[str, str], list[object]] = {}
    for size in SIZES:
        for step, peer, ours, theirs in contests(bench.chests(1, size)[0]):
            ours()
            [slower] = bench.race(theirs, rounds=1)
            mine, other = bench.race(ours, theirs, rounds=max(1, min(50, int(1 / slower))))
            found.setdefault((step, peer), []).append(f"{other / mine:.3g}x ({1000 * mine:.3g} ms)")
    return [[*names, *figures] for names, figures in found.items()]


if __name__ == "__main__":
    bench.pin()
    header = ["Step", "Peer", *(f"{size}x{size}" for size in SIZES)]
    bench.show("Single steps on a chest CT, one core: the ratio, and our time", header, rows())
