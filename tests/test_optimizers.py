import numpy as np
import pytest
from support import ROOT

from segsweep.core import load_plugin, segment
from segsweep.core.encodings import HistogramTerrain
from segsweep.core.histogram import Histogram
from segsweep.core.islands import Migration, _migrate
from segsweep.core.method_names import make_method
from segsweep.core.objectives import Kapur
from segsweep.core.optimizers.fuzzy_swarm import FuzzySwarm, adjust, controller
from segsweep.core.optimizers.population import Population
from segsweep.core.phantoms import knee_phantom
from segsweep.core.problem import Budget, Problem
from segsweep.core.registry import OPTIMIZERS
from segsweep.core.testing import Bowl, OptimizerContract

KNEE = knee_phantom(0, 96).pixels
BUILT_IN = list(OPTIMIZERS)
CASES = [(name, {}) for name in (*BUILT_IN, "hill_climb")] + [
    ("ga", {"operators": "shares"}),
    ("pso", {"neighbourhood": 0.1}),
]


class TestEveryOptimizer(OptimizerContract):
    @pytest.fixture(autouse=True, params=CASES, ids=str)
    def each(self, request):
        load_plugin(ROOT / "docs/examples/hill_climb.py")
        self.name, self.settings = request.param

    def test_it_beats_random_search(self):
        if self.name != "random":
            super().test_it_beats_random_search()
            return
        with pytest.raises(AssertionError):  # so the check can fail
            super().test_it_beats_random_search()


@pytest.mark.parametrize("name", BUILT_IN)
def test_compiled_and_python_loops_agree_to_the_bit(name):
    compiled = HistogramTerrain(Histogram.of(KNEE), 6, "thresholds", Kapur())
    judge = Problem(compiled, Budget(1))

    class Interpreted(Bowl):
        def landscape(self, x, count, out):
            x[:, :count] = np.sort(x[:, :count].clip(0, 1), axis=0)
            out[:count] = judge(x[:, :count])

    tallies = []
    for terrain in (compiled, Interpreted(0, 5, compiled.floor)):
        optimizer, problem = OPTIMIZERS[name](), Problem(terrain, Budget(30))
        optimizer.evolve(optimizer.start(problem, 1), problem, range(30))
        tallies.append(tuple(problem.tally))
    np.testing.assert_equal(*tallies)


def test_searches_leave_global_random_state_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    segment(KNEE, "pso", islands=2)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(("error", "settled"), [(0, 0.4), (0.2, 0.6), (1, 0.9)])
def test_the_fuzzy_controller_settles_where_its_rules_say(error, settled):
    rules, inertia = controller(FuzzySwarm()), 0.9
    for _ in range(500):
        inertia = adjust(rules, float(error), inertia)
    assert inertia == pytest.approx(settled, abs=0.02)


def test_topologies():
    senders = {name: Migration(4, name).senders(0, 10) for name in ("ring", "full", "star", "random")}
    assert senders["ring"] == [[3], [0], [1], [2]]
    assert senders["star"] == [[1, 2, 3], [0], [0], [0]]
    assert senders["full"][2] == [0, 1, 3]
    assert sorted(senders["random"]) == [[0], [1], [2], [3]]
    assert len({str(Migration(4, "random").senders(0, generation)) for generation in range(20)}) > 1


def test_the_best_migrants_replace_the_worst():
    costs = [np.array([5.0, 1, 9, 3]), np.array([8.0, 7, 2, 6])]
    states = [Population(cost[None].astype(np.float32), cost, None) for cost in costs]
    _migrate(states, [[1], [0]], 2)
    assert [state.cost.tolist() for state in states] == [[6, 1, 2, 3], [1, 3, 2, 6]]
    assert [state.best[0].tolist() for state in states] == [[6, 1, 2, 3], [1, 3, 2, 6]]


def test_islands_share_one_budget_and_may_differ():
    method = make_method("pso", {"islands": 3, "mix": "ga+abc", "evaluations": 1000})
    assert [type(optimizer) for optimizer, _ in method.solver.shares] == [OPTIMIZERS[n] for n in ("pso", "ga", "abc")]
    assert sum(optimizer.population for optimizer, _ in method.solver.shares) == 50
    assert segment(KNEE, "pso", islands=3, mix="ga+abc", evaluations=1000).evaluations == 1000
