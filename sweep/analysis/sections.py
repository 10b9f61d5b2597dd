"""Which charts and tables the report of each kind of study holds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from segsweep.core.errors import InputError
from segsweep.sweep.analysis import figures, search_figures
from segsweep.sweep.analysis.charts import Chart
from segsweep.sweep.analysis.snapshot import Snapshot
from segsweep.sweep.analysis.tables import table, table_names

_GALLERY_METHODS = 7


class Section(NamedTuple):
    title: str
    charts: Sequence[Chart] = ()
    tables: Sequence[str] = ()
    note: str = ""


_FAILURES = Section("Failures and notes", tables=["failures"])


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
    rows = [gallery.rebuild(snapshot, len(snapshot.images) // 2, middle, snapshot.regions[0]) for middle in middles]
    methods = snapshot.names[:_GALLERY_METHODS]
    details = [draw(snapshot, rows[0], methods) for draw in (gallery.contours, gallery.cell_histogram)]
    return Section("Images", [gallery.label_maps(rows, methods), *details])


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


def summary_sections(snapshot: Snapshot) -> list[Section]:
    return [*_study_sections(snapshot), Section("Robustness", _curves(snapshot, _leading(snapshot))), _FAILURES]


def report_sections(snapshot: Snapshot, images: bool) -> Iterator[Section]:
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
    yield _FAILURES
