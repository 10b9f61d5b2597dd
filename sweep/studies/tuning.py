"""Tuning one method's settings with Optuna, judged on subjects that the search never saw.

Trials are ordinary cells, asked for in fixed rounds from a seeded sampler. So a second run replays the same
trials, finds their cells stored, and goes on from there.
"""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
import optuna
import pyarrow as pa
import yaml
from annotated_types import Ge, Gt, Le, Lt
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from segsweep.core.errors import InputError
from segsweep.core.images.survey import Catalogue, Entry
from segsweep.core.keys import key_of
from segsweep.core.method_names import make_method
from segsweep.core.objectives import Additive
from segsweep.core.settings import checked, reject_others, settings_of
from segsweep.sweep.analysis.measures import MEASURES, SHAPES
from segsweep.sweep.session import Estimate, Session
from segsweep.sweep.spec.axes import Arm, method_entry
from segsweep.sweep.spec.document import Document, as_list, axis
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.store.schema import captioned
from segsweep.sweep.studies.planning import Grid, Planner, plan_tables
from segsweep.sweep.studies.robustness import Robustness
from segsweep.sweep.studies.steps import shuffled

_ROUND = {"tpe": 8, "random": 64, "grid": 64}
_MAX_TRIALS = 10_000


@dataclass(frozen=True)
class TuningSettings:
    space: dict[str, Any] = field(default_factory=dict)
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    trials: Annotated[int, Ge(1), Le(_MAX_TRIALS)] | None = None
    metric: str | None = None
    holdout: Annotated[float, Gt(0), Lt(1)] = 0.3


