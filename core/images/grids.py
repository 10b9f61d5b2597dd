"""The formats that hold a grid of voxels, each opened as a nibabel image: NIfTI, Analyze, NRRD and MetaImage."""

import io
import logging
import math
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

import nibabel
import numpy as np

from segsweep.core.arrays import Array
from segsweep.core.images.scan import Scan, Unreadable, check_size, grey, stated_spacing

_META_TYPES = {
    "CHAR": "i1",
    "UCHAR": "u1",
    "SHORT": "i2",
    "USHORT": "u2",
    "INT": "i4",
    "UINT": "u4",
    "LONG": "i4",
    "ULONG": "u4",
    "LONG_LONG": "i8",
    "ULONG_LONG": "u8",
    "FLOAT": "f4",
    "DOUBLE": "f8",
}
_HEADER_LINES = 500
_MILLIMETRES = {1: 1000, 3: 0.001}  # by NIfTI's code for metres and microns

nibabel.imageglobals.logger.setLevel(logging.CRITICAL)  # it prints each mend of a header, and names no file


def open_nifti(stream: IO[bytes]) -> Any:
    cls = nibabel.Nifti2Image if stream.read(8)[4:] == b"n+2\0" else nibabel.Nifti1Image
    files: dict[str, Any] = {"image": stream}
    return cls.from_file_map(cls.make_file_map(files), mmap=False)


def open_pair(header: IO[bytes], voxels: IO[bytes]) -> Any:
    """Analyze, or NIfTI in two files."""
    head = header.read(348)
    cls: Any = nibabel.Nifti1Pair if head[344:347] == b"ni1" else nibabel.Spm2AnalyzeImage
    cls = nibabel.Nifti2Pair if head[4:7] == b"ni2" else cls
    files: dict[str, Any] = {"header": header, "image": voxels, "mat": io.BytesIO()}
    return cls.from_file_map(cls.make_file_map({kind: files[kind] for kind, _ in cls.files_types}), mmap=False)


def _check_shape(shape: Sequence[int]) -> None:
    """Before the voxels are read, and so before the slices' axis is known."""
    check_size(math.prod(sorted(shape)[:-2]), *sorted([1, *shape])[-2:])


def _is_colour(samples: Array) -> bool:
    """Whether the first axis is RGB or RGBA."""
    return len(samples) in (3, 4) and samples.dtype == np.uint8


def _beside(path: Path, name: str) -> IO[bytes]:
    try:
        return path.with_name(PurePosixPath(name).name).open("rb")  # a header may not point out of its folder
    except OSError:  # whose text would quote the header
        raise Unreadable("the file of voxels that it names cannot be opened", "Put that beside it") from None


def _image(voxels: Array, steps: Array, origin: Array, signs: Sequence[int], scaled: bool) -> Any:
    """`steps` has a row for each axis of the grid. `signs` turn its coordinates to point right, forward and up."""
    affine, (axes, coordinates) = np.eye(4), np.minimum(steps.shape, 3)
    affine[:coordinates, :axes], affine[:coordinates, 3] = steps[:axes, :coordinates].T, origin[:coordinates]
    if axes == 2:
        voxels = voxels[:, :, None] if voxels.ndim > 2 else voxels  # channels are no slices
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return nibabel.Nifti2Image(
        voxels, np.diag([*signs, 1]) @ affine, extra={"unscaled": not scaled}, dtype=voxels.dtype
    )


