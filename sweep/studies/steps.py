"""Studies that train models work in steps. A step's arrays are stored under a key of all that went into them."""

import io
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from segsweep.core.arrays import Arrays
from segsweep.core.images.loading import Image
from segsweep.core.images.survey import Entry, Failure, Slice
from segsweep.core.islands import Placement
from segsweep.core.keys import key_of
from segsweep.sweep.session import Session
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.store.schema import captioned


@dataclass(frozen=True)
class Step:
    """The work unit `function(images, *arguments)`. With islands, it gets their placement last."""

    key: int
    function: Callable[..., Arrays]
    entries: Sequence[Entry]
    arguments: tuple[Any, ...]
    islands: int = 0
    gpu: bool = False
    compress: bool = True  # label maps shrink a hundredfold; features and weights hardly do, and take long to try

    @property
    def slices(self) -> list[Slice]:
        return [(entry.source, entry.number) for entry in self.entries]

    def run(self, images: Sequence[Image], placement: Placement) -> bytes:
        if not all(map(Entry.matches, self.entries, images)):
            raise OSError("the file changed during the run")
        return packed(self.function(images, *self.arguments, *[placement] * bool(self.islands)), self.compress)

    def failed(self, reason: str) -> list[Failure]:
        return [Failure("failed", entry.name, reason) for entry in self.entries] or [
            Failure("failed", "(training)", reason)
        ]


def packed(arrays: Mapping[str, Any], compress: bool = True) -> bytes:
    save = np.savez_compressed if compress else np.savez
    save(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def file_of(key: int) -> str:
    return f"work/{key:016x}.npz"


def load_arrays(folder: Folder, name: str) -> Arrays:
    with np.load(folder.path / name, allow_pickle=False) as arrays:
        return dict(arrays)


class Steps:
    """Runs the steps that a folder lacks."""

    def __init__(self, session: Session) -> None:
        self.session, self._folder = session, session.folder
        session.status.noun = "steps"

    def has(self, key: int) -> bool:
        return (self._folder.path / file_of(key)).exists()

    def __getitem__(self, key: int) -> Arrays:
        return load_arrays(self._folder, file_of(key))

    def complete(self, makers: Mapping[int, Callable[[], Step]], stage: str) -> None:
        """Steps are made only when they are due, because their arguments can be large. Raises if any fails.

        The stage's time left goes by its pace so far, so cheap and costly steps should take turns.
        """
        lacking = [key for key in makers if not self.has(key)]
        self.session.found(len(makers) - len(lacking))
        if lacking:
            self.session.gather((makers[key]() for key in lacking), self._store, len(lacking), stage)
        if failed := sum(not self.has(key) for key in lacking):
            raise OSError(f"{failed} step(s) failed, and the later ones need them; the table `failures` says why")

    def _store(self, step: Step, data: bytes) -> None:
        with self._folder.replacing(file_of(step.key)) as file:
            file.write(data)

    def forget(self, keys: Iterable[int]) -> None:
        for key in filter(self.has, keys):
            self._folder.remove(file_of(key))

    def publish(self, tables: Mapping[str, tuple[pd.DataFrame, str]]) -> None:
        """Each table with its caption. They replace all tables of earlier runs."""
        for path in self._folder.path.glob("tables/*.parquet"):
            if path.stem not in tables:
                self._folder.remove(f"tables/{path.name}")
        for name, (frame, caption) in tables.items():
            table = captioned(pa.Table.from_pandas(frame, preserve_index=False), caption)
            self.session.publish({f"tables/{name}": table})


def shuffled(subjects: Collection[str], seed: int) -> list[str]:
    return sorted(set(subjects), key=lambda subject: key_of(seed, subject))
