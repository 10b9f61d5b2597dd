"""Which cells of a grid a result folder still lacks, cut lazily into units of about a second."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from segsweep.core.arrays import Array
from segsweep.core.errors import InputError
from segsweep.core.filters import COSTS
from segsweep.core.images.survey import Entry
from segsweep.core.keys import canonical
from segsweep.core.locations import as_uri
from segsweep.sweep.session import Session
from segsweep.sweep.spec.axes import Condition
from segsweep.sweep.spec.grid import GridSpec
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.store.reader import read
from segsweep.sweep.store.schema import PLAN
from segsweep.sweep.studies.cells import UNIT_BYTES, Block, Outcome, Variant, chunks

MAX_CELLS = 10**9
_UNIT_SECONDS, _SHORTEST_UNIT = 1.0, 0.05
_UNIT_CELLS = 20_000
_ACTOR_BATCH = 128  # a call to an island costs much the same whatever it carries
_LARGE_IMAGE = 2**20
_LOOKUP_CELLS = 1_000_000


@dataclass(frozen=True)
class Grid:
    entries: Sequence[Entry]
    conditions: Sequence[Condition]
    variants: Sequence[Variant]

    @property
    def size(self) -> int:
        return len(self.entries) * len(self.conditions) * len(self.variants)

    @property
    def keys(self) -> dict[str, list[int]]:
        return {
            "image": [entry.key for entry in self.entries],
            "condition": [condition.key for condition in self.conditions],
            "variant": [variant.key for variant in self.variants],
        }

    def check_size(self) -> None:
        if self.size > MAX_CELLS:
            raise InputError(f"the sweep has {self.size:,} cells, past the limit of {MAX_CELLS:,}. Split it.")

    def select(self, folder: Folder, sql: str) -> dict[str, Array]:
        """Run `sql` on `ours`: this grid's stored cells, with their image, condition and variant positions."""

        def query(connection: Any) -> Any:
            for name, keys in self.keys.items():
                connection.register(
                    f"our_{name}s",
                    pa.table({f"{name}_key": pa.array(keys, pa.int64()), name: np.arange(len(keys), dtype=np.int32)}),
                )
            joins = " ".join(f"JOIN our_{name}s USING ({name}_key)" for name in ("variant", "condition", "image"))
            return connection.execute(f"WITH ours AS (FROM stored {joins}) {sql}").fetchnumpy()

        return read(folder, query)  # type: ignore[no-any-return]

    def stored_counts(self, folder: Folder) -> Array:
        """How many of each image's cells are stored."""
        found = self.select(folder, "SELECT image, count(*) AS cells FROM ours GROUP BY image")
        counts = np.zeros(len(self.entries), np.int64)
        counts[found["image"]] = found["cells"]
        return counts

    def missing(self, folder: Folder, counts: Array) -> Iterator["Grid"]:
        """Grids that together hold each missing cell once. Only partly stored images are looked up."""
        shape = len(self.conditions), len(self.variants)
        partial = [entry for entry, count in zip(self.entries, counts, strict=True) if 0 < count < shape[0] * shape[1]]
        for entries in chunks(partial, _LOOKUP_CELLS // (shape[0] * shape[1])):
            found = Grid(entries, self.conditions, self.variants).select(
                folder, "SELECT image, condition, variant FROM ours"
            )
            lacking = np.ones((len(entries), *shape), bool)
            lacking[found["image"], found["condition"], found["variant"]] = False
            for images in _equal_rows(lacking):
                for rows in _equal_rows(lacking[images[0]]):
                    if variants := [self.variants[at] for at in np.flatnonzero(lacking[images[0], rows[0]]).tolist()]:
                        yield Grid([entries[at] for at in images], [self.conditions[at] for at in rows], variants)
        if untouched := [entry for entry, count in zip(self.entries, counts, strict=True) if count == 0]:
            yield Grid(untouched, self.conditions, self.variants)


def _equal_rows(array: Array) -> list[list[int]]:
    groups = defaultdict(list)
    for at, row in enumerate(array):
        groups[row.tobytes()].append(at)
    return list(groups.values())


def _team(variant: Variant) -> str:
    """Variants that may share a unit. A plug-in works alone, so that a crash in it takes no other cells."""
    method = variant.arm.method
    return f"{method.name if method.has_plugin or method.unordered else ''}/{method.steps.view}/{method.on_actors}"


def expected_seconds(variant: Variant, pixels: int) -> float:
    """A first guess at one cell's time, which measurements then correct."""
    method = variant.arm.method
    search = method.evaluations * (variant.regions + 4) * (1e-7 if method.has_plugin else 1.2e-9)
    search *= pixels / 12 if method.unordered else 1
    return (
        4e-5
        + pixels * ((8e-9 if method.spatial else 1e-9) + COSTS[method.steps.filter] / 3)
        + search
        + 2e-3 * method.on_actors
    )


class Planner:
    """Computes grids in a session. Units shrink towards the end, so that all workers finish together."""

    def __init__(self, spec: GridSpec, unit: type[Block] = Block) -> None:
        self._spec, self._unit = spec, unit
        self._measured: dict[str, list[float]] = defaultdict(lambda: [0.01, 0.01])  # seconds taken, and expected

    def complete(self, session: Session, grid: Grid, **options: Any) -> None:
        """Compute and store the cells of `grid` that are missing."""
        counts = grid.stored_counts(session.folder)
        session.found(int(counts.sum()))
        if left := grid.size - int(counts.sum()):
            blocks = self.blocks(grid.missing(session.folder, counts), left, lambda: session.pool.cpus)
            session.compute(blocks, self.learn, **options)

    def learn(self, block: Block, outcome: Outcome) -> None:
        totals = self._measured[_team(block.variants[0])]
        totals[:] = 0.8 * totals[0] + outcome.seconds, 0.8 * totals[1] + block.expected_seconds

    def blocks(self, grids: Iterator[Grid], left: int, cpus: Callable[[], int]) -> Iterator[Block]:
        for grid in grids:
            teams = defaultdict(list)
            for variant in grid.variants:
                teams[_team(variant)].append(variant)
            # Plug-in noises are kept apart for the same reason as plug-in methods.
            kinds = defaultdict(list)
            for condition in sorted(grid.conditions, key=lambda condition: condition.repeat):
                kinds[condition.noise if callable(condition.model) else ""].append(condition)
            start = 0
            while start < len(grid.entries):
                pixels = grid.entries[start].pixels
                cost = {team: sum(expected_seconds(v, pixels) for v in members) for team, members in teams.items()}
                paced = {team: cost[team] * self._measured[team][0] / self._measured[team][1] for team in teams}
                remaining = left * sum(paced.values()) / len(grid.variants)
                seconds = min(_UNIT_SECONDS, max(_SHORTEST_UNIT, remaining / (4 * cpus())))
                entries = _next_entries(grid, start, seconds / max(paced.values()))
                for team, members in teams.items():
                    cells = min(_UNIT_CELLS, seconds * len(members) / paced[team]) / len(entries)
                    cells = max(cells, _ACTOR_BATCH * members[0].arm.method.on_actors)
                    for conditions in kinds.values():
                        for some, variants in _rectangles(conditions, members, cells, pixels):
                            expected = (
                                sum(expected_seconds(v, pixels) for v in variants) * len(entries) * (len(some) + 1)
                            )
                            block = self._unit(entries, some, variants, self._spec.measures, self._spec.seed, expected)
                            left -= block.size
                            yield block
                start += len(entries)


def _next_entries(grid: Grid, start: int, scenes: float) -> Sequence[Entry]:
    """As many images as make `scenes` noisy images, counted at the size of the first."""
    first = grid.entries[start].pixels
    wanted = min(scenes / (len(grid.conditions) + 1), _UNIT_CELLS / (len(grid.conditions) * len(grid.variants)))
    stop, room = start + 1, min(UNIT_BYTES, wanted * first) - first
    while stop < len(grid.entries) and (room := room - max(first, grid.entries[stop].pixels)) >= 0:
        stop += 1
    return grid.entries[start:stop]


def _rectangles(
    conditions: Sequence[Condition], variants: Sequence[Variant], cells: float, pixels: int
) -> Iterator[tuple[Sequence[Condition], Sequence[Variant]]]:
    """Each unit repeats the clean fits and each its own noise, so neither side of it should be thin."""
    for some in chunks(conditions, max(cells / len(variants), min(cells, 24), 4)):
        share = cells / len(some)
        if pixels > _LARGE_IMAGE:  # its noise costs as much as a cell, which is worth a longer unit
            share = max(share, min(4 * share, 12))
        for chosen in chunks(variants, share):
            yield some, chosen


def plan_tables(grid: Grid) -> dict[str, pa.Table]:
    """The names behind the keys of a grid's cells."""
    subjects: dict[str, int] = {}
    series: dict[str, int] = {}
    names: dict[str, int] = {}
    rows: dict[str, list[tuple[Any, ...]]] = {
        "images": [
            (
                e.key,
                at,
                subjects.setdefault(e.subject, len(subjects)),
                e.number,
                e.name,
                e.subject,
                e.source.name,
                *(None if path is None else as_uri(path) for path in (e.source.path, e.source.mask)),
                [as_uri(path) for path in e.source.channels],
            )
            for at, e in enumerate(grid.entries)
        ],
        "conditions": [
            (
                c.key,
                at,
                series.setdefault(c.series, len(series)),
                c.repeat,
                c.noise,
                c.series,
                c.parameter,
                c.setting,
                c.level,
            )
            for at, c in enumerate(grid.conditions)
        ],
        "variants": [
            (
                key,
                names.setdefault(arm.name, len(names)),
                regions,
                arm.label,
                arm.name,
                arm.method.name,
                canonical(arm.method.settings),
            )
            for arm, regions, key in grid.variants
        ],
    }
    return {
        f"plan/{name}": pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows[name]], schema)
        for name, schema in PLAN.items()
    }
