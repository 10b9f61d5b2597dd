"""A result folder at one moment. Queries are cached on it, so they run again only when the folder changes."""

import json
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache, wraps
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import pandas as pd

from segsweep.core.settings import annotations, build, reject_others
from segsweep.sweep.analysis.measures import MEASURES, QUALITY, SHAPES
from segsweep.sweep.spec.statistics import Statistics
from segsweep.sweep.store.folder import INFO, Folder
from segsweep.sweep.store.reader import read, read_table
from segsweep.sweep.store.schema import PLAN

ENOUGH_UNITS = 6  # with fewer, no two-sided signed-rank test reaches 0.05
_REMEMBERED = 48
_P = ParamSpec("_P")
_T = TypeVar("_T")


class Table(NamedTuple):
    frame: pd.DataFrame
    caption: str


class Snapshot:
    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self.answers: dict[Hashable, Any] = {}
        info = self.folder.require_info()
        self.info, self.resolved = info, info.get("resolved", {})
        self.study: str = info.get("study", "robustness")
        self.has_cells = self.study not in ("tumour", "classification")  # else it publishes finished tables
        self.images, self.conditions, self.variants = (
            (read_table(self.folder, f"plan/{name}") or schema.empty_table()).to_pandas()
            for name, schema in PLAN.items()
        )
        self.names: list[str] = self.variants.variant.unique().tolist()  # by variant_id
        self.series: list[str] = self.conditions.series.unique().tolist()  # by series_id
        self.regions: list[int] = sorted(self.variants.regions.unique().tolist())
        self.subjects: int = self.images.subject_id.nunique()
        self.noisy = any(series != "none" for series in self.series)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
        return read(self.folder, lambda connection: connection.execute(sql, parameters).df())

    @cached_property
    def settings(self) -> dict[str, dict[str, Any]]:
        """Of each method in `names`."""
        return dict(zip(self.variants.variant, map(json.loads, self.variants.setting), strict=True))

    @cached_property
    def stored(self) -> dict[int, int]:
        """How many of the plan's cells are stored, by `variant_id`."""
        return dict(self.query("SELECT variant_id, count(*) FROM planned GROUP BY ALL").to_numpy().tolist())

    @property
    def has_results(self) -> bool:
        return bool(self.stored) if self.has_cells else (self.folder.path / "tables/models.parquet").exists()

    @cached_property
    def whole(self) -> bool:
        each = len(self.images) * len(self.conditions) * len(self.regions)
        return all(count == each for count in self.stored.values())

    @property
    def comparable(self) -> str:
        """SQL for the cells that every method has, so that a sweep in progress is compared fairly."""
        if self.study == "tuning" or self.whole:
            return "cells"
        shared = (
            f"SELECT image_id, condition_id, regions FROM planned GROUP BY ALL HAVING count(*) = {len(self.stored)}"
        )
        return f"(FROM cells SEMI JOIN ({shared}) USING (image_id, condition_id, regions))"

    @property
    def measures(self) -> tuple[str, ...]:
        """The measures of quality that mean something in this sweep."""
        masked = self.images.mask_path.notna().any()
        return tuple(
            name
            for name in QUALITY
            if (self.noisy or not MEASURES[name].stability) and (masked or not name.startswith("truth"))
        )

    @property
    def shape_measures(self) -> tuple[str, ...]:
        errors = tuple(f"{name}_error" for name in SHAPES) if "truth_dice" in self.measures else ()
        return (*errors, *SHAPES) if self.resolved.get("cartilage") else ()

    @property
    def descriptive_unit(self) -> str:
        """Means and bands are over subjects, or over slices where subjects are too few to give a band."""
        declared = self.statistics().unit
        return declared if self.subjects >= ENOUGH_UNITS else "slice"

    def statistics(self, **changes: Any) -> Statistics:
        """The tests that the spec declared, with any changes."""
        reject_others("statistics", changes, annotations(Statistics))
        return build(Statistics, {**self.resolved.get("statistics", {}), **changes})

    def named(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Replace the id columns of an aggregate by names, in the order of the spec."""
        order = [column for column in ("series_id", "regions", "variant_id") if column in frame]
        frame = frame.sort_values(order, kind="stable", ignore_index=True)
        for column, names in (("series_id", self.series), ("variant_id", self.names)):
            if column in frame:
                frame[column] = frame[column].map(dict(enumerate(names))).astype(str)
        return frame.rename(columns={"series_id": "noise", "variant_id": "method"})

    def basis(self, unit: str) -> str:
        """The sentences that say what a table rests on."""
        subjects = f"{self.subjects} subject{'s' * (self.subjects != 1)}"
        found = f"{len(self.images):,} slices of {subjects}, found by {self.info.get('subjects_from', 'file')}."
        if unit == "slice" and len(self.images) > self.subjects:
            found += (
                " The unit is the slice: slices of one subject are not independent, so this "
                "describes these scans alone."
            )
        if (self.resolved.get("cartilage") or {}).get("pick") == "best_match":
            found += " The test masks picked the cartilage class, so scores against them are upper bounds."
        absent = [name for number, name in enumerate(self.names) if number not in self.stored]
        partial = "" if self.whole else " The sweep is incomplete: only cells that all methods have are used."
        partial += f" No cells yet for {', '.join(absent)}." if absent and self.stored else ""
        return f"{found} Labels are scored as {self.resolved.get('label_encoding', 'index')}.{partial}"


def snapshot_of(folder: Folder) -> Snapshot:
    files = [
        folder.path / INFO,
        *sorted(folder.path.glob("plan/*.parquet")),
        *sorted(folder.path.glob("tables/*.parquet")),
    ]
    stamps = tuple((stat.st_mtime_ns, stat.st_size) for file in files if file.is_file() and (stat := file.stat()))
    return _snapshot(folder.path, (tuple(folder.parts()), stamps))


@lru_cache(maxsize=2)
def _snapshot(path: Path, version: Hashable) -> Snapshot:
    return Snapshot(path)


def remembered(query: Callable[Concatenate[Snapshot, _P], _T]) -> Callable[Concatenate[Snapshot, _P], _T]:
    """Keep a query's latest answers for as long as its snapshot lives. Callers must not change them."""

    @wraps(query)
    def ask(snapshot: Snapshot, /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        key, answers = (query, repr(arguments), repr(options)), snapshot.answers
        answer: _T | None = answers.pop(key, None)
        answers[key] = answer = query(snapshot, *arguments, **options) if answer is None else answer
        for stale in list(answers)[:-_REMEMBERED]:
            answers.pop(stale, None)
        return answer

    return ask
