"""The multidimensional swarm of [D], whose particles also move between cluster counts."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Ge, Gt, Le

from segsweep.core.arrays import Array, Doubles, Floats, Integers, Pixels
from segsweep.core.clouds import Cloud, Criterion
from segsweep.core.errors import InputError
from segsweep.core.problem import Problem
from segsweep.core.settings import Regions, Size, Weight
from segsweep.core.supervoxels import supervoxels

_FASTEST_SWITCH = 2
_SEEDING_POINTS = 300


class Flock(NamedTuple):
    """A particle has a position, a velocity and a best for every cluster count."""

    best: Floats  # (counts x (1 + centroid values), n): for each count its best cost, then those centroids
    cost: Doubles  # its best over all counts
    stream: Array
    x: Floats  # (counts, centroid values, n)
    velocity: Floats
    place: Integers  # which count it is at
    drift: Doubles  # its velocity between counts


@dataclass(frozen=True)
class MultiSwarm:
    """MDPSO: clusters in space and intensity, choosing their number between `min_clusters` and `regions`.

    `criterion: paper` nearly always takes the most; `likelihood` charges for each split, and starts from K-means++.
    The weights are those of the first to fourth channel. A volume is clustered through its SLIC `supervoxels`.
    """

    population: Size = 64
    min_clusters: Regions = 2
    cluster_step: Annotated[int, Ge(1), Le(32)] = 1
    criterion: Criterion = "paper"
    c1: Weight = 1.5
    c2: Weight = 2.0
    inertia: Weight = 0.9
    final_inertia: Weight = 0.4
    max_velocity: Annotated[float, Gt(0), Le(1)] = 0.03
    spatial_weight: Weight = 0.3
    spatial_scale: Weight = 4.3
    flair_weight: Weight = 2.0
    t1ce_weight: Weight = 0.0
    t1_weight: Weight = 0.63
    t2_weight: Weight = 1.0
    supervoxels: Annotated[int, Ge(100), Le(1_000_000)] = 5000
    compactness: Annotated[float, Gt(0), Le(100)] = 0.05
    authors_code: bool = False

    def cloud(self, channels: Array, most: int) -> tuple[Cloud, Integers]:
        """The points of (channels, ...) values in [0, 1], and each pixel's point; -1 where all channels are 0."""
        weights = self.flair_weight, self.t1ce_weight, self.t1_weight, self.t2_weight
        if len(channels) > len(weights) or not (
            any(weights[: len(channels)]) or self.spatial_weight * self.spatial_scale
        ):
            raise InputError("mdpso takes one to four channels, and needs a weight above 0.")
        inside, shape = channels.any(axis=0), channels.shape[1:]
        places = np.argwhere(inside) / np.maximum(np.array(shape) - 1, 1)
        points, mass = np.column_stack([places, channels[:, inside].T]), np.ones(len(places))
        owners = np.full(shape, -1)
        owners[inside] = np.arange(len(points))
        if len(shape) == 3 and len(points) > self.supervoxels:
            owners = supervoxels(channels, self.supervoxels, self.compactness)
            mass = np.bincount(members := owners[inside]).astype(float)
            points = np.column_stack([np.bincount(members, column) / mass for column in points.T])
        terms = (self.spatial_weight,) * len(shape) + weights[: len(channels)]
        options = self.spatial_scale, most, self.criterion, self.authors_code
        return Cloud(points.astype(np.float32), mass.astype(np.float32), len(shape), terms, *options), owners

    def counts(self, most: int) -> Integers:
        return np.arange(most, min(self.min_clusters, most) - 1, -self.cluster_step)[::-1]

    def start(self, problem: Problem, seed: int) -> Flock:
        """Uniform coordinates, with intensities drawn from the image. Every count is scored."""
        cloud: Any = problem.terrain
        rng, counts, n = np.random.default_rng(seed), self.counts(cloud.most), self.population
        drawn = cloud.points[
            rng.choice(len(cloud.points), (len(counts), n, cloud.most), p=cloud.mass / cloud.mass.sum(dtype=float))
        ]
        drawn[..., : cloud.axes] = rng.random(drawn[..., : cloud.axes].shape)
        if self.criterion == "likelihood":  # it compares counts fairly only where each is fitted well
            for count, particles in zip(counts, drawn, strict=True):
                for particle in particles:
                    particle[:count] = _rough_means(cloud, count, rng)
        x = np.ascontiguousarray(drawn.reshape(len(counts), n, -1).swapaxes(1, 2))
        costs = np.array([self._score(problem, np.full(n, count), each) for count, each in zip(counts, x, strict=True)])
        best = np.concatenate([costs[:, None], x], axis=1, dtype=np.float32).reshape(-1, n)
        place = rng.integers(len(counts), size=n)
        return Flock(best, costs.min(axis=0), np.array([seed], np.uint64), x, np.zeros_like(x), place, np.zeros(n))

    def evolve(self, state: Flock, problem: Problem, generations: range) -> None:
        cloud: Any = problem.terrain
        counts, everyone = self.counts(cloud.most), np.arange(self.population)
        memory = state.best.reshape(len(counts), -1, self.population)
        costs, best, place = memory[:, 0], memory[:, 1:], state.place
        for generation in generations:
            rng = np.random.default_rng([int(state.stream[0]), generation + 1])
            inertia = self.inertia + (self.final_inertia - self.inertia) * problem.progress(generation)
            x, leaders = state.x[place, :, everyone], costs.argmin(axis=1)
            own, guide = rng.random((2, *x.shape), np.float32)
            pull = self.c1 * own * (best[place, :, everyone] - x) + self.c2 * guide * (
                best[place, :, leaders[place]] - x
            )
            velocity = np.clip(
                inertia * state.velocity[place, :, everyone] + pull, -self.max_velocity, self.max_velocity
            )
            moved = np.clip(x + velocity, 0, 1).T.copy()
            scores = self._score(problem, counts[place], moved)
            state.x[place, :, everyone], state.velocity[place, :, everyone] = moved.T, velocity
            won = np.flatnonzero(scores < costs[place, everyone])
            costs[place[won], won], best[place[won], :, won] = scores[won], moved.T[won]
            np.minimum(state.cost, scores, out=state.cost)
            own, guide = rng.random((2, self.population))
            pull = self.c1 * own * (costs.argmin(axis=0) - place) + self.c2 * guide * (
                costs.min(axis=1).argmin() - place
            )
            state.drift[:] = np.rint(np.clip(inertia * state.drift + pull, -_FASTEST_SWITCH, _FASTEST_SWITCH))
            place[:] = np.clip(place + state.drift, 0, len(counts) - 1)

    def _score(self, problem: Problem, counts: Integers, x: Floats) -> Doubles:
        if self.authors_code:  # a centroid takes the intensities of the point that it stands on
            from scipy.spatial import KDTree

            cloud: Any = problem.terrain
            centroids = x.reshape(cloud.most, -1, x.shape[1]).swapaxes(1, 2)
            under = KDTree(cloud.points[:, : cloud.axes]).query(centroids[..., : cloud.axes])[1]
            centroids[..., cloud.axes :] = cloud.points[under, cloud.axes :]
        return problem(np.vstack([counts, x]))


