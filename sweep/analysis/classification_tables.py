"""The tables that end a classification study. Class 0 is the healthy one."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from segsweep.core.arrays import Array, Doubles, Integers
from segsweep.core.images.survey import Entry
from segsweep.sweep.analysis.snapshot import Table
from segsweep.sweep.spec.classification import Contender

Outcome: TypeAlias = tuple[Contender, float, int, Array, Mapping[str, Array]]  # with its share, fold and test images
SCORES = ("accuracy", "sensitivity", "specificity", "auroc")
_DRAWS, _AT_ONCE = 2000, 100


def weighted_scores(ill: Array, called: Array, risk: Doubles, weights: Array) -> Doubles:
    """The `SCORES` for each row of weights on the images, all from one confusion matrix. 0/0 is NaN."""
    order = np.argsort(risk, kind="stable")
    starts = np.flatnonzero(np.diff(risk[order], prepend=-1))
    positives, negatives = (np.add.reduceat((weights * side)[:, order], starts, axis=1) for side in (ill, ~ill))
    outranked = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    hits, rejections, real, others = (
        weights @ mask.astype(float) for mask in (ill & called, ~ill & ~called, ill, ~ill)
    )
    with np.errstate(invalid="ignore"):
        return np.column_stack(
            [(hits + rejections) / (real + others), hits / real, rejections / others, outranked / (real * others)]
        )


def _scored(predictions: pd.DataFrame, healthy: str) -> dict[str, float]:
    columns = (
        (predictions.truth != healthy).to_numpy(),
        (predictions.predicted != healthy).to_numpy(),
        1 - predictions[f"p_{healthy}"].to_numpy(),
    )
    subjects, names = pd.factorize(predictions.subject)
    rng, even = np.random.default_rng(0), np.full(len(names), 1 / len(names))
    draws = np.vstack(
        [
            weighted_scores(*columns, rng.multinomial(len(names), even, _AT_ONCE)[:, subjects])
            for _ in range(_DRAWS // _AT_ONCE)
        ]
    )
    found: dict[str, float] = {"images": len(predictions), "subjects": len(names)}
    for name, value, sample in zip(
        SCORES, weighted_scores(*columns, np.ones((1, len(subjects))))[0], draws.T, strict=True
    ):
        low, high = (math.nan,) * 2 if math.isnan(value) else np.nanquantile(sample, [0.025, 0.975])
        found |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return found


def positives(classes: Sequence[str]) -> str:
    return f"Sensitivity is for {' or '.join(classes[1:])} and specificity for {classes[0]}"


def classification_tables(
    outcomes: Sequence[Outcome], entries: Sequence[Entry], labels: Integers, classes: list[str], subjects_from: str
) -> dict[str, Table]:
    names = np.array(classes)
    images = pd.DataFrame(
        {"image": [e.name for e in entries], "subject": [e.subject for e in entries], "truth": names[labels]}
    )
    keys = ["classifier", *["training_share"] * (not math.isnan(outcomes[0][1]))]
    parts, curves, seconds = [], [], []
    for contender, share, fold, test, arrays in outcomes:
        place = dict(zip(keys, (contender.title, share), strict=False))
        chances = dict(zip((f"p_{name}" for name in classes), arrays["probabilities"].T, strict=True))
        predicted = names[arrays["probabilities"].argmax(axis=1)]
        parts.append(pd.DataFrame({**place, "fold": fold, **images[test], "predicted": predicted, **chances}))
        curves += [{**place, "step": int(step), "error": error} for step, error in arrays["curve"]]
        seconds.append({**place, "model": contender.label, "seconds": float(arrays["seconds"])})
    predictions = pd.concat(parts, ignore_index=True)
    times = pd.DataFrame(seconds).groupby([*keys, "model"], as_index=False).seconds.mean()
    rows = [
        dict(zip(keys, place, strict=True))
        | _scored(group, classes[0])
        | ({"class_accuracy": (group.truth == group.predicted).mean()} if len(classes) > 2 else {})
        for place, group in predictions.groupby(keys, sort=False)
    ]
    summary = pd.DataFrame(rows).merge(times, on=keys)
    ranked = summary.groupby(["model", "classifier"], sort=False, as_index=False)[["auroc", "accuracy"]].mean()
    models = ranked.sort_values(["auroc", "accuracy"], ascending=False, kind="stable").drop_duplicates("model")
    confusion = predictions.groupby([*keys, "truth", "predicted"], sort=False).size().rename("images").reset_index()
    training = (
        pd.DataFrame(curves, columns=[*keys, "step", "error"])
        .groupby([*keys, "step"], sort=False, as_index=False)
        .error.mean()
    )
    held = "held-out subjects" if len(keys) > 1 else f"{predictions.fold.nunique()} folds, pooled"
    return {
        "summary": Table(
            summary.drop(columns="model"),
            f"{positives(classes)}, on {held}; no subject (found by {subjects_from}) is on both "
            f"sides. Low and high are 95% intervals from {_DRAWS:,} resamples of subjects. Seconds are "
            f"for one training. The best of many rows is a little optimistic.",
        ),
        "scores": Table(predictions, "Each image, from a model that saw none of its subject's images."),
        "confusion": Table(confusion, "How many images of each true class were given each class."),
        "training": Table(
            training,
            "The training error, averaged over folds: cross-entropy by epoch for a CNN, else MSE by iteration.",
        ),
        "models": Table(
            models, "Each classifier's best setting by AUROC, trained again on all images. `predict` takes the first."
        ),
    }
