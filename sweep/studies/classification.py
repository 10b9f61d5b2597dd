"""One path for every classifier: inputs once, then each fold and setting as a work unit."""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from segsweep.core.arrays import Array, Arrays, Integers
from segsweep.core.classify.models import Classifier, Trained, inputs_of, view_of
from segsweep.core.classify.networks import ResNet
from segsweep.core.classify.texture import quantised
from segsweep.core.errors import InputError
from segsweep.core.images.loading import Image
from segsweep.core.images.survey import Catalogue, Entry, Failure
from segsweep.core.keys import content_key, key_of
from segsweep.core.settings import settings_of
from segsweep.sweep.analysis.classification_tables import classification_tables
from segsweep.sweep.session import Estimate, Session, Study
from segsweep.sweep.spec.classification import LEAVE_ONE_OUT, ClassificationSpec, Contender
from segsweep.sweep.spec.document import Document
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.studies.planning import Grid, plan_tables
from segsweep.sweep.studies.steps import Step, Steps, file_of, shuffled

if TYPE_CHECKING:
    from segsweep.cluster.pool import Shared

_VERSION = 1  # raise it when a step's result may come out differently
_CHUNK, _FEW_BINS = 64, 4


class Split(NamedTuple):
    share: float  # NaN in cross-validation
    fold: int
    test: Array  # a mask over the images


def _prepare(images: Sequence[Image], classifier: Classifier) -> Arrays:
    bins = [len(np.unique(quantised(image.pixels, np.asarray(image.mask) > 0))) for image in images]
    return {"inputs": inputs_of(classifier, images), "bins": np.array(bins)}


def _train(
    images: Sequence[Image], trained: Trained, data: "Shared", labels: Integers, test: Array, seed: int
) -> Arrays:
    """The probabilities of the test images; with none, the model itself."""
    (inputs, start), classifier, began = data.get(), trained.classifier, time.perf_counter()
    extra = [start] if isinstance(classifier, ResNet) else []
    learned = classifier.fit(inputs[~test], labels[~test], len(trained.classes), seed, *extra)
    if not test.any():
        return trained._replace(learned=learned).arrays()
    seconds, curve = np.array(time.perf_counter() - began), learned.get("curve", np.empty((0, 2)))
    return {"probabilities": classifier.probabilities(learned, inputs[test]), "seconds": seconds, "curve": curve}


def _groups(entries: Sequence[Entry]) -> Integers:
    """Subjects, joined where they share an image: a copy on the training side would give the answer away."""
    from scipy.sparse import coo_array, csgraph

    subjects, contents = (
        pd.factorize(np.array(keys))[0] for keys in zip(*((e.subject, e.content) for e in entries), strict=True)
    )
    links = coo_array((np.ones(len(entries)), (subjects, len(entries) + contents)), (2 * len(entries),) * 2)
    return csgraph.connected_components(links, directed=False)[1][subjects]  # type: ignore[no-any-return]