def open_nrrd(file: IO[bytes], path: Path) -> Any:
    import nrrd

    header = nrrd.read_header(file)
    _check_shape(header["sizes"].tolist())
    detached = header.pop("data file", None) or header.pop("datafile", None)
    with _beside(path, detached) if detached else file as source:
        voxels = nrrd.read_data(header, source)
    spacings = header.get("spacings", np.ones(voxels.ndim))
    spatial = ~np.isnan(header.get("space directions", spacings[:, None])).any(axis=1)
    spatial[0] &= header.get("kinds", ["domain"])[0] in ("domain", "space", "???", "none")
    steps = header["space directions"][spatial] if "space directions" in header else np.diag(spacings[spatial])
    if not spatial[0] and _is_colour(voxels) and header.get("kinds", [""])[0] != "list":
        voxels, spatial = grey(np.moveaxis(voxels, 0, -1)), spatial[1:]
    space = header.get("space", "RAS").upper().replace("LEFT", "L").replace("POSTERIOR", "P").replace("-", "")
    signs = -1 if space.startswith("L") else 1, -1 if space[1:2] == "P" else 1, 1
    return _image(
        voxels.transpose(np.argsort(~spatial, kind="stable")),
        steps,
        header.get("space origin", np.zeros(3)),
        signs,
        bool({"space directions", "spacings"} & set(header)),
    )


def open_metaimage(file: IO[bytes], path: Path) -> Any:
    fields: dict[str, str] = {}
    for _ in range(_HEADER_LINES):
        key, _, value = file.readline().decode(errors="replace").partition("=")
        fields[key.strip()] = value.strip()
        if "ElementDataFile" in fields:
            break

    def numbers(default: Array, *keys: str) -> Array:
        return next((np.array(fields[key].split(), float) for key in keys if key in fields), default)

    shape, channels = [int(size) for size in fields["DimSize"].split()], int(fields.get("ElementNumberOfChannels", 1))
    _check_shape([channels, *shape])
    big = "true" in (fields.get(key, "").lower() for key in ("BinaryDataByteOrderMSB", "ElementByteOrderMSB"))
    kind = np.dtype((">" if big else "<") + _META_TYPES[fields["ElementType"].removeprefix("MET_")])
    name, size = fields["ElementDataFile"], channels * math.prod(shape) * kind.itemsize
    with file if name.upper() == "LOCAL" else _beside(path, name) as source:
        data = source.read()
    data = (
        zlib.decompressobj().decompress(data, size)
        if fields.get("CompressedData", "").lower() == "true"
        else data[-size:]
    )
    directions = numbers(np.eye(len(shape)), "TransformMatrix", "Orientation").reshape(len(shape), -1)
    steps = directions * numbers(np.ones(len(shape)), "ElementSpacing", "ElementSize")[:, None]
    voxels = np.frombuffer(data, kind).reshape([channels, *shape], order="F").astype(kind.newbyteorder("="))
    last = np.moveaxis(voxels, 0, -1)
    return _image(
        voxels[0] if channels == 1 else grey(last) if _is_colour(voxels) else last,
        steps,
        numbers(np.zeros(3), "Offset", "Position", "Origin"),
        (-1, -1, 1),
        bool({"ElementSpacing", "ElementSize"} & set(fields)),
    )


def sliced(image: Any) -> Scan:
    """The voxels of any of these, cut along their acquisition axis."""
    header = image.header
    modern = hasattr(header, "get_dim_info")  # Analyze's is not
    shape = (*image.shape, 1, 1)[:3]
    # Not by get_xyzt_units, which fails on a code that it does not know.
    scale = _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1) if modern else 1
    zooms = [float(zoom) * scale for zoom in (*header.get_zooms(), 0, 0)[:3]]
    across = _acquisition_axis(shape, zooms, header.get_dim_info()[2] if modern else None)
    axes = (across, *(axis for axis in (2, 1, 0) if axis != across))
    check_size(math.prod(image.shape[3:]) * shape[across], shape[axes[1]], shape[axes[2]])
    values = np.asanyarray(image.dataobj)
    if values.dtype.names:
        values = grey(np.stack([values[name] for name in values.dtype.names], axis=-1))
    values = (np.abs(values) if values.dtype.kind == "c" else values).reshape((*shape, -1), order="F")
    return Scan(
        values.transpose(3, *axes).reshape(-1, shape[axes[1]], shape[axes[2]]),
        spacing=None if image.extra.get("unscaled") else stated_spacing([zooms[axes[1]], zooms[axes[2]]]),
        affine=np.diag([scale, scale, scale, 1]) @ image.affine if np.isfinite(image.affine).all() else np.eye(4),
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
