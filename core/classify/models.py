"""The classifiers by name, what each sees of an image, and a trained one as a file's arrays."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from segsweep.core.arrays import Array, Doubles
from segsweep.core.classify.classifiers import (
    BackPropagation,
    ExtremeLearning,
    GaNetwork,
    LinearSvm,
    OnFeatures,
    RandomForest,
    RcgaNetwork,
)
from segsweep.core.classify.features import features_of
from segsweep.core.classify.networks import GoogLeNet, ResNet
from segsweep.core.errors import unknown
from segsweep.core.images.loading import Image
from segsweep.core.settings import annotations, build, reject_others, settings_of

Classifier: TypeAlias = OnFeatures | ResNet
CLASSIFIERS: dict[str, Any] = {
    "rcga_rbfnn": RcgaNetwork,
    "ga_rbfnn": GaNetwork,
    "svm": LinearSvm,
    "mlp": BackPropagation,
    "elm": ExtremeLearning,
    "forest": RandomForest,
    "resnet18": ResNet,
    "googlenet": GoogLeNet,
}
MODEL_FORMAT = 1


def make_classifier(name: str, settings: Mapping[str, Any]) -> Classifier:
    if name not in CLASSIFIERS:
        raise unknown("classifier", name, CLASSIFIERS, "name")
    reject_others(name, settings, annotations(CLASSIFIERS[name]))
    return build(CLASSIFIERS[name], settings)  # type: ignore[no-any-return]


def view_of(classifier: Classifier) -> tuple[Any, ...]:
    """Equal for classifiers that take the same inputs."""
    return classifier.view if isinstance(classifier, ResNet) else ("features",)


def inputs_of(classifier: Classifier, images: Sequence[Image]) -> Array:
    if isinstance(classifier, ResNet):
        return np.stack([classifier.picture(image.pixels) for image in images])
    return np.stack([features_of(image.pixels, np.asarray(image.mask) > 0) for image in images])


class Trained(NamedTuple):
    name: str
    classifier: Classifier
    classes: list[str]
    preparation: dict[str, Any]
    learned: dict[str, Array]

    def probabilities(self, images: Sequence[Image]) -> Doubles:
        return self.classifier.probabilities(self.learned, inputs_of(self.classifier, images))

    def arrays(self) -> dict[str, Array]:
        about = {**self._asdict(), "classifier": settings_of(self.classifier), "learned": None, "format": MODEL_FORMAT}
        return {"about": np.array(json.dumps(about)), **self.learned}

    @classmethod
    def of(cls, arrays: dict[str, Array]) -> Self:
        about = json.loads(str(arrays["about"]))
        if about["format"] > MODEL_FORMAT:
            raise ValueError("a newer segsweep wrote it")
        return cls(
            about["name"],
            make_classifier(about["name"], about["classifier"]),
            about["classes"],
            about["preparation"],
            arrays,
        )
