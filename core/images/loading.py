"""Scans as the 8-bit slices that a sweep works on, and the subjects that they belong to."""

import math
import os
import posixpath
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from segsweep.core.arrays import Array, Pixels, frozen
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Source, find_scans
from segsweep.core.images.formats import read_membership, read_scan
from segsweep.core.images.scan import Membership, Scan, passes
from segsweep.core.images.window import Window, checked_window

_PLANES = 16  # how many of a series' latest directions a file is compared with


@dataclass(frozen=True)
class Image:
    pixels: Pixels  # (rows, columns)
    name: str  # a volume's slices end in #0, #1, ...
    subject: str
    spacing: tuple[float, ...] | None  # between rows and between columns, in mm, if the file says
    mask: Pixels | None = None  # 1 inside the ground truth
    others: Pixels | None = None  # further channels, which only MDPSO sees

    @property
    def blank(self) -> bool:
        return bool(self.pixels.min() == self.pixels.max())


@dataclass(frozen=True)
class Preparation:
    """Each slice has its own window, so that no image depends on which others are swept."""

    window: Window = "auto"
    slices: tuple[int, ...] | None = None
    resize: tuple[int, int] | None = None  # rows, columns

    def load(self, source: Source) -> "Loaded":
        return load_source(source, self)


@dataclass(frozen=True)
class Loaded:
    """One file's images, by slice number."""

    images: dict[int, Image]
    membership: Membership | None = None
    is_volume: bool = False


def load_source(source: Source, preparation: Preparation) -> Loaded:
    scan = read_scan(source.path)
    if scan is None:
        return Loaded({})
    truth = _read_mask(source.mask, scan) if source.mask else None
    count, *shape = scan.values.shape
    size, spacing = preparation.resize or tuple(shape), scan.spacing
    if spacing:
        spacing = spacing[0] * shape[0] / size[0], spacing[1] * shape[1] / size[1]
    images = {}
    for index in range(count) if count == 1 or preparation.slices is None else preparation.slices:
        if index < count:
            images[index] = Image(
                pixels=_resized(scan.pixels(index, preparation.window), size),
                name=f"{source.name}#{index}" if count > 1 else source.name,
                subject=source.subject or source.name,
                spacing=spacing,
                mask=None if truth is None else _mask(truth[index], size),
            )
    return Loaded(images, scan.membership, count > 1)


def _read_mask(path: Path, scan: Scan) -> Array:
    """True inside, on the scan's grid."""
    mask = read_scan(path)
    values = np.empty(0) if mask is None else mask.as_in(scan, path.name)
    if mask is None or values.shape != scan.values.shape:
        found, wanted = (" x ".join(map(str, each.shape[len(each) == 1 :])) for each in (values, scan.values))
        raise InputError(
            f"the mask {path.name} is {found if mask else 'no image'}, but its image is {wanted}. Resample it."
        )
    inside: Array = values > (values.max() // 2 if mask.lossy else 0)  # JPEG rings around every edge
    if inside.all() and values.min() < values.max():
        raise InputError(f"the mask {path.name} has no background. Save it with 0, or black, outside.")
    return inside


def _mask(inside: Array, size: tuple[int, ...]) -> Pixels:
    return frozen((_resized(inside * np.uint8(255), size) > 127).view(np.uint8))


def _resized(pixels: Pixels, size: tuple[int, ...]) -> Pixels:
    if pixels.shape != size:
        from PIL import Image as Picture

        pixels = np.asarray(Picture.fromarray(pixels).resize((size[1], size[0]), Picture.Resampling.BILINEAR))
    return frozen(pixels)


def memberships_of(sources: Sequence[Source]) -> dict[Source, Membership]:
    """Of those that are DICOM scans, from their headers."""
    memberships = {}
    for source in sources:
        with suppress(InputError):  # reported when it is loaded
            if membership := read_membership(source.path):
                memberships[source] = membership
    return memberships


def series_of(memberships: Mapping[Source, Membership]) -> list[list[Source]]:
    """DICOM files by series, echo and time, each in order of position."""
    series, planes = defaultdict(list), defaultdict[tuple[str, str], list[tuple[float, ...]]](list)
    for source, (patient, name, normal, *_) in sorted(memberships.items(), key=lambda item: item[1].instance):
        # A scout view may carry the id of the series that it belongs to.
        known = planes[patient, name]
        if (plane := next((each for each in known[-_PLANES:] if math.dist(each, normal) < 0.01), None)) is None:
            known.append(plane := normal)
        series[patient, name, plane].append(source)
    return [
        [files[index] for index in one]
        for files in series.values()
        for one in passes([memberships[file].position for file in files])
    ]


def arrange(
    sources: Sequence[Source], memberships: Mapping[Source, Membership]
) -> Iterator[tuple[Source, str, int | None]]:
    """Each source with its subject and, in a DICOM series, its slice number. A series comes in order.

    Files that share a patient are named after their common folder or, if they share that with another
    patient, after the first of them. So no id is ever stored.
    """
    patients = defaultdict(list)
    for source, membership in memberships.items():
        patients[membership.patient or source.name].append(source)
    folders = [posixpath.commonpath([posixpath.dirname(s.name) for s in files]) for files in patients.values()]
    uses = Counter(folders)
    subjects = {
        source: folder if folder and uses[folder] == 1 else files[0].name
        for folder, files in zip(folders, patients.values(), strict=True)
        for source in files
    }
    leads = {files[0]: files for files in series_of(memberships)}
    sizes = Counter(membership[:2] for membership in memberships.values())
    for source in sources:
        files = leads.get(source, []) if source in memberships else [source]
        for number, file in enumerate(files):
            alone = file not in memberships or sizes[memberships[file][:2]] == 1
            yield file, file.subject or subjects.get(file, file.name), None if alone else number


def load_images(
    images: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    window: Window = "auto",
    slices: Sequence[int] | None = None,
    subject: str | None = None,
    resize: tuple[int, int] | None = None,
) -> Iterator[Image]:
    """The slices of a file, folder, glob, CSV manifest or list of them, read one file at a time.

    Blank slices are skipped. An unreadable file among several gives a warning; alone, it is an error.
    """
    entries = [images] if isinstance(images, str | os.PathLike) else images
    sources = find_scans([os.fspath(entry) for entry in entries], Path.cwd(), subject).sources
    picked = None if slices is None else tuple(slices)
    return _each_image(sources, Preparation(checked_window(window), picked, resize and (resize[0], resize[1])))


def _each_image(sources: list[Source], preparation: Preparation) -> Iterator[Image]:
    for source, subject, number in arrange(sources, memberships_of(sources)):
        try:
            loaded = load_source(source, preparation)
        except InputError as error:
            if len(sources) == 1:
                raise
            warnings.warn(str(error), stacklevel=2)
            continue
        if is_picked(number, loaded.is_volume, preparation):
            yield from (replace(image, subject=subject) for image in loaded.images.values() if not image.blank)


def is_picked(number: int | None, is_volume: bool, preparation: Preparation) -> bool:
    """Whether `slices` keeps the file with this place in its series. Within a volume it has picked already."""
    return number is None or is_volume or preparation.slices is None or number in preparation.slices
