"""A work unit that returns at once. Workers import it, so it has a module of its own."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from segsweep.sweep.store.schema import CARTILAGE, CELLS
from segsweep.sweep.studies.cells import Block, Outcome


@cache
def _filled(size: int) -> pa.Table:
    rng = np.random.default_rng(size)
    thresholds = pa.FixedSizeListArray.from_arrays(rng.integers(256, size=6 * size), 6)
    made = {pa.float64(): lambda: rng.random(size), pa.int64(): lambda: rng.integers(1000, size=size)}
    columns = {
        field.name: made[field.type]() if field.type in made and field.name not in CARTILAGE else pa.nulls(size)
        for field in CELLS
    }
    return pa.table({**columns, "thresholds": thresholds}).cast(CELLS)


class Instant(Block):
    """Rows of random scores, as full as those of a sweep without masks."""

    def run(self, images: Sequence[Any], placement: Any = None) -> Outcome:
        cells, axes = _filled(self.size), (self.entries, self.conditions, self.variants)
        for at, keys in enumerate(np.meshgrid(*([item.key for item in axis] for axis in axes), indexing="ij")):
            cells = cells.set_column(at, CELLS.field(at), pa.array(keys.ravel()))
        return Outcome(cells, [], 1e-6 * self.size)
