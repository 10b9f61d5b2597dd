"""A whole `segsweep run` beside the same sweep on the fastest mix of libraries, on the same cores."""

import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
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


def peer_worker(core: int, images: list[Pixels], methods: list[str], regions: list[int]) -> tuple[float, int]:
    bench.pin(core)
    peers.sweep_image(images[0], LEVELS[::20], methods, regions)
    started = time.perf_counter()
    evaluations = sum(peers.sweep_image(pixels, LEVELS, methods, regions) for pixels in images)
    return time.perf_counter() - started, evaluations


def peer_rate(images: list[Pixels], methods: list[str], regions: list[int]) -> tuple[float, float]:
    """The libraries' cells a second on all cores, and their evaluations a cell."""
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        shares = [(core, images[core::CORES], methods, regions) for core in range(CORES)]
        done = pool.starmap(peer_worker, shares, chunksize=1)
    cells = len(images) * (len(LEVELS) + 1) * len(methods) * len(regions)
    return sum(cells / CORES / seconds for seconds, _ in done), sum(count for _, count in done) / cells


def compare(name: str, images: list[Pixels], methods: list[str], regions: list[int], rounds: int) -> list[object]:
    """Medians over rounds in which the two take turns. The libraries get a sample, as all would take minutes."""
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        scans = bench.saved(images, Path(scratch, "scans"))
        spec = {"images": scans, "regions": regions, "noise": NOISE, "methods": methods}
        for turn in range(rounds):
            results, wall = bench.sweep(spec, Path(scratch, f"out{turn}"), "--cpus", str(CORES))
            sample = images[turn :: max(1, len(images) // (2 * CORES))][
                : 2 * CORES if images[0].size < 10**6 else CORES
            ]
            found.append((results.status.rate, *peer_rate(sample, methods, regions), wall))
        total, evaluations = results.status.total, results.table().evaluations.mean()
    (ours, theirs, spent, wall), ratios = np.median(found, axis=0), [mine / peer for mine, peer, *_ in found]
    ratio = f"{np.median(ratios):.1f}x" + f" ({min(ratios):.1f}-{max(ratios):.1f})" * (rounds > 1)
    rest = f"{evaluations:.0f} / {spent:.0f}", ours, theirs, ratio, f"{total / wall / theirs:.1f}x"
    return [name, ", ".join(methods), ", ".join(map(str, regions)), total, *rest]


def rows() -> Iterator[list[object]]:
    three, knees = ["pso", "ga", "abc"], bench.knees(48 * CORES)
    yield compare("Knees, 400x400", knees, three, REGIONS, 5)
    yield compare("Knees, 400x400", knees, ["pso"], REGIONS, 1)
    yield compare("Chests, 400x400", bench.chests(24 * CORES, 400), three, [2, 16, 32], 1)
    yield compare("Chests, 64x64", bench.chests(48 * CORES, 64), three, REGIONS, 1)
    yield compare("Chests, 2048x2048", bench.chests(4 * CORES, 2048), three, REGIONS, 1)


if __name__ == "__main__":
    subprocess.run([bench.SEGSWEEP, "compile"], check=True, stdout=subprocess.DEVNULL)
    header = ["Images", "Methods", "Regions", "Cells", "Evaluations, ours / theirs", "Our cells/s", "pygmo + OpenCV"]
    title = f"Whole sweeps: [B]'s 80 noise levels, 50 x 100, {CORES} cores"
    bench.show(title, [*header, "Ratio", "With our start-up and summary"], rows())
