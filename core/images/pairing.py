"""Which files are masks, and whose, from their names. A name is a path from its entry's folder on."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from segsweep.core.errors import InputError
from segsweep.core.images.formats import SUFFIXES

_MASK = r"masks?|seg|segm|segmentations?|labels?|gt|(?:ground.?)?truth"
_GAP = r"[_. -]"
_MASK_ENDING, _IMAGE_ENDING = (re.compile(rf"(^|{_GAP})({words})$") for words in (_MASK, "image|img|imaging|0000"))
_MASK_FOLDER, _IMAGE_FOLDER = (re.compile(rf"({words})(tr|ts)?") for words in (_MASK, "images?|imgs?|scans?"))
_SUFFIX = re.compile(f"({'|'.join(map(re.escape, (*SUFFIXES, '.hdr', '.hdr.gz')))})$")


class _Name(NamedTuple):
    folders: tuple[str, ...]  # without those such as images/ and masks/
    stem: str
    in_masks: bool

    @classmethod
    def of(cls, name: str) -> "_Name":
        *folders, stem = _SUFFIX.sub("", name.lower()).split("/")
        others = [folder for folder in folders[1:] if not _MASK_FOLDER.fullmatch(folder)]
        kept = tuple(folder for folder in others if not _IMAGE_FOLDER.fullmatch(folder))
        return cls(kept, stem, len(others) < len(folders[1:]))

    @property
    def like_a_mask(self) -> bool:
        return self.in_masks or bool(_MASK_ENDING.search(self.stem))


def like_a_mask(name: str) -> bool:
    return _Name.of(name).like_a_mask


def stray_masks(names: Sequence[str]) -> set[str]:
    """Those that are named like a mask, and whose image is among the others."""
    parsed = {name: _Name.of(name) for name in names}
    masks = {name: mask for name, mask in parsed.items() if mask.like_a_mask}
    beginnings = {
        (image.folders, image.stem[: gap.start()])
        for name, image in parsed.items()
        if masks and name not in masks
        for gap in re.finditer(rf"^|{_GAP}|$", image.stem)
    }
    return {name for name, mask in masks.items() if (mask.folders, _MASK_ENDING.sub("", mask.stem)) in beginnings}


def pair(images: Sequence[str], masks: Sequence[str]) -> list[int | None]:
    """For each image, the place of its mask: by the path inside each folder, else by file name."""
    by_path: dict[tuple[tuple[str, ...] | None, str], list[int]] = {}
    for place, mask in enumerate(map(_Name.of, masks)):
        for stem in {mask.stem, _MASK_ENDING.sub("", mask.stem)}:
            for folders in (mask.folders, None):
                by_path.setdefault((folders, stem), []).append(place)
    places, owners = list[int | None](), dict[int, str]()
    for name in images:
        image = _Name.of(name)
        keys = (
            (folders, stem)
            for stem in (image.stem, _IMAGE_ENDING.sub("", image.stem))
            for folders in (image.folders, () if image.folders else None)  # one side may be flat
        )
        options = next((by_path[key] for key in keys if key in by_path), [])
        if len(options) > 1 or (options and owners.setdefault(options[0], name) != name):
            raise InputError(f"the mask of {name} is ambiguous. List masks in a CSV manifest.", "masks")
        places.append(options[0] if options else None)
    return places
