"""DICOM files, through pydicom's pixel pipeline."""

import logging
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pydicom
from pydicom.multival import MultiValue
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from segsweep.core.arrays import Array, Doubles
from segsweep.core.images import jpeg  # noqa: F401
from segsweep.core.images.scan import (
    Membership,
    Scan,
    Unreadable,
    check_size,
    grey,
    passes,
    stacked,
    stated_spacing,
    through_palette,
)

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_NO_SCANS = ("SEG", "RTDOSE")  # modalities whose pixels are labels and doses
_TO_RAS = np.array([-1.0, -1, 1])  # DICOM's axes point left and back, NIfTI's right and forward
_READ_AT_ONCE = 2**26  # bytes; larger pixel data waits until its size is checked

logging.getLogger("pydicom").setLevel(logging.CRITICAL)  # it logs header values


def _numbers(dataset: Any, keyword: str, count: int) -> list[float]:
    """Those of an attribute, or none where it is absent, empty or garbled. Some devices write decimal commas."""
    try:
        value = dataset.get(keyword)
        numbers = [float(str(each).replace(",", ".")) for each in (value if isinstance(value, MultiValue) else [value])]
    except ValueError:
        return []
    return numbers if len(numbers) == count and np.isfinite(numbers).all() else []


def _described(dataset: Any, group: str, frame: int = 0) -> Any:
    """Where a frame's attributes are: a functional group in enhanced files, else the data set itself."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if (items := dataset.get(sequence)) and items[index].get(group):
            return items[index].get(group)[0]
    return dataset


def _directions(dataset: Any, frame: int = 0) -> Doubles:
    """Unit vectors along a row, down a column and across slices."""
    cosines = _numbers(_described(dataset, "PlaneOrientationSequence", frame), "ImageOrientationPatient", 6)
    along, down = np.reshape(cosines or [0] * 6, (2, 3))
    across = np.cross(along, down)
    return np.array([along, down, across]) if across.any() else np.eye(3)


def _origin(dataset: Any, frame: int = 0) -> list[float]:
    return _numbers(_described(dataset, "PlanePositionSequence", frame), "ImagePositionPatient", 3)


def _membership(dataset: Any, directions: Doubles) -> Membership:
    patient = str(dataset.get("PatientID") or "").strip() or str(dataset.get("StudyInstanceUID") or "")
    series = f"{dataset.get('SeriesInstanceUID')}/{_numbers(dataset, 'EchoNumbers', 1)}"
    position = float(directions[2] @ (_origin(dataset) or [0, 0, 0]))
    return Membership(
        patient, series, tuple(directions[2].tolist()), position, sum(_numbers(dataset, "InstanceNumber", 1))
    )


def _is_scan(dataset: Any) -> bool:
    return "Rows" in dataset and dataset.get("Modality") not in _NO_SCANS


def read_membership(file: IO[bytes]) -> Membership | None:
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    return _membership(header, _directions(header)) if _is_scan(header) else None


def read_dicom(file: IO[bytes]) -> Scan | None:
    dataset = pydicom.dcmread(file, defer_size=_READ_AT_ONCE, force=True)
    if not any(keyword in dataset for keyword in _PIXELS):
        kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
        if kind and "Image" not in kind.name and len(dataset):
            return None
        raise Unreadable("it ends before its pixels")
    if not _is_scan(dataset):
        return None
    check_size(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    stored, directions = _stored(dataset), _directions(dataset)
    frames = list(range(len(stored)))
    origins = np.array([_origin(dataset, frame) or [0.0, 0, 0] for frame in frames])
    if all(np.allclose(_directions(dataset, frame), directions, atol=0.01) for frame in frames[1:]):
        frames = [frame for one in passes((origins @ directions[2]).tolist()) for frame in one]
    values = _real_values(dataset, stored, frames)
    measures = _described(dataset, "PixelMeasuresSequence")
    spacing = stated_spacing(_numbers(measures, "PixelSpacing", 2) or _numbers(dataset, "ImagerPixelSpacing", 2))
    depths = [*_numbers(measures, "SpacingBetweenSlices", 1), *_numbers(measures, "SliceThickness", 1), 1]
    origins, affine = origins[frames] * _TO_RAS, np.eye(4)
    affine[:3, :3] = (directions * _TO_RAS).T * (*(spacing or (1, 1))[::-1], next(filter(None, depths)))
    affine[:3, 3] = origins[0]
    inverted = dataset.get("PhotometricInterpretation") == "MONOCHROME1"
    is_ct = dataset.get("Modality") == "CT" and values.dtype != np.uint8
    scan = Scan(values, spacing, inverted, _membership(dataset, directions), affine, hounsfield=is_ct)
    return stacked(replace(scan, reordered=frames != sorted(frames)), origins)


def _stored(dataset: Any) -> Array:
    """The decoded frames, in grey."""
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        if not (decoder := get_decoder(syntax)).is_available:
            raise Unreadable(f"it has no decoder ({'; '.join(decoder.missing_dependencies)})", "Install one with pip")
    except NotImplementedError:
        name = syntax.name if syntax.keyword else "private"
        raise Unreadable(f"its compression ({name}) is not supported", "Export it uncompressed") from None
    stored: Array = dataset.pixel_array
    if stored.dtype.kind == "u" and dataset.get("BitsStored") == 8:
        stored = stored.astype(np.uint8, copy=False)
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        stored = through_palette(stored, apply_color_lut(stored, dataset))
    elif dataset.get("SamplesPerPixel", 1) > 1:
        stored = grey(stored)
    return stored.reshape(-1, dataset.Rows, dataset.Columns)


def _rescaled(plane: Array, described: Any) -> Array:
    """pydicom takes any rescale as it is written, even an empty one or a slope of 0."""
    if described.get("ModalityLUTSequence"):
        return apply_modality_lut(plane, described)
    slope, intercept = (sum(_numbers(described, keyword, 1)) for keyword in ("RescaleSlope", "RescaleIntercept"))
    return plane if slope in (0, 1) and not intercept else plane.astype(float) * (slope or 1) + intercept


def _real_values(dataset: Any, stored: Array, frames: list[int]) -> Array:
    group = "PixelValueTransformationSequence"
    values = np.stack([_rescaled(stored[frame], _described(dataset, group, frame)) for frame in frames])
    padding = _numbers(dataset, "PixelPaddingValue", 1)
    if values.dtype == np.uint8 or not padding:
        return values
    # Through integers, since files write a signed value as an unsigned one.
    ends = np.array(padding + _numbers(dataset, "PixelPaddingRangeLimit", 1), int).astype(stored.dtype)
    return np.where(((stored >= ends.min()) & (stored <= ends.max()))[frames], np.nan, values)
