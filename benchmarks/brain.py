"""The heavy steps of a tumour study, each beside its fastest peer, on real brain scans."""

import os
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import fft, ndimage
from skimage import segmentation
from sklearn.ensemble import RandomForestClassifier

from benchmarks import bench, peers
from segsweep.core.arrays import Floats
from segsweep.core.brain import gabor
from segsweep.core.brain.cases import CasePreparation, find_cases, normalised
from segsweep.core.brain.pipelines import Working, swarm_of
from segsweep.core.clouds import Cloud
from segsweep.core.images.loading import Image
from segsweep.core.learners import Forest
from segsweep.core.masks import box_of, hd95
from segsweep.core.supervoxels import ITERATIONS, slic
from segsweep.core.trees import bin_edges, binned


class NumpyFitness:
    """float32, in place, with tables for the spatial terms and no work on a weight of 0."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud, self.columns = cloud, np.ascontiguousarray(cloud.points.T)
        self.places = [np.unique(column, return_inverse=True) for column in self.columns[:2]]
        self.total, self.term = np.empty((2, cloud.most, len(cloud.points)), np.float32)

    def __call__(self, centroids: Floats) -> float:
        count, weights = len(centroids), np.array(self.cloud.weights, np.float32)
        total, term = self.total[:count], self.term[:count]
        for axis, (values, where) in enumerate(self.places):
            table = weights[axis] * np.expm1((np.float32(self.cloud.scale) * (values - centroids[:, axis, None])) ** 2)
            np.take(table, where, axis=1, out=term if axis else total, mode="wrap")
        total += term
        for channel in np.flatnonzero(weights[2:]) + 2:
            np.subtract(self.columns[channel], centroids[:, channel, None], out=term)
            np.expm1(np.square(term, out=term), out=term)
            term *= weights[channel]
            total += term
        least = total.min(axis=0)
        mine = np.equal(total, least, out=term)  # quicker than argmin and bincount
        if mine.sum() > len(least):  # a tie
            mine[:] = total.argmin(axis=0) == np.arange(count)[:, None]
        sizes, errors = mine.sum(axis=1), mine @ least
        return float(count**0.5 / len(least) * (errors[sizes > 0] ** 2 / np.sqrt(sizes[sizes > 0])).sum())


def swarm(image: Image) -> list[object]:
    """Our whole search, against numpy's time for its 1,344 evaluations alone."""
    method, most = swarm_of({"min_clusters": 10, "max_clusters": 20, "cluster_step": 2})
    scans, asked = normalised(image.pixels), []

    class Noting(Cloud):
        def cost(self, centroids: Floats) -> float:
            asked.append((centroids.copy(), value := super().cost(centroids)))
            return value

    cloud = method.solver.optimizers[0].cloud(scans, most)[0]
    method.solver.run([method.solver.settle(Noting(**vars(cloud)), 0)])
    plain = NumpyFitness(cloud)
    error = max(abs(plain(centroids) / value - 1) for centroids, value in asked)
    ours, theirs = bench.race(lambda: method.cluster([(scans, 0, False)], most), lambda: [plain(c) for c, _ in asked])
    return [
        f"MDPSO, 64 x 15 on {len(cloud.points):,} pixels (agrees to {error:.1e} at worst)",
        "numpy",
        ours,
        theirs,
        theirs / ours,
    ]


def forest(images: list[Image]) -> list[object]:
    cases = [Working(image, 1) for image in images]
    bank = gabor.bank_of(gabor.select(gabor.merits(cases[1].equalised, cases[1].brain, cases[1].truth), 2), 2)
    chosen = [case.sample(2000, 0, focused=False)[0] for case in cases]
    rows = np.concatenate([case.rows(at, bank, None)[1] for case, at in zip(cases, chosen, strict=True)]).astype(
        np.float32
    )
    labels = np.concatenate([case.truth[at] for case, at in zip(cases, chosen, strict=True)]).astype(np.uint8)
    library = RandomForestClassifier(
        25, criterion="entropy", max_depth=35, min_samples_split=5, min_samples_leaf=2, max_samples=0.8
    )
    ours, theirs = bench.race(
        lambda: Forest().grow(binned(rows, bin_edges(rows)), labels, rows[:, 0], 0, range(25)),
        lambda: library.fit(rows, labels),
        rounds=2,
    )
    return [f"Forest, 25 trees on {len(rows):,} x {rows.shape[1]}", "scikit-learn", ours, theirs, theirs / ours]


def gabor_bank(image: Image) -> list[object]:
    """The peer has the filters' spectra ready."""
    scans, rng = normalised(image.pixels), np.random.default_rng(0)
    bank = gabor.bank_of(np.column_stack([rng.choice(gabor.POOL, 150), np.arange(150) % 4]), 2)
    dot = np.zeros((4, 256, 256), np.float32)
    dot[:, 128, 128] = 1
    gains = [fft.rfft2(fft.ifftshift(kernel)).real.copy() for _, kernel in gabor.responses(dot, bank)]

    def library() -> Iterator[Floats]:
        spectra = fft.rfft2(scans, (256, 256))
        return (fft.irfft2(spectra[at % 4] * gain)[:240, :240] for at, gain in enumerate(gains))

    assert np.allclose(next(library()), next(gabor.responses(scans, bank))[1], atol=1e-4)
    ours, theirs = bench.race(lambda: deque(gabor.responses(scans, bank), 0), lambda: deque(library(), 0), rounds=10)
    return ["150 Gabor filters on 240x240", "SciPy's FFT", ours, theirs, theirs / ours]


def volume_steps(image: Image) -> Iterator[list[object]]:
    assert image.mask is not None
    scans, truth = normalised(image.pixels), image.mask > 0
    brain = scans[(slice(None), *box_of(scans[0] > 0))]
    options = {"max_num_iter": ITERATIONS, "convert2lab": False, "enforce_connectivity": False, "channel_axis": 0}
    ours, theirs = bench.race(
        lambda: slic(brain, 10_000, 0.05), lambda: segmentation.slic(brain, 10_000, 0.05, **options)
    )
    yield [f"SLIC on {brain[0].size:,} voxels", "scikit-image", ours, theirs, theirs / ours]
    found = ndimage.binary_opening(scans[0] > np.median(scans[0][truth]), iterations=2)  # a rough guess
    assert np.isclose(hd95(found, truth, (1, 1, 1)), peers.hd95(found, truth))
    ours, theirs = bench.race(lambda: hd95(found, truth, (1, 1, 1)), lambda: peers.hd95(found, truth), rounds=5)
    yield ["HD95 of two volumes", "SciPy's k-d tree", ours, theirs, theirs / ours]


if __name__ == "__main__":
    if not (data := os.environ.get("SEGSWEEP_DATA")):
        print("\nThe brain benchmarks need SEGSWEEP_DATA.")
        sys.exit()
    bench.pin()
    slices = [
        CasePreparation().load(case).images[0] for case in find_cases(["brain/brats_slices"], Path(data)).sources[:24]
    ]
    volume = CasePreparation(dimensions=3).load(find_cases(["brain/brats_3d"], Path(data)).sources[3]).images[0]
    bench.show(
        "Brain scans, one core",
        ["Step", "Peer", "Our seconds", "Its seconds", "Ratio"],
        [swarm(slices[10]), forest(slices), gabor_bank(slices[10]), *volume_steps(volume)],
    )
