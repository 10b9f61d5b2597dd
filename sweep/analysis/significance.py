"""Tables of tests between methods. Their options are those of the spec's `statistics` section."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from segsweep.core.arrays import Array, Doubles
from segsweep.core.errors import unknown
from segsweep.sweep.analysis import paired
from segsweep.sweep.analysis.means import curve_points, unit_means
from segsweep.sweep.analysis.measures import MEASURES
from segsweep.sweep.analysis.snapshot import ENOUGH_UNITS, Snapshot, Table, remembered
from segsweep.sweep.spec.statistics import Statistics

_PLACE = ["metric", "noise", "regions"]
_PAPER_METRICS = ("ssim", "mse", "correlation", "snr")


class Sample(NamedTuple):
    place: tuple[str, str, int]
    values: Doubles  # (units, methods)
    left_out: Array  # each method's missing and infinite cells


def baselines_of(snapshot: Snapshot, statistics: Statistics) -> list[int]:
    """As `variant_id`s: those declared, else Otsu and K-means where the sweep has them, else its first method."""
    for name in statistics.baseline_names:
        if name not in snapshot.names:
            raise unknown("baseline", name, snapshot.names, "baselines")
    firsts = snapshot.variants.drop_duplicates("name")
    usual = firsts.variant_id[firsts["name"].isin(["otsu", "kmeans"])].tolist()
    return [snapshot.names.index(name) for name in statistics.baseline_names] or usual or [0]


def tested_metrics(snapshot: Snapshot, statistics: Statistics) -> tuple[str, ...]:
    return statistics.metric_names or tuple(
        name for name in snapshot.measures if name not in ("explained_variance", "truth_hd95")
    )


def _pairs(snapshot: Snapshot, statistics: Statistics) -> list[tuple[int, int]]:
    """Each method with each baseline. Two baselines meet once."""
    baselines = [number for number in baselines_of(snapshot, statistics) if number in snapshot.stored]
    return [
        (method, baseline)
        for at, baseline in enumerate(baselines)
        for method in sorted(snapshot.stored)
        if method not in baselines[: at + 1]
    ]


def _samples(snapshot: Snapshot, metrics: tuple[str, ...], unit: str, pooled: bool = False) -> Iterator[Sample]:
    if snapshot.study == "tuning":  # its trials were chosen by their scores
        return
    count = len(snapshot.names)
    for metric in metrics:
        frame = unit_means(snapshot, metric, unit, pooled)
        for (*series, regions), group in frame.groupby(["regions"] if pooled else ["series_id", "regions"]):
            values = np.full((group.unit.max() + 1, count), math.nan)
            values[group.unit, group.variant_id] = group.value
            left_out = np.bincount(group.variant_id, group.missing + group.infinite, count)
            yield Sample((metric, snapshot.series[series[0]] if series else "all", regions), values, left_out)


def _power_note(snapshot: Snapshot, statistics: Statistics, frame: pd.DataFrame) -> str:
    if frame.empty:
        return ""
    n, tests = int(frame.n.max()), int(frame.p.notna().sum())
    if statistics.unit == "subject" and n < ENOUGH_UNITS:
        offer = " Add subjects, or choose `unit: slice` to describe these scans alone." * (len(snapshot.images) > n)
        return f" Too few subjects: with n = {n} a signed-rank test cannot reach significance.{offer}"
    if statistics.test == "wilcoxon" and tests * 2.0 ** (1 - n) > statistics.alpha:
        return (
            f" With n = {n}, none of {tests} corrected tests can reach significance. Declare fewer "
            f"metrics or baselines."
        )
    return ""


@remembered
def significance(snapshot: Snapshot, /, **options: Any) -> Table:
    statistics = snapshot.statistics(**options)
    test = paired.signed_rank if statistics.test == "wilcoxon" else paired.paired_t
    pairs, names = _pairs(snapshot, statistics), snapshot.names
    rows = [
        (*place, names[a], names[b], *test(values[:, a], values[:, b]), int(left_out[a] + left_out[b]))
        for place, values, left_out in _samples(snapshot, tested_metrics(snapshot, statistics), statistics.unit)
        for a, b in pairs
    ]
    frame = pd.DataFrame(rows, columns=[*_PLACE, "method", "baseline", *paired.Difference._fields, "left_out"])
    frame.insert(frame.columns.get_loc("left_out"), "p_adjusted", paired.holm(frame.p.to_numpy(float)))
    higher = [MEASURES[metric].higher_is_better for metric in frame.metric]
    frame["verdict"] = paired.verdicts(frame.effect.to_numpy(float), higher, frame.p_adjusted <= statistics.alpha)
    described = {
        "wilcoxon": "Wilcoxon signed-rank tests (zeros dropped). Difference is the median of method minus baseline, "
        f"with its 95% bootstrap interval ({paired.BOOTSTRAP_DRAWS:,} draws); effect is the rank-biserial correlation",
        "t": "t tests. Difference is the mean of method minus baseline, with its 95% interval; effect is Cohen's d_z",
    }
    caption = (
        f"Two-sided paired {described[statistics.test]}. Each of n {statistics.unit}s is first "
        f"averaged over levels and repeats; left_out counts missing and infinite cells. Holm's correction "
        f"covers all {frame.p.notna().sum()} tests, at alpha {statistics.alpha:g}; a tie is no proof of "
        f"equality.{_power_note(snapshot, statistics, frame)}"
    )
    if "reference_dice" in set(frame.metric):
        caption += " The reference of reference_dice is Otsu's, so it favours methods that share Otsu's objective."
    return Table(frame, f"{caption} {snapshot.basis(statistics.unit)}")


@remembered
def ranks(snapshot: Snapshot, /, **options: Any) -> Table:
    statistics, present = snapshot.statistics(**options), sorted(snapshot.stored)
    metrics = tested_metrics(snapshot, statistics) if len(present) > 2 else ()
    rows = []
    for place, values, _ in _samples(snapshot, metrics, statistics.unit, pooled=True):
        costs = values[:, present] * (-1 if MEASURES[place[0]].higher_is_better else 1)
        n, mean_ranks, critical, p = paired.friedman(costs, statistics.alpha)
        rows += [
            (*place, snapshot.names[at], n, rank, critical, p) for at, rank in zip(present, mean_ranks, strict=True)
        ]
    frame = pd.DataFrame(rows, columns=[*_PLACE, "method", "n", "mean_rank", "critical_difference", "p"])
    caption = (
        f"Friedman mean ranks (1 is best) over n {statistics.unit}s, each first averaged over all noises, with "
        f"Friedman's uncorrected p and Nemenyi's critical difference at alpha {statistics.alpha:g}. It "
        f"needs three methods."
    )
    return Table(frame.drop(columns="noise"), f"{caption} {snapshot.basis(statistics.unit)}")


@remembered
def mcnemar(snapshot: Snapshot, /, **options: Any) -> Table:
    statistics = snapshot.statistics(**options)
    metrics = tuple(metric for metric in tested_metrics(snapshot, statistics) if metric.endswith("dice"))
    pairs, rows = _pairs(snapshot, statistics), []
    for place, values, _ in _samples(snapshot, metrics, statistics.unit):
        for a, b in pairs:
            first, second = (values[:, [a, b]][~np.isnan(values[:, a] + values[:, b])] >= statistics.success).T
            counts = len(first), int((first & second).sum())
            rows.append((*place, snapshot.names[a], snapshot.names[b], *counts, *paired.mcnemar(first, second)))
    frame = pd.DataFrame(rows, columns=[*_PLACE, "method", "baseline", "n", "both", *paired.Discord._fields])
    frame["p_adjusted"] = paired.holm(frame.p.to_numpy(float))
    caption = (
        f"Exact McNemar tests on the {statistics.unit}s whose mean Dice is at least {statistics.success:g}, "
        "Holm-corrected over this table."
    )
    return Table(frame, f"{caption} {snapshot.basis(statistics.unit)}")


@remembered
def rank_sum_replica(snapshot: Snapshot, /, **options: Any) -> Table:
    pairs, names, rows = _pairs(snapshot, snapshot.statistics(**options)), snapshot.names, []
    for metric in _PAPER_METRICS if snapshot.noisy and snapshot.study != "tuning" else ():
        for (noise, regions), group in curve_points(snapshot, metric).groupby(["noise", "regions"], sort=False):
            curve = {name: points["mean"].dropna().to_numpy() for name, points in group.groupby("method")}
            worse = "less" if MEASURES[metric].higher_is_better else "greater"
            for a, b in pairs:
                first, second = curve.get(names[a], ()), curve.get(names[b], ())
                p = stats.ranksums(first, second, worse).pvalue if len(first) and len(second) else math.nan
                rows.append((metric, noise, regions, names[a], names[b], len(first), p))
    caption = (
        "Replica of [B]'s Tables 7-10, for comparison only. One-sided, unpaired, uncorrected rank-sum tests on the n "
        "level means of two curves; the null is that the method is at least as good as the baseline. [B] reads a large "
        "p as support, which calls an identical method better 95% of the time. Do not report it as evidence."
    )
    return Table(pd.DataFrame(rows, columns=[*_PLACE, "method", "baseline", "n", "p"]), caption)
