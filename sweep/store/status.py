"""How far a folder's latest run has come."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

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
    # Steps of different stages differ a thousandfold in cost, so only the current stage's end can be foreseen.
    stage: str = ""
    stage_seconds_left: float | None = None

    @classmethod
    def of(cls, stored: dict[str, Any] | None) -> Self:
        """From status.json, if there is one. A later version may have added keys."""
        known = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in (stored or {}).items() if name in known})

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")

    @property
    def rate(self) -> float:
        return self.computed / self.seconds if self.seconds else 0.0

    @property
    def share(self) -> float:
        return min(1.0, self.done / max(1, self.total))

    @property
    def count(self) -> str:
        return f"{self.done:,} of {self.total:,} {self.noun}"

    @property
    def pace(self) -> str:
        return f"{self.rate:,.{int(self.rate < 10)}f} {self.noun}/s"

    @property
    def progress(self) -> str:
        if self.stage and self.active:
            left = f", {duration(self.stage_seconds_left)} left in this stage" if self.stage_seconds_left else ""
            return f"{self.count}; {self.stage}{left}"
        if self.stage or not self.rate:
            return self.count
        return f"{self.count}, {self.pace}, {duration(max(0, self.total - self.done) / self.rate)} left"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def read_status(folder: Folder) -> Status:
    """A run that says it is active but holds no lock has died. A mirror was told so when it was made."""
    status = Status.of(folder.read_json(STATUS))
    if status.active and not (folder.path / MIRROR).exists() and not folder.is_locked():
        status = Status.of(folder.read_json(STATUS))  # it may have just finished
        return replace(status, state="interrupted") if status.active else status
    return status
