"""Small jobs that together run every built-in kernel once."""

from pathlib import Path

import numpy as np

from segsweep.core.brain import gabor
from segsweep.core.cartilage import Picking
from segsweep.core.classify.features import features_of
from segsweep.core.filters import COSTS
from segsweep.core.images.discovery import Source
from segsweep.core.images.loading import Image
from segsweep.core.images.survey import Entry, image_key
from segsweep.core.keys import content_key
from segsweep.core.learners import Forest
from segsweep.core.method_names import method_classes
from segsweep.core.metrics import Scoring
from segsweep.core.phantoms import knee_phantom
from segsweep.core.registry import NOISES
from segsweep.core.supervoxels import supervoxels
from segsweep.core.trees import bin_edges, binned
from segsweep.sweep.spec.axes import read_arms, read_conditions
from segsweep.sweep.spec.document import Document
from segsweep.sweep.spec.grid import Measures
from segsweep.sweep.studies.cells import Block, Variant


def rehearse_everything() -> None:
    _rehearse_cells()
    _rehearse_learning()


def _rehearse_learning() -> None:
    pixels, mask = knee_phantom(0, 64)
    features_of(pixels, mask > 0)
    volume = np.tile(pixels / 255, (4, 4, 1, 1)).astype(np.float32)
    supervoxels(volume, 100, 0.05)
    rows = np.column_stack(
        [values.ravel() for _, values in gabor.responses(volume, np.array([[1.0, 0.1, 0.1, 0.1, 0]]))]
    )
    labels = (volume[0].ravel() > 0.5).astype(np.uint8)
    Forest().grow(binned(rows, bin_edges(rows)), labels, rows[:, 0], 0, range(1)).sums(rows)


def _rehearse_cells() -> None:
    extras = [
        {"name": "otsu", "filter": [name for name in COSTS if name != "none"]},
        {"name": "ga", "encoding": "centroids", "islands": 2},
        {"name": "pso", "encoding": "fuzzy", "aggregate": True},
    ]
    document = Document({"methods": [*method_classes(), *extras], "noise": list(NOISES)}, Path())
    pixels, mask = knee_phantom(0, 64)
    image, content = Image(pixels, "", "", None, mask), content_key(pixels)
    entry = Entry("", "", Source(Path(), ""), 0, content, image_key(image, content), pixels.size)
    variants = [Variant(arm, 3, arm.key) for arm in read_arms(document)]
    Block([entry], read_conditions(document, 0, 1), variants, Measures(Scoring(), Picking(), "sample"), 0).run([image])
