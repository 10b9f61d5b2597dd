"""Where an image store gets a scan's slices: from its file, or from pixels that were uploaded in its place."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from segsweep.core.arrays import frozen
from segsweep.core.images.discovery import Source
from segsweep.core.images.loading import Image, Loaded, Preparation
from segsweep.core.images.survey import Entry
from segsweep.core.locations import stamp


class Loader(Protocol):
    def __call__(self, source: Source) -> Loaded: ...

    def witness(self) -> object:
        """Equal on two machines if they see the same scans."""


@dataclass(frozen=True)
class Files:
    preparation: Preparation
    sample: tuple[Path | None, ...] = ()

    @classmethod
    def of(cls, sources: list[Source], preparation: Preparation) -> "Files":
        some = [*sources[:: 1 + len(sources) // 20], sources[-1]]
        return cls(preparation, tuple(path for source in some for path in source.files))

    def __call__(self, source: Source) -> Loaded:
        return self.preparation.load(source)

    def witness(self) -> list[list[float] | None]:
        return [(found := stamp(path)) and found[:2] for path in self.sample]


def upload_name(entry: Entry) -> str:
    return f"{entry.key:016x}.npz"


def packed(image: Image) -> bytes:
    """Pixels, mask and spacing, and nothing else of the file."""
    arrays = {
        name: value for name in ("pixels", "mask", "others", "spacing") if (value := getattr(image, name)) is not None
    }
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


class Uploads:
    """The `packed` images of these entries, in one folder."""

    def __init__(self, folder: Path, entries: list[Entry]) -> None:
        self._folder, self._first = folder, entries[0]
        self._entries: dict[Source, list[Entry]] = {}
        for entry in entries:
            self._entries.setdefault(entry.source, []).append(entry)

    def __call__(self, source: Source) -> Loaded:
        images = {}
        for entry in self._entries[source]:
            with np.load(self._folder / upload_name(entry), allow_pickle=False) as arrays:
                spacing = tuple(arrays["spacing"].tolist()) if "spacing" in arrays else None
                mask, others = (frozen(arrays[name]) if name in arrays else None for name in ("mask", "others"))
                images[entry.number] = Image(frozen(arrays["pixels"]), entry.name, entry.subject, spacing, mask, others)
        return Loaded(images)

    def witness(self) -> object:
        return stamp(self._folder / upload_name(self._first))
