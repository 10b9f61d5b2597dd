"""The contract that every optimiser keeps. Run it on your own in a pytest file:

from segsweep.core import load_plugin
from segsweep.core.testing import OptimizerContract

load_plugin("hill_climb.py")

class TestHillClimb(OptimizerContract):
    name = "hill_climb"
"""

import math
import pickle
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from segsweep.core.arrays import Doubles, Floats
from segsweep.core.encodings import HistogramTerrain
from segsweep.core.histogram import Histogram
from segsweep.core.method_names import make_method
from segsweep.core.methods import Task
from segsweep.core.objectives import Kapur
from segsweep.core.phantoms import knee_phantom
from segsweep.core.problem import Budget, Problem, Terrain


@dataclass
class Bowl:
    """The squared distance to `centre`, as a Python cost that notes what it is asked."""

    centre: float
    dims: int = 4
    floor: float = 0.0
    asked: list[Floats] = field(default_factory=list)

    def landscape(self, x: Floats, count: int, out: Doubles) -> None:
        self.asked.append(x[:, :count].copy())
        out[:count] = ((x[:, :count] - self.centre) ** 2).sum(axis=0)


def _histogram(seed: int = 0) -> Histogram:
    return Histogram.of(knee_phantom(seed, 96).pixels)


class OptimizerContract:
    """Subclass it as `Test...` and set `name`, with `settings` if the defaults will not do."""

    name: ClassVar[str]
    settings: ClassVar[dict[str, Any]] = {}

    def _search(self, terrain: Terrain, seed: int, *epochs: range, budget: Budget | None = None) -> tuple[Problem, Any]:
        [optimizer] = make_method(self.name, self.settings).solver.optimizers
        problem = Problem(terrain, budget or Budget(epochs[-1].stop))
        state = optimizer.start(problem, seed)
        for epoch in epochs:
            optimizer.evolve(state, problem, epoch)
            state = type(state)(*pickle.loads(pickle.dumps(tuple(state))))  # as between island actors
        return problem, state

    def _kapur(self) -> Terrain:
        return HistogramTerrain(_histogram(), 7, "thresholds", Kapur())

    def test_the_seed_alone_decides_the_result(self) -> None:
        first, again, other = (self._search(self._kapur(), seed, range(20))[1] for seed in (3, 3, 4))
        np.testing.assert_equal(tuple(first), tuple(again))
        assert not np.array_equal(first.best, other.best), "two seeds gave one population"

    def test_pausing_changes_nothing(self) -> None:
        whole, paused = (
            self._search(self._kapur(), 3, *epochs) for epochs in ([range(40)], [range(15), range(15, 40)])
        )
        np.testing.assert_equal(tuple(paused[1]), tuple(whole[1]))
        np.testing.assert_equal(tuple(paused[0].tally), tuple(whole[0].tally))

    def test_the_budget_holds(self) -> None:
        bowl = Bowl(0.3)
        problem, _ = self._search(bowl, 0, range(1000), budget=Budget(evaluations=1234))
        assert sum(batch.shape[1] for batch in bowl.asked) == problem.evaluations == 1234

    def test_bounds_hold_with_the_optimum_on_them(self) -> None:
        for corner in (0.0, 1.0):
            problem, _ = self._search(bowl := Bowl(corner), 0, range(100))
            asked = np.concatenate(bowl.asked, axis=1)
            assert asked.min() >= 0 and asked.max() <= 1, "a candidate left the unit cube"
            assert problem.best_cost < 0.15, "it does not approach an optimum on a bound"

    def test_it_runs_on_islands(self) -> None:
        method = make_method(self.name, {**self.settings, "population": 48, "islands": 3, "evaluations": 2400})
        [fit] = method.fit([Task(_histogram(), 5, 0, traced=True)])
        assert fit.evaluations == 2400 and math.isfinite(fit.fitness)
        assert {mark.island for mark in fit.history} == {0, 1, 2}

    def test_it_beats_random_search(self) -> None:
        tasks = [Task(_histogram(seed), regions, seed) for seed in range(12) for regions in (7, 10)]

        def entropy(name: str, settings: dict[str, Any]) -> float:
            return sum(fit.fitness for fit in make_method(name, {**settings, "evaluations": 5000}).fit(tasks))

        assert entropy(self.name, self.settings) > entropy("random", {})
