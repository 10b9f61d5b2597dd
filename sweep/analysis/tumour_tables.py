"""The tables that end a tumour study."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import pandas as pd

from segsweep.core.brain.pipelines import Model, Pipeline
from segsweep.core.masks import MASK_METRICS
from segsweep.sweep.analysis import paired
from segsweep.sweep.analysis.snapshot import ENOUGH_UNITS, Table
from segsweep.sweep.spec.statistics import Statistics
from segsweep.sweep.spec.tumour import TumourSpec

_SUCCESS, _ALPHA = Statistics.success, Statistics.alpha
_ON_TUMOURS = "dice_with_tumour"
_BASELINES_FIRST = ("gabor_forest", "gabor_mdpso_forest", "context_boosting")


def _summary(scores: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for metric in (_ON_TUMOURS, *MASK_METRICS):
        for pipeline, every in scores.groupby("pipeline", sort=False):
            cases = every[every.tumour_voxels > 0] if metric == _ON_TUMOURS else every
            values, nothing, healthy = subjects[metric][pipeline], cases.found_voxels == 0, cases.tumour_voxels == 0
            rows.append(
                {
                    "metric": metric,
                    "pipeline": pipeline,
                    "n": values.count(),
                    "mean": values.mean(),
                    "median": values.median(),
                    "iqr": values.quantile(0.75) - values.quantile(0.25),
                    "missing": cases[metric].isna().sum(),
                    "one_empty": (nothing != healthy).sum(),
                    "both_empty": (nothing & healthy).sum(),
                }
            )
    return pd.DataFrame(rows)


def _tests(subjects: pd.DataFrame, pipelines: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    pairs = [pair[::-1] for pair in combinations(sorted(pipelines, key=_BASELINES_FIRST.index), 2)]
    rows = [
        (metric, a, b, *paired.signed_rank(subjects[metric][a].to_numpy(), subjects[metric][b].to_numpy()))
        for metric in ("dice", "hd95")
        for a, b in pairs
    ]
    ranked = pd.DataFrame(rows, columns=["metric", "method", "baseline", *paired.Difference._fields])
    ranked["p_adjusted"] = paired.holm(ranked.p.to_numpy(float))
    higher = (ranked.metric == "dice").tolist()
    ranked["verdict"] = paired.verdicts(ranked.effect.to_numpy(float), higher, ranked.p_adjusted <= _ALPHA)
    good = subjects["dice"] >= _SUCCESS
    table = [(a, b, len(good), *paired.mcnemar(good[a], good[b])) for a, b in pairs]
    counted = pd.DataFrame(table, columns=["method", "baseline", "n", *paired.Discord._fields])
    return ranked, counted.assign(p_adjusted=paired.holm(counted.p.to_numpy(float)))


def tumour_tables(
    scores: pd.DataFrame,
    clusters: pd.DataFrame,
    models: Sequence[Model],
    tuning: pd.DataFrame,
    spec: TumourSpec,
    validated: Mapping[Pipeline, float],
) -> dict[str, Table]:
    listed, scores = scores, scores.assign(**{_ON_TUMOURS: scores.dice.where(scores.tumour_voxels > 0)})
    subjects = scores.groupby(["subject", "pipeline"])[[_ON_TUMOURS, *MASK_METRICS]].mean().unstack("pipeline")
    held = "a held-out test set" if spec.split else f"{scores.fold.nunique()}-fold cross-validation"
    basis = (
        f"Over {len(subjects)} subjects (found by the spec, else by case name less any slice or visit number) in "
        f"{held}, each first averaged over its cases."
    )
    few = f" Too few subjects: with n = {len(subjects)} no test can reach significance." * (
        len(subjects) < ENOUGH_UNITS
    )
    ranked, counted = _tests(subjects, spec.pipelines)
    importances = pd.concat(
        pd.DataFrame(
            {
                "pipeline": model.recipe.pipeline,
                "feature": model.names,
                "importance": model.trees.importances(len(model.names)),
            }
        ).sort_values("importance", ascending=False)
        for model in models
    )
    means = validated or subjects["dice"].mean()
    saved = pd.DataFrame(
        [
            (model.recipe.pipeline, means[model.recipe.pipeline], len(model.names), len(model.trees.roots))
            for model in models
        ],
        columns=["model", "dice", "features", "trees"],
    )
    saved["file"] = "models/" + saved.model + ".npz"
    tables = {
        "summary": Table(
            _summary(scores, subjects),
            f"Whole tumour, as in [D]'s Table 1; HD95 in mm. {basis} dice_with_tumour leaves out the "
            f"cases that have none. one_empty counts cases where only the prediction or only the truth is "
            f"empty (Dice 0, HD95 the image's diagonal), both_empty those where both are (Dice 1, HD95 0), "
            f"and missing those with no value.",
        ),
        "scores": Table(
            listed, "Each case, from a model that saw none of its subject's cases. Seconds leave MDPSO out."
        ),
        "significance": Table(
            ranked, f"Two-sided Wilcoxon signed-rank tests, Holm-corrected over this table. {basis}{few}"
        ),
        "mcnemar": Table(counted, f"Exact McNemar tests on a Dice of at least {_SUCCESS}, Holm-corrected. {basis}"),
        "importances": Table(importances, "Each feature's share of the gain of all splits in the saved model."),
        "models": Table(
            saved.sort_values("dice", ascending=False, kind="stable"),
            "The saved models, with their Dice in validation. `predict` takes the first.",
        ),
    }
    if len(clusters):
        bound = (clusters.clusters > spec.mdpso["max_clusters"] - spec.mdpso["cluster_step"]).mean()
        tables["clusters"] = Table(
            clusters,
            f"The clusters that MDPSO chose; {bound:.0%} of cases are at its upper bound. ASA and "
            f"ASA-Dice are over the brain, and use the truth, so they are upper bounds.",
        )
    if len(tuning):
        tables["tuning"] = Table(
            tuning, "Each candidate's mean Dice on validation subjects, taken from the fold's training side."
        )
    return tables
