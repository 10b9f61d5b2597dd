"""The figures of robustness and significance."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from segsweep.sweep.analysis import means
from segsweep.sweep.analysis.charts import METHOD_COLOURS, SPARE_COLOURS, STYLES, Axis, Chart, Look, Panel, Series
from segsweep.sweep.analysis.measures import MEASURES
from segsweep.sweep.analysis.snapshot import Snapshot, remembered
from segsweep.sweep.analysis.tables import table

_VERDICTS = {"better": Look("#0072B2", 1), "tie": Look("#BBBBBB", 0), "worse": Look("#D55E00", 2)}


@remembered
def looks(snapshot: Snapshot) -> dict[str, Look]:
    """A built-in method always has its own colour, and its settings differ by dash. Other labels get spare ones."""
    variants = snapshot.variants.drop_duplicates("variant")
    labels = dict(zip(variants.method, variants["name"], strict=True))
    colours = {label: METHOD_COLOURS[label] for label in labels if label in METHOD_COLOURS}
    spare = cycle(SPARE_COLOURS)
    for label, name in labels.items():
        if label not in colours:
            own = METHOD_COLOURS.get(name)
            colours[label] = own if own and own not in colours.values() else next(spare)
    styles = variants.groupby("method").cumcount()
    # Where the dashes run out, a spare colour takes over.
    return {
        name: Look(colours[label] if style < STYLES else SPARE_COLOURS[-(style // STYLES % len(SPARE_COLOURS))], style)
        for name, label, style in zip(variants.variant, variants.method, styles, strict=True)
    }


def _curve_panels(snapshot: Snapshot, metric: str, points: pd.DataFrame, line_looks: dict[str, Look]) -> list[Panel]:
    parameters = dict(zip(snapshot.conditions.series, snapshot.conditions.parameter, strict=True))
    return [
        Panel(
            noise,
            [
                Series(
                    "line",
                    name,
                    line.level.tolist(),
                    line["mean"].tolist(),
                    line_looks[name],
                    line.ci_low.clip(*MEASURES[metric].bounds).tolist(),
                    line.ci_high.clip(*MEASURES[metric].bounds).tolist(),
                )
                for name, line in group.groupby("line", sort=False)
            ],
            Axis(f"Noise {parameters[noise] or 'level'}"),
            Axis(MEASURES[metric].label),
        )
        for noise, group in points.groupby("noise", sort=False)
    ]


def _curve_caption(snapshot: Snapshot, metric: str, points: pd.DataFrame, held: str) -> str:
    unit = snapshot.descriptive_unit
    own = " with each method's own clean result" * MEASURES[metric].stability
    counts = f"{points.missing.sum():,} missing and {points.infinite.sum():,} infinite values are left out"
    left_out = f" {counts}." if points.missing.any() or points.infinite.any() else ""
    return f"{MEASURES[metric].label}{own}, {held}: mean and 95% t band over {unit}s.{left_out} {snapshot.basis(unit)}"


def curves_by_method(
    snapshot: Snapshot, metric: str, regions: int, methods: Sequence[str] = (), name: str = ""
) -> Chart:
    """One line a method. Given the variants of one method, it compares populations or iterations."""
    points = means.curve_points(snapshot, metric, regions)
    points = points[points.method.isin(methods or snapshot.names)]
    panels = _curve_panels(snapshot, metric, points.assign(line=points.method), looks(snapshot))
    caption = _curve_caption(snapshot, metric, points, f"at {regions} regions")
    return Chart(f"{metric}-{name or 'by-method'}-{regions}-regions", caption, panels)


def curves_by_regions(snapshot: Snapshot, metric: str, method: str) -> Chart:
    number = snapshot.names.index(method)
    points = means.curve_points(snapshot, metric, variant=number)
    colour = looks(snapshot)[method].colour
    line_looks = {f"{regions} regions": Look(colour, style) for style, regions in enumerate(snapshot.regions)}
    panels = _curve_panels(snapshot, metric, points.assign(line=points.regions.astype(str) + " regions"), line_looks)
    return Chart(
        f"{metric}-by-regions-method-{number + 1}",
        _curve_caption(snapshot, metric, points, f"for {method}"),
        panels,
    )


def _box_panel(snapshot: Snapshot, title: str, rows: pd.DataFrame, label: str) -> Panel:
    fives = rows[["lowest", "q1", "median", "q3", "highest"]].to_numpy().tolist()
    series = [Series("box", "", [at], [fives[at]], looks(snapshot)[name]) for at, name in enumerate(rows.method)]
    return Panel(title, series, Axis(ticks=rows.method.tolist()), Axis(label))


def boxes(snapshot: Snapshot, metric: str) -> Chart:
    frame, unit = means.describe(snapshot, metric, pooled=True).dropna(subset="median"), snapshot.descriptive_unit
    panels = [
        _box_panel(snapshot, f"{regions} regions", rows, MEASURES[metric].label)
        for regions, rows in frame.groupby("regions")
    ]
    caption = f"{MEASURES[metric].label} of each {unit}, averaged over all noises: median, quartiles and range."
    return Chart(f"{metric}-boxes", f"{caption} {snapshot.basis(unit)}", panels, 3, 260)


def shape_boxes(snapshot: Snapshot) -> Chart:
    frame, caption = means.shape_errors(snapshot)
    groups = frame.dropna(subset="median").groupby(["regions", "metric"], sort=False) if len(frame) else ()
    panels = [_box_panel(snapshot, f"{name}, {regions} regions", rows, "Error (%)") for (regions, name), rows in groups]
    return Chart("shape-errors", caption, sorted(panels, key=lambda panel: panel.title.partition(",")[2]), 4, 220)


def verdict_map(snapshot: Snapshot, metric: str, **options: Any) -> Chart:
    frame, caption = table(snapshot, "significance", **options)
    frame = frame[frame.metric == metric]
    frame = frame.assign(place=frame.noise + ", k=" + frame.regions.astype(str))
    panels = []
    for baseline, group in frame.groupby("baseline", sort=False):
        (x, places), (y, methods) = pd.factorize(group.place), pd.factorize(group.method)
        series = [
            Series(
                "points",
                verdict,
                x[group.verdict == verdict].tolist(),
                y[group.verdict == verdict].tolist(),
                look,
            )
            for verdict, look in _VERDICTS.items()
        ]
        across = Axis("Noise and regions", ticks=list(places), limits=(-0.5, len(places) - 0.5))
        panels.append(
            Panel(
                f"against {baseline}",
                series,
                across,
                Axis(ticks=list(methods), limits=(len(methods) - 0.5, -0.5)),
            )
        )
    lead = f"Where a method's {MEASURES[metric].label} is significantly better or worse than a baseline's."
    return Chart(f"{metric}-verdicts", f"{lead} {caption}", panels, 1, 40 + 26 * len(snapshot.names))


def rank_diagram(snapshot: Snapshot, metric: str, **options: Any) -> Chart:
    """Demsar's (2006) critical-difference diagram."""
    frame, caption = table(snapshot, "ranks", **options)
    panels = []
    for regions, group in frame[(frame.metric == metric) & (frame.n > 0)].groupby("regions"):
        group = group.sort_values("mean_rank", kind="stable")
        ranks, critical, count = group.mean_rank.to_numpy(), group.critical_difference.iloc[0], len(group)
        reach = np.searchsorted(ranks, ranks + critical) - 1
        cliques = [(at, last) for at, last in enumerate(reach) if last > at and (at == 0 or last > reach[at - 1])]
        bars = [-0.7 - 0.35 * number for number in range(len(cliques))]
        top = min(bars, default=-0.3) - 0.8
        series = [
            Series("rule", "not significantly different", [ranks[a] - 0.03, ranks[b] + 0.03], [y, y])
            for (a, b), y in zip(cliques, bars, strict=True)
        ]
        series.append(Series("rule", "critical difference", [1, 1 + critical], [top, top], Look("#BBBBBB")))
        for at, name in enumerate(group.method):
            series.append(Series("points", "", [ranks[at]], [at], looks(snapshot)[name]))
            series.append(
                Series(
                    "line",
                    "",
                    [ranks[at]] * 13,
                    np.linspace(top + 0.5, at, 13).tolist(),
                    Look(looks(snapshot)[name].colour, 2),
                )
            )
        p = group.p.iloc[0]
        title = f"{regions} regions: n = {group.n.iloc[0]}" + ("" if pd.isna(p) else f", Friedman p = {p:.2g}")
        across = Axis("Mean rank (1 is best)", limits=(0.8, count + 0.2))
        panels.append(Panel(title, series, across, Axis(ticks=group.method.tolist(), limits=(count - 0.5, top - 0.5))))
    return Chart(
        f"{metric}-ranks",
        f"Ranks by {MEASURES[metric].label}. {caption}",
        panels,
        1,
        80 + 22 * len(snapshot.names),
    )
