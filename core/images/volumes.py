"""One whole image or volume in, and its labels out with the same geometry."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from segsweep.core.arrays import Pixels
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import find_scans
from segsweep.core.images.formats import Scan, read_scan
from segsweep.core.images.loading import series_of

_NIFTI, _STACKS = (".nii", ".nii.gz"), (".tif", ".tiff")
LABEL_FORMATS = (*_NIFTI, *_STACKS, ".png", ".npy")


def load_volume(path: Path) -> Scan:
    """A file, or a folder that holds one DICOM series."""
    sources = find_scans([str(path)], Path.cwd()).sources
    scans = {source: scan for source in sources if (scan := read_scan(source.path))}
    if len(scans) == 1:
        return next(iter(scans.values()))
    series = series_of({source: scan.membership for source, scan in scans.items() if scan.membership})
    if len(series) != 1 or len(series[0]) != len(scans) or len({scan.values.shape for scan in scans.values()}) > 1:
        raise InputError(f"{path} is not one image or one DICOM series. Name a single file, or use `segsweep run`.")
    slices = [scans[source] for source in series[0]]
    affine = slices[0].affine.copy()
    if (step := slices[-1].affine[:3, 3] - affine[:3, 3]).any():
        affine[:3, 2] = step / (len(slices) - 1)
    return replace(slices[0], values=np.concatenate([scan.values for scan in slices]), affine=affine)


def write_labels(path: Path, labels: Pixels, scan: Scan) -> None:
    """Unscaled integers on the scan's grid. Only the geometry is carried over, never the header."""
    name = path.name.lower()
    if not name.endswith(LABEL_FORMATS) or (name.endswith(".png") and len(labels) > 1):
        usable = [suffix for suffix in LABEL_FORMATS if suffix != ".png" or len(labels) == 1]
        raise InputError(f"these labels cannot be written as {path.name}. End the name in {', '.join(usable)}.")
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
