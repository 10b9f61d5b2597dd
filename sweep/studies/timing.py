"""Fair timings: each cell segments from scratch on a node of its own, plus a scaling curve over workers."""

import gc
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import pyarrow as pa

from segsweep.core.histogram import Histogram
from segsweep.core.images.loading import Image
from segsweep.core.images.survey import Catalogue
from segsweep.core.islands import Placement, local
from segsweep.core.keys import key_of
from segsweep.core.methods import Task, gap_between
from segsweep.core.settings import Count
from segsweep.sweep.environment import processor
from segsweep.sweep.session import Session
from segsweep.sweep.spec.document import Document
from segsweep.sweep.store.reader import read_table
from segsweep.sweep.store.schema import captioned, note_of
from segsweep.sweep.studies.cells import Block, Outcome, Variant
from segsweep.sweep.studies.planning import Grid, Planner, plan_tables
from segsweep.sweep.studies.robustness import Robustness
from segsweep.sweep.studies.scenes import Fitted, Scene

_UNITS_PER_WORKER = 6


@dataclass(frozen=True)
class TimingSettings:
    """The worker counts of the scaling curve. The default doubles up to all CPUs; [] leaves the curve out."""

    workers: tuple[Count, ...] | Count | None = None


@dataclass(frozen=True)
class TimedBlock(Block):
    """Times all that a method needs, from pixels to labels, with no table shared."""

    def run(self, images: Sequence[Image], placement: Placement = local) -> Outcome:
        with _undisturbed():
            outcome = super().run(images, placement)
        column = outcome.cells.schema.get_field_index("processor")
        names = pa.repeat(processor(), len(outcome.cells))
        return outcome._replace(cells=outcome.cells.set_column(column, "processor", names))

    def fit(self, scenes: list[Scene], variant: Variant, placement: Placement) -> None:
        method = variant.arm.method
        for scene in scenes:
            wall, cpu = time.perf_counter(), time.thread_time()
            channels = method.steps.filtered(scene.plain.channels)
            histogram = method.steps.fitted(channels[0], Histogram.of(channels[0]), variant.regions)
            [fit] = method.fit([Task(histogram, variant.regions, scene.seed, channels=channels)], placement)
            method.labels(channels[0], fit)
            cpu, wall = time.thread_time() - cpu, time.perf_counter() - wall
            gap = gap_between(fit.fitness, method.optimum(histogram, variant.regions))
            scene.fits[variant.key] = Fitted(fit, gap, wall, cpu)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Stay on one CPU, where the system allows it, and collect no garbage."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    gc.disable()
    try:
        if allowed:
            os.sched_setaffinity(0, {max(allowed)})
        yield
    finally:
        gc.enable()
        if allowed:
            os.sched_setaffinity(0, allowed)


class Timing(Robustness):
    name = "timing"
    unit = TimedBlock

    def __init__(self, document: Document) -> None:
        super().__init__(document, "timing", repeats=3)
        workers = document.section("timing", TimingSettings).workers
        self._workers = (workers,) if isinstance(workers, int) else workers

    def resolved(self) -> dict[str, Any]:
        return {**super().resolved(), "timing": {"workers": self._workers}}

    def conduct(self, session: Session, catalogue: Catalogue) -> None:
        grid = self.grid(catalogue)
        session.expect(grid.size)
        session.publish(plan_tables(grid))
        Planner(self.spec, TimedBlock).complete(session, grid, at_once=1, alone=True)
        key = str(key_of(self._workers, grid.keys))
        kept = read_table(session.folder, "tables/scaling")
        if kept is None or note_of(kept, "key") != key:
            caption = "Cells a second when the same work units run on more workers."
            session.publish({"tables/scaling": captioned(self._scaling(session, grid), caption, key=key)})

    def _scaling(self, session: Session, grid: Grid) -> pa.Table:
        """The same ordinary work units, run on more and more workers."""
        rates: dict[int, float] = {}
        if self._workers != ():
            cpus = session.pool.cpus
            wanted = self._workers or (*(2**power for power in range(cpus.bit_length())), cpus)
            if max(wanted) > cpus:
                session.observer.say(f"The scaling curve stops at the {cpus} CPUs that are available.")
            counts = sorted({min(count, cpus) for count in wanted})
            blocks = Planner(self.spec).blocks(cycle([grid]), 10**12, lambda: 1)
            work = list(islice(blocks, _UNITS_PER_WORKER * counts[-1]))
            session.compute(work[: 2 * counts[-1]], lambda *_: None, keep=False)  # warms every worker
            for count in counts:
                started = time.perf_counter()
                session.compute(work, lambda *_: None, keep=False, at_once=count)
                rates[count] = sum(block.size for block in work) / (time.perf_counter() - started)
        speedups = [rate / next(iter(rates.values())) for rate in rates.values()]
        schema = pa.schema({"workers": pa.int64(), "cells_per_second": pa.float64(), "speedup": pa.float64()})
        return pa.table([list(rates), list(rates.values()), speedups], schema=schema)
