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
LUNG_WINDOW = (-1000.0, 400.0)


def find_samples(entries: Sequence[str], base: Path, subject: str | None, masks: Sequence[str]) -> Listing:
    """A class is the manifest's `label`, else the folder that follows the part of the path that all images share."""
    listing = find_scans(entries, base, subject, masks)
    folders = [source.path.parent.parts for source in listing.sources]
    depth = next((at for at, names in enumerate(zip(*folders, strict=False)) if len(set(names)) > 1), None)
    for source in listing.sources:
        if not source.label and (depth is None or any(other.label for other in listing.sources)):
            raise InputError(
                f"{source.name} has no class. Use one folder a class, or a manifest with `label`.", "images"
            )
    return listing._replace(
        sources=[s._replace(label=s.label or s.path.parent.parts[depth or 0]) for s in listing.sources]
    )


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
            if (is_ct := regions.is_hounsfield(values)) and self.window == "auto":
                image = replace(image, pixels=frozen(apply_window(values, LUNG_WINDOW)))
            if region is None and self.region == "auto" and not image.blank:
                whole_slice = is_ct and min(values.shape) > 128
                region = (
                    regions.nodule(values, (image.spacing or (1,))[0])
                    if whole_slice
                    else regions.central_object(image.pixels)
                )
            region = region if region is not None and region.any() else np.ones_like(image.pixels)
            images[number] = replace(image, mask=frozen(region.astype(np.uint8)))
        return replace(loaded, images=images)
