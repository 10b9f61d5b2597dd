"""The classifiers on features. `fit` returns plain arrays, and `probabilities` needs nothing else."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from annotated_types import Ge, Gt, Le
from scipy.special import expit, softmax

from segsweep.core.arrays import Array, Arrays, Doubles, Integers
from segsweep.core.classify import rbf
from segsweep.core.classify.texture import GLCM, PAPER, TEXTURE
from segsweep.core.islands import Archipelago, Migration
from segsweep.core.keys import key_of
from segsweep.core.learners import Forest
from segsweep.core.optimizers.real_genetic import RealGenetic
from segsweep.core.problem import Budget
from segsweep.core.settings import Count, Size
from segsweep.core.trees import Trees, bin_edges, binned

Units: TypeAlias = Annotated[int, Ge(1), Le(10_000)]
Features: TypeAlias = Literal["selected", "all", "paper", "texture", "glcm"]
_WIDTHS = {"glcm": len(GLCM), "paper": len(PAPER), "texture": len(TEXTURE), "all": None, "selected": None}
_FARTHEST = 5  # deviations; run-length features have long tails


def _selected(rows: Doubles, targets: Doubles) -> Integers:
    """Columns are added to a least-squares fit for as long as that lowers the Bayesian information criterion."""
    rest = np.clip((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-12), -_FARTHEST, _FARTHEST)
    rest, errors, chosen = rest - rest.mean(axis=0), targets - targets.mean(axis=0), list[int]()
    while True:
        gains = ((rest.T @ errors) ** 2).sum(axis=1) / ((rest**2).sum(axis=0) + 1e-3 * len(rows))
        best = int(gains.argmax())
        if chosen and (best in chosen or gains[best] <= (errors**2).sum() * (1 - len(rows) ** (-1 / len(rows)))):
            return np.array(chosen)
        chosen.append(best)
        unit = rest[:, best] / (np.linalg.norm(rest[:, best]) or 1)
        rest, errors = rest - np.outer(unit, unit @ rest), errors - np.outer(unit, unit @ errors)


@dataclass(frozen=True)
class OnFeatures:
    """`features` is six of co-occurrence, [C]'s twelve, all 17 of texture, or `all` with shape and
    surroundings. `selected` is those of all that forward selection keeps on the training rows.
    """

    features: Features = "selected"

    def learn(self, rows: Doubles, targets: Doubles, seed: int) -> Arrays:
        """From standardised rows and one-hot targets. `curve` may hold the training error over time."""
        raise NotImplementedError

    def outputs(self, model: Arrays, rows: Doubles) -> Array:
        raise NotImplementedError

    def _standardised(self, model: Arrays, rows: Doubles) -> Doubles:
        return np.clip((rows[:, model["columns"]] - model["mean"]) / model["scale"], -_FARTHEST, _FARTHEST)

    def fit(self, rows: Doubles, labels: Integers, classes: int, seed: int) -> Arrays:
        """The scaling, and the slope that turns outputs into probabilities, come from these rows alone."""
        columns = np.arange(rows.shape[1])[: _WIDTHS[self.features]]
        columns = _selected(rows, np.eye(classes)[labels]) if self.features == "selected" else columns
        used = rows[:, columns]
        model = {
            "columns": columns,
            "mean": used.mean(axis=0),
            "scale": np.where(used.std(axis=0) > 1e-12, used.std(axis=0), 1),
        }
        with warnings.catch_warnings(action="ignore"):  # that a solver has used up its iterations
            model |= self.learn(standard := self._standardised(model, rows), np.eye(classes)[labels], seed)
        outputs, smoothed = self.outputs(model, standard), np.eye(classes)[labels] * 0.98 + 0.02 / classes
        slopes = np.geomspace(0.1, 30, 60)
        losses = [-(smoothed * np.log(softmax(slope * outputs, axis=1) + 1e-12)).sum() for slope in slopes]
        return model | {"slope": slopes[np.argmin(losses)]}

    def probabilities(self, model: Arrays, rows: Doubles) -> Doubles:
        return softmax(model["slope"] * self.outputs(model, self._standardised(model, rows)), axis=1)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class RcgaNetwork(OnFeatures):
    """[C]'s RBF network, trained by `rcga`, then by `gradient_steps` of back-propagation.

    One search is at the mercy of its seed, so the outputs of several `networks` are averaged. [C] has one.
    """

    features: Features = "all"
    hidden: Units = 3
    networks: Annotated[int, Ge(1), Le(100)] = 5
    population: Size = 50
    iterations: Count = 200
    islands: Annotated[int, Ge(1), Le(64)] = 1
    gradient_steps: Annotated[int, Ge(0), Le(1_000_000)] = 100

    def optimizer(self) -> Any:
        return RealGenetic(population=max(self.population, 4 * self.islands))

    def learn(self, rows: Doubles, targets: Doubles, seed: int) -> Arrays:
        network = rbf.Network(rows.astype(np.float32), targets.astype(np.float32), self.hidden)
        trained = [self._train(network, key_of(seed, number)) for number in range(self.networks)]
        *parameters, curves = map(np.array, zip(*trained, strict=True))
        return dict(zip(("centres", "widths", "weights", "biases"), parameters, strict=True), curve=curves.mean(axis=0))

    def _train(self, network: rbf.Network, seed: int) -> list[Array]:
        archipelago = Archipelago((self.optimizer(),), Budget(self.iterations), Migration(self.islands))
        archipelago.run([search := archipelago.settle(network, seed, traced=True)])
        best: dict[int, float] = {}
        for mark in search.history:
            best[mark.iteration] = min(mark.cost, best.get(mark.iteration, mark.cost))
        parameters, errors = network.descend(
            network.decode(search.winner.best.clip(0, 1).astype(float)), self.gradient_steps
        )
        return [*parameters, np.array([*best.items(), *enumerate(errors, self.iterations + 1)])]

    def outputs(self, model: Arrays, rows: Doubles) -> Array:
        return rbf.outputs(rows, model["centres"], model["widths"], model["weights"], model["biases"]).mean(axis=0)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class GaNetwork(RcgaNetwork):
    """The same network, trained by a binary GA."""

    def optimizer(self) -> Any:
        return rbf.BinaryGenetic(max(self.population, 4 * self.islands))


@dataclass(frozen=True)
class LinearSvm(OnFeatures):
    """A linear support vector machine, each class against the rest."""

    c: Annotated[float, Gt(0)] = 0.1

    def learn(self, rows: Doubles, targets: Doubles, seed: int) -> Arrays:
        from sklearn.svm import LinearSVC

        machines = [LinearSVC(C=self.c, random_state=seed % 2**32).fit(rows, column) for column in targets.T]
        return {
            "weights": np.vstack([m.coef_ for m in machines]).T,
            "biases": np.hstack([m.intercept_ for m in machines]),
        }

    def outputs(self, model: Arrays, rows: Doubles) -> Array:
        return rows @ model["weights"] + model["biases"]


@dataclass(frozen=True)
class BackPropagation(OnFeatures):
    """One hidden layer of tanh units, trained on the squared error by back-propagation with momentum."""

    hidden: Units = 16
    iterations: Count = 200

    def learn(self, rows: Doubles, targets: Doubles, seed: int) -> Arrays:
        from sklearn.neural_network import MLPRegressor

        options = {
            "solver": "sgd",
            "learning_rate_init": 0.02,
            "alpha": 0.3,
            "max_iter": self.iterations,
            "random_state": seed % 2**32,
        }
        network = MLPRegressor(
            hidden_layer_sizes=[self.hidden], activation="tanh", n_iter_no_change=self.iterations, **options
        )
        network.fit(rows, targets)
        layers = zip(("inner", "weights", "offsets", "biases"), (*network.coefs_, *network.intercepts_), strict=True)
        return dict(layers, curve=np.array(list(enumerate(2 * np.array(network.loss_curve_), 1))))

    def outputs(self, model: Arrays, rows: Doubles) -> Array:
        return np.tanh(rows @ model["inner"] + model["offsets"]) @ model["weights"] + model["biases"]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class ExtremeLearning(OnFeatures):
    """An extreme learning machine: random sigmoid units, and a ridge regression on them."""

    hidden: Units = 500
    ridge: Annotated[float, Gt(0)] = 10.0

    def learn(self, rows: Doubles, targets: Doubles, seed: int) -> Arrays:
        rng = np.random.default_rng(seed)
        inner, offsets = (
            rng.normal(0, 2 / rows.shape[1] ** 0.5, (rows.shape[1], self.hidden)),
            rng.normal(size=self.hidden),
        )
        hidden = expit(rows @ inner + offsets)
        weights = np.linalg.solve(hidden.T @ hidden + self.ridge * np.eye(self.hidden), hidden.T @ targets)
        return {"inner": inner, "offsets": offsets, "weights": weights}

    def outputs(self, model: Arrays, rows: Doubles) -> Array:
        return expit(rows @ model["inner"] + model["offsets"]) @ model["weights"]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class RandomForest(OnFeatures):
    """A random forest for each class against the rest. It is our addition."""

    features: Features = "all"
    trees: Units = 300
    leaf: Count = 3

    def learn(self, rows: Doubles, targets: Doubles, seed: int) -> Arrays:
        forest, edges = Forest(self.trees, leaf=self.leaf, bootstrap=1), bin_edges(rows)
        bins, ones = binned(rows, edges), np.ones(len(rows), np.float32)
        grown = [
            forest.grow(bins, column.astype(np.uint8), ones, seed + at, range(self.trees))
            for at, column in enumerate(targets.T)
        ]
        return Trees.joined(grown).unbinned(edges)._asdict()

    def outputs(self, model: Arrays, rows: Doubles) -> Array:
        trees = Trees(*(model[field] for field in Trees._fields))
        votes = [
            trees._replace(roots=roots).sums(rows.astype(np.float32)) for roots in trees.roots.reshape(-1, self.trees)
        ]
        return np.column_stack(votes) / self.trees
