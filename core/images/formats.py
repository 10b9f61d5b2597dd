"""Reading one file of any supported format. The content decides the format, not the extension."""

import gzip
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from segsweep.core.arrays import Array, Doubles, Pixels
from segsweep.core.errors import InputError
from segsweep.core.images.window import Window, apply_window

MAX_SLICE_PIXELS = 8192 * 8192
MAX_FILE_PIXELS = 2**30
SUFFIXES = (
    ".nii.gz",
    ".nii",
    ".dcm",
    ".dicom",
    ".ima",
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".nrrd",
    ".nhdr",
    ".mha",
    ".mhd",
)
FORMATS = "DICOM, NIfTI, Analyze, NRRD, MetaImage, PNG, JPEG and TIFF"
VOXEL_SUFFIXES = {".hdr": (".img",), ".nhdr": (".raw", ".raw.gz"), ".mhd": (".raw", ".zraw")}  # beside a header
_PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LUMA = np.array([0.299, 0.587, 0.114])


class Membership(NamedTuple):
    """Where a DICOM file belongs. These ids group files in memory and are never stored."""

    patient: str
    series: str
    position: float


@dataclass(frozen=True)
class Scan:
    values: Array  # (slices, rows, columns); uint8 if the file is 8-bit, and NaN where it is padded
    spacing: tuple[float, float] | None = None  # between rows and between columns, in mm
    inverted: bool = False
    membership: Membership | None = None
    affine: Doubles = field(default_factory=lambda: np.eye(4))  # from NIfTI voxels to RAS mm
    axes: tuple[int, ...] = (2, 1, 0)  # the NIfTI axes that are slices, rows and columns
    shape: tuple[int, ...] | None = None  # of a NIfTI file
    hounsfield: bool = False  # known to be CT

    def as_in(self, other: "Scan") -> Array:
        """The values, cut along the same axes as another NIfTI scan on the same grid."""
        if not (self.shape and other.shape):
            return self.values
        volumes = self.values.reshape(-1, (*self.shape, 1, 1)[self.axes[0]], *self.values.shape[1:])
        volumes = volumes.transpose(0, *(1 + self.axes.index(axis) for axis in other.axes))
        return volumes.reshape(-1, *volumes.shape[2:])

    def one_slice(self, number: int) -> "Scan":
        """That slice alone, in its place in the volume."""
        affine, depth = self.affine.copy(), (*self.shape, 1, 1)[self.axes[0]] if self.shape else len(self.values)
        affine[:, 3] += number % depth * affine[:, self.axes[0]]
        return replace(self, values=self.values[number : number + 1], affine=affine, shape=None)

    def pixels(self, part: int | slice, window: Window) -> Pixels:
        values = self.values[part]
        if not self.inverted:
            return apply_window(values, window)
        if values.dtype == np.uint8:
            return 255 - values
        return apply_window(-values.astype(float), window if isinstance(window, str) else (-window[1], -window[0]))


def format_of(path: Path) -> str | None:
    """Its kind, or None for a file that is no scan."""
    with path.open("rb") as file:
        return None if path.name.upper() == "DICOMDIR" or _holds_voxels(path) else _sniff(file)


def _holds_voxels(path: Path) -> bool:
    """Whether it is the data of a header beside it, whose first bytes might look like anything."""
    return any(
        path.suffix.lower() in own and path.with_suffix(header).exists() for header, own in VOXEL_SUFFIXES.items()
    )


def _unzipped(file: IO[bytes]) -> Any:
    file.seek(0)
    zipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return gzip.GzipFile(fileobj=file, mode="rb") if zipped else file


def _sniff(file: IO[bytes]) -> str | None:
    head = file.read(352)
    if head[128:132] == b"DICM":
        return "dicom"
    if head.startswith(_PICTURES):
        return "picture"
    if head.startswith((b"NRRD", b"ObjectType", b"NDims")):
        return "nrrd" if head.startswith(b"NRRD") else "metaimage"
    head = _unzipped(file).read(352)
    if head[344:348] == b"n+1\0" or head[4:8] == b"n+2\0":
        return "nifti"
    if head.startswith((b"\x5c\1\0\0", b"\0\0\1\x5c")):  # its size, 348
        return "pair"
    return "dicom" if head.startswith((b"\x08\0", b"\x02\0")) and head[3] == 0 else None  # no preamble


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom's warnings quote header values
        try:
            yield
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None
        except Exception as error:  # decoders raise all kinds
            cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
            raise InputError(f"{path.name} cannot be read: {cause}. Export it again, or remove it.") from error


