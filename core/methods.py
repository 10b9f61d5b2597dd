"""A method is a name and its settings, resolved into something that cuts histograms."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from segsweep.core.arrays import Array, Doubles, Integers, Pixels
from segsweep.core.clustering import BandedOtsu, FuzzyCMeans, KMeans, lloyd
from segsweep.core.encodings import Encoding, HistogramTerrain
from segsweep.core.errors import InputError, unknown
from segsweep.core.fuzzy import aggregate_labels
from segsweep.core.histogram import Histogram, label
from segsweep.core.islands import Archipelago, Mark, Migration, Placement, local
from segsweep.core.keys import key_of
from segsweep.core.mdpso import MultiSwarm, ordered_labels
from segsweep.core.metrics import identity_edges
from segsweep.core.objectives import Additive, EntropyVariance, Otsu, fitness_of
from segsweep.core.problem import Budget
from segsweep.core.registry import OBJECTIVES, OPTIMIZERS, is_plugin, version_of
from segsweep.core.settings import annotations, build, checked, reject_others, settings_of

_BASELINES: dict[str, Any] = {"otsu_banded": BandedOtsu, "kmeans": KMeans, "fcm": FuzzyCMeans}
_ENCODING_SWITCHES = {"fuzzy": {"aggregate": False}, "centroids": {"refine": True}}
_ISLAND_SETTINGS = ("topology", "interval", "migrants", "mix")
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
        return bool(self.settings.get("aggregate"))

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
        if self.spatial and fit.vertices is not None:
            return aggregate_labels(pixels, fit.vertices)
        return label(pixels, fit.edges)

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


class _Lowest:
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

    def labels(self, pixels: Pixels, fit: Fit) -> Pixels:
        assert fit.labels is not None
        return fit.labels


def gap_between(fitness: float, optimum: float) -> float:
    """How far a fitness is from the optimum, relative to it. Rounding error counts as a hit."""
    shortfall = abs(fitness - optimum)
    return 0.0 if shortfall < 1e-11 * max(optimum, 1) else shortfall / optimum if optimum > 0 else math.nan


def method_classes() -> dict[str, Any]:
    """Every method's name, with the class that documents it."""
    exact = {name: cls for name, cls in OBJECTIVES.items() if issubclass(cls, Additive)}
    return {**exact, **_BASELINES, **OPTIMIZERS, "mdpso": MultiSwarm}


def make_method(name: str, settings: Mapping[str, Any]) -> Method:
    """Check a method's settings and fill in its defaults."""
    classes = method_classes()
    if str(name).lower() not in classes:
        raise unknown("method", name, classes, "name")
    name = name.lower()
    if name in OPTIMIZERS:
        return _make_search(name, settings)
    if name == "mdpso":
        return _make_mdpso(settings)
    reject_others(name, settings, annotations(classes[name]))
    part = build(classes[name], settings)
    if name in _BASELINES:
        return Method(name, settings_of(part), Otsu(), part)
    return Method(name, settings_of(part), part)


def _make_optimizer(cls: Any, chosen: Mapping[str, Any]) -> Any:
    return build(cls, {**(cls.defaults(chosen) if hasattr(cls, "defaults") else {}), **chosen})


def _make_search(name: str, given: Mapping[str, Any]) -> SearchMethod:
    encoding = checked("encoding", given.get("encoding", "thresholds"), Encoding)
    hybrid = encoding == "centroids"
    goal = str(given.get("objective", "entropy_variance" if hybrid else "kapur")).lower()
    objective = build(OBJECTIVES.find(goal, "objective"), given)
    if isinstance(objective, EntropyVariance) and encoding == "thresholds":
        raise InputError("entropy_variance needs centroids. Add `encoding: centroids`.", "objective")
    chosen = {**({"population": 500} if hybrid else {}), **given, "encoding": encoding}
    if chosen.get("evaluations") is None and chosen.get("iterations") is None:
        chosen["iterations"] = 200 if hybrid else 100
    optimizer, budget, migration = (
        _make_optimizer(OPTIMIZERS[name], chosen),
        build(Budget, chosen),
        build(Migration, chosen),
    )
    switches = _ENCODING_SWITCHES.get(encoding, {})
    settings = {
        **settings_of(optimizer),
        **settings_of(objective),
        **settings_of(budget),
        **{switch: checked(switch, given.get(switch, default), bool) for switch, default in switches.items()},
        **settings_of(migration),
        "encoding": encoding,
        "objective": goal,
        "mix": checked("mix", given.get("mix", ""), str).lower().replace(" ", ""),
    }
    for needed, others in _ENCODING_SWITCHES.items():
        for switch in set(others) & set(given) - set(switches):
            raise InputError(f"{switch} needs `encoding: {needed}`.", switch)
    reject_others(name, given, {**settings, "placement": None})
    shared = {"encoding": encoding, "population": optimizer.population}
    partners = [_make_optimizer(OPTIMIZERS.find(part, "mix"), shared) for part in settings["mix"].split("+") if part]
    if migration.islands == 1:
        settings = {key: value for key, value in settings.items() if key not in _ISLAND_SETTINGS}
        partners = []
    archipelago = Archipelago((optimizer, *partners), budget, migration)
    _check_islands(archipelago)
    return SearchMethod(name, settings, objective, archipelago, _placement(given))


def _make_mdpso(given: Mapping[str, Any]) -> CloudMethod:
    swarm, migration = build(MultiSwarm, given), build(Migration, given)
    unbounded = given.get("evaluations") is None and given.get("iterations") is None
    budget = Budget(30 if swarm.authors_code else 15) if unbounded else build(Budget, given)
    settings = {**settings_of(swarm), **settings_of(budget), **settings_of(migration)}
    reject_others("mdpso", given, {**settings, "placement": None})
    if migration.islands == 1:
        settings = {key: value for key, value in settings.items() if key not in _ISLAND_SETTINGS}
    _check_islands(archipelago := Archipelago((swarm,), budget, migration))
    return CloudMethod("mdpso", settings, _Lowest(), archipelago, _placement(given))


def _placement(given: Mapping[str, Any]) -> str:
    return str(checked("placement", given.get("placement", "auto"), Literal["auto", "local", "actors"]))


def _check_islands(archipelago: Archipelago) -> None:
    islands, migrants = archipelago.migration.islands, archipelago.migration.migrants
    population = archipelago.optimizers[0].population
    if islands > 1 and population // islands < max(4, migrants + 1):
        raise InputError(
            f"{islands} islands leave {population // islands} of a population of {population} on each, but an "
            f"island needs at least 4, and more than its {migrants} migrants. Raise population or lower islands.",
            "islands",
        )
    if (archipelago.budget.evaluations or population) < population:
        raise InputError(f"evaluations should be at least the population, {population}.", "evaluations")
