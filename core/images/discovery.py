"""From files, folders, globs and manifests to a list of named scans."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from segsweep.core.errors import InputError, NotFoundError
from segsweep.core.images.formats import FORMATS, SUFFIXES, format_of, header_of, voxel_files
from segsweep.core.images.manifests import is_manifest, read_rows
from segsweep.core.images.pairing import like_a_mask, pair, stray_masks
from segsweep.core.locations import in_bucket, locate

_INDEX = "DICOMDIR"
_COLUMNS = {
    "image": ("image", "images", "path", "file", "filename"),
    "subject": ("subject", "patient", "participant"),
    "mask": ("mask", "masks"),
    "label": ("label", "class", "diagnosis"),
}


class Source(NamedTuple):
    path: Path
    name: str  # the path from its entry's folder on, that folder's name included
    subject: str | None = None
    mask: Path | None = None
    channels: tuple[Path, ...] = ()  # further modalities
    label: str | None = None  # its class

    @property
    def files(self) -> tuple[Path | None, ...]:
        named = self.path, self.mask, *self.channels
        return *named, *(voxels for path in named if path for voxels in voxel_files(path))


class Listing(NamedTuple):
    sources: list[Source]
    passed_over: int  # files that are no scans
    strays: tuple[str, ...] = ()  # those of them that are named like masks


def find_scans(
    entries: Sequence[str], base: Path, subject: str | None = None, masks: Sequence[str] = (), setting: str = "images"
) -> Listing:
    """The scans that `entries` name, relative to `base`, each with its subject and mask where those are given."""
    listing = _gather(entries, base, setting, drop_masks=setting == "images" and not masks)
    sources = listing.sources
    if masks:
        sources = _match_masks(sources, _gather(masks, base, "masks").sources)
    if subject:
        sources = [
            source if source.subject else source._replace(subject=subject_of(source, subject)) for source in sources
        ]
    return listing._replace(sources=sources)


def _gather(entries: Sequence[str], base: Path, setting: str, drop_masks: bool = False) -> Listing:
    found: dict[Path, Source] = {}
    names: set[str] = set()
    passed_over, strays = 0, list[str]()
    for entry in dict.fromkeys(entries):
        path = typed_path(entry, base)
        if in_bucket(path):
            path.fs.invalidate_cache()  # type: ignore[attr-defined]
        listing = _read_manifest(path, setting) if is_manifest(path) else _list_entry(entry, path, setting, drop_masks)
        passed_over += listing.passed_over
        strays += listing.strays
        for source in listing.sources:
            if source.path not in found:
                name, depth, parts = source.name, source.name.count("/") + 1, source.path.parts
                while name in names:  # two entries with one folder name: show more of the later path
                    depth += 1
                    name = _text("/".join(parts[-depth:])) if depth < len(parts) else f"{source.name} ({depth})"
                names.add(name)
                found[source.path] = source._replace(name=name)
    return Listing(list(found.values()), passed_over, tuple(strays))


def _list_entry(entry: str, path: Path, setting: str, drop_masks: bool) -> Listing:
    if path.is_file():
        if path.name.upper() != _INDEX:
            return Listing([_source(header_of(path), path.parent)], 0)
        path = path.parent
    root, matches = path, [path]
    if not path.is_dir():
        root = next((parent for parent in path.parents if parent.is_dir()), path)
        pattern = re.sub(r"\*\*(?=[^/])", "**/*", _below(path, root))
        matches = [match for match in root.glob(pattern) if "/." not in f"/{_below(match, root)}"] if pattern else []
        if not matches:
            raise NotFoundError(f"nothing matches '{entry}' (looked for {path}). Check the path.", setting)
    seen: set[Path] = set()
    try:
        files = sorted({header_of(file) for match in matches for file in _walk(match, seen)}, key=_natural)
    except PermissionError as error:
        raise InputError(f"cannot list {error.filename}. Check who may read it, or move it.", setting) from None
    scans = [_source(file, root) for file in files if _is_scan(file)]
    if not scans:
        raise InputError(f"'{entry}' holds no scan. Check the path; the formats are {FORMATS}.", setting)
    strays = stray_masks([scan.name for scan in scans]) if drop_masks else set()
    scans = [scan for scan in scans if scan.name not in strays]
    return Listing(scans, len(files) - len(scans), tuple(sorted(strays)))


def typed_path(entry: str, base: Path) -> Path:
    """A path as it was typed, on any system: Windows has its own slashes, and macOS its own spelling of accents."""
    path = locate(entry := entry.replace("\\", "/"), base)
    if entry.isascii():
        return path
    spellings = path, *(locate(unicodedata.normalize(form, entry), base) for form in ("NFC", "NFD"))
    return next((spelling for spelling in spellings if spelling.exists()), path)


def _text(name: str) -> str:
    """One spelling of a file name on every system, and valid text even if the name is not."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _below(path: Path, folder: Path) -> str:
    return "/".join(path.parts[len(folder.parts) :])