class Tuning(Robustness):
    name = "tuning"

    def __init__(self, document: Document) -> None:
        super().__init__(document, "tuning")
        self._document = document
        with document.at("methods"):
            if len(self.spec.arms) > 1:
                raise InputError("tuning takes one method, with no lists. Put what should vary under tuning.space.")
        self._name, _, self._fixed = method_entry(as_list(document.values["methods"])[0])
        self._fixed = {name: axis(name, value)[0] for name, value in self._fixed.items()}
        self._default = replace(self.spec.arms[0], name=f"{self.spec.arms[0].label} (untuned)")
        settings = document.section("tuning", TuningSettings)
        with document.at("tuning", "space"):
            if not settings.space:
                raise InputError("say what to tune, as in `tuning: {space: {c1: {from: 0.5, to: 3}}}`.")
            self._space = {name: self._distribution(name, value) for name, value in settings.space.items()}
            self._points = _grid_points(self._space) if settings.sampler == "grid" else None
        with document.at("tuning"):
            metric = self._checked_metric(settings.metric)
        trials = min(settings.trials or _MAX_TRIALS, len(self._points)) if self._points else settings.trials or 100
        self._settings = replace(settings, trials=trials, metric=metric)
        self._trials = trials
        self._metric = metric
        higher = MEASURES[metric].higher_is_better
        self._maximise = self._default.method.objective.maximise if higher is None else higher
        # Clean cells agree with themselves, so they say nothing about stability.
        stable = MEASURES[metric].stability
        self._conditions = [condition for condition in self.spec.conditions if condition.model or not stable]

    def _checked_metric(self, given: str | None) -> str:
        exact = isinstance(self._default.method.objective, Additive)
        metric: str = checked(
            "metric",
            given or ("gap" if exact else "fitness"),
            Literal[tuple(name for name in MEASURES if name not in SHAPES)],
        )
        if MEASURES[metric].stability and not any(condition.model for condition in self.spec.conditions):
            raise InputError(f"{metric} compares noisy results with clean ones. Add a `noise` section.", "metric")
        if metric.startswith(("truth", "asa")) | metric.endswith("_error") and not all(
            source.mask for source in self.listing.sources
        ):
            raise InputError(f"{metric} needs a mask for every image. Add `masks`.", "metric")
        if metric == "gap" and not exact:
            raise InputError("this objective has no exact optimum to measure a gap from. Use fitness.", "metric")
        return metric

    def _distribution(self, name: str, value: Any) -> BaseDistribution:
        """A list, or a range with steps, gives choices. A range without is an interval, on a `log` scale if asked."""
        interval = isinstance(value, Mapping) and not {"steps", "step"} & set(value)
        if interval:
            reject_others("range", value, dict.fromkeys(("from", "to", "log", "steps", "step")))
        given = [checked(name, value.get(end), float) for end in ("from", "to")] if interval else axis(name, value)
        values = [make_method(self._name, {**self._fixed, name: each}).settings.get(name, each) for each in given]
        if not interval:
            return CategoricalDistribution(values)
        log = checked("log", value.get("log", False), bool)
        if values[0] >= values[1] or (log and values[0] <= 0):
            raise InputError(f"{name}: `from` should be below `to`, and above 0 on a log scale.", name)
        return (IntDistribution if isinstance(values[0], int) else FloatDistribution)(values[0], values[1], log=log)

    def resolved(self) -> dict[str, Any]:
        return {**super().resolved(), "tuning": {**settings_of(self._settings), "maximise": self._maximise}}

    def _split(self, catalogue: Catalogue) -> dict[str, list[Entry]]:
        subjects = shuffled([entry.subject for entry in catalogue.entries], self.spec.seed)
        if len(subjects) < 2:
            with self._document.at("images"):
                raise InputError("tuning holds subjects apart, but these images are one subject. Add another's scans.")
        held = set(subjects[: min(len(subjects) - 1, max(1, round(self._settings.holdout * len(subjects))))])
        return {
            "training": [entry for entry in catalogue.entries if entry.subject not in held],
            "held out": [entry for entry in catalogue.entries if entry.subject in held],
        }

    def _cells(self, split: dict[str, list[Entry]]) -> int:
        images = (self._trials + 1) * len(split["training"]) + 2 * len(split["held out"])
        return images * len(self._conditions) * len(self.spec.regions)

    def estimate(self, catalogue: Catalogue, folder: Folder | None) -> Estimate:
        one, cells = super().estimate(catalogue, None), self._cells(self._split(catalogue))
        return Estimate(one.images, cells, 0, one.cpu_seconds * cells / one.cells, one.bytes * cells // one.cells)

    def conduct(self, session: Session, catalogue: Catalogue) -> None:
        split, planner = self._split(catalogue), Planner(self.spec)
        session.expect(self._cells(split))
        study, arms = self._new_study(), {self._default.key: self._default}
        size = _ROUND[self._settings.sampler]
        for asked in range(0, self._trials, size):
            trials = [study.ask(self._space) for _ in range(min(size, self._trials - asked))]
            tried = [self._arm(trial.params, f"trial {trial.number}") for trial in trials]
            arms = {arm.key: arm for arm in tried if arm} | arms
            session.publish(plan_tables(Grid(catalogue.entries, self._conditions, self.variants(list(arms.values())))))
            scores = self._scores(session, planner, split["training"], tried)
            for trial, score in zip(trials, scores, strict=True):
                study.tell(trial, state=TrialState.FAIL) if math.isnan(score) else study.tell(trial, score)
            session.publish({"tables/trials": self._trials_table(study)})
        if not study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
            raise OSError(f"no trial gave a {self._metric} for every cell; the table `failures` says why")
        best = self._arm(study.best_params, "tuned")
        assert best
        rows = [
            {
                "settings": label,
                "subjects": part,
                "n": len({entry.subject for entry in entries}),
                "metric": self._metric,
                "score": score,
            }
            for part, entries in split.items()
            for label, score in zip(
                ("untuned", "tuned"),
                self._scores(session, planner, entries, [self._default, best]),
                strict=True,
            )
        ]
        session.status.done -= len(split["training"]) * len(self._conditions) * len(self.spec.regions)  # seen twice
        ordered = list(({self._default.key: self._default, best.key: best} | arms | {best.key: best}).values())
        session.publish(plan_tables(Grid(catalogue.entries, self._conditions, self.variants(ordered))))
        caption = "The untuned and the tuned settings, on the n subjects that chose them and on n that were held out."
        judged = captioned(pa.Table.from_pylist(rows), caption)
        session.publish({"tables/scores": judged, "tables/importances": _importances(study)})
        entry = {"name": self._name, **self._fixed, **study.best_params}
        with session.folder.replacing("best.yaml") as file:
            file.write(yaml.safe_dump({"methods": [entry]}, sort_keys=False, encoding="utf-8"))

    def _new_study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = self.spec.seed % 2**32
        with warnings.catch_warnings(action="ignore"):
            tpe = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        sampler = tpe if self._settings.sampler == "tpe" else optuna.samplers.RandomSampler(seed)
        study = optuna.create_study(sampler=sampler, direction="maximize" if self._maximise else "minimize")
        if self._points:  # shuffled, so that a cut-off grid still covers the space
            for point in sorted(self._points, key=lambda point: key_of(seed, point))[: self._trials]:
                study.enqueue_trial(point)
        return study

    def _arm(self, params: dict[str, Any], name: str) -> Arm | None:
        """None where the settings cannot go together."""
        try:
            method = make_method(self._name, {**self._fixed, **params})
        except InputError:
            return None
        return Arm(method, self._default.label, f"{self._default.label} ({name})", method.key)

    def _scores(
        self, session: Session, planner: Planner, entries: list[Entry], arms: Sequence[Arm | None]
    ) -> list[float]:
        """Each arm's mean over subjects of their mean metric. NaN if any cell failed or has no value.

        As in the tables, infinite values are left out, or one unchanged map would win. With no others, it is infinite.
        """
        distinct = list({arm.key: arm for arm in arms if arm}.values())
        per_arm = len(self.spec.regions)
        session.found((len(arms) - len(distinct)) * len(entries) * len(self._conditions) * per_arm)
        if not distinct:
            return [math.nan] * len(arms)
        grid = Grid(entries, self._conditions, self.variants(distinct))
        planner.complete(session, grid)
        # Summed in a fixed order: the sampler must hear the same bits when a run is replayed.
        value = f"coalesce({self._metric}::DOUBLE, 'nan') ORDER BY condition, variant"
        counted = f"skipped IS NULL AND {self._metric} IS DISTINCT FROM 'inf'::DOUBLE"
        found = grid.select(
            session.folder,
            f"""SELECT variant // {per_arm} AS arm, image, count(*) AS stored,
                count(*) FILTER (skipped IS NULL) AS scored, count(*) FILTER ({counted}) AS cells,
                coalesce(sum({value}) FILTER ({counted}), 0) AS total FROM ours GROUP BY ALL ORDER BY ALL""",
        )
        subjects = np.unique([entry.subject for entry in entries], return_inverse=True)[1][found["image"]]
        scores = {}
        for at, arm in enumerate(distinct):
            rows = found["arm"] == at
            totals, cells = (np.bincount(subjects[rows], found[column][rows]) for column in ("total", "cells"))
            if found["stored"][rows].sum() < grid.size // len(distinct) or not found["scored"][rows].any():
                scores[arm.key] = math.nan
            else:
                scores[arm.key] = float(np.mean(totals[cells > 0] / cells[cells > 0])) if cells.any() else math.inf
        return [scores[arm.key] if arm else math.nan for arm in arms]

    def _trials_table(self, study: optuna.Study) -> pa.Table:
        trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.FAIL])
        scores = np.array([math.nan if trial.value is None else trial.value for trial in trials])
        columns = {name: [trial.params[name] for trial in trials] for name in self._space}
        best = (np.fmax if self._maximise else np.fmin).accumulate(scores)
        table = pa.table({"trial": [trial.number for trial in trials], "score": scores, "best": best, **columns})
        return captioned(table, "Each trial's settings, its score on the training subjects, and the best score so far.")


def _grid_points(space: dict[str, BaseDistribution]) -> list[dict[str, Any]]:
    choices = []
    for name, distribution in space.items():
        if not isinstance(distribution, CategoricalDistribution):
            raise InputError(f"a grid needs the values of {name}. Give a list, or add `steps`.", name)
        choices.append(distribution.choices)
    if math.prod(map(len, choices)) > _MAX_TRIALS:
        raise InputError(f"the grid has more than {_MAX_TRIALS:,} points. Use `sampler: tpe`.")
    return [dict(zip(space, point, strict=True)) for point in itertools.product(*choices)]


def _importances(study: optuna.Study) -> pa.Table:
    """fANOVA (Hutter et al. 2014): each setting's share of the variance in the score."""
    shares: dict[str, float] = {}
    if len({trial.value for trial in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])}) > 2:
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, max_depth=8, seed=0)
            shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    columns = {"setting": pa.array(list(shares), pa.string()), "importance": pa.array(shares.values(), pa.float64())}
    return captioned(pa.table(columns), "Each setting's share of the variance in the score (fANOVA).")
