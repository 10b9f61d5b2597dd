"""Mapping pure work units over the cluster, with a bounded number in flight, through any fault."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol, TypeVar

import ray
from ray.exceptions import RayError, RaySystemError, RayTaskError, WorkerCrashedError

from segsweep.cluster.connection import live_nodes, restore_home
from segsweep.cluster.islands import ActorPlacement
from segsweep.cluster.stores import ImageStores
from segsweep.core.images.discovery import Source
from segsweep.core.images.loaders import Loader
from segsweep.core.images.loading import Image
from segsweep.core.images.survey import Failure, Findings, Slice
from segsweep.core.islands import Placement, PlacementError, local

_POLL, _CENSUS = 0.25, 2.0
_OUTAGE_SECONDS = 45  # Ray takes about a third of that to notice a dead node
_SURVEY_BATCH = 32


class Unit(Protocol):
    """A piece of work whose result depends on nothing but itself, so it can be run again after any fault."""

    @property
    def slices(self) -> Sequence[Slice]: ...

    @property
    def islands(self) -> int:
        """How many island actors it needs."""

    def run(self, images: Sequence[Image], placement: Placement) -> Any: ...


class UnitError(Exception):
    """A unit failed, retries included."""


class Shared(NamedTuple):
    """A large value that many units need, kept once in the object store."""

    reference: Any

    def get(self) -> Any:
        return ray.get(self.reference)


class _Attempt(NamedTuple):
    item: Any
    failing_since: float = 0.0


_T = TypeVar("_T")
_U = TypeVar("_U", bound=Unit)


@cache
def _settle() -> None:
    """numba's many lasting objects would make each full collection take a tenth of a second."""
    gc.freeze()


@ray.remote(max_retries=3)
def _run(unit: Unit, placement: Placement, *fetched: dict[Slice, Image]) -> Any:
    restore_home()
    images = {item: image for part in fetched for item, image in part.items()}
    result = unit.run([images[item] for item in unit.slices], placement)
    _settle()
    return result


@ray.remote
def _warm(module: str) -> None:
    import_module(module).warm()


class Pool:
    """The workers, image stores and island actors of one run. `limit` caps the units that run at once."""

    def __init__(self, loader: Loader, limit: int | None = None) -> None:
        self._limit, self._sent = limit, 0
        self._task: Any = _run
        self.stores = ImageStores(loader)
        self.placements: list[ActorPlacement] = []
        self.nodes: dict[str, int] = {}
        self._take_census()

    @property
    def cpus(self) -> int:
        total = max(1, sum(self.nodes.values()))
        return min(total, self._limit or total)

    def _take_census(self) -> bool:
        """Follow the nodes that come and go. Returns whether any has gone."""
        before, self.nodes, self._counted = self.nodes, live_nodes(), time.monotonic()
        self.stores.follow(self.nodes)
        if self.nodes != before:
            self.placements = []
        if gone := before.keys() - self.nodes.keys():
            # Ray queues like tasks together, and that queue may be waiting on a silent node. These are unlike.
            self._task = _run.options(label_selector={"ray.io/node-id": f"!{min(gone)}"})
        return bool(gone)

    def share(self, value: Any) -> Shared:
        return Shared(ray.put(value))

    def warm(self, module: str) -> None:
        """Have the workers call `module.warm()` while the scans are being read."""
        for _ in range(self.cpus):
            _warm.remote(module)

    def survey(self, sources: Sequence[Source], tick: Callable[[], None]) -> list[Findings]:
        found: dict[Source, Findings] = {}
        # A scan that crashes its decoder takes its batch with it, so those are then read one by one.
        for size in (_SURVEY_BATCH, 1):
            groups = self.stores.grouped([source for source in sources if source not in found])
            turns = zip_longest(*([group[at : at + size] for at in range(0, len(group), size)] for group in groups))
            batches = (batch for turn in turns for batch in turn if batch)
            window = 1 if size == 1 else 2 * len(groups)
            for batch, findings in self._drive(batches, self.stores.survey, window, tick):
                if not isinstance(findings, UnitError):
                    found |= zip(batch, findings, strict=True)
                elif size == 1:
                    found[batch[0]] = Findings([], [Failure("failed", batch[0].name, str(findings))])
        return [found[source] for source in sources]

    def map(
        self, units: Iterable[_U], tick: Callable[[], None], at_once: int | None = None, alone: bool = False
    ) -> Iterator[tuple[_U, Any]]:
        """Each unit with its result or `UnitError`, in any order. `alone` gives a unit a whole node, for timing."""

        def submit(unit: Unit) -> Any:
            self._sent += 1
            task = _run.options(num_cpus=max(self.nodes.values(), default=1)) if alone else self._task
            if getattr(unit, "gpu", False) and ray.cluster_resources().get("GPU"):
                task = _run.options(num_gpus=1)
            return task.remote(unit, self._placement(unit.islands), *self.stores.fetch(unit.slices))

        return self._drive(units, submit, at_once, tick)

    def _drive(
        self, items: Iterable[_T], submit: Callable[[_T], Any], at_once: int | None, tick: Callable[[], None]
    ) -> Iterator[tuple[_T, Any]]:
        """`tick` is called a few times a second, also while nothing finishes."""
        waiting, again = map(_Attempt, items), deque[_Attempt]()
        flying: dict[Any, _Attempt] = {}
        try:
            while True:
                while len(flying) < (at_once or self._window()):
                    if (attempt := again.popleft() if again else next(waiting, None)) is None:
                        break
                    flying[submit(attempt.item)] = attempt
                if not flying:
                    return
                for call in ray.wait(list(flying), timeout=_POLL)[0]:
                    item, since = flying.pop(call)
                    try:
                        result = ray.get(call)
                    except RayError as error:
                        if (
                            _is_outage(error)
                            and time.monotonic() - (since := since or time.monotonic()) < _OUTAGE_SECONDS
                        ):
                            again.append(_Attempt(item, since))
                            time.sleep(_POLL)
                            continue
                        result = _unit_error(error)
                    yield item, result
                tick()
                if time.monotonic() - self._counted > _CENSUS and self._take_census():
                    # Ray may wait minutes before it retries the work of a node that went silent.
                    again = deque(_Attempt(attempt.item) for attempt in (*again, *flying.values()))
                    _abandon(flying)
        finally:
            _abandon(flying)

    def _window(self) -> int:
        """A queue behind each CPU keeps it busy and tells an autoscaler that more would help."""
        return self._limit if self._limit and self._limit < sum(self.nodes.values()) else 2 * self.cpus + 1

    def _placement(self, islands: int) -> Placement:
        if not islands or not self.nodes:
            return local
        if not self.placements or len(self.placements[0].actors) < islands:
            teams = range(max(1, self.cpus // islands))
            self.placements = [ActorPlacement(islands, list(self.nodes), team * islands) for team in teams]
        return self.placements[self._sent % len(self.placements)]


def _abandon(flying: dict[Any, _Attempt]) -> None:
    while flying:
        with suppress(TypeError, ValueError, RayError):  # not every reference is a task's
            ray.cancel(flying.popitem()[0])


def _is_outage(error: RayError) -> bool:
    """Whether the cluster failed, and not the unit."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    return isinstance(cause, RayError | PlacementError) and not isinstance(cause, WorkerCrashedError | RaySystemError)


def _unit_error(error: RayError) -> UnitError:
    cause = error.cause if isinstance(error, RayTaskError) else error
    return UnitError(f"{type(cause).__name__}: {str(cause).partition(chr(10))[0]}")
