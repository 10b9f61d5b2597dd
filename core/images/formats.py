"""Reading one file of any supported format. The content decides the format, not the extension."""

import gzip
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from segsweep.core.arrays import Doubles
from segsweep.core.errors import InputError
from segsweep.core.images.pictures import read_picture, read_tiff
from segsweep.core.images.scan import Membership, Scan, Unreadable

SUFFIXES = (
    *(".nii.gz", ".nii", ".dcm.gz", ".dcm", ".dicom", ".ima", ".nrrd", ".nhdr", ".mha", ".mhd"),
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff"),
)
FORMATS = "DICOM, NIfTI, Analyze, NRRD, MetaImage, PNG, JPEG and TIFF"
_VOXEL_ENDINGS = {".hdr": (".img",), ".hdr.gz": (".img.gz",), ".nhdr": (".raw", ".raw.gz"), ".mhd": (".raw", ".zraw")}
_SIGNATURES = {
    "dicom": rb".{128}DICM",
    "picture": rb"\x89PNG|\xff\xd8\xff",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "nrrd": rb"NRRD",
    "metaimage": rb"ObjectType|NDims",
    "nifti": rb".{344}n\+1\0|.{4}n\+2\0",
    "pair": rb"\x5c\x01\0\0|\0\0\x01\x5c|.{4}ni2\0",  # Analyze starts with its size, 348
    "bare_dicom": rb"[\x02\x08]\0.\0",  # with no preamble
}
_KIND = re.compile(b"|".join(b"(?P<%s>%s)" % (kind.encode(), start) for kind, start in _SIGNATURES.items()), re.DOTALL)


def _renamed(path: Path, old: str, new: str) -> Path:
    stem, ending = path.name[: -len(old)], path.name[-len(old) :]
    return path.with_name(stem + (new.upper() if ending.isupper() else new))


def voxel_files(path: Path) -> list[Path]:
    """Where the voxels of a header file may be."""
    name = path.name.lower()
    return [
        _renamed(path, own, new) for own, endings in _VOXEL_ENDINGS.items() if name.endswith(own) for new in endings
    ]


def header_of(path: Path) -> Path:
    """The header beside a file of bare voxels, whose first bytes might look like anything. Else the file itself."""
    name = path.name.lower()
    headers = (_renamed(path, own, new) for new, owns in _VOXEL_ENDINGS.items() for own in owns if name.endswith(own))
    return next((header for header in headers if header.exists()), path)


def _unzipped(file: IO[bytes]) -> Any:
    zipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return gzip.GzipFile(filename="", fileobj=file, mode="rb") if zipped else file


@contextmanager
def _opened(path: Path) -> Iterator[tuple[str | None, IO[bytes]]]:
    """The kind of the file, and its content. Any fault inside becomes one message, which names the file."""
    stream = None
    with warnings.catch_warnings():
        # The libraries' warnings and errors quote header values, so none is passed on.
        warnings.simplefilter("ignore")
        try:
            with path.open("rb") as file:
                stream = _unzipped(file)
                found = _KIND.match(stream.read(352))
                stream.seek(0)
                yield found and str(found.lastgroup).removeprefix("bare_"), stream
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None
        except ImportError:
            raise
        except Exception as error:  # decoders raise all kinds
            raise InputError(f"{path.name} cannot be read: {_explained(error, stream is not None)}") from None


def _explained(error: Exception, opened: bool) -> Unreadable:
    if isinstance(error, MemoryError):
        return Unreadable("it does not fit in memory", "Crop or split it")
    if isinstance(error, FileNotFoundError):
        return Unreadable(f"there is no {error.filename or error}", "Check the path")
    if not opened or isinstance(error, PermissionError):  # the disk's or the bucket's words
        return Unreadable(str(error).rstrip("."), "Check that it can be opened")
    return error if isinstance(error, Unreadable) else Unreadable("it is cut short or damaged")


def format_of(path: Path) -> str | None:
    """Its kind, or None for a file that is no scan."""
    with _opened(path) as (kind, _):
        return kind


def read_scan(path: Path) -> Scan | None:
    """The file's slices; None for a DICOM object that is no scan, such as a report."""
    with _opened(path) as (kind, file):
        if kind is None:
            raise Unreadable(f"it is cut short, or none of {FORMATS}" if file.read(1) else "it is empty")
        if kind in ("picture", "tiff"):
            return read_picture(file) if kind == "picture" else read_tiff(file)
        if kind == "dicom":
            from segsweep.core.images import dicom

            return dicom.read_dicom(file)
        from segsweep.core.images import grids

        if kind == "pair":
            with next(iter(voxel_files(path)), path.with_suffix(".img")).open("rb") as voxels:
                zipped = isinstance(file, gzip.GzipFile)
                return grids.sliced(grids.open_pair(file, _unzipped(voxels) if zipped else voxels))
        if kind == "nifti":
            return grids.sliced(grids.open_nifti(file))
        return grids.sliced((grids.open_nrrd if kind == "nrrd" else grids.open_metaimage)(file, path))


def read_membership(path: Path) -> Membership | None:
    """A file's `Scan.membership`, without decoding it."""
    with _opened(path) as (kind, file):
        if kind != "dicom":
            return None
        from segsweep.core.images import dicom

        return dicom.read_membership(file)


def read_grid(path: Path) -> tuple[tuple[int, ...], Doubles]:
    """A NIfTI file's shape, with at least three axes, and its affine, from the header alone."""
    with _opened(path) as (kind, file):
        if kind != "nifti":
            raise Unreadable("it is cut short, or no NIfTI file", "Export it as .nii or .nii.gz")
        from segsweep.core.images.grids import open_nifti

        image = open_nifti(file)
        return (*(*image.shape, 1, 1)[:3], *(size for size in image.shape[3:] if size > 1)), image.affine
