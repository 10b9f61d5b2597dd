"""The other heavy steps, each beside its fastest peer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import skfuzzy
from skimage.feature import graycomatrix, graycoprops
from skimage.restoration import denoise_nl_means

from benchmarks import bench, peers
from segsweep.core import add_noise, segment
from segsweep.core.arrays import Pixels
from segsweep.core.classify.texture import quantised, texture
from segsweep.core.clustering import first_centres
from segsweep.core.denoising import denoised
from segsweep.core.histogram import Histogram
from segsweep.core.noises import degrade, make_noise
from segsweep.core.ssim import Reference, canvas


def row(
    step: str, peer: str, ours: Callable[[], object], theirs: Callable[[], object], rounds: int = 30
) -> list[object]:
    mine, other = bench.race(ours, theirs, rounds=rounds)
    return [step, peer, 1000 * mine, 1000 * other, other / mine]


def fuzzy_c_means(pixels: Pixels) -> list[object]:
    """From the same first centres, for the same 100 iterations at most."""
    values = pixels.reshape(1, -1).astype(float)
    nearness = 1 / np.maximum((values - first_centres(Histogram.of(pixels), 4, 0)[:, None]) ** 2, 1e-24)
    found: dict[str, Any] = {}

    def theirs() -> None:
        centres, memberships, *_ = skfuzzy.cmeans(values, 4, 2, 1e-5, 100, init=nearness / nearness.sum(axis=0))
        found["labels"] = centres.ravel().argsort().argsort()[memberships.argmax(axis=0)]

    ours = partial(segment, pixels, "fcm", regions=4)
    ours()
    result = row("", "scikit-fuzzy", ours, theirs, rounds=3)
    same = np.mean(ours().labels.ravel() == found["labels"])
    return [f"Fuzzy c-means, pixels to labels ({same:.1%} equal)", *result[1:]]


def texture_features(patch: Pixels) -> list[object]:
    region = np.ones(patch.shape, bool)

    def theirs() -> None:
        pairs = graycomatrix(quantised(patch, region) - 1, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
        for name in ("contrast", "entropy", "ASM", "homogeneity", "variance", "correlation"):
            graycoprops(pairs, name)

    return row(
        "All 17 texture features of 64x64",
        "scikit-image, its six alone",
        lambda: texture(quantised(patch, region)),
        theirs,
    )


def rows(pixels: Pixels) -> Iterator[list[object]]:
    for noise, setting in (
        ("gaussian", "mean"),
        ("salt_pepper", "density"),
        ("speckle", "variance"),
        ("rician", "variance"),
    ):
        model = make_noise(noise, {setting: 0.1})
        yield row(
            f"Noise: {noise}", "OpenCV", partial(degrade, pixels, model, 0), partial(peers.noisy, pixels, noise, 0.1)
        )
    first, second = canvas(pixels.shape), canvas(pixels.shape)
    first[:], second[:] = segment(pixels).labels, segment(peers.noisy(pixels, "gaussian", 0)).labels
    ours, theirs = partial(Reference(first, 3).ssim, second), partial(peers.Reference(first, 4).ssim, second)
    assert abs(ours() - theirs()) < 1e-3
    yield row("SSIM", "OpenCV", ours, theirs)
    yield fuzzy_c_means(pixels)
    for noise in ("rician", "salt_pepper"):
        image = add_noise(pixels, noise)
        small = partial(denoise_nl_means, image.astype(np.float32), patch_size=5, patch_distance=6, h=10)
        yield row(
            f"`filter: auto` on {noise}",
            "scikit-image's fast non-local means, 5x5 in 13x13",
            partial(denoised, image),
            small,
            5,
        )
    yield texture_features(np.ascontiguousarray(pixels[168:232, 168:232]))


if __name__ == "__main__":
    bench.pin()
    bench.show(
        "Single steps on 400x400, one core", ["Step", "Peer", "Our ms", "Its ms", "Ratio"], rows(bench.knees(1)[0])
    )
