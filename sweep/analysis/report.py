"""The page that ends a run, and the full report. Each is one HTML file that needs no network."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from segsweep.core.errors import InputError
from segsweep.sweep.analysis import figures, plotly_view, search_figures
from segsweep.sweep.analysis.charts import Chart
from segsweep.sweep.analysis.export import ROW_LIMITS, latex_text, shown, table_bytes
from segsweep.sweep.analysis.paragraph import PAPERS, methods_paragraph
from segsweep.sweep.analysis.snapshot import Snapshot, Table, snapshot_of
from segsweep.sweep.analysis.tables import table, table_names
from segsweep.sweep.store.folder import SUMMARY, Folder

_PAGE_ROWS = 1000
_GALLERY_METHODS = 7
_GENERATOR = '<meta name="generator" content="segsweep">'


class Section(NamedTuple):
    title: str
    charts: Sequence[Chart] = ()
    tables: Sequence[str] = ()
    note: str = ""


def _leading(snapshot: Snapshot) -> list[str]:
    """The metrics that lead: stability beside accuracy, so that neither is read alone."""
    return [metric for metric in ("reference_dice", "ssim", "dice", "truth_dice") if metric in snapshot.measures]


def _study_sections(snapshot: Snapshot) -> Iterator[Section]:
    names = table_names(snapshot)
    if snapshot.study == "tumour":
        from segsweep.sweep.analysis import tumour_figures

        tables = [
            name for name in ("summary", "significance", "mcnemar", "scores", "clusters", "tuning") if name in names
        ]
        yield Section(
            "Comparison", [tumour_figures.case_scores(snapshot, metric) for metric in ("dice", "hd95")], tables
        )
        yield Section("Features", [tumour_figures.importances(snapshot)], ["models", "importances"])
    elif snapshot.study == "classification":
        from segsweep.sweep.analysis.classification_figures import confusions, roc, training

        yield Section("Comparison", [roc(snapshot), confusions(snapshot)], ["summary", "confusion", "scores", "models"])
        yield Section("Training", [training(snapshot)], ["training"])
    elif snapshot.study == "tuning":
        charts = [search_figures.tuning(snapshot)] if "trials" in names else []
        yield Section("Tuning", charts, [name for name in ("scores", "importances", "trials") if name in names])
    elif snapshot.study == "timing":
        charts = [search_figures.time_and_quality(snapshot, "reference_dice", snapshot.regions[0])]
        scaled = "scaling" in names
        yield Section(
            "Timing",
            [*charts, search_figures.scaling(snapshot)] if scaled else charts,
            ["timing", *["scaling"] * scaled],
        )
    else:
        yield Section("Summary", tables=["summary"])


def _curves(snapshot: Snapshot, metrics: Sequence[str]) -> list[Chart]:
    drawn = metrics if snapshot.noisy and snapshot.study == "robustness" else []
    return [figures.curves_by_method(snapshot, metric, regions) for regions in snapshot.regions for metric in drawn]


def _gallery(snapshot: Snapshot) -> Section:
    from segsweep.sweep.analysis import gallery

    first = snapshot.conditions[snapshot.conditions["repeat"] == 0]
    middles = [int(group.condition_id.iloc[len(group) // 2]) for _, group in first.groupby("series_id")][:6]
    image, regions, methods = (
        len(snapshot.images) // 2,
        snapshot.regions[0],
        snapshot.names[:_GALLERY_METHODS],
    )
    rebuilt = gallery.rebuild(snapshot, image, middles[0], regions)
    maps = gallery.label_maps(snapshot, image, middles, regions, methods)
    return Section(
        "Images",
        [maps, gallery.contours(snapshot, rebuilt, methods), gallery.cell_histogram(snapshot, rebuilt, methods)],
    )


def _overlays(snapshot: Snapshot) -> Section:
    from segsweep.sweep.analysis import tumour_figures

    scores = table(snapshot, "scores").frame
    cases = (
        scores[scores.tumour_voxels >= min(1, scores.tumour_voxels.max())]
        .groupby("case")
        .dice.mean()
        .sort_values()
        .index
    )
    case = cases[len(cases) // 2]
    chart = tumour_figures.overlays(snapshot, case, tumour_figures.slice_range(snapshot, case)[1])
    return Section("Images", [chart], note="The case with the median Dice, among those with a tumour.")


def _mistakes(snapshot: Snapshot) -> Section:
    from segsweep.sweep.analysis.classification_figures import misclassified, row_names

    best = int(table(snapshot, "summary").frame.auroc.fillna(0).argmax())
    return Section("Images", [misclassified(snapshot, row_names(snapshot)[best])])


def _report_sections(snapshot: Snapshot, images: bool) -> Iterator[Section]:
    yield from _study_sections(snapshot)
    if snapshot.study == "robustness":
        from segsweep.sweep.analysis.significance import tested_metrics

        leading, first = _leading(snapshot), snapshot.regions[0]
        charts = _curves(snapshot, snapshot.measures)
        if snapshot.noisy and len(snapshot.regions) > 1:
            charts += [figures.curves_by_regions(snapshot, "ssim", name) for name in snapshot.names[:12]]
        for number, (_, group) in enumerate(snapshot.variants.groupby("method", sort=False), 1):
            if snapshot.noisy and 1 < group.variant.nunique() < len(snapshot.names):
                charts.append(
                    figures.curves_by_method(snapshot, "ssim", first, group.variant.tolist(), f"by-setting-{number}")
                )
        yield Section(
            "Robustness",
            [*charts, *(figures.boxes(snapshot, metric) for metric in leading)],
            ["means", "medians", "curves"],
        )
        yield Section("Cartilage", [figures.shape_boxes(snapshot)], ["shape_errors"])
        tested = tested_metrics(snapshot, snapshot.statistics())
        drawn = [metric for metric in tested if metric in leading] or tested[:1]
        charts = [draw(snapshot, metric) for metric in drawn for draw in (figures.verdict_map, figures.rank_diagram)]
        yield Section("Significance", charts, ["significance", "ranks", "mcnemar", "rank_sum_replica"])
        charts = [
            draw(snapshot, regions)
            for regions in snapshot.regions
            for draw in (search_figures.convergence, search_figures.islands)
        ]
        charts += [
            search_figures.gaps(snapshot),
            search_figures.time_and_quality(snapshot, "reference_dice", first),
        ]
        yield Section("Search", charts, ["gaps", "convergence", "timing"])
    if images and (
        pictures := {"robustness": _gallery, "tumour": _overlays, "classification": _mistakes}.get(snapshot.study)
    ):
        try:
            yield pictures(snapshot)
        except InputError as error:  # the scans are gone
            yield Section("Images", note=f"No pictures: {error}")
    yield Section("Failures and notes", tables=["failures"])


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
    sections = [*_study_sections(snapshot), Section("Robustness", _curves(snapshot, _leading(snapshot)))]
    with folder.replacing(SUMMARY) as file:
        file.write(_page(snapshot, [*sections, Section("Failures and notes", tables=["failures"])], None)[0])


def write_report(snapshot: Snapshot, out: Path, figure_format: str | None = "svg", images: bool = True) -> Path:
    """Write `out`/index.html with its tables, figures and methods paragraph, and return that page's path."""
    index = out / "index.html"
    if not snapshot.has_results:
        raise InputError(f"{snapshot.folder.path} has no results yet. Wait for its run, or see its table `failures`.")
    if out.is_file() or (index.exists() and _GENERATOR.encode() not in index.read_bytes()[:500]):
        raise InputError(f"{index if out.is_dir() else out} is not a segsweep report. Give --out another folder.")
    sections = list(_report_sections(snapshot, images))
    page, tables = _page(snapshot, sections, figure_format, True)
    paragraph = methods_paragraph(snapshot)
    files = {
        "index.html": page,
        "methods.txt": paragraph.encode(),
        "methods.tex": latex_text(paragraph).encode(),
    }
    for name, content in tables.items():
        suffixes = [suffix for suffix in (".csv", ".tex") if len(content.frame) <= ROW_LIMITS[suffix]]
        files |= {f"tables/{name}{suffix}": table_bytes(content, suffix) for suffix in suffixes}
    for chart in (chart for section in sections for chart in section.charts if chart.panels and figure_format):
        from segsweep.sweep.analysis.print_view import render

        files[f"figures/{chart.name}.{figure_format}"] = render(chart, str(figure_format))
    for stale in out.glob("figures/label-maps-*"):  # --no-images must leave no scan behind
        stale.unlink()
    for name, data in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(data)
    return index
