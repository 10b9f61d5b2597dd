"""The two learners of trees: [D]'s random forest, and gradient boosting. Both take binned rows and 0/1 labels."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Le

from segsweep.core.arrays import Array, Doubles, Floats, Pixels, frozen
from segsweep.core.kernel import inline, kernel
from segsweep.core.settings import Count, Share
from segsweep.core.streams import branch, draw
from segsweep.core.trees import BINS, Trees

Portion = Annotated[float, Gt(0), Le(1)]
_TreeCount = Annotated[int, Ge(1), Le(10_000)]


@dataclass(frozen=True)
class Forest:
    """Entropy splits, on the square root of the features unless `features` gives their share.

    Features are cut into 64 quantile bins first, which scikit-learn's forest does not do and is slow for.
    """

    trees: _TreeCount = 500
    depth: Annotated[int, Ge(1), Le(100)] = 35
    split: Annotated[int, Ge(2)] = 5
    leaf: Count = 2
    bootstrap: Portion = 0.8
    features: Portion | None = None
    threshold: Share = 0.5
    batch: ClassVar[int] = 25

    def batches(self) -> list[range]:
        """The trees that are grown together."""
        return [range(start, min(start + self.batch, self.trees)) for start in range(0, self.trees, self.batch)]

    def grow(self, bins: Pixels, labels: Pixels, weights: Floats, seed: int, numbers: range) -> Trees:
        count, width = bins.shape
        tried = max(1, int(self.features * width if self.features else math.sqrt(width)))
        sizes = np.arange(count + 1.0)
        entropies, grown = frozen(sizes * np.log(np.maximum(sizes, 1)).round(12)), []
        for number in numbers:
            rng = np.random.default_rng([seed, number])
            draws = np.bincount(rng.integers(count, size=max(1, int(self.bootstrap * count))), minlength=count)
            [rows] = np.nonzero(draws)
            members = np.column_stack([rows, draws[rows], labels[rows]]).astype(np.uint32)
            nodes = 2 * len(rows)
            tree = Trees(
                *(
                    np.zeros(shape, kind)
                    for shape, kind in ((1, "i4"), (nodes, "i4"), (nodes, "f4"), ((nodes, 2), "i4"), (nodes, "f4"))
                )
            )
            scratch = np.arange(width), np.empty((tried, BINS, 2), np.int32), np.empty((self.depth + 2, 4), np.int64)
            limits = self.depth, self.split, self.leaf
            used = _grow(frozen(bins), members, entropies, limits, int(rng.integers(2**62)), scratch, tree)
            grown.append(Trees(tree.roots, *(array[:used].copy() for array in tree[1:])))
        return Trees.joined(grown)

    def probability(self, trees: Trees, rows: Floats) -> Doubles:
        return trees.sums(rows) / len(trees.roots)


@inline
def _impurity(entropies: Doubles, healthy: int, ill: int) -> float:
    return entropies[healthy + ill] - entropies[healthy] - entropies[ill]  # type: ignore[no-any-return]


@kernel
def _grow(
    bins: Pixels, members: Array, entropies: Doubles, limits: tuple[int, int, int], seed: int, scratch: Any, tree: Trees
) -> int:
    """`members` has each drawn row, how often it was drawn, and its label. Returns the number of nodes."""
    features, counts, stack = scratch
    max_depth, split, leaf = limits
    used, waiting = 1, 1
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, 0, len(members), 0
    while waiting:
        waiting -= 1
        node, start, stop, depth = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2], stack[waiting, 3]
        total = ill = 0
        for at in range(start, stop):
            total, ill = total + members[at, 1], ill + members[at, 1] * members[at, 2]
        tree.children[node, 0], tree.children[node, 1], tree.value[node] = node, node, ill / total
        if depth >= max_depth or total < split or ill in (0, total):
            continue
        for slot in range(len(counts)):
            other = slot + int(draw(branch(seed, node), slot) * (features.size - slot))
            features[slot], features[other] = features[other], features[slot]
            for level in range(BINS):
                counts[slot, level, 0] = counts[slot, level, 1] = 0
        for at in range(start, stop):
            row, times, label = members[at, 0], members[at, 1], members[at, 2]
            for slot in range(len(counts)):
                counts[slot, bins[row, np.uint64(features[slot])], label] += times
        before = _impurity(entropies, total - ill, ill)
        least, feature, cut = before - 1e-9, -1, 0
        for slot in range(len(counts)):
            low_healthy = low_ill = 0
            for level in range(BINS - 1):
                low_healthy, low_ill = low_healthy + counts[slot, level, 0], low_ill + counts[slot, level, 1]
                after = _impurity(entropies, low_healthy, low_ill) + _impurity(
                    entropies, total - ill - low_healthy, ill - low_ill
                )
                if after < least and leaf <= low_healthy + low_ill <= total - leaf:
                    least, feature, cut = after, features[slot], level
        if feature < 0:
            continue
        middle = start
        for at in range(start, stop):
            below = bins[members[at, 0], feature] <= cut
            for field in range(3):
                members[at, field], members[middle, field] = members[middle, field], members[at, field]
            middle += below
        tree.feature[node], tree.threshold[node], tree.value[node] = feature, cut, before - least
        for side in range(2):
            tree.children[node, side] = stack[waiting, 0] = used
            stack[waiting, 1], stack[waiting, 2] = (middle, stop) if side else (start, middle)
            stack[waiting, 3] = depth + 1
            used, waiting = used + 1, waiting + 1
    return used


@dataclass(frozen=True)
class Boosting:
    """scikit-learn's histogram gradient boosting."""

    trees: _TreeCount = 120
    rate: Portion = 0.1
    leaves: Annotated[int, Ge(2), Le(4096)] = 24
    leaf: Count = 60
    features: Portion = 0.2
    threshold: Share = 0.3

    def batches(self) -> list[range]:
        return [range(self.trees)]

    def estimator(self, seed: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(
            max_iter=self.trees,
            learning_rate=self.rate,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=self.leaf,
            max_features=self.features,
            l2_regularization=5,
            early_stopping=False,
            random_state=seed % 2**32,
        )

    def grow(self, bins: Pixels, labels: Pixels, weights: Floats, seed: int, numbers: range) -> Trees:
        fitted = self.estimator(seed).fit(bins, labels, weights / weights.mean())
        grown, share = [], float(fitted._baseline_prediction[0, 0]) / self.trees
        for [predictor] in fitted._predictors:
            nodes = predictor.nodes
            leaves = nodes["is_leaf"].astype(bool)
            children = np.where(leaves, np.arange(len(nodes)), [nodes["left"], nodes["right"]]).T.astype(np.int32)
            threshold = np.where(leaves, 0, np.floor(nodes["num_threshold"])).astype(np.float32)
            value = np.where(leaves, nodes["value"] + share, nodes["gain"]).astype(np.float32)
            grown.append(
                Trees(np.zeros(1, np.int32), nodes["feature_idx"].astype(np.int32), threshold, children, value)
            )
        return Trees.joined(grown)

    def probability(self, trees: Trees, rows: Floats) -> Doubles:
        return np.reciprocal(1 + np.exp(-trees.sums(rows)))  # type: ignore[no-any-return]
