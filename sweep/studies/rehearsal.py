"""A small unit that runs every built-in kernel once."""

from pathlib import Path

from segsweep.core.cartilage import Picking
from segsweep.core.filters import COSTS
from segsweep.core.images.discovery import Source
from segsweep.core.images.loading import Image
from segsweep.core.images.survey import Entry, image_key
from segsweep.core.keys import content_key
from segsweep.core.method_names import method_classes
from segsweep.core.metrics import Scoring
from segsweep.core.phantoms import knee_phantom
from segsweep.core.registry import NOISES
from segsweep.sweep.spec.axes import read_arms, read_conditions
from segsweep.sweep.spec.document import Document
from segsweep.sweep.spec.grid import Measures
from segsweep.sweep.studies.cells import Block, Variant


def rehearse_everything() -> None:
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
