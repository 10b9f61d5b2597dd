"""The page that ends a run, and the full report. Each is one HTML file that needs no network."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from segsweep.core.errors import InputError
from segsweep.sweep.analysis import plotly_view
from segsweep.sweep.analysis.export import ROW_LIMITS, fitting, latex_text, shown, table_bytes
from segsweep.sweep.analysis.paragraph import PAPERS, methods_paragraph
from segsweep.sweep.analysis.sections import Section, report_sections, summary_sections
from segsweep.sweep.analysis.snapshot import Snapshot, Table, snapshot_of
from segsweep.sweep.analysis.tables import table
from segsweep.sweep.store.folder import SUMMARY, Folder

_PAGE_ROWS = 1000
_GENERATOR = '<meta name="generator" content="segsweep">'


def _page(
    snapshot: Snapshot, sections: Sequence[Section], figure_format: str | None, linked: bool = False
) -> tuple[bytes, dict[str, Table]]:
    tables = {name: table(snapshot, name) for section in sections for name in section.tables}
    tables = {name: content for name, content in tables.items() if not content.frame.empty}
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True)
    pages.filters.update(shown=shown, figure=plotly_view.figure, numeric=pd.api.types.is_numeric_dtype)
    values: dict[str, Any] = {
        "title": snapshot.folder.path.name,
        "generator": _GENERATOR,
        "sections": [s for s in sections if s.note or any(c.panels for c in s.charts) or set(s.tables) & set(tables)],
        "tables": tables,
        "rows": _PAGE_ROWS,
        "latex_rows": ROW_LIMITS[".tex"],
        "linked": linked,
        "figure_format": figure_format,
        "paragraph": methods_paragraph(snapshot),
        "papers": PAPERS,
        "config": plotly_view.CONFIG,
        "plotly": (Path(plotly.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8"),
    }
    return pages.get_template("report.html").render(values).encode(), tables


def write_summary(folder: Folder) -> None:
    snapshot = snapshot_of(folder)
    with folder.replacing(SUMMARY) as file:
        file.write(_page(snapshot, summary_sections(snapshot), None)[0])


def write_report(snapshot: Snapshot, out: Path, figure_format: str | None = "svg", images: bool = True) -> Path:
    """Write `out`/index.html with its tables, figures and methods paragraph, and return that page's path."""
    index = out / "index.html"
    if not snapshot.has_results:
        raise InputError(f"{snapshot.folder.path} has no results yet. Wait for its run, or see its table `failures`.")
    if out.is_file() or (index.exists() and _GENERATOR.encode() not in index.read_bytes()[:500]):
        raise InputError(f"{index if out.is_dir() else out} is not a segsweep report. Give --out another folder.")
    sections = list(report_sections(snapshot, images))
    page, tables = _page(snapshot, sections, figure_format, True)
    paragraph = methods_paragraph(snapshot)
    files = {
        "index.html": page,
        "methods.txt": paragraph.encode(),
        "methods.tex": latex_text(paragraph).encode(),
    }
    for name, content in tables.items():
        files |= {f"tables/{name}{suffix}": table_bytes(content, suffix) for suffix in fitting(content, ".csv", ".tex")}
    if figure_format:
        from segsweep.sweep.analysis.print_view import render_all

        charts = [chart for section in sections for chart in section.charts if chart.panels]
        names = (f"figures/{chart.name}.{figure_format}" for chart in charts)
        files |= zip(names, render_all(charts, figure_format), strict=True)
    for stale in out.glob("figures/label-maps-*"):  # --no-images must leave no scan behind
        stale.unlink()
    for name, data in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(data)
    return index