class Classification(Study):
    name = "classification"
    spec: ClassificationSpec

    def __init__(self, document: Document) -> None:
        self.spec, self._document = ClassificationSpec.read(document), document

    def _labels(self, entries: Sequence[Entry]) -> Integers:
        labels = np.array([self.spec.classes.index(str(entry.source.label)) for entry in entries])
        return np.random.default_rng(self.spec.seed).permutation(labels) if self.spec.shuffle_labels else labels

    def splits(self, entries: Sequence[Entry], labels: Integers) -> list[Split]:
        from sklearn.model_selection import StratifiedGroupKFold

        spec, groups = self.spec, _groups(entries)
        if spec.training_share:
            # Each class gives the same share of its subjects, so that a small training set has them all.
            kinds, places = pd.Series(labels).groupby(groups).first(), np.empty(groups.max() + 1)
            for _, members in kinds.groupby(kinds):
                order = list(map(int, shuffled(list(map(str, members.index)), spec.seed)))
                places[order] = (np.arange(len(order)) + 0.5) / len(order)
            splits = [Split(share, 0, places[groups] > share) for share in spec.training_share]
        elif spec.folds == LEAVE_ONE_OUT or int(spec.folds) >= min(len(set(groups)), np.bincount(labels).max()):
            splits = [Split(np.nan, fold, groups == group) for fold, group in enumerate(np.unique(groups))]
        else:
            dealer = StratifiedGroupKFold(int(spec.folds), shuffle=True, random_state=spec.seed % 2**32)
            with warnings.catch_warnings(action="ignore"):  # a class that is too small is named below
                tests = [np.isin(np.arange(len(labels)), test) for _, test in dealer.split(labels, labels, groups)]
            splits = [Split(np.nan, fold, test) for fold, test in enumerate(tests) if test.any()]
        for split in splits:
            lacking = set(range(len(spec.classes))) - set(labels[~split.test].tolist())
            if lacking or not split.test.any():
                with self._document.at("images"):
                    name = spec.classes[min(lacking, default=0)]
                    raise InputError(
                        f"the class {name} has too few subjects to train on some and test on others. Add more."
                    )
        return splits

    def estimate(self, catalogue: Catalogue, folder: Folder | None) -> Estimate:
        """From measured constants for a CPU."""
        count, fits = len(catalogue.entries), len(self.splits(catalogue.entries, self._labels(catalogue.entries)))
        kinds = [contender.classifier for contender in self.spec.contenders]
        each = sum(2.5e-6 * kind.epochs * kind.size**2 if isinstance(kind, ResNet) else 1e-3 for kind in kinds)
        size = sum(45e6 if isinstance(kind, ResNet) else 1e6 for kind in kinds)
        return Estimate(count, fits * len(kinds), 0, count * (0.01 + each * (fits + 1)), int(size), "trainings")

    def foreseen(self, catalogue: Catalogue) -> list[Failure]:
        reason = (
            "each file counts as a patient. If one has several, set `subject` or add that column, or folds will leak"
        )
        return [Failure("note", "all images", reason)] if catalogue.subjects_from == "file" else []

    def conduct(self, session: Session, catalogue: Catalogue) -> None:
        spec, entries, steps = self.spec, catalogue.entries, Steps(session)
        labels = self._labels(entries)
        splits, chunks = (
            self.splits(entries, labels),
            [entries[at : at + _CHUNK] for at in range(0, len(entries), _CHUNK)],
        )
        session.publish(plan_tables(Grid(entries, [], [])))
        views = {view_of(contender.classifier): contender.classifier for contender in spec.contenders}
        inputs = {view: [key_of(_VERSION, view, [entry.key for entry in chunk]) for chunk in chunks] for view in views}
        session.expect(
            len(views) * len(chunks) + len(splits) * len(spec.contenders) + len({c.label for c in spec.contenders})
        )
        steps.complete(
            {
                key: partial(Step, key, _prepare, chunk, (views[view],))
                for view, keys in inputs.items()
                for key, chunk in zip(keys, chunks, strict=True)
            },
            "preparing the images",
        )
        bins = np.concatenate([steps[key]["bins"] for key in inputs.get(("features",), ())] or [np.empty(0)])
        session.record(
            Failure("note", entries[at].name, "its region has too few grey levels for texture")
            for at in np.flatnonzero(bins <= _FEW_BINS).tolist()
        )

        @cache
        def pretrained(classifier: Classifier) -> tuple[Arrays, int]:
            start = classifier.pretrained(self._document.base) if isinstance(classifier, ResNet) else {}
            return start, key_of(list(map(content_key, start.values())))

        @cache
        def data(view: tuple[Any, ...], classifier: Classifier) -> "Shared":
            return session.pool.share(
                (np.concatenate([steps[key]["inputs"] for key in inputs[view]]), pretrained(classifier)[0])
            )

        def training(contender: Contender, test: Array) -> tuple[int, Callable[[], Step]]:
            classifier, view = contender.classifier, view_of(contender.classifier)
            trained = Trained(
                contender.name,
                classifier,
                spec.classes,
                settings_of(spec.preparation) | {"masked": bool(entries[0].source.mask)},
                {},
            )
            # Networks that differ only in how they are trained start from the same shared data.
            source = type(classifier)(weights=classifier.weights) if isinstance(classifier, ResNet) else views[view]
            about = str(trained.arrays()["about"]), pretrained(source)[1]
            key = key_of(inputs[view], about, spec.seed, content_key(labels), content_key(test))
            return key, lambda: Step(
                key,
                _train,
                [],
                (trained, data(view, source), labels, test, spec.seed),
                gpu=isinstance(classifier, ResNet),
                compress=not isinstance(classifier, ResNet),
            )

        trainings = {
            (contender, at): training(contender, split.test)
            for contender in spec.contenders
            for at, split in enumerate(splits)
        }
        steps.complete(dict(trainings.values()), "training on the folds")
        outcomes = [(contender, *splits[at], steps[key]) for (contender, at), (key, _) in trainings.items()]
        tables = classification_tables(outcomes, entries, labels, spec.classes, catalogue.subjects_from)
        titles, saved = {contender.title: contender for contender in spec.contenders}, tables["models"].frame
        finals = [training(titles[title], np.zeros(len(entries), bool)) for title in saved.classifier]
        steps.complete(dict(finals), "training on all images")
        saved["file"] = [file_of(key) for key, _ in finals]
        steps.publish(tables)
