"""Descriptive tables. A mean is the mean of the units' means, with what it had to leave out counted beside it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from segsweep.core.settings import checked
from segsweep.sweep.analysis.measures import MEASURES
from segsweep.sweep.analysis.snapshot import Snapshot, Table, remembered

_UNIT_COLUMNS = {"subject": "subject_id", "slice": "image_id"}
_COUNTS = ("missing", "infinite", "one_empty")
_STABILITY = (
    "SSIM, MSE, correlation, SNR, Dice and Jaccard compare a method with its own clean result: stability, not accuracy."
)


def _finite(metric: str) -> str:
    checked("metric", metric, Literal[tuple(MEASURES)])
    return "CASE WHEN isfinite(snr) THEN snr END" if metric == "snr" else metric


def _one_empty(metric: str) -> str:
    """SQL for a cell that got the worst score because only the cartilage or only the mask is empty."""
    # An empty mask leaves the area's error undefined.
    return f"({metric} NOTNULL AND (area = 0) != (area_error ISNULL))" if metric.startswith("truth") else "false"


@remembered
def _totals(snapshot: Snapshot, unit: str, metrics: tuple[str, ...]) -> pd.DataFrame:
    sums = ", ".join(
        f"sum({_finite(m)}) AS {m}, count({_finite(m)})::INT AS {m}_finite, count_if({_one_empty(m)})::INT AS {m}_empty"
        for m in metrics
    )
    return snapshot.query(
        f"""SELECT series_id::INT AS series_id, regions::INT AS regions, variant_id::INT AS variant_id,
            {_UNIT_COLUMNS[unit]}::INT AS unit, count(*)::INT AS cells, count(snr)::INT AS snr_known, {sums}
            FROM {snapshot.comparable} GROUP BY ALL"""
    )


@remembered
def unit_means(snapshot: Snapshot, metric: str, unit: str, pooled: bool = False) -> pd.DataFrame:
    """Each unit's mean `value` by noise (or over all noises), regions and method, with its cell counts.

    The clean image counts only where there is no noise, or as a noise of its own for measures of accuracy.
    """
    # One pass over the store serves every measure of quality.
    totals = _totals(snapshot, unit, snapshot.measures if metric in snapshot.measures else (metric,))
    known = totals.snr_known if metric == "snr" else totals[f"{metric}_finite"]
    frame = totals[["series_id", "regions", "variant_id", "unit", "cells"]].assign(
        total=totals[metric], finite=totals[f"{metric}_finite"], known=known, one_empty=totals[f"{metric}_empty"]
    )
    if snapshot.noisy and (pooled or MEASURES[metric].stability):
        frame = frame[frame.series_id != snapshot.series.index("none")] if "none" in snapshot.series else frame
    if pooled:
        frame = frame.drop(columns="series_id").groupby(["regions", "variant_id", "unit"], as_index=False).sum()
    return frame.assign(
        value=frame.total / frame.finite.where(frame.finite > 0),
        missing=frame.cells - frame.known,
        infinite=frame.known - frame.finite,
    ).drop(columns=["total", "finite", "known"])


def _with_interval(frame: pd.DataFrame) -> pd.DataFrame:
    margin = stdtrit(frame.n.where(frame.n > 1) - 1, 0.975) * frame.sd / np.sqrt(frame.n)
    frame.insert(frame.columns.get_loc("sd"), "ci_low", frame["mean"] - margin)
    frame.insert(frame.columns.get_loc("sd"), "ci_high", frame["mean"] + margin)
    return frame


@remembered
def describe(snapshot: Snapshot, metric: str, pooled: bool = False) -> pd.DataFrame:
    """One metric's mean, interval and quartiles over units."""
    units = unit_means(snapshot, metric, snapshot.descriptive_unit, pooled)
    groups = units.groupby([*([] if pooled else ["series_id"]), "regions", "variant_id"])
    frame = groups.value.agg(n="count", mean="mean", sd="std", lowest="min", highest="max")
    for name, share in (("q1", 0.25), ("median", 0.5), ("q3", 0.75)):
        frame.insert(frame.columns.get_loc("highest"), name, groups.value.quantile(share))
    return snapshot.named(_with_interval(frame.join(groups[["cells", *_COUNTS]].sum()).reset_index()))


def _metrics(snapshot: Snapshot, metrics: Sequence[str] | str) -> Sequence[str]:
    return [metrics] if isinstance(metrics, str) else metrics or snapshot.measures


def means(snapshot: Snapshot, metrics: Sequence[str] | str = ()) -> Table:
    frames = {metric: describe(snapshot, metric) for metric in _metrics(snapshot, metrics)}
    unit = snapshot.descriptive_unit
    caption = f"Mean, 95% t interval and quartiles over n {unit}s, each first averaged over levels and repeats."
    return Table(_stacked(frames), f"{caption} {_STABILITY} {snapshot.basis(unit)}")