def _source(path: Path, root: Path) -> Source:
    return Source(path, _text(f"{root.name}/{_below(path, root)}".lstrip("/")))


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif path.resolve() not in seen:  # links may form a loop
        seen.add(path.resolve())
        for child in sorted(path.iterdir()):
            if not (child.name.startswith(".") and child.is_dir()):
                yield from _walk(child, seen)


def _natural(path: Path) -> list[str]:
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))] + [str(path)]


def _is_scan(path: Path) -> bool:
    """A file that is named like a scan counts as one, so that a damaged one is reported."""
    if path.name.startswith(".") or path.name.upper() == _INDEX:
        return False
    try:
        return path.name.lower().endswith(SUFFIXES) or (path.is_file() and format_of(path) is not None)
    except InputError:
        return True


def subject_of(source: Source, pattern: str) -> str:
    match = re.search(pattern, source.name) or re.search(pattern, _text(source.path.as_posix()))
    if not match or not match.group(min(1, match.re.groups)):
        raise InputError(f"the subject pattern '{pattern}' finds no patient in {source.name}. Widen it.", "subject")
    return match.group(min(1, match.re.groups))


def _match_masks(sources: list[Source], masks: list[Source]) -> list[Source]:
    if {source.path for source in sources} <= {mask.path for mask in masks}:  # masks among their images
        masks = [mask for mask in masks if like_a_mask(mask.name)]
    mask_paths = {mask.path for mask in masks}
    images = [source for source in sources if source.path not in mask_paths]
    places = pair([image.name for image in images], [mask.name for mask in masks])
    matched = [
        image if place is None or image.mask else image._replace(mask=masks[place].path)
        for image, place in zip(images, places, strict=True)
    ]
    if not any(source.mask for source in matched):
        raise InputError("no mask is named like an image. Name each as its image, or add _mask.", "masks")
    return matched


def _read_manifest(path: Path, setting: str) -> Listing:
    found: dict[Path, tuple[int, Source]] = {}
    spellings: dict[tuple[str, str], str] = {}
    for line, cells in read_rows(path, _COLUMNS, setting):
        for key in {"subject", "label"} & set(cells):  # Benign and benign are one class
            cells[key] = spellings.setdefault((key, cells[key].lower()), cells[key])
        try:
            for source in _listed(cells, path.parent):
                first, earlier = found.setdefault(source.path, (line, source))
                if earlier._replace(name=source.name) != source:
                    raise InputError(f"{source.name} is also on line {first}, with other values. Keep one.")
        except InputError as error:
            raise InputError(f"{path.name}, line {line}: {error}", setting) from None
    return Listing([source for _, source in found.values()], 0)


def _listed(cells: dict[str, str], folder: Path) -> Iterator[Source]:
    if not cells["image"] or cells.get("subject") == "":
        raise InputError("the image or subject is empty. Fill it in.")
    image, mask = typed_path(cells["image"], folder), typed_path(cells["mask"], folder) if cells.get("mask") else None
    for file in filter(None, (image, mask)):
        if not file.exists():
            raise InputError(f"there is no {file}. Check the path.")
    if is_manifest(image):
        raise InputError(f"{image.name} is another table. List the tables in the spec.")
    name = _text(_below(image, folder)) if image.parts[: len(folder.parts)] == folder.parts else ""
    for source in _list_entry(cells["image"], image, "images", drop_masks=True).sources:
        own = name if "/" in name and source.path == image else source.name
        yield Source(source.path, own, cells.get("subject"), mask and header_of(mask), (), cells.get("label"))