def _rough_means(cloud: Cloud, count: int, rng: np.random.Generator) -> Floats:
    """K-means++ and one step of Lloyd's on a few points, under the quadratic part of the distance."""
    points = cloud.points[rng.integers(len(cloud.points), size=_SEEDING_POINTS)]
    scaled = points * np.sqrt(cloud.weights) * np.where(np.arange(points.shape[1]) < cloud.axes, cloud.scale, 1)
    distances, odds = np.empty((count, len(points))), np.ones(len(points))
    for at in range(count):
        distances[at] = ((scaled - scaled[np.searchsorted(odds.cumsum(), rng.random() * odds.sum() * 0.999)]) ** 2).sum(
            axis=1
        )
        odds = distances[: at + 1].min(axis=0) + 1e-12
    members = distances == distances.min(axis=0)
    return members @ points / members.sum(axis=1)[:, None]  # type: ignore[no-any-return]


def ordered_labels(cloud: Cloud, owners: Integers, candidate: Floats) -> tuple[Pixels, int]:
    """Labels by rising mean of the first channel, and how many centroids were chosen; some may have no point.

    Background takes the label 0 too."""
    _, labels = np.unique(cloud.labels(cloud.centroids(candidate)), return_inverse=True)
    means = np.bincount(labels, cloud.points[:, cloud.axes] * cloud.mass) / np.bincount(labels, cloud.mass)
    return np.append(means.argsort(kind="stable").argsort()[labels], 0).astype(np.uint8)[owners], int(candidate[0])
