"""The kinds of method: each turns histograms, or images, into fits, and a fit into labels."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from segsweep.core.arrays import Array, Doubles, Integers, Pixels
from segsweep.core.clustering import KMeans, lloyd
from segsweep.core.encodings import HistogramTerrain
from segsweep.core.filters import Steps
from segsweep.core.fuzzy import aggregate_labels
from segsweep.core.histogram import Histogram, label
from segsweep.core.islands import Archipelago, Mark, Placement, local
from segsweep.core.keys import key_of
from segsweep.core.mdpso import ordered_labels
from segsweep.core.metrics import identity_edges
from segsweep.core.objectives import Additive, fitness_of
from segsweep.core.problem import Budget
from segsweep.core.registry import is_plugin, version_of

_ACTOR_EPOCH = 200_000  # evaluations an island must make in one epoch to be worth a call between machines


class Task(NamedTuple):
    histogram: Histogram
    regions: int
    seed: int
    traced: bool = False
    channels: Pixels | None = None  # the image itself, channels first, for a method that needs more than a histogram


class Fit(NamedTuple):
    edges: Integers
    fitness: float
    evaluations: int | None = None
    vertices: Doubles | None = None  # what a fuzzy or centroid search found, in grey levels
    history: Sequence[Mark] = ()
    labels: Pixels | None = None  # from a method that has no thresholds
    clusters: int | None = None  # how many it chose


@dataclass(frozen=True, eq=False)
class Method:
    """A method without search. `solver` is None for an objective's exact optimum."""

    name: str
    settings: dict[str, Any]  # every default resolved
    objective: Any
    solver: Any = None
    steps: Steps = field(default_factory=Steps)

    @cached_property
    def key(self) -> int:
        """Changes whenever the results may."""
        return key_of(self.name, self.settings, [version_of(part) for part in self.parts])

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.objective, self.solver

    @cached_property
    def has_plugin(self) -> bool:
        return any(part is not None and is_plugin(type(part)) for part in self.parts)

    @property
    def spatial(self) -> bool:
        """Whether labels depend on more than each pixel's own level."""
        return bool(self.settings.get("aggregate")) or self.steps.majority > 1

    @property
    def unordered(self) -> bool:
        """Whether the classes of two results are paired by overlap, and not by intensity."""
        return False

    @property
    def evaluations(self) -> int:
        """About how many evaluations a fit makes."""
        return 0

    @property
    def on_actors(self) -> bool:
        return False

    def fit(self, tasks: Sequence[Task], placement: Placement = local) -> list[Fit]:
        fits = []
        for histogram, regions, seed, *_ in tasks:
            if self.solver:
                edges = self.solver.solve(histogram, regions, seed)
            else:
                edges = self.objective.solve(histogram, regions)
            fits.append(Fit(edges, self.objective.score(histogram, edges)))
        return fits

    def optimum(self, histogram: Histogram, regions: int) -> float:
        """The best fitness that exists; NaN where no exact solver is known."""
        return self.objective.optimum(histogram, regions) if isinstance(self.objective, Additive) else math.nan

    def labels(self, pixels: Pixels, fit: Fit) -> Pixels:
        """`pixels` have been through the filter."""
        return labels_of(pixels, fit, bool(self.settings.get("aggregate")), self.steps)

    def rehearsal(self) -> "Method":
        """A method that runs the same kernels in next to no time."""
        return self


@dataclass(frozen=True, eq=False)
class SearchMethod(Method):
    """An optimiser on an encoding. `solver` is its `Archipelago`."""

    placement: str = "auto"

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.objective, *self.solver.optimizers

    @property
    def evaluations(self) -> int:
        return int(self.solver.expected_iterations * self.settings["population"])

    @property
    def on_actors(self) -> bool:
        migration = self.solver.migration
        epoch = self.settings["population"] / migration.islands * migration.interval
        wanted = self.placement == "actors" or (self.placement == "auto" and epoch >= _ACTOR_EPOCH)
        return wanted and migration.islands > 1

    def fit(self, tasks: Sequence[Task], placement: Placement = local) -> list[Fit]:
        encoding = self.settings["encoding"]
        terrains = [HistogramTerrain(task.histogram, task.regions, encoding, self.objective) for task in tasks]
        searches = [self.solver.settle(t, task.seed, task.traced) for t, task in zip(terrains, tasks, strict=True)]
        self.solver.run(searches, placement)
        fits = []
        for terrain, search in zip(terrains, searches, strict=True):
            winner = search.winner
            edges, levels = terrain.decode(winner.best)
            if self.settings.get("refine"):
                edges = lloyd(terrain.histogram, levels, KMeans.iterations)
            fitness = fitness_of(self.objective, winner.best_cost)
            fits.append(Fit(edges, fitness, search.spent, None if encoding == "thresholds" else levels, search.history))
        return fits

    def rehearsal(self) -> Method:
        migration = dataclasses.replace(self.solver.migration, interval=1)
        return dataclasses.replace(self, solver=Archipelago(self.solver.optimizers, Budget(2), migration))


class Lowest:
    """The objective of a search whose cost is its fitness."""

    maximise = False


@dataclass(frozen=True, eq=False)
class CloudMethod(SearchMethod):
    """MDPSO. `regions` is the most clusters that it may choose."""

    spatial = unordered = True

    @property
    def parts(self) -> tuple[Any, ...]:
        return tuple(self.solver.optimizers)

    def cluster(self, images: Sequence[tuple[Array, int, bool]], most: int, placement: Placement = local) -> list[Fit]:
        """Each image is (channels, ...) values in [0, 1], with its seed and whether to trace its search."""
        clouds = [self.solver.optimizers[0].cloud(channels, most) for channels, _, _ in images]
        searches = [self.solver.settle(cloud, *image[1:]) for (cloud, _), image in zip(clouds, images, strict=True)]
        self.solver.run(searches, placement)
        fits = []
        for (cloud, owners), search in zip(clouds, searches, strict=True):
            best, cost = search.winner.best, search.winner.best_cost
            vertices, labelled = (
                best[: 1 + cloud.centroids(best).size].astype(float),
                ordered_labels(cloud, owners, best),
            )
            fits.append(Fit(identity_edges(most), cost, search.spent, vertices, search.history, *labelled))
        return fits

    def fit(self, tasks: Sequence[Task], placement: Placement = local) -> list[Fit]:
        images = [(np.asarray(task.channels) / np.float32(255), task.seed, task.traced) for task in tasks]
        return self.cluster(images, tasks[0].regions, placement)


@dataclass(frozen=True, eq=False)
class ConstantMethod(Method):
    spatial = True

    def fit(self, tasks: Sequence[Task], placement: Placement = local) -> list[Fit]:
        fits = []
        for task in tasks:
            shape = np.asarray(task.channels).shape[1:]
            stripes = (np.arange(shape[-1]) * task.regions // shape[-1]).astype(np.uint8)
            fits.append(Fit(identity_edges(task.regions), math.nan, labels=np.broadcast_to(stripes, shape).copy()))
        return fits


def labels_of(pixels: Pixels, fit: Fit, aggregate: bool, steps: Steps) -> Pixels:
    if fit.labels is not None:
        return steps.voted(fit.labels)
    return steps.voted(aggregate_labels(pixels, np.asarray(fit.vertices)) if aggregate else label(pixels, fit.edges))


def gap_between(fitness: float, optimum: float) -> float:
    """How far a fitness is from the optimum, relative to it. Rounding error counts as a hit."""
    shortfall = abs(fitness - optimum)
    return 0.0 if shortfall < 1e-11 * max(optimum, 1) else shortfall / optimum if optimum > 0 else math.nan
