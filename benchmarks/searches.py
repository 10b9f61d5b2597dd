"""Each optimiser beside pygmo's at equal evaluations: time, and the gap to the exact optimum."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import bench, peers
from segsweep.core import add_noise
from segsweep.core.histogram import Histogram
from segsweep.core.method_names import make_method
from segsweep.core.methods import Task, gap_between
from segsweep.core.objectives import Kapur
from segsweep.core.registry import OPTIMIZERS

NOISES = ("gaussian", "salt_pepper", "speckle", "rician")


def histograms(count: int) -> list[Histogram]:
    knees = bench.knees(count)
    noisy = [add_noise(pixels, NOISES[seed % 4], seed=seed) for seed, pixels in enumerate(knees)]
    return [Histogram.of(pixels) for pixels in (*knees, *noisy)]


def timings(histogram: Histogram) -> Iterator[list[object]]:
    peers.prepare(histogram.counts.astype(float))
    cases: list[tuple[str, int, dict[str, Any]]] = [(name, k, {}) for name in ("pso", "ga", "abc") for k in (4, 7, 10)]
    for name, regions, settings in [*cases, *(("pso", k, {"encoding": "centroids"}) for k in (5, 12))]:
        method, seeds = make_method(name, settings), range(3 if settings else 20)
        budget = method.settings["population"], method.settings["iterations"]

        def ours(method: Any = method, regions: int = regions, seeds: range = seeds) -> None:
            for seed in seeds:
                method.fit([Task(histogram, regions, seed)])

        def theirs(case: Any = (name, regions, seeds, budget, bool(settings))) -> None:
            for seed in case[2]:
                peers.search(case[0], case[1], seed, *case[3], centroids=case[4])

        mine, peer = (1000 * seconds / len(seeds) for seconds in bench.race(ours, theirs, rounds=5))
        yield [f"{name} {'on centroids ' * bool(settings)}{budget[0]} x {budget[1]}", regions, mine, peer, peer / mine]


def gaps(problems: list[Histogram], seeds: int = 5) -> Iterator[list[object]]:
    for name in [*OPTIMIZERS, "pygmo's pso"]:
        means = []
        for regions in (4, 7, 10):
            found = []
            for number, histogram in enumerate(problems):
                if name not in OPTIMIZERS:
                    peers.prepare(histogram.counts.astype(float))
                for seed in range(number * seeds, (number + 1) * seeds):
                    if name in OPTIMIZERS:
                        fitness = (
                            make_method(name, {"evaluations": 5050}).fit([Task(histogram, regions, seed)])[0].fitness
                        )
                    else:
                        fitness = -peers.search("pso", regions, seed).champion_f[0]
                    found.append(gap_between(fitness, Kapur().optimum(histogram, regions)))
            means.append(float(np.mean(found)))
        yield [name, *means, float(np.mean(means))]


if __name__ == "__main__":
    bench.pin()
    problems = histograms(40)
    bench.show(
        "One search on Kapur's entropy, one core",
        ["Search", "Regions", "Our ms", "pygmo ms", "Ratio"],
        timings(problems[7]),
    )
    bench.show(
        f"Mean gap to the exact optimum after 5,050 evaluations, on {len(problems)} clean and noisy slices x 5 seeds",
        ["Optimiser", "4 regions", "7 regions", "10 regions", "Mean"],
        gaps(problems),
    )
