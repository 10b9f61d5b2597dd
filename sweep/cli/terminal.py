"""Progress on the terminal."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from segsweep.sweep.session import Observer
from segsweep.sweep.store.status import Status

_LOG_SECONDS = 10


class Terminal(Observer):
    """A progress bar, or a line now and then where the output is a log."""

    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = BarColumn(24), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("Reading the scans", total=None)
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message)

    def update(self, status: Status) -> None:
        if status.state != "running":
            return
        self._bar.update(self._task, total=status.total, completed=status.done, description=status.progress)
        if not self._console.is_terminal and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self.say(status.progress)
