"""The `actors` placement: one Ray actor per island, spread over the nodes."""

import pickle
from typing import Any

import ray
import ray.cloudpickle
from ray.exceptions import RayError, RayTaskError

from segsweep.cluster.stores import resident
from segsweep.core.islands import Island, PlacementError, advance


class IslandHost:
    """Takes and returns whole states, so a lost actor costs one epoch."""

    def advance(self, batch: bytes, generations: range) -> bytes:
        # Pickled by hand, because Ray would hand over read-only arrays and evolution is in place.
        return ray.cloudpickle.dumps(advance(pickle.loads(batch), generations))  # type: ignore[no-any-return]

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())


class ActorPlacement:
    """The actors hold no CPU, so islands may outnumber CPUs. The caller carries the migrants between them."""

    def __init__(self, islands: int, nodes: list[str], first: int = 0) -> None:
        self.actors: list[Any] = [resident(IslandHost, nodes[(first + i) % len(nodes)]) for i in range(islands)]

    def __call__(self, batches: list[list[Island]], generations: range) -> list[list[Island]]:
        calls = [
            actor.advance.remote(ray.cloudpickle.dumps(batch), generations)
            for actor, batch in zip(self.actors, batches, strict=False)
        ]
        try:
            return [pickle.loads(answer) for answer in ray.get(calls)]
        except RayError as error:
            if isinstance(error, RayTaskError):
                raise
            raise PlacementError(f"an island actor was lost ({type(error).__name__})") from None
