"""Tables as CSV, Parquet, Excel and LaTeX files, in which users' text stays text."""

import io
import math
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from segsweep.core.errors import InputError
from segsweep.core.locations import locate
from segsweep.sweep.analysis.snapshot import Snapshot, Table
from segsweep.sweep.analysis.tables import STREAMED, table, table_names
from segsweep.sweep.store.reader import read

ROW_LIMITS = {".csv": math.inf, ".parquet": math.inf, ".xlsx": 1_048_575, ".tex": 20_000}
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        '"': r"\texttt{\char34}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    },
    **{"`": r"\textasciigrave{}", "\n": " ", "\r": " "},
}
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")  # a workbook cannot hold these


def shown(value: Any) -> str:
    """A value as tables print it."""
    if isinstance(value, tuple | list):
        return " ".join(map(shown, value))
    if pd.isna(value):
        return ""
    return (f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}") if isinstance(value, float) else str(value)


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _latex(content: Table) -> str:
    frame, caption = content
    alignment = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    header, *rows = (
        " & ".join(latex_text(shown(value)) for value in row) + r" \\"
        for row in (frame.columns, *frame.itertuples(index=False))
    )
    lines = [
        r"% Needs \usepackage{booktabs,longtable}",
        rf"\begin{{longtable}}{{{alignment}}}",
        *([rf"\caption{{{latex_text(caption)}}} \\"] if caption else []),
        *(r"\toprule", header, r"\midrule", r"\endfirsthead", r"\toprule", header, r"\midrule", r"\endhead"),
        *rows,
        r"\bottomrule",
        r"\end{longtable}",
    ]
    return "\n".join(lines) + "\n"


def _workbook(content: Table) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)

    def cell(sheet: Any, value: Any) -> Any:
        if isinstance(value, int | float) and math.isfinite(value):
            return value
        text = WriteOnlyCell(sheet, _CONTROL.sub("?", shown(value)) or None)
        text.data_type = "s"  # never a formula
        return text

    frame = content.frame.astype(object)
    for title, rows in (
        ("table", (frame.columns, *frame.itertuples(index=False))),
        ("caption", [[content.caption]]),
    ):
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([cell(sheet, value) for value in row])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _copy(relation: duckdb.DuckDBPyRelation, path: Path) -> None:
    if path.suffix == ".parquet":
        relation.write_parquet(str(path), compression="zstd")
        return
    columns = []
    for name, kind in zip(relation.columns, relation.types, strict=True):
        quoted = '"' + name.replace('"', '""') + '"'
        # The apostrophe stops a spreadsheet from reading a name as a formula.
        columns.append(
            rf"regexp_replace({quoted}, '^([=+@\t\r-])', '''\1') AS {quoted}" if kind == "VARCHAR" else quoted
        )
    relation.project(", ".join(columns)).write_csv(str(path))


def check_format(suffix: str, rows: int) -> None:
    if suffix not in ROW_LIMITS:
        raise InputError(f"a table is written as one file, whose name ends in {', '.join(ROW_LIMITS)}. Change --out.")
    if rows > ROW_LIMITS[suffix]:
        raise InputError(
            f"{rows:,} rows are past the limit of {ROW_LIMITS[suffix]:,} for {suffix}. Use .csv or .parquet."
        )


def fitting(content: Table, *suffixes: str) -> list[str]:
    """Those of the formats that can hold the table."""
    return [suffix for suffix in suffixes if len(content.frame) <= ROW_LIMITS[suffix]]


def table_bytes(content: Table, suffix: str) -> bytes:
    check_format(suffix, len(content.frame))
    if suffix in (".tex", ".xlsx"):
        return _latex(content).encode() if suffix == ".tex" else _workbook(content)
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as connection:
        _copy(connection.from_df(content.frame), path := Path(scratch, f"table{suffix}"))
        return path.read_bytes()


def export(snapshot: Snapshot, name: str, out: Path, **options: Any) -> None:
    """Write a table in the format that the name of `out` ends in. An error leaves an older file as it was."""
    out, suffix = locate(out), out.suffix.lower()  # DuckDB would expand a ~ that we had not
    check_format(suffix, sum(snapshot.stored.values()) if name == "cells" else 0)
    if out.is_dir() or (snapshot.folder.path in out.parents and suffix == ".parquet"):
        raise InputError(f"{out} is a folder, or lies among the stored results. Give --out another file name.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".segsweep-") as scratch:
        draft = Path(scratch, f"table{suffix}")
        if name in STREAMED and name in table_names(snapshot) and not options and ROW_LIMITS[suffix] == math.inf:
            read(snapshot.folder, lambda connection: _copy(connection.sql(STREAMED[name]), draft))
        else:
            draft.write_bytes(table_bytes(table(snapshot, name, **options), suffix))
        shutil.move(draft, out)
