"""Labelled images, each loaded with its region of interest as its mask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from segsweep.core.arrays import frozen
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Listing, Source, find_scans
from segsweep.core.images.formats import read_scan
from segsweep.core.images.loading import Loaded, Preparation, load_source
from segsweep.core.images.window import apply_window

Region = Literal["auto", "whole"]
_SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")  # folders that are no classes
LUNG_WINDOW = (-1000.0, 400.0)


def find_samples(entries: Sequence[str], base: Path, subject: str | None, masks: Sequence[str]) -> Listing:
    """A class is the manifest's `label`, else the folder that follows the part of the path that all images share."""
    listing = find_scans(entries, base, subject, masks)
    sources = listing.sources
    if 0 < sum(source.mask is None for source in sources) < len(sources):
        bare = next(source.name for source in sources if source.mask is None)
        raise InputError(
            f"{bare} has no mask, and others have. Give all one, or the region could betray the class.", "masks"
        )
    if all(source.label for source in sources):
        return listing
    folders = [[part for part in source.path.parent.parts if part.lower() not in _SPLITS] for source in sources]
    depth = next((at for at, names in enumerate(zip(*folders, strict=False)) if len(set(names)) > 1), None)
    if depth is None or any(source.label for source in sources):
        stray = min((source for source in sources if not source.label), key=lambda source: len(source.path.parts))
        raise InputError(f"{stray.name} has no class. Use one folder a class, or a manifest with `label`.", "images")
    return listing._replace(sources=[s._replace(label=parts[depth]) for s, parts in zip(sources, folders, strict=True)])


@dataclass(frozen=True)
class SamplePreparation(Preparation):
    """A supplied mask is the region. Else `auto` takes the nodule of a CT slice, or the central object of a patch."""

    region: Region = "auto"

    def load(self, source: Source) -> Loaded:
        from segsweep.core.classify import regions

        loaded, scan = load_source(source, self), read_scan(source.path)
        images = {}
        for number, image in loaded.images.items():
            assert scan
            values, region = scan.values[number], image.mask
            if (is_ct := scan.hounsfield or regions.is_hounsfield(scan.values)) and self.window == "auto":
                image = replace(image, pixels=frozen(apply_window(values, LUNG_WINDOW)))
            if region is None and self.region == "auto" and not image.blank:
                whole_slice = is_ct and min(values.shape) > 128
                region = (
                    regions.nodule(values, (image.spacing or (1,))[0])
                    if whole_slice
                    else regions.central_object(image.pixels)
                )
            region = np.ones_like(image.pixels) if region is None else region
            # With nothing to classify it is blank, and so is skipped and listed.
            pixels = image.pixels if region.any() else frozen(np.zeros_like(image.pixels))
            images[number] = replace(image, pixels=pixels, mask=frozen(region.astype(np.uint8)))
        return replace(loaded, images=images)
