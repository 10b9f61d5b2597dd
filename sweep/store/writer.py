"""The one writer of a result folder."""

import time
from contextlib import ExitStack
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from segsweep.sweep.store.folder import MIRROR, Folder, Part
from segsweep.sweep.store.schema import CARTILAGE, CELLS, KEYS, SCORES

_FLUSH_SECONDS = 1.0
_FLUSH_ROWS = 150_000
_MERGE_COUNT = 16
_SMALL_ROWS = 100_000
_STEADY = (*CARTILAGE, "asa", "asa_dice", "clusters", "single_level_classes", "clipped", "cpu_seconds")
_ENCODINGS = {score: "BYTE_STREAM_SPLIT" for score in SCORES if score not in _STEADY}
_DICTIONARY = [*KEYS, *_STEADY, "seed", "noise_seed", "evaluations", "processor", "skipped"]


class Writer:
    """Holds the folder's lock. Cells reach the disk within about a second."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._waiting: list[pa.Table] = []
        self._rows = 0
        self._flushed = time.monotonic()
        self._small: list[tuple[Part, pa.Table]] = []  # the latest small parts, kept to be merged
        self._next = 1

    def __enter__(self) -> Self:
        folder = self.folder
        folder.check_free()
        with ExitStack() as stack:
            stack.enter_context(folder.writing())
            (folder.path / MIRROR).unlink(missing_ok=True)  # from now on it is an original
            current = folder.parts()
            for merged in set(folder.all_parts()) - set(current):
                folder.remove(merged.name)
            for draft in folder.path.glob("cells/*.tmp"):
                draft.unlink()
            self._next = current[-1].last + 1 if current else 1
            stack.callback(self.flush)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def add(self, cells: pa.Table | None = None) -> None:
        """Queue cells, and flush if it is time."""
        if cells is not None and len(cells):
            self._waiting.append(cells)
            self._rows += len(cells)
        if self._rows >= _FLUSH_ROWS or time.monotonic() - self._flushed >= _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        # Taken off the queue first: cells that an interruption loses are made again, but doubles would stay.
        waiting, self._waiting, self._rows, self._flushed = self._waiting, [], 0, time.monotonic()
        if not waiting:
            return
        part, cells = Part(self._next, self._next), pa.concat_tables(waiting)
        self._next += 1
        small, self._small = self._small, []
        self._write_part(part, cells)
        if len(cells) < _SMALL_ROWS:
            self._small = self._merged([*small, (part, cells)])

    def _merged(self, small: list[tuple[Part, pa.Table]]) -> list[tuple[Part, pa.Table]]:
        """Readers slow down with the number of files, so runs of small parts become one."""
        if len(small) < _MERGE_COUNT and sum(len(cells) for _, cells in small) < _FLUSH_ROWS:
            return small
        part = Part(small[0][0].first, small[-1][0].last)
        cells = pa.concat_tables(cells for _, cells in small).combine_chunks()
        self._write_part(part, cells)
        for old, _ in small:
            self.folder.remove(old.name)
        return [(part, cells)] if len(cells) < _SMALL_ROWS else []

    def _write_part(self, part: Part, cells: pa.Table) -> None:
        assert cells.schema == CELLS
        options = {
            "use_dictionary": _DICTIONARY,
            "column_encoding": _ENCODINGS,
            "write_statistics": list(KEYS),
        }
        self.write_table(
            part.name.removesuffix(".parquet"), cells, compression="lz4", **options
        )  # zstd halves the intake

    def write_table(self, name: str, table: pa.Table, **options: Any) -> None:
        with self.folder.replacing(f"{name}.parquet") as file:
            pq.write_table(table, file, **options)
