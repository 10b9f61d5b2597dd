"""Pictures of cells. No label map is stored: each is rebuilt from the scan, the noise seed and the thresholds."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segsweep.core.arrays import LEVELS, Pixels
from segsweep.core.brain.cases import CasePreparation
from segsweep.core.cartilage import Picking, Shape
from segsweep.core.classify.samples import SamplePreparation
from segsweep.core.errors import InputError
from segsweep.core.filters import Steps
from segsweep.core.histogram import Histogram
from segsweep.core.images.discovery import Source
from segsweep.core.images.loading import Image, Preparation
from segsweep.core.images.survey import image_key
from segsweep.core.keys import content_key
from segsweep.core.locations import from_uri
from segsweep.core.mdpso import MultiSwarm, ordered_labels
from segsweep.core.method_names import make_method
from segsweep.core.methods import Fit, Task, labels_of
from segsweep.core.metrics import identity_edges
from segsweep.core.noises import make_noise
from segsweep.core.registry import NOISES
from segsweep.core.settings import annotations, build
from segsweep.sweep.analysis.charts import Chart
from segsweep.sweep.analysis.figures import looks
from segsweep.sweep.analysis.pictures import cartilage_picture, coloured, histogram, picture_panel
from segsweep.sweep.analysis.snapshot import Snapshot, remembered
from segsweep.sweep.studies.scenes import noisy_channels


class Rebuilt(NamedTuple):
    image: Image
    pixels: Pixels  # with the noise
    cells: pd.DataFrame
    labels: dict[str, Pixels]
    title: str  # of the noise
    regions: int


@lru_cache(maxsize=4)
def _load(source: Source, preparation: Preparation, number: int, key: int) -> Image:
    image = preparation.load(source).images.get(number)
    if image is None or image_key(image, content_key(image.pixels)) != key:
        raise InputError(f"{source.name} has changed since the sweep. Run the sweep again.")
    return image


def image_of(snapshot: Snapshot, image_id: int) -> Image:
    row, resolved = snapshot.images.iloc[image_id], snapshot.resolved
    mask = from_uri(row.mask_path) if pd.notna(row.mask_path) else None
    source = Source(from_uri(row.path), row.file, None, mask, tuple(map(from_uri, row.channel_paths)))
    kind = CasePreparation if "dimensions" in resolved else SamplePreparation if "region" in resolved else Preparation
    given = {name: tuple(value) if isinstance(value, list) else value for name, value in resolved.items()}
    settings: dict[str, Any] = {name: given[name] for name in annotations(kind)} | {"slices": (int(row["slice"]),)}
    return _load(source, kind(**settings), int(row["slice"]), int(row.image_key))


@remembered
def _cells_of(snapshot: Snapshot, image_id: int) -> pd.DataFrame:
    columns = "variant, name, setting, condition_id, regions, thresholds, vertices, noise_seed, "
    columns += ", ".join(snapshot.measures)
    key = int(snapshot.images.image_key.iloc[image_id])
    return snapshot.query(f"SELECT {columns} FROM cells WHERE image_key = {key} ORDER BY variant_id")


def rebuild(snapshot: Snapshot, image_id: int, condition_id: int, regions: int) -> Rebuilt:
    """Every method's result on one noisy image. It raises `InputError` if the scan is gone or has changed."""
    image = image_of(snapshot, image_id)
    condition = snapshot.conditions.iloc[condition_id]
    cells = _cells_of(snapshot, image_id)
    cells = cells[(cells.condition_id == condition_id) & (cells.regions == regions)]
    if cells.empty:
        raise InputError("there are no cells for this image, noise and region count yet.")
    if condition.noise not in (*NOISES, "none"):
        raise InputError(f"{condition.noise} is a plug-in noise, and opening results never runs a plug-in file.")
    model = None if condition.noise == "none" else make_noise(condition.noise, json.loads(condition.noise_setting))
    channels = noisy_channels(image, model, int(cells.noise_seed.fillna(0).iloc[0])).pixels
    labels = {cell.variant: _labels(channels, cell) for cell in cells.itertuples()}
    title = "clean" if model is None else f"{condition.noise} {condition.level:g}"
    return Rebuilt(image, channels[0], cells, labels, title, regions)


def _labels(channels: Pixels, cell: Any) -> Pixels:
    settings = json.loads(cell.setting)
    channels = (steps := build(Steps, settings)).filtered(channels)
    if cell.name == "constant":
        [fit] = make_method("constant", {}).fit([Task(Histogram.of(channels), cell.regions, 0, channels=channels)])
    elif cell.name == "mdpso":
        cloud, owners = build(MultiSwarm, settings).cloud(channels / np.float32(255), cell.regions)
        fit = Fit(
            identity_edges(cell.regions),
            0,
            labels=ordered_labels(cloud, owners, np.array(cell.vertices, np.float32))[0],
        )
    else:
        fit = Fit(np.array([0, *cell.thresholds, LEVELS], np.int64), 0, vertices=cell.vertices)
    return labels_of(channels[0], fit, bool(settings.get("aggregate")), steps)


def label_maps(rows: Sequence[Rebuilt], methods: Sequence[str]) -> Chart:
    """A row for each noise on one image: the noisy image, then each method's labels."""
    panels = []
    for image, pixels, _, labels, title, regions in rows:
        panels.append(picture_panel(title, pixels))
        for name in methods:
            blank = np.full_like(pixels, 255)
            panels.append(picture_panel(name, coloured(labels[name], regions, image.mask) if name in labels else blank))
    outline = " The red line is the mask." * (image.mask is not None)
    caption = (
        f"{image.name} and its label maps at {regions} regions, from the darkest class (purple) to "
        f"the brightest.{outline}"
    )
    return Chart(
        f"label-maps-{regions}-regions",
        caption,
        panels,
        len(methods) + 1,
        min(320, 1050 // (len(methods) + 1)),
    )


def cell_histogram(snapshot: Snapshot, rebuilt: Rebuilt, methods: Sequence[str]) -> Chart:
    cells = rebuilt.cells[rebuilt.cells.variant.isin(methods) & rebuilt.cells.thresholds.notna()]
    return histogram(
        rebuilt.pixels,
        {cell.variant: (cell.thresholds, looks(snapshot)[cell.variant]) for cell in cells.itertuples()},
    )


def contours(snapshot: Snapshot, rebuilt: Rebuilt, methods: Sequence[str]) -> Chart:
    panels, image = [], rebuilt.image
    for name in (name for name in methods if name in rebuilt.labels and snapshot.resolved["cartilage"]):
        mask = build(Picking, snapshot.resolved["cartilage"]).cartilage(
            rebuilt.labels[name], rebuilt.pixels, image.mask
        )
        panels.append(picture_panel(name, cartilage_picture(rebuilt.pixels, Shape(mask, image.spacing), image.mask)))
    caption = (
        f"The cartilage's contour in blue, any mask's in yellow, and gaps between lobes in red. "
        f"{snapshot.basis('cell')}"
    )
    return Chart("label-maps-contours", caption, panels, 4, 260)