def read_scan(path: Path) -> Scan | None:
    """The file's slices; None for a DICOM object that is no image, such as a report."""
    with _reading(path), path.open("rb") as file:
        kind = _sniff(file)
        if kind is None:
            raise ValueError(f"it is none of {FORMATS}")
        file.seek(0)
        if kind in ("dicom", "picture"):
            return _read_dicom(file) if kind == "dicom" else _read_picture(file)
        return _read_grid(kind, file, path)


def read_membership(path: Path) -> Membership | None:
    """A file's `Scan.membership`, without decoding it."""
    with _reading(path), path.open("rb") as file:
        if _sniff(file) != "dicom":
            return None
        import pydicom

        header = pydicom.dcmread(_unzipped(file), stop_before_pixels=True, force=True)
        return _membership(header) if "Rows" in header else None


def read_grid(path: Path) -> tuple[tuple[int, ...], Doubles]:
    """A NIfTI file's shape, with at least three axes, and its affine, from the header alone."""
    with _reading(path), path.open("rb") as file:
        from segsweep.core.images.grids import open_nifti

        image = open_nifti(_unzipped(file))
        return (*(*image.shape, 1, 1)[:3], *(size for size in image.shape[3:] if size > 1)), image.affine


def _check_size(slices: int, rows: int, columns: int) -> None:
    if rows * columns > MAX_SLICE_PIXELS or slices * rows * columns > MAX_FILE_PIXELS:
        raise InputError(
            f"{slices} x {rows} x {columns} pixels is past the limit of {MAX_SLICE_PIXELS:,} a slice and "
            f"{MAX_FILE_PIXELS:,} a file. Crop or split it."
        )


def _grey(colour: Array) -> Array:
    return np.rint(colour[..., :3] @ _LUMA).astype(colour.dtype)  # type: ignore[no-any-return]


def _read_picture(file: IO[bytes]) -> Scan:
    from PIL import Image, ImageSequence

    with Image.open(file, formats=["PNG", "JPEG", "TIFF"]) as picture:
        _check_size(getattr(picture, "n_frames", 1), picture.height, picture.width)
        frames = [
            np.asarray(frame if frame.mode.startswith(("I", "F")) else frame.convert("L"))
            for frame in ImageSequence.Iterator(picture)
        ]
    return Scan(np.stack(frames))


def _read_grid(kind: str, file: IO[bytes], path: Path) -> Scan:
    from segsweep.core.images import grids

    def guard(shape: Sequence[int]) -> None:
        _check_size(math.prod(sorted(shape)[:-2]), *sorted([1, *shape])[-2:])

    if kind == "pair":
        with path.with_suffix(".IMG" if path.suffix.isupper() else ".img").open("rb") as voxels:
            return _sliced(grids.open_pair(file, voxels))
    if kind == "nifti":
        return _sliced(grids.open_nifti(_unzipped(file)))
    return _sliced((grids.open_nrrd if kind == "nrrd" else grids.open_metaimage)(file, path, guard))


def _sliced(image: Any) -> Scan:
    header = image.header
    modern = hasattr(header, "get_dim_info")  # Analyze's is not
    shape = (*image.shape, 1, 1)[:3]
    zooms = [float(zoom) for zoom in (*header.get_zooms(), 0, 0)[:3]]
    across = _acquisition_axis(shape, zooms, header.get_dim_info()[2] if modern else None)
    axes = (across, *(axis for axis in (2, 1, 0) if axis != across))
    _check_size(math.prod(image.shape[3:]) * shape[across], shape[axes[1]], shape[axes[2]])
    values = np.asanyarray(image.dataobj)
    if values.dtype.names:
        values = _grey(np.stack([values[name] for name in values.dtype.names], axis=-1))
    values = (np.abs(values) if values.dtype.kind == "c" else values).reshape((*shape, -1), order="F")
    scale = {"meter": 1000, "micron": 0.001}.get(header.get_xyzt_units()[0], 1) if modern else 1
    return Scan(
        values.transpose(3, *axes).reshape(-1, shape[axes[1]], shape[axes[2]]),
        spacing=None if image.extra.get("unscaled") else (zooms[axes[1]] * scale, zooms[axes[2]] * scale),
        affine=np.diag([scale, scale, scale, 1]) @ image.affine,
        axes=axes,
        shape=image.shape,
    )


