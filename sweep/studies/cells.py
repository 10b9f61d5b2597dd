"""The work unit of every histogram study: some images x conditions x variants, computed on one worker.

A noisy image, its histogram tables and its joint histogram with the clean image are made once and serve every
variant. So all fits come first, condition by condition, and then all scores, reference by reference.
"""

import pickle
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from segsweep.core.arrays import LEVELS, frozen
from segsweep.core.histogram import Histogram
from segsweep.core.images.loading import Image
from segsweep.core.images.survey import Entry, Failure, Slice
from segsweep.core.islands import Placement, PlacementError, local
from segsweep.core.methods import Task, gap_between
from segsweep.core.metrics import Joint
from segsweep.core.objectives import Otsu
from segsweep.core.registry import is_plugin
from segsweep.core.settings import settings_of
from segsweep.sweep.spec.axes import Arm, Condition, clean_condition
from segsweep.sweep.spec.grid import Measures
from segsweep.sweep.store.schema import CELLS
from segsweep.sweep.studies.judging import Judge
from segsweep.sweep.studies.scenes import Fitted, Scene

UNIT_BYTES = 128 * 2**20  # of images, and again of noisy images, that a unit holds at once
_SCENE_BYTES = 2**19  # beside its pixels
_TRACE_ONE_IN = 200
_RAMP = frozen(np.arange(LEVELS, dtype=np.uint8).reshape(16, 16))
_rehearsed: set[int] = set()
_T = TypeVar("_T")


class Variant(NamedTuple):
    arm: Arm
    regions: int
    key: int


class Outcome(NamedTuple):
    cells: pa.Table
    failures: list[Failure]
    seconds: float

    def __reduce__(self) -> tuple[Any, ...]:
        # One buffer: Ray would take the table apart column by column, at the controller's expense.
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.cells.schema) as stream:
            stream.write_table(self.cells)
        return _unpacked_outcome, (sink.getvalue(), self.failures, self.seconds)


def _unpacked_outcome(cells: Any, failures: list[Failure], seconds: float) -> Outcome:
    return Outcome(pa.ipc.open_stream(cells).read_all(), failures, seconds)


def _unpacked_block(cls: type["Block"], fields: bytes) -> "Block":
    return cls(*pickle.loads(fields))


