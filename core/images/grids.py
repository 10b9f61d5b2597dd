"""The formats that hold a grid of voxels, each opened as a nibabel image: NIfTI, Analyze, NRRD and MetaImage."""

import io
import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

import nibabel
import numpy as np

from segsweep.core.arrays import Array

Guard: TypeAlias = Callable[[Sequence[int]], None]  # refuses a shape before its voxels are read
_META_TYPES = {
    "CHAR": "i1",
    "UCHAR": "u1",
    "SHORT": "i2",
    "USHORT": "u2",
    "INT": "i4",
    "UINT": "u4",
    "FLOAT": "f4",
    "DOUBLE": "f8",
}
_HEADER_LINES = 500


def open_nifti(stream: IO[bytes]) -> Any:
    cls = nibabel.Nifti2Image if stream.read(8)[4:] == b"n+2\0" else nibabel.Nifti1Image
    files: dict[str, Any] = {"image": stream}
    return cls.from_file_map(cls.make_file_map(files), mmap=False)


def open_pair(header: IO[bytes], voxels: IO[bytes]) -> Any:
    """Analyze, or NIfTI in two files."""
    cls: Any = nibabel.Nifti1Pair if header.read(348)[344:347] == b"ni1" else nibabel.Spm2AnalyzeImage
    files: dict[str, Any] = {"header": header, "image": voxels, "mat": io.BytesIO()}
    return cls.from_file_map(cls.make_file_map({kind: files[kind] for kind, _ in cls.files_types}), mmap=False)


def _beside(path: Path, name: str) -> Path:
    return path.with_name(PurePosixPath(name).name)  # a header may not point out of its folder


def _image(voxels: Array, steps: Array, origin: Array, signs: Sequence[int], scaled: bool) -> Any:
    """`steps` has a row for each axis of the grid. `signs` turn its coordinates to point right, forward and up."""
    affine, (axes, coordinates) = np.eye(4), np.minimum(steps.shape, 3)
    affine[:coordinates, :axes], affine[:coordinates, 3] = steps[:axes, :coordinates].T, origin[:coordinates]
    if axes == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return nibabel.Nifti2Image(
        voxels, np.diag([*signs, 1]) @ affine, extra={"unscaled": not scaled}, dtype=voxels.dtype
    )


def open_nrrd(file: IO[bytes], path: Path, guard: Guard) -> Any:
    import nrrd

    header = nrrd.read_header(file)
    guard(header["sizes"].tolist())
    detached = header.pop("data file", None) or header.pop("datafile", None)
    with _beside(path, detached).open("rb") if detached else file as source:
        voxels = nrrd.read_data(header, source)
    steps = np.asarray(header.get("space directions", np.diag(header.get("spacings", np.ones(voxels.ndim)))), float)
    spatial = ~np.isnan(steps).any(axis=1)
    space = header.get("space", "RAS").upper().replace("LEFT", "L").replace("POSTERIOR", "P").replace("-", "")
    signs = -1 if space.startswith("L") else 1, -1 if space[1:2] == "P" else 1, 1
    return _image(
        voxels.transpose(np.argsort(~spatial, kind="stable")),
        steps[spatial],
        header.get("space origin", np.zeros(3)),
        signs,
        bool({"space directions", "spacings"} & set(header)),
    )


def open_metaimage(file: IO[bytes], path: Path, guard: Guard) -> Any:
    fields: dict[str, str] = {}
    for _ in range(_HEADER_LINES):
        key, _, value = file.readline(4096).decode(errors="replace").partition("=")
        fields[key.strip()] = value.strip()
        if "ElementDataFile" in fields:
            break

    def numbers(default: Array, *keys: str) -> Array:
        return next((np.array(fields[key].split(), float) for key in keys if key in fields), default)

    guard(shape := [int(size) for size in fields["DimSize"].split()])
    if fields.get("ElementNumberOfChannels", "1") != "1":
        raise ValueError("it has several channels a voxel")
    big = "true" in (fields.get(key, "").lower() for key in ("BinaryDataByteOrderMSB", "ElementByteOrderMSB"))
    kind = np.dtype((">" if big else "<") + _META_TYPES[fields["ElementType"].removeprefix("MET_")])
    name, size = fields["ElementDataFile"], math.prod(shape) * kind.itemsize
    data = file.read() if name.upper() == "LOCAL" else _beside(path, name).read_bytes()
    data = (
        zlib.decompressobj().decompress(data, size)
        if fields.get("CompressedData", "").lower() == "true"
        else data[-size:]
    )
    directions = numbers(np.eye(len(shape)), "TransformMatrix", "Orientation").reshape(len(shape), -1)
    steps = directions * numbers(np.ones(len(shape)), "ElementSpacing", "ElementSize")[:, None]
    voxels = np.frombuffer(data, kind).reshape(shape, order="F").astype(kind.newbyteorder("="))
    return _image(
        voxels,
        steps,
        numbers(np.zeros(3), "Offset", "Position", "Origin"),
        (-1, -1, 1),
        bool({"ElementSpacing", "ElementSize"} & set(fields)),
    )
