"""Ensembles of decision trees as plain arrays, which predict quickly and are saved without pickle."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segsweep.core.arrays import Array, Doubles, Floats, Pixels, frozen
from segsweep.core.kernel import kernel

BINS = 64
_TOGETHER, _CHUNK = 16, 1024


class Trees(NamedTuple):
    """A row goes to a node's second child if its feature is above the threshold. A leaf is its own child."""

    roots: Array
    feature: Array
    threshold: Floats
    children: Array  # (nodes, 2)
    value: Floats  # a leaf's output; a split's gain

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        starts = np.cumsum([0, *(len(part.value) for part in parts)], dtype=np.int32)
        shifted = (
            part._replace(roots=part.roots + at, children=part.children + at)
            for part, at in zip(parts, starts, strict=False)
        )
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))

    @property
    def splits(self) -> Array:
        return self.children[:, 0] != np.arange(len(self.children))  # type: ignore[no-any-return]

    def unbinned(self, edges: Floats) -> "Trees":
        """For raw features, from trees that were grown on `binned` ones."""
        return self._replace(threshold=edges[self.feature, self.threshold.astype(int)])

    def importances(self, features: int) -> Doubles:
        gains = np.bincount(self.feature[self.splits], self.value[self.splits], features)
        return gains / (gains.sum() or 1)

    def sums(self, rows: Floats) -> Doubles:
        """The sum over all trees of each row's leaf."""
        kinds: Any = (np.int32, np.int32, np.float32, np.int32, np.float32)
        trees = Trees(*(frozen(np.asarray(array, kind)) for array, kind in zip(self, kinds, strict=True)))
        # The kernel checks no bounds, and a file may hold anything.
        nodes, own = len(trees.value), np.arange(len(trees.value))[:, None]
        sound = trees.children.shape == (nodes, 2) and trees.feature.shape == trees.threshold.shape == (nodes,)
        ranges = (trees.children, own, nodes), (trees.roots, 0, nodes), (trees.feature, 0, rows.shape[1])
        if not (sound and all(((array >= low) & (array < high)).all() for array, low, high in ranges)):
            raise ValueError("the trees are damaged")
        _walk(
            trees,
            frozen(rows.astype(np.float32, copy=False)),
            np.empty(_TOGETHER, np.uint32),
            sums := np.zeros(len(rows)),
        )
        return sums


def bin_edges(rows: Array) -> Floats:
    """(features, BINS - 1) quantiles."""
    ordered = np.sort(rows.T.astype(np.float32), axis=1)
    return ordered[:, np.arange(1, BINS) * len(rows) // BINS]


def binned(rows: Array, edges: Floats) -> Pixels:
    """How many of its feature's edges each value is above."""
    _bin(frozen(rows.astype(np.float32)), frozen(edges), bins := np.empty(rows.shape, np.uint8))
    return bins


@kernel
def _bin(rows: Floats, edges: Floats, bins: Pixels) -> None:
    for row in range(len(rows)):
        for feature in range(len(edges)):
            value, above = rows[row, feature], np.int32(0)
            for at in range(BINS - 1):
                above += np.int32(value > edges[feature, at])
            bins[row, feature] = above


@kernel
def _walk(trees: Trees, rows: Floats, nodes: Array, sums: Doubles) -> None:
    # Several rows descend side by side, so that their cache misses overlap and no branch is guessed.
    for chunk in range(0, len(rows), _CHUNK):
        for root in trees.roots:
            for start in range(chunk, min(chunk + _CHUNK, len(rows)), _TOGETHER):
                count, moved = min(_TOGETHER, len(rows) - start), True
                for at in range(count):
                    nodes[at] = root
                while moved:
                    moved = False
                    for at in range(count):
                        node = nodes[at]
                        above = rows[np.uint64(start + at), np.uint32(trees.feature[node])] > trees.threshold[node]
                        nodes[at] = trees.children[node, np.uint32(above)]
                        moved |= nodes[at] != node
                for at in range(count):
                    sums[start + at] += trees.value[nodes[at]]