def _stacked(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    frame = pd.concat(frames, names=["metric"]).reset_index(level=0).reset_index(drop=True)
    masked = any(metric.startswith("truth") for metric in frames)
    return frame if masked else frame.drop(columns="one_empty", errors="ignore")


def _side_by_side(frames: dict[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One column a metric, followed by its counts of missing, infinite and penalised values where it has any."""
    indexed = {metric: frame.set_index(["regions", "method"]) for metric, frame in frames.items()}
    columns = {"cells": next(iter(indexed.values())).cells}
    for metric, frame in indexed.items():
        columns[metric] = frame[column]
        columns |= {f"{metric}_{kind}": frame[kind] for kind in _COUNTS if kind in frame and frame[kind].any()}
    return pd.DataFrame(columns).reset_index()


def summary(snapshot: Snapshot, metrics: Sequence[str] | str = ()) -> Table:
    frames = {metric: describe(snapshot, metric, pooled=True) for metric in _metrics(snapshot, metrics)}
    unit, over = snapshot.descriptive_unit, "all noises and levels" if snapshot.noisy else "the clean images"
    caption = f"Means over {unit}s, each first averaged over {over}. {_STABILITY * snapshot.noisy}"
    frame = _side_by_side(frames, "mean")
    if "reference_dice" in frame:
        # Stability alone would put a constant map first, and heavy noise alone a blur that ruins clean images.
        clean = describe(snapshot, "reference_dice").query("noise == 'none'")
        scores = frame.merge(clean, "left", ["regions", "method"])["mean"]
        if snapshot.noisy:
            frame.insert(frame.columns.get_loc("reference_dice") + 1, "when_clean", scores)
        merit = (frame.reference_dice + scores.fillna(frame.reference_dice)).groupby(frame.regions)
        frame.insert(2, "rank", merit.rank(method="min", ascending=False).astype("Int64"))
        caption += " reference_dice is the agreement with exact Otsu on the clean, unfiltered image. The rank is by"
        caption += " the mean of that with noise and without (when_clean)." if snapshot.noisy else " that."
    return Table(frame, f"{' '.join(caption.split())} {snapshot.basis(unit)}")


@remembered
def medians(snapshot: Snapshot, metrics: Sequence[str] | str = ()) -> Table:
    where = "noise != 'none'" if snapshot.noisy else "true"
    frames = {
        metric: snapshot.named(
            snapshot.query(
                f"""SELECT regions, variant_id, median({_finite(metric)}) AS median, count(*) AS cells,
                    count(*) - count({metric}) AS missing, count({metric}) - count({_finite(metric)}) AS infinite
                    FROM {snapshot.comparable} WHERE {where} GROUP BY ALL"""
            )
        )
        for metric in _metrics(snapshot, metrics)
    }
    caption = (
        f"Medians of all cells, pooled over images, noises and levels, as in [A]'s Table 5. {snapshot.basis('cell')}"
    )
    return Table(_side_by_side(frames, "median"), caption)


@remembered
def curve_points(
    snapshot: Snapshot, metric: str, regions: int | None = None, variant: int | None = None
) -> pd.DataFrame:
    """One metric at each noise level, for one region count, one `variant_id`, or all."""
    unit, value = snapshot.descriptive_unit, _finite(metric)
    chosen = [
        f"{name} = {int(given)}" for name, given in (("regions", regions), ("variant_id", variant)) if given is not None
    ]
    source = f"FROM {snapshot.comparable} WHERE {' AND '.join(['series_id >= 0', *chosen])}"
    keys = "series_id, regions, variant_id, level"
    if (unit == "slice" or snapshot.subjects == len(snapshot.images)) and not snapshot.conditions["repeat"].any():
        units = (
            f"SELECT {keys}, {value} AS value, 1 AS cells, ({metric} NOTNULL)::INT AS known, (value "
            f"NOTNULL)::INT AS finite, {_one_empty(metric)}::INT AS one_empty {source}"
        )
    else:
        units = f"""SELECT {keys}, {_UNIT_COLUMNS[unit]}, avg({value}) AS value, count(*) AS cells,
            count({metric}) AS known, count({value}) AS finite, count_if({_one_empty(metric)}) AS one_empty
            {source} GROUP BY ALL"""
    frame = snapshot.query(
        f"""SELECT {keys}, count(value) AS n, avg(value) AS mean, stddev_samp(value) AS sd, sum(cells)::BIGINT AS cells,
            sum(cells - known)::BIGINT AS missing, sum(known - finite)::BIGINT AS infinite,
            sum(one_empty)::BIGINT AS one_empty FROM ({units}) GROUP BY ALL ORDER BY level"""
    )
    frame = snapshot.named(_with_interval(frame))
    return frame[frame.noise != "none"] if snapshot.noisy else frame


def curves(snapshot: Snapshot, metrics: Sequence[str] | str = ()) -> Table:
    frames = {metric: curve_points(snapshot, metric) for metric in _metrics(snapshot, metrics)}
    unit = snapshot.descriptive_unit
    return Table(
        _stacked(frames),
        f"Mean and 95% t interval over n {unit}s at each noise level. {snapshot.basis(unit)}",
    )


@remembered
def shape_errors(snapshot: Snapshot) -> Table:
    """On the clean images."""
    errors = [name for name in snapshot.shape_measures if name.endswith("_error")]
    if not errors:
        return Table(pd.DataFrame(columns=["metric", "regions", "method"]), "Shape errors need `masks`.")
    frames = {
        name.removesuffix("_error"): snapshot.named(
            snapshot.query(
                f"""SELECT regions, variant_id, count({name}) AS n, median({name}) AS median, stddev_samp({name}) AS sd,
                    min({name}) AS lowest, quantile_cont({name}, 0.25) AS q1, quantile_cont({name}, 0.75) AS q3,
                    max({name}) AS highest, count(*) - count({name}) AS missing
                    FROM {snapshot.comparable} WHERE noise = 'none' GROUP BY ALL"""
            )
        )
        for name in errors
    }
    caption = "The cartilage's error against the mask in %, over n cells on the clean images, as in [B]'s Table 13."
    return Table(_stacked(frames), f"{caption} {snapshot.basis('cell')}")
