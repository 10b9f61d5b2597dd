"""A whole `segsweep run` beside the same sweep on the fastest mix of libraries, on the same cores."""

import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import bench, peers
from segsweep.core.arrays import Pixels

RANGES = {
    "gaussian": ("mean", 0.01, 0.2),
    "salt_pepper": ("density", 0.17, 0.33),
    "speckle": ("variance", 0.01, 0.2),
    "rician": ("variance", 0.02, 0.4),
}
LEVELS = [(noise, level) for noise, (_, low, high) in RANGES.items() for level in np.linspace(low, high, 20).tolist()]
NOISE = {noise: {setting: {"from": low, "to": high, "steps": 20}} for noise, (setting, low, high) in RANGES.items()}
REGIONS = [4, 7, 10]
CORES = min(4, os.cpu_count() or 1)


def peer_worker(core: int, images: list[Pixels], methods: list[str]) -> tuple[float, int]:
    bench.pin(core)
    peers.sweep_image(images[0], LEVELS[::20], methods, REGIONS)
    started = time.perf_counter()
    evaluations = sum(peers.sweep_image(pixels, LEVELS, methods, REGIONS) for pixels in images)
    return time.perf_counter() - started, evaluations


def compare(methods: list[str], images: list[Pixels], folder: Path, scans: str) -> list[object]:
    spec = {"images": scans, "regions": REGIONS, "noise": NOISE, "methods": methods}
    results, wall = bench.sweep(spec, folder / "-".join(methods), "--cpus", str(CORES))
    # The libraries get a sample of the images, because they would take minutes on all.
    sample = images[:: len(images) // (3 * CORES)][: 3 * CORES]
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        done = pool.starmap(peer_worker, [(core, sample[core::CORES], methods) for core in range(CORES)], chunksize=1)
    cells = len(sample) * (len(LEVELS) + 1) * len(methods) * len(REGIONS)
    theirs, ours = sum(cells / CORES / seconds for seconds, _ in done), results.status.rate
    evaluations = f"{results.table().evaluations.mean():.0f} / {sum(count for _, count in done) / cells:.0f}"
    return [", ".join(methods), results.status.total, evaluations, ours, theirs, ours / theirs, wall]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        knees = bench.knees(48 * CORES)
        scans = bench.saved(knees, Path(scratch, "scans"))
        bench.sweep(
            {"images": f"{scans}/0.png", "noise": "gaussian", "methods": ["pso", "ga", "abc"]}, Path(scratch, "warm")
        )
        bench.show(
            f"Whole sweep: 400x400, [B]'s 80 noise levels, 4, 7 and 10 regions, 50 x 100, {CORES} "
            f"cores, start-up apart",
            [
                "Methods",
                "Cells",
                "Evaluations a cell, ours / theirs",
                "Our cells/s",
                "pygmo + OpenCV",
                "Ratio",
                "Our seconds with start-up",
            ],
            (compare(methods, knees, Path(scratch), scans) for methods in (["pso", "ga", "abc"], ["pso"])),
        )
