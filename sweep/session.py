"""What a study is, and what the controller lends it: the store, the scans and, once needed, the cluster."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from segsweep.core.images.discovery import Listing
from segsweep.core.images.loaders import Loader
from segsweep.core.images.loading import Preparation
from segsweep.core.images.survey import Catalogue, Failure
from segsweep.core.kernel import is_compiled
from segsweep.sweep.store.folder import STATUS, Folder
from segsweep.sweep.store.schema import FAILURES
from segsweep.sweep.store.status import Status, duration
from segsweep.sweep.store.writer import Writer

if TYPE_CHECKING:
    from segsweep.cluster.pool import Pool

_STATUS_SECONDS = 0.5
_MAX_FAILURES = 100_000


class Estimate(NamedTuple):
    images: int
    cells: int
    stored: int
    cpu_seconds: float
    bytes: int
    noun: str = "cells"

    def describe(self, cpus: int) -> str:
        left = (
            f"About {duration(self.cpu_seconds / cpus)} on {cpus} CPU(s), start-up apart, and "
            f"{self.bytes / 1e6:,.1f} MB of disk."
        )
        stored = f", of which {self.stored:,} are stored" if self.stored else ""
        return f"{self.cells:,} {self.noun} on {self.images:,} images{stored}. {left}"


class Study(ABC):
    """Its `spec` has the `listing` of its scans, their `preparation`, and `resolved()`."""

    name: str
    spec: Any

    @property
    def listing(self) -> Listing:
        return self.spec.listing  # type: ignore[no-any-return]

    @property
    def preparation(self) -> Preparation:
        return self.spec.preparation  # type: ignore[no-any-return]

    def resolved(self) -> dict[str, Any]:
        """Its spec with every default filled in."""
        return dict(self.spec.resolved())

    def foreseen(self, catalogue: Catalogue) -> list[Failure]:
        """What it will have to skip or assume, so that the user hears of it before the work."""
        return []

    @abstractmethod
    def estimate(self, catalogue: Catalogue, folder: Folder | None) -> Estimate:
        """The work that is left, timed on a sample in this process."""

    @abstractmethod
    def conduct(self, session: "Session", catalogue: Catalogue) -> None:
        """Plan units, have the session compute them, and store what follows from them."""


class Observer:
    """Hears how a run goes. This one stays silent."""

    def say(self, message: str) -> None: ...

    def update(self, status: Status) -> None: ...


class Session(ExitStack):
    def __init__(
        self,
        writer: Writer,
        loader: Loader,
        address: str | None,
        cpus: int | None,
        observer: Observer,
    ) -> None:
        super().__init__()
        self.writer, self.folder, self.observer = writer, writer.folder, observer
        self._loader, self._address, self._cpus = loader, address, cpus
        self._pool: Pool | None = None
        self._failures: dict[Failure, int] = {}  # with their cell counts summed
        self._failures_changed = True
        self.status = Status()

    @property
    def pool(self) -> "Pool":
        """Ray starts here, so a sweep with nothing left to do starts none."""
        if self._pool is None:
            from segsweep.cluster.connection import connect
            from segsweep.cluster.pool import Pool

            joined = self.enter_context(connect(self._address, self._cpus))
            self._pool = Pool(self._loader, self._cpus)
            self._pool.warm("segsweep.sweep.studies.cells")
            self.observer.say(
                f"{joined}: {self._pool.cpus} CPUs on {len(self._pool.nodes)} node(s)."
                if self._pool.nodes
                else f"{joined}. Waiting for a node with CPUs."
            )
            if not is_compiled():
                self.observer.say("Compiling kernels. That takes up to a minute, once on each machine.")
        return self._pool

    def expect(self, cells: int) -> None:
        self.status.total, self.status.state = cells, "running"

    def found(self, cells: int) -> None:
        """Count cells that need no work."""
        self.status.done += cells
        self.report()

    def publish(self, tables: Mapping[str, pa.Table]) -> None:
        for name, table in tables.items():
            self.writer.write_table(name, table)

    def record(self, failures: Iterable[Failure]) -> None:
        for failure in failures:
            self.status.failed += (failure.cells or 1) if failure.kind == "failed" else 0
            if len(self._failures) >= _MAX_FAILURES:
                failure = Failure(failure.kind, "(others)", "too many to list", cells=failure.cells)
            key = failure._replace(cells=None)
            self._failures[key] = self._failures.get(key, 0) + (failure.cells or 0)
            self._failures_changed = True

    def compute(
        self, units: Iterable[Any], then: Callable[[Any, Any], None], keep: bool = True, **options: Any
    ) -> None:
        """Run units, store their cells and failures if `keep`, and pass each unit and its outcome to `then`."""
        from segsweep.cluster.pool import UnitError

        before, clock = self.status.seconds, None
        for unit, outcome in self.pool.map(units, self.tick, **options):
            if isinstance(outcome, UnitError):
                self.record(unit.failed(str(outcome)))
            else:
                then(unit, outcome)
                if keep:
                    # The clock starts with the first unit's work, after workers have loaded their kernels.
                    clock = clock or time.perf_counter() - outcome.seconds
                    self.writer.add(outcome.cells)
                    self.record(outcome.failures)
                    self.status.done += len(outcome.cells)
                    self.status.computed += len(outcome.cells)
                    self.status.seconds = before + time.perf_counter() - clock
        self.writer.flush()

    def gather(self, units: Iterable[Any], then: Callable[[Any, Any], None], count: int, stage: str) -> None:
        """Run a stage of `count` units that make no cells, and pass each with its result to `then`."""
        from segsweep.cluster.pool import UnitError

        status = self.status
        status.stage, status.stage_seconds_left = stage, None
        results, before, started = self.pool.map(units, self.tick), status.seconds, time.perf_counter()
        for ended, (unit, result) in enumerate(results, 1):
            spent = time.perf_counter() - started
            status.seconds, status.stage_seconds_left = before + spent, spent * (count - ended) / ended
            if isinstance(result, UnitError):
                self.record(unit.failed(str(result)))
                continue
            then(unit, result)
            status.done, status.computed = status.done + 1, status.computed + 1

    def tick(self) -> None:
        self.writer.add()
        self.report()

    def report(self, now: bool = False) -> None:
        """Tell the observer and the folder's readers. A `cancel` file in the folder acts as Ctrl-C."""
        if not now and time.time() - self.status.updated < _STATUS_SECONDS:
            return
        self.status.updated = time.time()
        if self._pool:
            self.status.nodes, self.status.cpus = len(self._pool.nodes), self._pool.cpus
        self.observer.update(self.status)
        if self._failures_changed:
            rows = [failure._replace(cells=cells or None)._asdict() for failure, cells in self._failures.items()]
            self.publish({"failures": pa.Table.from_pylist(rows, FAILURES)})
            self._failures_changed = False
        self.folder.write_json(STATUS, asdict(self.status))
        if not now and self.folder.is_cancelled():
            raise KeyboardInterrupt
