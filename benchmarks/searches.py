"""Each optimiser beside pygmo's at equal evaluations: time, and the gap to the exact optimum."""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks import bench, peers
from segsweep.core import add_noise
from segsweep.core.histogram import Histogram
from segsweep.core.method_names import make_method
from segsweep.core.methods import Task, gap_between
from segsweep.core.objectives import Kapur, Otsu
from segsweep.core.registry import OPTIMIZERS

NOISES = ("gaussian", "salt_pepper", "speckle", "rician")
REGIONS = (2, 4, 10, 32)


def histograms(count: int) -> list[Histogram]:
    knees = bench.knees(count)
    noisy = [add_noise(pixels, NOISES[seed % 4], seed=seed) for seed, pixels in enumerate(knees)]
    return [Histogram.of(pixels) for pixels in (*knees, *noisy)]


def ratio(ours: Callable[[int], object], theirs: Callable[[int], object], seeds: int) -> str:
    ours(0)
    mine, peer = bench.race(lambda: [*map(ours, range(seeds))], lambda: [*map(theirs, range(seeds))], rounds=5)
    return f"{peer / mine:.3g}x ({1000 * mine / seeds:.2g} ms)"


def search_ratio(histogram: Histogram, name: str, centroids: bool, regions: int) -> str:
    method = make_method(name, {"encoding": "centroids"} if centroids else {})
    budget = method.settings["population"], method.settings["iterations"]
    return ratio(
        lambda seed: method.fit([Task(histogram, regions, seed)]),
        lambda seed: peers.search(name, regions, seed, *budget, centroids=centroids),
        2 if centroids else 10,
    )


def otsu_ratio(histogram: Histogram, regions: int) -> str:
    """Ours includes its table, which a sweep shares between region counts."""
    counts = histogram.counts.astype(float)

    def ours(_: int) -> object:
        histogram.forget()
        return Otsu().solve(histogram, regions)

    return ratio(ours, lambda _: peers.exact_otsu(counts, regions), 20)


def timings(histogram: Histogram) -> Iterator[list[object]]:
    peers.prepare(histogram.counts.astype(float))
    for name in ("pso", "ga", "abc"):
        yield [f"`{name}`, 50 x 100", "pygmo", *(search_ratio(histogram, name, False, k) for k in REGIONS)]
    yield ["`pso` on centroids, 500 x 200", "pygmo", *(search_ratio(histogram, "pso", True, k) for k in REGIONS)]
    yield ["Exact Otsu", "ckwrap", *(otsu_ratio(histogram, k) for k in REGIONS)]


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
        "One search on a chest CT, one core: the ratio, and our time",
        ["Search", "Peer", *(f"{k} regions" for k in REGIONS)],
        timings(Histogram.of(add_noise(bench.chests(1, 400)[0], "gaussian"))),
    )
    bench.show(
        f"Mean gap to the exact optimum after 5,050 evaluations, on {len(problems)} clean and noisy slices x 5 seeds",
        ["Optimiser", "4 regions", "7 regions", "10 regions", "Mean"],
        gaps(problems),
    )
