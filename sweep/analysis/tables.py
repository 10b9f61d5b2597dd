"""Every table by name, for Python, `export`, the report and the dashboard alike."""

from collections.abc import Callable
from importlib import import_module
from inspect import signature
from typing import Any

import pandas as pd

from segsweep.core.errors import InputError, unknown
from segsweep.sweep.analysis import means, searches
from segsweep.sweep.analysis.snapshot import Snapshot, Table
from segsweep.sweep.store.reader import CELL_ID, read_table
from segsweep.sweep.store.schema import FAILURES, SCORES, note_of

_CELL_COLUMNS = (
    *("cell_id", "image", "subject", "method", "variant", "setting", "regions"),
    *("noise", "series", "level", "noise_setting", "repeat", *SCORES),
    *("evaluations", "thresholds", "vertices", "seed", "noise_seed"),
)
# These can have millions of rows, so `export` streams them.
STREAMED = {
    "cells": f"SELECT {', '.join(_CELL_COLUMNS)} FROM cells ORDER BY image_id, condition_id, variant_id, regions",
    "history": searches.HISTORY,
    "missing": f"""SELECT {CELL_ID}, image, variant AS method, regions, noise, level, repeat
        FROM (FROM images, conditions, variants) ANTI JOIN stored USING (image_key, condition_key, variant_key)
        ORDER BY image_id, condition_id, variant_id, regions""",
}


def _failures(snapshot: Snapshot) -> Table:
    listed = (read_table(snapshot.folder, "failures") or FAILURES.empty_table()).to_pandas()
    skipped = snapshot.query(
        """SELECT 'skipped' AS kind, image, skipped AS reason, NULL::VARCHAR AS method, regions, count(*) AS cells
           FROM planned WHERE skipped NOTNULL GROUP BY ALL ORDER BY ALL"""
    )
    frame = pd.concat([listed, skipped], ignore_index=True).astype({"regions": "Int64", "cells": "Int64"})
    return Table(frame, "What failed, what was skipped for a good reason, and what deserves a note.")


def _images(snapshot: Snapshot) -> Table:
    frame = snapshot.images[["image", "subject", "file", "slice"]]
    return Table(frame, f"The images of the sweep. {snapshot.basis('subject')}")


_DESCRIPTIVE: dict[str, Callable[..., Table]] = {
    "summary": means.summary,
    "means": means.means,
    "medians": means.medians,
    "curves": means.curves,
    "shape_errors": means.shape_errors,
    "gaps": searches.gaps,
    "convergence": searches.convergence,
    "timing": searches.timing,
    "failures": _failures,
    "images": _images,
}
TESTS = ("significance", "ranks", "mcnemar", "rank_sum_replica")


def table_names(snapshot: Snapshot) -> list[str]:
    own = sorted(path.stem for path in snapshot.folder.path.glob("tables/*.parquet"))
    streamed = [name for name in STREAMED if name != "missing" or snapshot.study != "tuning"]  # it is no full grid
    return [*streamed, *_DESCRIPTIVE, *TESTS, *own] if snapshot.has_cells else [*own, "failures", "images"]


def table(snapshot: Snapshot, name: str, **options: Any) -> Table:
    if name not in table_names(snapshot):
        raise unknown("table", name, table_names(snapshot))
    if not options and (own := read_table(snapshot.folder, f"tables/{name}")) is not None:
        return Table(own.to_pandas(), note_of(own, "caption"))
    if options and not snapshot.has_cells:
        raise InputError(f"the tables of a {snapshot.study} study take no options. Leave {min(options)} out.")
    if name in TESTS:  # scipy.stats takes most of a second to import
        return getattr(import_module("segsweep.sweep.analysis.significance"), name)(snapshot, **options)  # type: ignore[no-any-return]
    accepted = list(signature(_DESCRIPTIVE[name]).parameters)[1:] if name in _DESCRIPTIVE else []
    if extra := set(options) - set(accepted):
        raise InputError(f"the table {name} takes no option {min(extra)}. Leave it out.")
    if name in _DESCRIPTIVE:
        return _DESCRIPTIVE[name](snapshot, **options)
    return Table(_with_tuples(snapshot.query(STREAMED[name])), "")


def _with_tuples(frame: pd.DataFrame) -> pd.DataFrame:
    """Unlike arrays, tuples can be compared, sorted and grouped on."""
    for column in {"thresholds", "vertices", "migrants_from"} & set(frame):
        frame[column] = [tuple(row.tolist()) if hasattr(row, "tolist") else None for row in frame[column]]
    return frame
