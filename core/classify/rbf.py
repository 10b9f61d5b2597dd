"""[C]'s radial basis function network as a problem for our optimisers, and the binary GA that it is compared with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segsweep.core.arrays import Array, Doubles, Floats
from segsweep.core.optimizers.population import Population
from segsweep.core.problem import Problem
from segsweep.core.settings import Share, Size

_BITS = 16
_RATE, _MOMENTUM = 0.05, 0.9


def outputs(rows: Array, centres: Array, widths: Array, weights: Array, biases: Array) -> Array:
    """(..., rows, classes) for networks along the leading axes."""
    # Rows run along the last axis until the end, because numpy is slow along short ones.
    sums = weights.swapaxes(-1, -2) @ _activations(rows, centres, widths)[0]
    sums += biases[..., None]
    return sums.swapaxes(-1, -2)


def _activations(rows: Array, centres: Array, widths: Array) -> tuple[Array, Array]:
    """(..., units, rows) activations, and their exponents' sizes. One product serves all networks."""
    exponent = ((-2 * centres).reshape(-1, rows.shape[1]) @ rows.T).reshape(*widths.shape, -1)
    exponent += np.einsum("rf,rf->r", rows, rows)
    exponent += (centres**2).sum(axis=-1, keepdims=True)
    exponent *= 0.5 / widths[..., None] ** 2
    return np.exp(-np.minimum(exponent, 50)), exponent


@dataclass(frozen=True, eq=False)
class Network:
    """The mean squared error on one-hot targets. Centres lie in [-3, 3], widths in [0.1, 10], the rest in [-5, 5]."""

    rows: Floats
    targets: Floats
    hidden: int
    floor: float = 0.0

    @property
    def _sizes(self) -> list[int]:
        return [
            self.hidden * self.rows.shape[1],
            self.hidden,
            self.hidden * self.targets.shape[1],
            self.targets.shape[1],
        ]

    @property
    def dims(self) -> int:
        return sum(self._sizes)

    def decode(self, points: Array) -> list[Array]:
        """Centres, widths, weights and biases, from (..., dims) points in the unit cube."""
        centres, widths, weights, biases = np.split(points, np.cumsum(self._sizes)[:-1], axis=-1)
        shape = (*points.shape[:-1], self.hidden, -1)
        return [6 * centres.reshape(shape) - 3, 0.1 + 9.9 * widths, 10 * weights.reshape(shape) - 5, 10 * biases - 5]

    def landscape(self, x: Floats, count: int, out: Doubles) -> None:
        if count:
            errors = outputs(self.rows, *self.decode(np.ascontiguousarray(x[:, :count].T).clip(0, 1))).swapaxes(1, 2)
            errors -= np.ascontiguousarray(self.targets.T)
            out[:count] = np.einsum("ncr,ncr->n", errors, errors) / self.targets.size

    def gradients(self, centres: Array, widths: Array, weights: Array, biases: Array) -> tuple[float, list[Array]]:
        hidden, exponent = (part.T for part in _activations(self.rows, centres, widths))
        errors = hidden @ weights + biases - self.targets
        slope = 2 * errors / errors.size
        back = slope @ weights.T * hidden
        by_centres = (back.T @ self.rows - back.sum(axis=0)[:, None] * centres) / widths[:, None] ** 2
        return float((errors**2).mean()), [
            by_centres,
            2 * (back * exponent).sum(axis=0) / widths,
            hidden.T @ slope,
            slope.sum(axis=0),
        ]

    def descend(self, parameters: list[Array], steps: int) -> tuple[list[Array], list[float]]:
        """Back-propagation with momentum and RMS-scaled steps. Returns the best parameters, and the best errors."""
        best, curve = parameters, list[float]()
        speeds, scales = ([np.zeros_like(part) for part in parameters] for _ in range(2))
        for step in range(steps):
            error, gradients = self.gradients(*parameters)
            best = parameters if error <= min(curve[-1:], default=error) else best
            curve.append(min([error, *curve[-1:]]))
            speeds = [
                _MOMENTUM * speed + (1 - _MOMENTUM) * slope for speed, slope in zip(speeds, gradients, strict=True)
            ]
            scales = [
                scale + (slope**2 - scale) / min(step + 1, 100) for scale, slope in zip(scales, gradients, strict=True)
            ]
            parameters = [
                part - _RATE * speed / (np.sqrt(scale) + 1e-8)
                for part, speed, scale in zip(parameters, speeds, scales, strict=True)
            ]
            parameters[1] = np.maximum(parameters[1], 0.1)
        return best, curve


@dataclass(frozen=True)
class BinaryGenetic:
    """16 bits a gene, roulette on 1 / (1 + cost), one-point crossover, a chance `mutation` a bit, and one elite."""

    population: Size = 50
    crossover: Share = 0.8
    mutation: Share = 0.005

    def start(self, problem: Problem, seed: int) -> Population:
        x = np.random.default_rng(seed).random((problem.dims, self.population), np.float32)
        return Population(x, problem(x), np.array([seed], np.uint64))

    def evolve(self, state: Any, problem: Problem, generations: range) -> None:
        n, top = self.population, 2**_BITS - 1
        for generation in generations:
            rng, odds = np.random.default_rng([int(state.stream[0]), generation + 1]), 1 / (1 + state.cost) + 1e-12
            bits = np.unpackbits(np.ascontiguousarray(np.rint(state.best.T * top), ">u2").view(np.uint8), axis=1)
            mothers, fathers = bits[rng.choice(n, (2, n), p=odds / odds.sum())]
            cuts = np.where(rng.random(n) < self.crossover, rng.integers(bits.shape[1], size=n), bits.shape[1])
            bits = np.where(np.arange(bits.shape[1]) < cuts[:, None], mothers, fathers) ^ (
                rng.random(bits.shape) < self.mutation
            )
            x = (np.packbits(bits, axis=1).view(">u2").T / top).astype(np.float32)
            cost, elite = problem(x), state.cost.argmin()
            x[:, cost.argmax()], cost[cost.argmax()] = state.best[:, elite], state.cost[elite]
            state.best[:], state.cost[:] = x, cost