@dataclass(frozen=True)
class Block:
    entries: Sequence[Entry]
    conditions: Sequence[Condition]
    variants: Sequence[Variant]
    measures: Measures
    seed: int
    expected_seconds: float = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        # Ray's pickler, which plug-ins need, is ten times slower than Python's own on many small objects.
        fields, noises = tuple(settings_of(self).values()), {type(each.model) for each in self.conditions if each.model}
        if any(variant.arm.method.has_plugin for variant in self.variants) or any(map(is_plugin, noises)):
            return type(self), fields
        return _unpacked_block, (type(self), pickle.dumps(fields))

    @property
    def slices(self) -> list[Slice]:
        return [(entry.source, entry.number) for entry in self.entries]

    @cached_property
    def islands(self) -> int:
        return max(arm.method.settings["islands"] if arm.method.on_actors else 0 for arm, _, _ in self.variants)

    @property
    def size(self) -> int:
        return len(self.entries) * len(self.conditions) * len(self.variants)

    def failed(self, reason: str, entries: Sequence[Entry] = ()) -> list[Failure]:
        """The failures to record when these images, or the whole unit, could not be computed."""
        return [
            Failure("failed", entry.name, reason, variant.arm.name, variant.regions, len(self.conditions))
            for entry in entries or self.entries
            for variant in self.variants
        ]

    def run(self, images: Sequence[Image], placement: Placement = local) -> Outcome:
        self._rehearse()
        started = time.perf_counter()
        rows: list[tuple[Any, ...]] = []
        failures: list[Failure] = []
        for entry, image in zip(self.entries, images, strict=True):
            if not entry.matches(image):
                failures += self.failed("the file changed during the run; run again", [entry])
                continue
            for conditions in chunks(self.conditions, UNIT_BYTES / (entry.pixels + _SCENE_BYTES)):
                rows += self._image_rows(entry, image, conditions, placement, failures)
        return Outcome(_as_table(rows), failures, time.perf_counter() - started)

    def _rehearse(self) -> None:
        """Load each method's kernels on a small image, so that no cell's time includes that."""
        fresh = {variant.arm.key: variant.arm.method for variant in self.variants if variant.arm.key not in _rehearsed}
        for method in fresh.values():
            histogram = Histogram.of(_RAMP)
            try:
                [fit] = method.rehearsal().fit([Task(histogram, 3, 0, channels=_RAMP[None])])
                method.optimum(histogram, 3)
                method.labels(_RAMP, fit)
            except Exception:
                continue  # a plug-in's error is recorded with its cells
        _rehearsed.update(fresh)

    def _image_rows(
        self, entry: Entry, image: Image, conditions: Sequence[Condition], placement: Placement, failures: list[Failure]
    ) -> Iterator[tuple[Any, ...]]:
        repeats = {condition.repeat for condition in conditions}
        references = {repeat: Scene(image, entry.content, clean_condition(self.seed, repeat)) for repeat in repeats}
        scenes = []
        for condition in conditions:
            try:
                scenes.append(
                    Scene(image, entry.content, condition) if condition.model else references[condition.repeat]
                )
            except Exception as error:  # from a plug-in
                reason = f"the noise {condition.noise} raised {_described(error)}"
                failures.append(Failure("failed", entry.name, reason, cells=len(self.variants)))
        clean = next(iter(references.values())).plain.plane.histogram
        common = {k: clean.shortfall(k) or Otsu().solve(clean, k) for k in {v.regions for v in self.variants}}
        errors = self._fit_all([*references.values(), *(scene for scene in scenes if scene.condition.model)], placement)
        shared: dict[Any, Any] = {}
        for variant in self.variants:
            if variant.key in errors:
                failures.append(
                    Failure(
                        "failed",
                        entry.name,
                        errors[variant.key],
                        variant.arm.name,
                        variant.regions,
                        len(scenes),
                    )
                )
                continue
            for repeat, reference in references.items():
                judge = Judge(
                    variant.key, variant.arm.method, reference, common[variant.regions], self.measures, shared
                )
                for scene in scenes:
                    if scene.condition.repeat == repeat:
                        noise_seed = scene.noise_seed if scene.condition.model else None
                        yield (
                            entry.key,
                            scene.condition.key,
                            variant.key,
                            scene.seed,
                            noise_seed,
                            *judge.columns(scene),
                        )

    def _fit_all(self, scenes: list[Scene], placement: Placement) -> dict[int, str]:
        """Fit every variant on every scene. Returns the errors of the variants that raised one."""
        errors: dict[int, str] = {}
        # Island actors take a whole batch in each call. Otherwise one scene's tables stay in the cache.
        for batch in [scenes] if self.islands else [[scene] for scene in scenes]:
            for variant in self.variants:
                usable = []
                for scene in batch:
                    if reason := scene.view(variant.arm.method.steps).plane.histogram.shortfall(variant.regions):
                        scene.fits[variant.key] = reason
                    else:
                        usable.append(scene)
                try:
                    if usable and variant.key not in errors:
                        self.fit(usable, variant, placement if self.islands else local)
                except PlacementError:
                    raise
                except Exception as error:
                    errors[variant.key] = _described(error)
            for scene in batch:
                for view in scene.views.values():
                    view.plane.histogram.forget()
        return errors

    def task(self, scene: Scene, variant: Variant) -> Task:
        first_clean = not scene.condition.model and scene.condition.repeat == 0
        traced = first_clean or scene.seed % _TRACE_ONE_IN == 0 or self.measures.convergence == "all"
        channels, plane = scene.view(steps := variant.arm.method.steps)
        return Task(
            steps.fitted(plane.pixels, plane.histogram, variant.regions), variant.regions, scene.seed, traced, channels
        )

    def fit(self, scenes: list[Scene], variant: Variant, placement: Placement) -> None:
        method, tasks = variant.arm.method, [self.task(scene, variant) for scene in scenes]
        optima = [method.optimum(task.histogram, variant.regions) for task in tasks]  # builds the shared tables
        started = time.perf_counter()
        fits = method.fit(tasks, placement)
        seconds = (time.perf_counter() - started) / len(scenes)
        for scene, fit, optimum in zip(scenes, fits, optima, strict=True):
            scene.fits[variant.key] = Fitted(fit, gap_between(fit.fitness, optimum), seconds)


def chunks(items: Sequence[_T], size: float) -> Iterator[Sequence[_T]]:
    """Even chunks of at most `size` items, and at least one."""
    count = -(-len(items) // max(1, int(size)))
    return (items[len(items) * at // count : len(items) * (at + 1) // count] for at in range(count))


def warm() -> None:
    """Import and load what every unit needs."""
    Joint(*[_RAMP] * 2)
    CELLS.empty_table()


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {getattr(error, 'cause', error)}"[:500]


def _as_table(rows: list[tuple[Any, ...]]) -> pa.Table:
    if not rows:
        return CELLS.empty_table()
    *keys, scores, thresholds, vertices, history, skipped = zip(*rows, strict=True)
    columns = [*keys, *np.array(scores).T, thresholds, vertices, history, [None] * len(rows), skipped]
    return pa.table(
        [pa.array(column, kind, from_pandas=True) for column, kind in zip(columns, CELLS.types, strict=True)],
        schema=CELLS,
    )
