"""From files, folders, globs and manifests to a list of named scans."""

import os
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from segsweep.core.errors import InputError, NotFoundError
from segsweep.core.images.formats import FORMATS, SUFFIXES, VOXEL_SUFFIXES, format_of
from segsweep.core.images.manifests import is_manifest, read_rows
from segsweep.core.locations import in_bucket, locate

_MASK_ENDING = re.compile(r"[_.-](mask|seg|segm|label|labels|gt|truth)$")
_COLUMNS = {
    "image": ("image", "images", "path", "file"),
    "subject": ("subject", "patient"),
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
        return *named, *(
            path.with_suffix(suffix) for path in named if path for suffix in VOXEL_SUFFIXES.get(path.suffix.lower(), ())
        )


class Listing(NamedTuple):
    sources: list[Source]
    passed_over: int  # files that are no scans


def find_scans(
    entries: Sequence[str], base: Path, subject: str | None = None, masks: Sequence[str] = (), setting: str = "images"
) -> Listing:
    """The scans that `entries` name, relative to `base`, each with its subject and mask where those are given."""
    listing = _gather(entries, base, setting)
    sources = listing.sources
    if masks:
        sources = _match_masks(sources, _gather(masks, base, "masks").sources)
    if subject:
        sources = [
            source if source.subject else source._replace(subject=subject_of(source, subject)) for source in sources
        ]
    return Listing(sources, listing.passed_over)


def _gather(entries: Sequence[str], base: Path, setting: str) -> Listing:
    found: dict[Path, Source] = {}
    names: set[str] = set()
    passed_over = 0
    for entry in entries:
        listing = _list_entry(entry, base, setting)
        passed_over += listing.passed_over
        for source in listing.sources:
            if source.path not in found:
                name, depth = source.name, source.name.count("/") + 1
                while name in names:  # two entries with one folder name: show more of the later path
                    depth += 1
                    name = _text("/".join(source.path.parts[-depth:]))
                names.add(name)
                found[source.path] = source._replace(name=name)
    return Listing(list(found.values()), passed_over)


def _list_entry(entry: str, base: Path, setting: str) -> Listing:
    path = _absolute(base, entry)
    if in_bucket(path):
        path.fs.invalidate_cache()  # type: ignore[attr-defined]
    if is_manifest(path):
        return Listing(_read_manifest(path), 0)
    if path.is_file():
        return Listing([_source(path, path.parent)], 0)
    root, matches = path, [path]
    if not path.is_dir():
        root = next((parent for parent in path.parents if parent.is_dir()), path)
        pattern = re.sub(r"\*\*(?=[^/])", "**/*", _below(path, root))
        matches = [match for match in root.glob(pattern) if "/." not in f"/{_below(match, root)}"] if pattern else []
        if not matches:
            raise NotFoundError(f"nothing matches '{entry}' (looked for {path}). Check the path.", setting)
    files = sorted({file for match in matches for file in _walk(match, set())}, key=_natural)
    scans = [_source(file, root) for file in files if _is_scan(file)]
    if not scans:
        raise InputError(f"'{entry}' holds no scan. Check the path; the formats are {FORMATS}.", setting)
    return Listing(scans, len(files) - len(scans))


def _absolute(base: Path, entry: str) -> Path:
    return locate(entry.replace("\\", "/"), base)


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
    if path.name.startswith("."):
        return False
    try:
        return path.name.lower().endswith(SUFFIXES) or (path.is_file() and format_of(path) is not None)
    except (OSError, EOFError, zlib.error):
        return True


def subject_of(source: Source, pattern: str) -> str:
    match = re.search(pattern, source.name) or re.search(pattern, _text(source.path.as_posix()))
    if not match or not match.group(min(1, match.re.groups)):
        raise InputError(f"the subject pattern '{pattern}' finds no patient in {source.name}. Widen it.", "subject")
    return match.group(min(1, match.re.groups))


def _stem(source: Source) -> list[str]:
    name = source.name.lower()
    return name.removesuffix(next((suffix for suffix in (*SUFFIXES, ".hdr") if name.endswith(suffix)), "")).split("/")[
        1:
    ]


def _match_masks(sources: list[Source], masks: list[Source]) -> list[Source]:
    """By the path inside each folder, else by file name. A mask's name may end in _mask, _seg and the like."""
    images = {source.path for source in sources}
    if images <= {mask.path for mask in masks}:  # masks beside their images
        masks = [mask for mask in masks if _MASK_ENDING.search(_stem(mask)[-1])]
    by_name: dict[str, list[Source]] = {}
    for mask in masks:
        for name in {_stem(mask)[-1], _MASK_ENDING.sub("", _stem(mask)[-1])}:
            by_name.setdefault(name, []).append(mask)
    mask_paths = {mask.path for mask in masks}
    matched, owners = [], dict[Path, str]()
    for source in (source for source in sources if source.path not in mask_paths):
        *folders, name = _stem(source)
        named = by_name.get(name, [])
        options = [mask for mask in named if _stem(mask)[:-1] == folders] or [
            m for m in named if not folders or len(_stem(m)) == 1
        ]
        if len(options) > 1 or (options and owners.setdefault(options[0].path, source.name) != source.name):
            raise InputError(f"the mask of {source.name} is ambiguous. List masks in a CSV manifest.", "masks")
        matched.append(source._replace(mask=options[0].path) if options and not source.mask else source)
    if not any(source.mask for source in matched):
        raise InputError("no mask is named like an image. Name each as its image, or add _mask.", "masks")
    return matched


def _read_manifest(path: Path) -> list[Source]:
    sources = []
    for line, cells in read_rows(path, _COLUMNS, "images"):
        if not cells["image"] or cells.get("subject") == "":
            raise InputError(f"{path.name}, line {line}: the image or subject is empty. Fill it in.", "images")
        image = _absolute(path.parent, cells["image"])
        if not image.exists():
            raise InputError(f"{path.name}, line {line}: there is no {image}. Check the path.", "images")
        name = _text(_below(image, path.parent)) if image.is_relative_to(path.parent) else None
        mask = _absolute(path.parent, cells["mask"]) if cells.get("mask") else None
        for source in _list_entry(str(image), path.parent, "images").sources:
            own = name if name and image.is_file() and "/" in name else source.name
            sources.append(Source(source.path, own, cells.get("subject"), mask, (), cells.get("label")))
    return sources