def _acquisition_axis(shape: tuple[int, ...], zooms: list[float], declared: int | None) -> int:
    """A lone slice's axis, the declared one, the one with clearly the thickest slices, or else the third."""
    if 1 in shape:
        return 2 - shape[::-1].index(1)
    if declared is not None:
        return declared
    return zooms.index(max(zooms)) if max(zooms) > 1.1 * sorted(zooms)[1] else 2


def _described(dataset: Any, group: str, frame: int = 0) -> Any:
    """Where a frame's attributes are: a functional group in enhanced files, else the data set itself."""
    for sequence, index in (
        ("PerFrameFunctionalGroupsSequence", frame),
        ("SharedFunctionalGroupsSequence", 0),
    ):
        if dataset.get(sequence) and dataset.get(sequence)[index].get(group):
            return dataset.get(sequence)[index].get(group)[0]
    return dataset


def _directions(dataset: Any) -> Doubles:
    """Unit vectors along a row, down a column and across slices."""
    cosines = _described(dataset, "PlaneOrientationSequence").get("ImageOrientationPatient") or [
        1,
        0,
        0,
        0,
        1,
        0,
    ]
    along, down = np.array(cosines, float).reshape(2, 3)
    return np.array([along, down, np.cross(along, down)])


def _origin(dataset: Any, frame: int = 0) -> Doubles | None:
    position = _described(dataset, "PlanePositionSequence", frame).get("ImagePositionPatient")
    return np.array(position, float) if position else None


def _membership(dataset: Any) -> Membership:
    patient = str(dataset.get("PatientID") or "").strip() or str(dataset.get("StudyInstanceUID") or "")
    origin = _origin(dataset)
    position = float(dataset.get("InstanceNumber") or 0) if origin is None else float(origin @ _directions(dataset)[2])
    return Membership(patient, f"{dataset.get('SeriesInstanceUID')}/{dataset.get('EchoNumbers')}", position)


def _read_dicom(file: IO[bytes]) -> Scan | None:
    import pydicom
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

    dataset = pydicom.dcmread(_unzipped(file), force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    if "Rows" not in dataset:
        kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
        if kind and "Image" not in kind.name:
            return None
        raise ValueError("it ends before its pixels")
    _check_size(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    stored = dataset.pixel_array
    photometric = dataset.get("PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        stored = _grey(apply_color_lut(stored, dataset))
    elif dataset.get("SamplesPerPixel", 1) > 1:
        stored = _grey(stored)
    stored = stored.reshape(-1, dataset.Rows, dataset.Columns)
    values = np.stack(
        [
            apply_modality_lut(plane, _described(dataset, "PixelValueTransformationSequence", frame))
            for frame, plane in enumerate(stored)
        ]
    )
    if stored.dtype == np.uint8 and np.array_equal(values, stored):
        values = stored
    elif (padding := dataset.get("PixelPaddingValue")) is not None:
        low, high = sorted(np.array([padding, dataset.get("PixelPaddingRangeLimit", padding)]).astype(stored.dtype))
        values = np.where((stored >= low) & (stored <= high), np.nan, values)
    measures = _described(dataset, "PixelMeasuresSequence")
    between = measures.get("PixelSpacing") or dataset.get("ImagerPixelSpacing")
    spacing = (float(between[0]), float(between[1])) if between else None
    thickness = float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 1)
    affine = _dicom_affine(dataset, (*(spacing or (1, 1))[::-1], thickness), len(values))
    return Scan(
        values,
        spacing,
        photometric == "MONOCHROME1",
        _membership(dataset),
        affine,
        hounsfield=dataset.get("Modality") == "CT" and values.dtype != np.uint8,
    )


def _dicom_affine(dataset: Any, steps: tuple[float, ...], frames: int) -> Doubles:
    affine = np.eye(4)
    affine[:3, :3] = _directions(dataset).T * steps
    first, last = _origin(dataset), _origin(dataset, frames - 1)
    if first is not None and last is not None:
        affine[:3, 3] = first
        if (first != last).any():
            affine[:3, 2] = (last - first) / (frames - 1)
    return np.diag([-1.0, -1, 1, 1]) @ affine  # DICOM's axes point left and back, NIfTI's right and forward
