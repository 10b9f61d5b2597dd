"""The spec of a classification study."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from annotated_types import Ge, Gt, Lt

from segsweep.core.classify.models import Classifier, make_classifier
from segsweep.core.classify.samples import Region, SamplePreparation, find_samples
from segsweep.core.errors import InputError, unknown
from segsweep.core.images.discovery import Listing
from segsweep.core.settings import Seed, checked, settings_of
from segsweep.sweep.spec.axes import combinations, method_entry
from segsweep.sweep.spec.document import Document, as_list, axis
from segsweep.sweep.spec.grid import read_listing, read_preparation

KEYS = (
    *("study", "images", "masks", "subject", "window", "slices", "region", "seed"),
    *("classifiers", "healthy", "folds", "training_share", "shuffle_labels"),
)
LEAVE_ONE_OUT = "leave_one_out"
_USUAL = ["rcga_rbfnn", "svm", "forest"]
_HEALTHY = ("healthy", "benign", "normal", "negative", "non_nodule", "control", "no", "0")
_MAX_SETTINGS, _MAX_CLASSES = 1000, 50


class Contender(NamedTuple):
    name: str
    label: str
    title: str  # the label, with the settings that are swept
    classifier: Classifier


@dataclass(frozen=True)
class ClassificationSpec:
    listing: Listing
    preparation: SamplePreparation
    seed: int
    contenders: list[Contender]
    classes: list[str]  # the healthy one first
    folds: int | str
    training_share: list[float]  # each makes one split, in place of folds
    shuffle_labels: bool

    @classmethod
    def read(cls, document: Document) -> "ClassificationSpec":
        document.allow(KEYS)
        contenders, plain, values = _read_contenders(document), read_preparation(document), document.values
        with document.at():
            if {"folds", "training_share"} <= set(values):
                raise InputError("`training_share` takes the place of `folds`. Keep one.", "training_share")
            given = axis("training_share", values["training_share"]) if "training_share" in values else []
            shares = [checked("training_share", share, Annotated[float, Gt(0), Lt(1)]) for share in given]
            folds = values.get("folds", 5)
            folds = LEAVE_ONE_OUT if str(folds).lower() == LEAVE_ONE_OUT else folds
            if not isinstance(folds, int) and folds != LEAVE_ONE_OUT:
                raise InputError(f"folds cannot be {folds!r}: give a number, or {LEAVE_ONE_OUT}.", "folds")
        listing = read_listing(document, find_samples)
        classes = sorted({str(source.label) for source in listing.sources})
        healthy = document.get("healthy", str) or next(
            (name for name in classes if name.lower() in _HEALTHY), classes[0]
        )
        with document.at():
            if not 2 <= len(classes) <= _MAX_CLASSES:
                raise InputError(
                    f"there are {len(classes)} classes, not 2 to {_MAX_CLASSES}. Use one folder a class.", "images"
                )
            if healthy not in classes:
                raise unknown("class", healthy, classes, "healthy")
        return cls(
            listing,
            SamplePreparation(plain.window, plain.slices, region=document.get("region", Region, "auto")),
            document.get("seed", Seed, 0),
            contenders,
            sorted(classes, key=lambda name: name != healthy),
            folds if folds == LEAVE_ONE_OUT else document.get("folds", Annotated[int, Ge(2)], 5),
            sorted(set(shares)),
            document.get("shuffle_labels", bool, False),
        )

    def resolved(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("seed", "classes", "folds", "training_share", "shuffle_labels")}
        listed = [{"name": each.name, "label": each.title, **settings_of(each.classifier)} for each in self.contenders]
        return {**settings_of(self.preparation), **plain, "classifiers": listed}


def _read_contenders(document: Document) -> list[Contender]:
    found: dict[str, Contender] = {}
    room = _MAX_SETTINGS
    for index, entry in enumerate(as_list(document.values.get("classifiers")) or _USUAL):
        with document.at("classifiers", index):
            name, label, given = method_entry(entry)
            each = list(combinations(given, room))
            swept, room = [key for key, value in given.items() if len(axis(key, value)) > 1], room - len(each)
            for settings in each:
                differences = ", ".join(f"{key} {settings[key]}" for key in swept)
                title = (label or name.lower()) + f" ({differences})" * bool(swept)
                contender = Contender(
                    name.lower(), label or name.lower(), title, make_classifier(name.lower(), settings)
                )
                if found.setdefault(title, contender) != contender:
                    raise InputError(f"two classifiers are called {title}. Give one a `label`.")
    return list(found.values())
