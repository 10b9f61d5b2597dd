"""How far a folder's latest run has come."""

from dataclasses import dataclass, replace

from segsweep.sweep.store.folder import MIRROR, STATUS, Folder


@dataclass
class Status:
    """`state` is starting, running, finished, failed, cancelled or interrupted."""

    state: str = "starting"
    total: int = 0
    done: int = 0
    computed: int = 0  # by this run
    failed: int = 0
    seconds: float = 0.0  # spent computing, start-up apart
    nodes: int = 0
    cpus: int = 0
    message: str = ""
    updated: float = 0.0
    noun: str = "cells"  # what is counted

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")

    @property
    def rate(self) -> float:
        return self.computed / self.seconds if self.seconds else 0.0

    @property
    def seconds_left(self) -> float | None:
        return max(0, self.total - self.done) / self.rate if self.rate else None

    @property
    def count(self) -> str:
        return f"{self.done:,} of {self.total:,} {self.noun}"

    @property
    def pace(self) -> str:
        return f"{self.rate:,.{int(self.rate < 10)}f} {self.noun}/s"

    @property
    def progress(self) -> str:
        left = self.seconds_left
        pace = "" if left is None else f", {self.pace}, {duration(left)} left"
        return self.count + pace


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def read_status(folder: Folder) -> Status:
    """A run that says it is active but holds no lock has died. A mirror was told so when it was made."""
    status = Status(**folder.read_json(STATUS) or {})
    if status.active and not (folder.path / MIRROR).exists() and not folder.is_locked():
        status = Status(**folder.read_json(STATUS) or {})  # it may have just finished
        return replace(status, state="interrupted") if status.active else status
    return status
