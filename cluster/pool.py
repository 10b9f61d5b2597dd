"""Mapping pure work units over the cluster, with a bounded number in flight."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from segsweep.cluster.connection import live_nodes, restore_home
from segsweep.cluster.islands import ActorPlacement
from segsweep.cluster.stores import ImageStores
from segsweep.core.images.loading import Image, Preparation
from segsweep.core.images.survey import Slice
from segsweep.core.islands import Placement, local

_POLL = 0.25
_CENSUS = 2.0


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


_U = TypeVar("_U", bound=Unit)


@ray.remote(max_retries=3)
def _run(unit: Unit, placement: Placement, *fetched: dict[Slice, Image]) -> Any:
    restore_home()
    images = {item: image for part in fetched for item, image in part.items()}
    return unit.run([images[item] for item in unit.slices], placement)


class Pool:
    """The workers, image stores and island actors of one run. `limit` caps the units that run at once."""

    def __init__(self, preparation: Preparation, limit: int | None = None) -> None:
        self._limit = limit
        self.nodes = live_nodes()
        self._counted = time.monotonic()
        # A cluster that scales from nothing has no CPU yet; its first units make it grow.
        self._hosts = self.nodes or {ray.get_runtime_context().get_node_id(): 1}
        self.stores = ImageStores(preparation, self._hosts)
        self.placements: list[ActorPlacement] = []
        self._sent = 0

    @property
    def cpus(self) -> int:
        total = max(1, sum(self.nodes.values()))
        return min(total, self._limit or total)

    def map(
        self, units: Iterable[_U], at_once: int | None = None, alone: bool = False
    ) -> Iterator[tuple[_U, Any] | None]:
        """Each unit with its result or `UnitError`, in any order, and None now and then while waiting.

        `alone` gives a unit a whole node, for timing.
        """
        waiting = iter(units)
        flying: dict[Any, _U] = {}
        try:
            while True:
                while len(flying) < (at_once or self._window()) and (unit := next(waiting, None)) is not None:
                    flying[self._submit(unit, alone)] = unit
                if not flying:
                    return
                ready, _ = ray.wait(list(flying), timeout=_POLL)
                yield (flying.pop(ready[0]), _result(ready[0])) if ready else None
                if time.monotonic() - self._counted > _CENSUS:
                    self.nodes, self._counted = live_nodes(), time.monotonic()
        finally:
            for call in flying:
                ray.cancel(call)

    def _window(self) -> int:
        """A queue behind each CPU keeps it busy and tells an autoscaler that more would help."""
        return self._limit if self._limit and self._limit < sum(self.nodes.values()) else 2 * self.cpus + 1

    def _submit(self, unit: Unit, alone: bool) -> Any:
        self._sent += 1
        task = _run.options(num_cpus=max(self._hosts.values())) if alone else _run
        return task.remote(unit, self._placement(unit.islands), *self.stores.fetch(unit.slices))

    def _placement(self, islands: int) -> Placement:
        if not islands:
            return local
        if not self.placements or len(self.placements[0].actors) < islands:
            teams = range(max(1, self.cpus // islands))
            self.placements = [ActorPlacement(islands, list(self._hosts), team * islands) for team in teams]
        return self.placements[self._sent % len(self.placements)]


def _result(call: Any) -> Any:
    try:
        return ray.get(call)
    except RayTaskError as error:
        return UnitError(f"{type(error.cause).__name__}: {error.cause}")
    except RayError as error:
        return UnitError(f"{type(error).__name__}: {str(error).splitlines()[0]}")
