"""One whole image or volume in, and its labels out with the same geometry."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from segsweep.core.arrays import Pixels
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import find_scans
from segsweep.core.images.formats import read_scan
from segsweep.core.images.loading import memberships_of, series_of
from segsweep.core.images.scan import Scan, check_size, stacked

_NIFTI, _STACKS = (".nii", ".nii.gz"), (".tif", ".tiff")
LABEL_FORMATS = (*_NIFTI, *_STACKS, ".png", ".npy")


def load_volume(path: Path) -> Scan:
    """A file, or a folder that holds one DICOM series."""
    sources = find_scans([str(path)], Path.cwd()).sources
    memberships = memberships_of(sources)
    # One file at a time, so that a whole archive is refused before it fills the memory.
    loose = list(islice(filter(None, (read_scan(file.path) for file in sources if file not in memberships)), 2))
    series = series_of(memberships)
    several = InputError(f"{path} is not one image or one DICOM series. Name a single file, or use `segsweep run`.")
    if len(loose) + len(series) != 1:
        raise several
    slices = loose
    for scan in filter(None, (read_scan(source.path) for files in series for source in files)):
        slices.append(scan)
        if scan.values.shape != slices[0].values.shape:
            raise several
        check_size(len(memberships) * len(scan.values), *scan.values.shape[1:])
    if not slices:
        raise several
    if len(slices) == 1:
        return slices[0]
    whole = replace(slices[0], values=np.concatenate([scan.values for scan in slices]))
    if len(slices[0].values) > 1:
        return replace(whole, even=False)
    return stacked(whole, np.array([scan.affine[:3, 3] for scan in slices]))


def write_labels(path: Path, labels: Pixels, scan: Scan) -> None:
    """Unscaled integers on the scan's grid. Only the geometry is carried over, never the header."""
    name = path.name.lower()
    if not name.endswith(LABEL_FORMATS) or (name.endswith(".png") and len(labels) > 1):
        usable = [suffix for suffix in LABEL_FORMATS if suffix != ".png" or len(labels) == 1]
        raise InputError(f"these labels cannot be written as {path.name}. End the name in {', '.join(usable)}.")
    if name.endswith(_NIFTI) and len(labels) > 1 and not scan.even:
        raise InputError(
            f"{path.name} needs a grid, and these slices are not evenly spaced. Add any missing ones, or write .tif."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(_NIFTI):
        import nibabel

        voxels = labels.transpose(np.argsort(scan.axes))
        if scan.shape:
            volumes = labels.reshape(-1, (*scan.shape, 1, 1)[scan.axes[0]], *labels.shape[1:])
            voxels = volumes.transpose(*(np.argsort(scan.axes) + 1), 0).reshape(scan.shape, order="F")
        image = nibabel.Nifti1Image(voxels, scan.affine)
        image.header.set_xyzt_units("mm")
        image.header.set_intent("label")
        image.to_filename(path)
    elif name.endswith(".npy"):
        with path.open("wb") as file:
            np.save(file, labels[0] if len(labels) == 1 else labels)
    else:
        from PIL import Image

        first, *rest = map(Image.fromarray, labels)
        first.save(path, save_all=bool(rest), append_images=rest)
