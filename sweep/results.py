"""A result folder, as Python users and the dashboard open it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segsweep.sweep.store.folder import INFO, open_folder
from segsweep.sweep.store.status import Status, read_status

if TYPE_CHECKING:
    import pandas as pd

    from segsweep.sweep.analysis.snapshot import Snapshot


class Results:
    """It may be read while its sweep runs. Tables show the cells of the latest spec."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = open_folder(path)
        self.folder.refresh()
        self.path = self.folder.path
        self.folder.require_info()

    def __repr__(self) -> str:
        return f"Results({self.folder.location!r})"

    @property
    def info(self) -> dict[str, Any]:
        """The spec as given and resolved, with each run's library versions and hardware."""
        return self.folder.read_info() or {}

    @property
    def status(self) -> Status:
        self.folder.refresh()
        return read_status(self.folder)

    @property
    def snapshot(self) -> "Snapshot":
        from segsweep.sweep.analysis.snapshot import snapshot_of

        self.folder.refresh()
        return snapshot_of(self.folder)

    def table(self, name: str = "cells", **options: Any) -> "pd.DataFrame":
        """A table by name, with its caption in `.attrs["caption"]`. See docs/results.md."""
        from segsweep.sweep.analysis.tables import table

        frame, caption = table(self.snapshot, name, **options)
        frame = frame.copy(deep=False)
        frame.attrs["caption"] = caption
        return frame

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> "pd.DataFrame":
        """DuckDB SQL over the view `cells`, for sweeps too large to load."""
        return self.snapshot.query(sql, parameters)


def find_results(root: Path, depth: int = 3) -> list[Path]:
    """`root` if it is a result folder, else the result folders below it."""
    if (root / INFO).is_file():
        return [root]
    inner = sorted(path for path in root.glob("[!.]*/") if path.is_dir()) if depth else []
    return [found for path in inner for found in find_results(path, depth - 1)]
