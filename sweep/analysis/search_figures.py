"""The figures of searches, timings and tuning."""

import pandas as pd

from segsweep.sweep.analysis import means, searches
from segsweep.sweep.analysis.charts import Axis, Chart, Look, Panel, Series
from segsweep.sweep.analysis.figures import looks
from segsweep.sweep.analysis.measures import MEASURES
from segsweep.sweep.analysis.snapshot import Snapshot
from segsweep.sweep.analysis.tables import table

_LABELLED_POINTS = 6
_ACCENT = Look("#0072B2")


def _progress_panel(title: str, frame: pd.DataFrame, line_looks: dict[str, Look]) -> Panel:
    column = "gap" if frame.gap.notna().any() else "fitness"
    values = frame[column].where(frame.gap != 0)  # a log axis has no zero
    lines = [
        Series("line", name, line.evaluations.tolist(), values[line.index].tolist(), line_looks[name])
        for name, line in frame.groupby("line", sort=False)
    ]
    return Panel(title, lines, Axis("Evaluations"), Axis(f"Mean best {column}", log=column == "gap"))


def convergence(snapshot: Snapshot, regions: int) -> Chart:
    frame, caption = searches.convergence(snapshot, regions)
    goals = {name: settings.get("objective") for name, settings in snapshot.settings.items()}
    groups = frame.assign(line=frame.method).groupby(frame.method.map(goals), sort=False)
    panels = [_progress_panel(f"{goal}, {regions} regions", group, looks(snapshot)) for goal, group in groups]
    return Chart(
        f"convergence-{regions}-regions",
        f"{caption} A line ends once every search has hit the optimum.",
        panels,
    )


def islands(snapshot: Snapshot, regions: int) -> Chart:
    names = [name for name, settings in snapshot.settings.items() if settings.get("islands", 1) != 1]
    if not names:
        return Chart("islands", "", [])
    frame, caption = searches.convergence(snapshot, regions, islands=True)
    frame = frame[frame.method.isin(names)].assign(line="island " + frame.island.astype(str))
    panels = [
        _progress_panel(
            name,
            group,
            {line: Look(looks(snapshot)[name].colour, at) for at, line in enumerate(group.line.unique())},
        )
        for name, group in frame.groupby("method", sort=False)
    ]
    return Chart(f"islands-{regions}-regions", f"At {regions} regions. {caption}", panels)


def _by_regions(snapshot: Snapshot, frame: pd.DataFrame, column: str, axis: Axis) -> Panel:
    frame = frame[frame[column] > 0] if axis.log else frame.dropna(subset=column)
    lines = [
        Series(
            "line",
            name,
            [snapshot.regions.index(k) for k in line.regions],
            line[column].tolist(),
            looks(snapshot)[name],
        )
        for name, line in frame.groupby("method", sort=False)
    ]
    return Panel("", lines, Axis("Regions", ticks=[str(regions) for regions in snapshot.regions]), axis)


def gaps(snapshot: Snapshot) -> Chart:
    frame, caption = searches.gaps(snapshot)
    shown = {
        "mean_gap": Axis("Mean gap, where above 0", log=True),
        "hit_rate": Axis("Hit rate", limits=(-0.03, 1.03)),
    }
    panels = [_by_regions(snapshot, frame, column, axis) for column, axis in shown.items()]
    return Chart("gaps", caption, panels if frame.hit_rate.notna().any() else [])


def time_and_quality(snapshot: Snapshot, metric: str, regions: int) -> Chart:
    timings, caption = searches.timing(snapshot)
    sums = (
        timings.assign(total=timings.seconds * timings.cells)
        .groupby(["regions", "method"], sort=False)[["total", "cells"]]
        .sum()
    )
    frame = (sums.total / sums.cells).rename("seconds").reset_index()
    both = frame[frame.regions == regions].merge(
        means.describe(snapshot, metric, pooled=True), on=["regions", "method"]
    )
    few = len(both) <= _LABELLED_POINTS  # more would overlap, and the legend names them too
    points = [
        Series("points", "", [row.seconds], [row.mean], looks(snapshot)[row.method], labels=[row.method] * few)
        for row in both.itertuples()
    ]
    seconds = Axis("Seconds an image" if snapshot.study == "timing" else "Seconds for the fit alone", log=True)
    panels = [
        _by_regions(snapshot, frame, "seconds", seconds),
        Panel(f"{regions} regions", points, seconds, Axis(MEASURES[metric].label)),
    ]
    return Chart(
        f"time-and-{metric}-{regions}-regions",
        f"Time, and quality against time. {caption}",
        panels if len(frame) else [],
    )


def scaling(snapshot: Snapshot) -> Chart:
    frame, caption = table(snapshot, "scaling")
    workers = frame.workers.tolist()
    lines = [
        Series("line", "ideal", workers, [count / workers[0] for count in workers], Look("#999999", 1)),
        Series("line", "measured", workers, frame.speedup.tolist(), _ACCENT),
    ]
    return Chart("scaling", caption, [Panel("", lines, Axis("Workers"), Axis("Speed-up"))] if workers else [])


def tuning(snapshot: Snapshot) -> Chart:
    trials, caption = table(snapshot, "trials")
    score = Axis(MEASURES[snapshot.resolved["tuning"]["metric"]].label)
    history = [
        Series("points", "trial", trials.trial.tolist(), trials.score.tolist(), Look("#999999")),
        Series("line", "best so far", trials.trial.tolist(), trials.best.tolist(), _ACCENT),
    ]
    panels = [Panel("History", history, Axis("Trial"), score)]
    if (snapshot.folder.path / "tables/importances.parquet").exists():
        shares = table(snapshot, "importances").frame
        bars = Series("bars", "", list(range(len(shares))), shares.importance.tolist(), _ACCENT)
        panels.append(Panel("Importances", [bars], Axis(ticks=shares.setting.tolist()), Axis("Share")))
    for setting in trials.columns[3:]:
        values, ticks = trials[setting], None
        if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
            values, names = pd.factorize(values.astype(str))
            ticks = list(names)
        points = Series("points", "trial", values.tolist(), trials.score.tolist(), Look("#999999"))
        panels.append(Panel("", [points], Axis(setting, ticks=ticks), score))
    return Chart("tuning", caption, panels, panel_height=240)
