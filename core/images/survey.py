"""What a set of scans holds, found by decoding each once before any work is planned."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from segsweep.core.arrays import LEVELS
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Listing, Source
from segsweep.core.images.loading import Image, Loaded, Preparation, arrange, is_picked
from segsweep.core.images.scan import Membership
from segsweep.core.keys import content_key, key_of

Slice: TypeAlias = tuple[Source, int]


class Entry(NamedTuple):
    """One image of a sweep."""

    name: str
    subject: str
    source: Source
    number: int  # of the slice in its file
    content: int  # the key of its pixels, which seeds its noise
    key: int  # of its name, pixels and mask
    pixels: int
    levels: int = LEVELS  # how many grey levels occur

    def matches(self, image: Image | None) -> bool:
        return image is not None and image_key(image, content_key(image.pixels)) == self.key


class Failure(NamedTuple):
    """Something that `failed`, was `skipped` for a good reason, or deserves a `note`."""

    kind: str
    image: str
    reason: str
    method: str | None = None
    regions: int | None = None
    cells: int | None = None


class Findings(NamedTuple):
    entries: list[Entry]
    failures: list[Failure]
    membership: Membership | None = None
    is_volume: bool = False


class Catalogue(NamedTuple):
    entries: list[Entry]
    failures: list[Failure]
    subjects_from: str  # how subjects were found, for captions


def image_key(image: Image, content: int) -> int:
    return key_of(
        image.name,
        content,
        image.spacing,
        *(None if more is None else content_key(more) for more in (image.mask, image.others)),
    )


def examine(source: Source, load: Callable[[Source], Loaded]) -> Findings:
    try:
        loaded = load(source)
    except InputError as error:
        return Findings([], [Failure("failed", source.name, str(error))])
    entries, failures = [], []
    for number, image in loaded.images.items():
        if image.blank:
            failures.append(Failure("skipped", image.name, "the slice, or its region of interest, is blank"))
        else:
            content = content_key(image.pixels)
            key = image_key(image, content)
            levels = np.count_nonzero(np.bincount(image.pixels.ravel())) if image.pixels.dtype == np.uint8 else LEVELS
            entries.append(Entry(image.name, "", source, number, content, key, image.pixels.size, int(levels)))
    if not loaded.images:
        reason = "`slices` picks none of its slices" if loaded.is_volume else "this DICOM file holds no scan"
        failures.append(Failure("skipped", source.name, reason))
    return Findings(entries, failures, loaded.membership, loaded.is_volume)


def catalogue_of(listing: Listing, findings: Iterable[Findings], preparation: Preparation) -> Catalogue:
    found = dict(zip(listing.sources, findings, strict=True))
    memberships = {source: each.membership for source, each in found.items() if each.membership}
    entries, failures = [], []
    for source, subject, number in arrange(listing.sources, memberships):
        if is_picked(number, found[source].is_volume, preparation):
            entries += [entry._replace(subject=subject) for entry in found[source].entries]
            failures += found[source].failures
    if not entries:
        if not failures:
            raise InputError("`slices` picks no slice. They are counted from 0 in each series.", "slices")
        raise InputError(f"there is no usable image ({failures[0].image}: {failures[0].reason})", "images")
    if strays := listing.strays:
        reason = f"it is one of {len(strays):,} file(s) passed over for being named like masks. To sweep one, name it"
        failures.append(Failure("note", strays[0], f"{reason} in `images`"))
    originals: dict[int, str] = {}
    masked = any(source.mask for source in listing.sources)
    for entry in entries:
        if originals.setdefault(entry.content, entry.name) != entry.name:
            failures.append(Failure("note", entry.name, f"it has the same pixels as {originals[entry.content]}"))
        if masked and not entry.source.mask:
            failures.append(Failure("note", entry.name, "it has no mask, so it has no accuracy scores"))
    rules = {
        "the spec or manifest" if source.subject else "DICOM patient" if source in memberships else "file"
        for source in {entry.source for entry in entries}
    }
    return Catalogue(entries, failures, " and ".join(sorted(rules)))
