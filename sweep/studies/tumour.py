"""[D]'s study: pipelines are trained on some patients and scored on others, then trained for `predict`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segsweep.core.arrays import Doubles, Integers, Pixels
from segsweep.core.brain import gabor
from segsweep.core.brain.pipelines import Model, Pipeline, Recipe, swarm_of
from segsweep.core.errors import InputError
from segsweep.core.images.survey import Catalogue, Entry
from segsweep.core.keys import key_of
from segsweep.core.learners import Boosting, Forest
from segsweep.core.settings import settings_of
from segsweep.core.trees import Trees, bin_edges, binned
from segsweep.sweep.analysis.tumour_tables import tumour_tables
from segsweep.sweep.session import Estimate, Session, Study
from segsweep.sweep.spec.document import Document
from segsweep.sweep.spec.tumour import TumourSpec
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.studies import tumour_steps
from segsweep.sweep.studies.planning import Grid, plan_tables
from segsweep.sweep.studies.steps import Step, Steps, file_of, load_arrays, packed, shuffled

_VERSION = 1  # raise it when a step's result may come out differently
_VALIDATION_SHARE = 0.2
_EDGE_ROWS = 50_000


class Fold(NamedTuple):
    """`trying` and `validation` choose among settings. The last fold of all makes the saved model."""

    training: list[Entry]
    test: list[Entry]
    trying: list[Entry]
    validation: list[Entry]


@dataclass(frozen=True, eq=False)
class Training:
    pipeline: Pipeline
    learner: Forest | Boosting
    entries: Sequence[Entry]
    judged: Sequence[Entry]
    key: int


class Tumour(Study):
    name = "tumour"
    spec: TumourSpec

    def __init__(self, document: Document) -> None:
        self.spec, self._document = TumourSpec.read(document), document

    def folds(self, entries: list[Entry]) -> list[Fold]:
        spec, subjects = self.spec, shuffled([entry.subject for entry in entries], self.spec.seed)
        tuned = len(spec.forests) > 1 or len(spec.boosters) > 1

        def of(names: Iterable[str]) -> list[Entry]:
            chosen = set(names)
            return [entry for entry in entries if entry.subject in chosen]

        def fold(training: list[str], test: list[str]) -> Fold:
            held = max(1, round(_VALIDATION_SHARE * len(training)))
            return Fold(of(training), of(test), of(training[held:]), of(training[:held]))

        if spec.split:
            first, second = (round(len(subjects) * sum(spec.split[:end]) / sum(spec.split)) for end in (1, 2))
            folds = [
                Fold(of(subjects[:first]), of(subjects[second:]), of(subjects[:first]), of(subjects[first:second]))
            ]
        else:
            tests = [subjects[at :: spec.folds] for at in range(min(spec.folds, len(subjects)))]
            folds = [fold([name for name in subjects if name not in test], test) for test in (*tests, [])]
        if not all(folds[0][: 4 if tuned else 2]):
            with self._document.at("cases"):
                raise InputError(
                    f"{len(subjects)} subject(s) are too few to train on some and judge on others. Add cases."
                )
        return folds

    def learners(self, pipeline: Pipeline) -> Sequence[Forest | Boosting]:
        return self.spec.boosters if pipeline == "context_boosting" else self.spec.forests

    def estimate(self, catalogue: Catalogue, folder: Folder | None) -> Estimate:
        """From measured constants, because a sample would take as long as a small study."""
        spec, count = self.spec, len(catalogue.entries)
        rows = sum(len(fold.training) for fold in self.folds(catalogue.entries)) * spec.samples
        trees = sum(learner.trees for pipeline in spec.pipelines for learner in self.learners(pipeline))
        seconds = count * len(spec.pipelines) * (0.4 if spec.preparation.dimensions == 2 else 10) + 4e-7 * rows * trees
        return Estimate(count, count * len(spec.pipelines), 0, seconds, count * spec.samples * 1000, "predictions")

    def conduct(self, session: Session, catalogue: Catalogue) -> None:
        session.publish(plan_tables(Grid(catalogue.entries, [], [])))
        _Run(self, session, catalogue).conduct()


class _Run:
    def __init__(self, study: Tumour, session: Session, catalogue: Catalogue) -> None:
        self.study, self.spec, self.entries = study, study.spec, catalogue.entries
        self.session, self.steps, self.folds = session, Steps(session), study.folds(catalogue.entries)
        self.swarm = swarm_of(self.spec.mdpso)[0]
        self.clustered = "gabor_mdpso_forest" in self.spec.pipelines
        self.filtered = self.spec.pipelines != ["context_boosting"]
        self._banks: dict[tuple[int, ...], Integers] = {}

    def key(self, *parts: Any) -> int:
        return key_of(_VERSION, self.spec.voxel, self.spec.seed, *parts)

    def cluster_key(self, entry: Entry) -> int:
        return self.key("clusters", entry.key, self.swarm.key, self.spec.mdpso["max_clusters"])

    def clusters(self, entry: Entry, wanted: bool) -> Pixels | None:
        return self.steps[self.cluster_key(entry)]["labels"] if wanted else None

    def chosen_filters(self, entries: Sequence[Entry]) -> Integers:
        if (keys := tuple(entry.key for entry in entries)) not in self._banks:
            merits = np.mean([self.steps[self.key("merits", key)]["merits"] for key in keys], axis=0)
            self._banks[keys] = gabor.select(merits, self.spec.preparation.dimensions)
        return self._banks[keys]

    def bank(self, training: Training) -> Doubles | None:
        chosen = None if training.pipeline == "context_boosting" else self.chosen_filters(training.entries)
        return None if chosen is None else gabor.bank_of(chosen, self.spec.preparation.dimensions)

    @cached_property
    def all_filters(self) -> Integers:
        """Each fold chooses its bank on its own training cases. One extraction serves them all."""
        sets = [part for fold in self.folds for part in (fold.training, *[fold.trying] * (len(self.spec.forests) > 1))]
        return np.unique(np.concatenate([self.chosen_filters(entries) for entries in sets]), axis=0)

    def sample_key(self, entry: Entry, filtered: bool) -> int:
        return self.key(
            "sample",
            entry.key,
            self.spec.samples,
            filtered and [self.filters_key, self.clustered and self.cluster_key(entry)],
        )

    @cached_property
    def filters_key(self) -> int:
        return key_of(self.all_filters.tolist())

    def training(
        self, pipeline: Pipeline, learner: Forest | Boosting, entries: list[Entry], judged: list[Entry]
    ) -> Training:
        keys = [self.cluster_key(entry) if pipeline == "gabor_mdpso_forest" else entry.key for entry in entries]
        return Training(
            pipeline, learner, entries, judged, self.key(pipeline, settings_of(learner), self.spec.samples, keys)
        )

    def conduct(self) -> None:
        spec, count = self.spec, len(self.entries)
        trials = {
            (pipeline, at): [self.training(pipeline, learner, fold.trying, fold.validation) for learner in learners]
            for pipeline in spec.pipelines
            for at, fold in enumerate(self.folds)
            if len(learners := self.study.learners(pipeline)) > 1
        }
        tried = [training for candidates in trials.values() for training in candidates]
        kinds = self.clustered + 2 * self.filtered + ("context_boosting" in spec.pipelines)
        ranking = self.folds[0].validation if spec.split else []  # so that the test cases choose no model
        judged = len(spec.pipelines) * (len(ranking) + sum(len(fold.test) for fold in self.folds))
        # Until settings are chosen, each pipeline's first stands for them.
        pieces = len(self.folds) * sum(len(self.study.learners(name)[0].batches()) for name in spec.pipelines)
        trial_pieces = sum(len(training.learner.batches()) for training in tried)
        self.session.expect(count * kinds + judged + pieces + trial_pieces + sum(len(each.judged) for each in tried))
        self.extract()
        self.judge(tried, trial_pieces)
        scores = {training: self.mean_dice(training) for training in tried}
        final = {}
        for pipeline in spec.pipelines:
            for at, fold in enumerate(self.folds):
                candidates = trials.get((pipeline, at))
                learner = (
                    max(candidates, key=scores.__getitem__).learner if candidates else self.study.learners(pipeline)[0]
                )
                final[pipeline, at] = self.training(pipeline, learner, fold.training, fold.test)
        saved = [final[pipeline, len(self.folds) - 1] for pipeline in spec.pipelines]
        self.judge(
            [replace(training, judged=[*training.judged, *ranking]) for training in final.values()], pieces, saved
        )
        ranked = [replace(training, judged=ranking) for training in saved if ranking]
        validated = {training.pipeline: self.mean_dice(training) for training in ranked}
        tuning = [
            {"pipeline": pipeline, "fold": at, **settings_of(training.learner), "validation_dice": scores[training]}
            for (pipeline, at), candidates in trials.items()
            for training in candidates
        ]
        tested = pd.concat(
            [self.scores(training).assign(fold=at) for (_, at), training in final.items() if training.judged]
        )
        models = [Model.of(load_arrays(self.session.folder, f"models/{training.pipeline}.npz")) for training in saved]
        self.steps.publish(tumour_tables(tested, self.cluster_scores(), models, pd.DataFrame(tuning), spec, validated))

    def extract(self) -> None:
        spec, first, second = self.spec, dict[int, Callable[[], Step]](), dict[int, Callable[[], Step]]()
        islands = self.swarm.settings["islands"] * self.swarm.on_actors
        for entry in self.entries:
            if self.clustered:
                key, arguments = self.cluster_key(entry), (spec.voxel, spec.mdpso, spec.seed)
                first[key] = partial(Step, key, tumour_steps.cluster, [entry], arguments, islands)
            if self.filtered:
                key = self.key("merits", entry.key)
                first[key] = partial(Step, key, tumour_steps.rate_filters, [entry], (spec.voxel,))
        self.steps.complete(first, "studying the cases")

        def sampling(entry: Entry, filtered: bool) -> Step:
            bank = gabor.bank_of(self.all_filters, spec.preparation.dimensions) if filtered else None
            arguments = spec.voxel, spec.samples, spec.seed, bank, self.clusters(entry, filtered and self.clustered)
            return Step(self.sample_key(entry, filtered), tumour_steps.sample, [entry], arguments, compress=False)

        for entry, filtered in product(self.entries, {pipeline != "context_boosting" for pipeline in spec.pipelines}):
            second[self.sample_key(entry, filtered)] = partial(sampling, entry, filtered)
        self.steps.complete(second, "sampling features")

    def feature_names(self, training: Training) -> tuple[list[str], list[int]]:
        """A pipeline's features, and their columns in the stored samples."""
        bank = self.bank(training)
        stored = self.steps[self.sample_key(training.entries[0], bank is not None)]["names"].tolist()
        left_out = ("gabor", "cluster") if training.pipeline == "gabor_forest" else ("gabor",)
        names = [
            *map(gabor.name_of, () if bank is None else bank),
            *(n for n in stored if not set(left_out) & set(n.split())),
        ]
        return names, [stored.index(name) for name in names]

    def training_data(self, training: Training) -> tuple[Any, ...]:
        columns, filtered = self.feature_names(training)[1], training.pipeline != "context_boosting"
        keys = [self.sample_key(entry, filtered) for entry in training.entries]
        stride = 1 + len(keys) * self.spec.samples // _EDGE_ROWS
        edges = bin_edges(np.concatenate([self.steps[key]["rows"][::stride, columns] for key in keys]))
        parts = (
            (binned(s["rows"][:, columns], edges), s["labels"], s["weights"]) for s in map(self.steps.__getitem__, keys)
        )
        bins, labels, weights = map(np.concatenate, zip(*parts, strict=True))
        if not labels.any():
            raise InputError("a fold's training cases have no tumour. Add cases, or pick other `slices`.")
        return bins, labels, weights, edges

    def pieces(self, training: Training) -> dict[int, range]:
        return {key_of(training.key, numbers.start): numbers for numbers in training.learner.batches()}

    def model(self, training: Training) -> Model:
        spec, trees = self.spec, Trees.joined([Trees(**self.steps[key]) for key in self.pieces(training)])
        recipe = Recipe(
            training.pipeline, spec.preparation.dimensions, spec.voxel, spec.seed, spec.mdpso, training.learner
        )
        return Model(recipe, trees, self.bank(training), self.feature_names(training)[0])

    def judge(self, trainings: list[Training], expected_pieces: int, saved: Sequence[Training] = ()) -> None:
        """Train and predict what is missing. A fold's trees are dropped once its predictions are stored."""
        folder = self.session.folder
        # Fold by fold, so that cheap and costly pipelines take turns and the pace so far foretells the rest.
        trainings = sorted(trainings, key=lambda training: [entry.key for entry in training.entries])
        kept = folder.read_json("plan/models.json") or {}
        unsaved = [
            t for t in saved if kept.get(t.pipeline) != t.key or not (folder.path / f"models/{t.pipeline}.npz").exists()
        ]
        due = [
            t
            for t in trainings
            if t.key in {each.key for each in unsaved}
            or not all(self.steps.has(key_of(t.key, e.key)) for e in t.judged)
        ]
        data = lru_cache(1)(lambda training: self.session.pool.share(self.training_data(training)))
        model = lru_cache(1)(lambda training: self.session.pool.share(self.model(training)))

        def growing(training: Training, key: int, numbers: range) -> Step:
            return Step(key, tumour_steps.grow, [], (training.learner, data(training), self.spec.seed, numbers))

        def predicting(training: Training, entry: Entry) -> Step:
            arguments = model(training), self.clusters(entry, training.pipeline == "gabor_mdpso_forest")
            return Step(key_of(training.key, entry.key), tumour_steps.predict, [entry], arguments)

        pieces = {key: partial(growing, t, key, numbers) for t in due for key, numbers in self.pieces(t).items()}
        self.session.expect(self.session.status.total - expected_pieces + len(pieces))
        self.steps.complete(pieces, "growing trees")
        predictions = {key_of(t.key, e.key): partial(predicting, t, e) for t in trainings for e in t.judged}
        self.steps.complete(predictions, "predicting")
        for training in unsaved:
            folder.write_json("plan/models.json", kept := {**kept, training.pipeline: None})
            with folder.replacing(f"models/{training.pipeline}.npz") as file:
                file.write(packed(self.model(training).arrays()))
            folder.write_json("plan/models.json", kept := {**kept, training.pipeline: training.key})
        self.steps.forget(pieces)

    def _rows(self, entries: Sequence[Entry], keys: Iterable[int]) -> pd.DataFrame:
        """Each entry with the single numbers of its step, and the file that holds its map."""
        return pd.DataFrame(
            {"case": entry.name, "subject": entry.subject}
            | {name: array.item() for name, array in self.steps[key].items() if not array.ndim}
            | {"file": file_of(key)}
            for entry, key in zip(entries, keys, strict=True)
        )

    def scores(self, training: Training) -> pd.DataFrame:
        frame = self._rows(training.judged, (key_of(training.key, entry.key) for entry in training.judged))
        frame.insert(0, "pipeline", training.pipeline)
        return frame

    def mean_dice(self, training: Training) -> float:
        return float(self.scores(training).groupby("subject").dice.mean().mean())

    def cluster_scores(self) -> pd.DataFrame:
        return self._rows(self.entries, map(self.cluster_key, self.entries)) if self.clustered else pd.DataFrame()
