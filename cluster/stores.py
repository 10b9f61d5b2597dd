"""Image stores: actors that decode each scan once and hand its slices out through the object store."""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from segsweep.cluster.connection import own_node, restore_home
from segsweep.core.images.discovery import Source
from segsweep.core.images.loaders import Loader
from segsweep.core.images.loading import Image, Loaded
from segsweep.core.images.survey import Findings, Slice, examine

CAPACITY = 512 * 2**20
_CPUS_PER_STORE = 4
_FIRST_ANSWER_SECONDS = 20


class ImageStore:
    """Keeps up to `capacity` bytes of slices. It can reload anything, so a restart loses nothing."""

    def __init__(self, loader: Loader, capacity: int = CAPACITY) -> None:
        restore_home()  # S3 looks there for credentials
        self._loader, self._capacity = loader, capacity
        self._kept: OrderedDict[Source, Loaded] = OrderedDict()
        self._bytes = self._loads = 0

    def _load(self, source: Source) -> Loaded:
        if source not in self._kept:
            self._kept[source] = self._loader(source)
            self._loads += 1
            self._bytes += _size(self._kept[source])
            while self._bytes > self._capacity and len(self._kept) > 1:
                self._bytes -= _size(self._kept.popitem(last=False)[1])
        self._kept.move_to_end(source)
        return self._kept[source]

    def witness(self) -> object:
        return self._loader.witness()

    def survey(self, sources: list[Source]) -> list[Findings]:
        return [examine(source, self._load) for source in sources]

    def fetch(self, wanted: list[Slice]) -> dict[Slice, Image]:
        """A return value belongs to the caller, so it outlives this actor; one from `ray.put` would not."""
        return {(source, index): self._load(source).images[index] for source, index in wanted}

    def usage(self) -> tuple[int, int]:
        """Files decoded, and bytes held."""
        return self._loads, self._bytes


def _size(loaded: Loaded) -> int:
    return sum(
        array.nbytes
        for image in loaded.images.values()
        for array in (image.pixels, image.mask, image.others)
        if array is not None
    )


def resident(cls: type, node: str, *arguments: Any) -> Any:
    """An actor on `node` that holds no CPU, and comes back after any fault but the node's own."""
    placement = NodeAffinitySchedulingStrategy(node, soft=False)
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 3, "scheduling_strategy": placement}
    return ray.remote(cls).options(**options).remote(*arguments)


class ImageStores:
    """Stores on every node that sees the scans, else beside the controller.

    A scan stays with one store, and Ray runs a unit where its images are.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.by_node: dict[str, list[Any]] = {}  # empty for a node that has not shown that it sees the scans
        self._asked: dict[Any, tuple[str, Any]] = {}
        self._fallback: Any = None
        self._stores: list[Any] = []
        self._homes: dict[Source, Any] = {}
        self._turn = 0

    def follow(self, nodes: dict[str, int]) -> None:
        """Put stores on the nodes that have joined, and forget those that have gone."""
        first = not self._stores
        self.by_node = {node: stores for node, stores in self.by_node.items() if node in nodes}
        self._asked = {call: asked for call, asked in self._asked.items() if asked[0] in nodes}
        for node in nodes.keys() - self.by_node.keys():
            store, self.by_node[node] = resident(ImageStore, node, self._loader), []
            if node == own_node():
                self._admit(node, store, nodes[node])
            else:
                self._asked[store.witness.remote()] = node, store
        if self._asked:
            ready, _ = ray.wait(list(self._asked), num_returns=len(self._asked), timeout=_FIRST_ANSWER_SECONDS * first)
            for call in ready:
                node, store = self._asked.pop(call)
                with suppress(RayError):
                    if ray.get(call) == self._loader.witness():
                        self._admit(node, store, nodes[node])
        before = self._stores
        self._stores = [store for stores in self.by_node.values() for store in stores] or [self._beside_us()]
        if lost := {id(store) for store in before} - {id(store) for store in self._stores}:
            self._homes = {source: store for source, store in self._homes.items() if id(store) not in lost}

    def _admit(self, node: str, store: Any, cpus: int) -> None:
        more = range(_CPUS_PER_STORE, cpus, _CPUS_PER_STORE)
        self.by_node[node] = [store, *(resident(ImageStore, node, self._loader) for _ in more)]

    def _beside_us(self) -> Any:
        """A Ray client is on no node, so its store is a plain object."""
        if self._fallback is None:
            node = own_node()
            self._fallback = resident(ImageStore, node, self._loader) if node else ImageStore(self._loader)
        return self._fallback

    def _home(self, source: Source) -> Any:
        # In turn, so that neighbouring units run on different nodes.
        if source not in self._homes:
            self._homes[source], self._turn = self._stores[self._turn % len(self._stores)], self._turn + 1
        return self._homes[source]

    def grouped(self, sources: Sequence[Source]) -> list[list[Source]]:
        """The sources of each store."""
        groups: dict[int, list[Source]] = {}
        for source in sources:
            groups.setdefault(id(self._home(source)), []).append(source)
        return list(groups.values())

    def _call(self, source: Source, method: str, argument: Any) -> Any:
        bound = getattr(store := self._home(source), method)
        return ray.put(bound(argument)) if type(store) is ImageStore else bound.remote(argument)

    def survey(self, sources: list[Source]) -> Any:
        return self._call(sources[0], "survey", sources)

    def fetch(self, wanted: Sequence[Slice]) -> list[Any]:
        """References to dictionaries that together hold the wanted slices."""
        groups = map(set, self.grouped([source for source, _ in wanted]))
        parts = ([item for item in wanted if item[0] in group] for group in groups)
        return [self._call(part[0][0], "fetch", part) for part in parts]
