"""Image stores: actors that decode each scan once and hand its slices out through the object store."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from segsweep.core.images.discovery import Source
from segsweep.core.images.loading import Image, Loaded, Preparation, load_source
from segsweep.core.images.survey import Findings, Slice, examine

CAPACITY = 512 * 2**20
_CPUS_PER_STORE = 8
_SURVEY_BATCH = 32


class ImageStore:
    """Keeps up to `capacity` bytes of slices. It can reload anything, so a restart loses nothing."""

    def __init__(self, preparation: Preparation, capacity: int = CAPACITY) -> None:
        self._preparation, self._capacity = preparation, capacity
        self._kept: OrderedDict[Source, Loaded] = OrderedDict()
        self._bytes = self._loads = 0

    def _load(self, source: Source) -> Loaded:
        if source not in self._kept:
            self._kept[source] = load_source(source, self._preparation)
            self._loads += 1
            self._bytes += _size(self._kept[source])
            while self._bytes > self._capacity and len(self._kept) > 1:
                self._bytes -= _size(self._kept.popitem(last=False)[1])
        self._kept.move_to_end(source)
        return self._kept[source]

    def survey(self, sources: list[Source]) -> list[Findings]:
        return [examine(source, self._load) for source in sources]

    def fetch(self, wanted: list[Slice]) -> dict[Slice, Image]:
        """A return value belongs to the caller, so it outlives this actor; one from `ray.put` would not."""
        return {(source, index): self._load(source).images[index] for source, index in wanted}

    def usage(self) -> tuple[int, int]:
        """Files decoded, and bytes held."""
        return self._loads, self._bytes


def _size(loaded: Loaded) -> int:
    return sum(image.pixels.nbytes * (1 if image.mask is None else 2) for image in loaded.images.values())


def resident(cls: type, node: str, *arguments: Any) -> Any:
    """An actor that prefers `node`, holds no CPU and comes back after any fault."""
    placement = NodeAffinitySchedulingStrategy(node, soft=True)
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 5, "scheduling_strategy": placement}
    return ray.remote(cls).options(**options).remote(*arguments)


class ImageStores:
    """Stores on every node. A scan stays with one store, and Ray runs a unit where its images are."""

    def __init__(self, preparation: Preparation, nodes: dict[str, int]) -> None:
        self.actors = [
            resident(ImageStore, node, preparation)
            for node, cpus in nodes.items()
            for _ in range(0, cpus, _CPUS_PER_STORE)
        ]
        self._homes: dict[Source, int] = {}
        self._turn = 0

    def _assign(self, sources: Sequence[Source]) -> None:
        self._turn += 1
        for source in sources:
            self._homes.setdefault(source, self._turn % len(self.actors))

    def survey(self, sources: Sequence[Source]) -> Iterator[Findings]:
        size = max(1, min(_SURVEY_BATCH, len(sources) // (4 * len(self.actors))))
        answers = []
        for start in range(0, len(sources), size):
            batch = list(sources[start : start + size])
            self._assign(batch)
            answers.append(self.actors[self._homes[batch[0]]].survey.remote(batch))
        for answer in answers:
            yield from ray.get(answer)

    def fetch(self, wanted: Sequence[Slice]) -> list[Any]:
        """References to dictionaries that together hold the wanted slices."""
        if any(source not in self._homes for source, _ in wanted):
            self._assign([source for source, _ in wanted])
        by_store: dict[int, list[Slice]] = {}
        for item in wanted:
            by_store.setdefault(self._homes[item[0]], []).append(item)
        return [self.actors[store].fetch.remote(items) for store, items in by_store.items()]
