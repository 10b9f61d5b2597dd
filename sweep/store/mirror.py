"""A local copy of a result folder that lives elsewhere: in a bucket, or on a cluster's head."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from fnmatch import fnmatch

from segsweep.sweep.store.folder import INFO, MIRROR, STATUS, Folder
from segsweep.sweep.store.status import Status

# In the order of writing, so that a reader never finds a status or a plan ahead of its cells.
PATTERNS = [
    "cells/*.parquet",
    "plan/*.parquet",
    "work/*.npz",
    "models/*.npz",
    "plan/*.json",
    "tables/*.parquet",
    "failures.parquet",
    "best.yaml",
    INFO,
    STATUS,
]


def place_of(name: str) -> int | None:
    """A file's turn to be copied; None for one that is no part of a result folder, whoever sent it."""
    plain = re.fullmatch(r"(\w+/)?[\w-]+\.\w+", name)
    return next((at for at, pattern in enumerate(PATTERNS) if plain and fnmatch(name, pattern)), None)


def stored_files(folder: Folder) -> list[str]:
    return [
        path.relative_to(folder.path).as_posix() for pattern in PATTERNS for path in sorted(folder.path.glob(pattern))
    ]


class Mirror:
    """`known` has the stamp of each file as it was copied."""

    def __init__(self, folder: Folder) -> None:
        self._folder = Folder(folder.path)  # the local files alone
        known = self._folder.read_json(MIRROR) or {}
        self.known: dict[str, str] = {name: stamp for name, stamp in known.items() if (folder.path / name).exists()}
        self._folder.write_json(MIRROR, self.known)

    def lacking(self, stamps: Mapping[str, str]) -> list[str]:
        names = [name for name, stamp in stamps.items() if place_of(name) is not None and self.known.get(name) != stamp]
        return sorted(names, key=lambda name: (place_of(name), name))

    def put(self, name: str, stamp: str, data: bytes) -> None:
        with self._folder.replacing(name) as file:
            file.write(data)
        self.known[name] = stamp

    def finish(self, names: Collection[str], alive: bool) -> None:
        """Drop what the original has dropped. `alive` says whether it had a writer before the copy began."""
        if INFO in names:
            for name in set(stored_files(self._folder)) - set(names):
                self._folder.remove(name)
        status = Status.of(self._folder.read_json(STATUS))
        if status.active and not alive and STATUS in names:
            self._folder.write_json(STATUS, asdict(replace(status, state="interrupted")))
            self.known.pop(STATUS, None)
        self._folder.write_json(MIRROR, self.known)
