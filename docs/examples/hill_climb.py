import numpy as np

from segsweep.core import Population, optimizer


@optimizer("hill_climb")
class HillClimb:
    """Independent climbers that keep a Gaussian step when it lowers their cost."""

    population: int = 50
    step: float = 0.03

    def start(self, problem, seed):
        x = np.random.default_rng(seed).random((problem.dims, self.population), np.float32)
        return Population(best=x, cost=problem(x), stream=np.array([seed], np.uint64))

    def evolve(self, state, problem, generations):
        for generation in generations:
            rng = np.random.default_rng([*state.stream, generation])
            x = np.clip(rng.normal(state.best, self.step), 0, 1)
            cost = problem(x)
            won = cost < state.cost
            state.best[:, won], state.cost[won] = x[:, won], cost[won]
