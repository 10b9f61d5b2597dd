"""The optimisers, objectives and noises that a spec can name, built in or plugged in."""

import ast
import dataclasses
import inspect
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from segsweep.core.errors import InputError, unknown
from segsweep.core.keys import key_of

PLUGIN_PREFIX = "segsweep_plugin_"
_C = TypeVar("_C", bound=type)


class Registry(Mapping[str, Any]):
    """Names to classes. Calling it with a name gives the decorator that adds a class."""

    def __init__(self, kind: str, module: str, needs: tuple[str, ...]) -> None:
        self.kind, self._module, self._needs = kind, module, needs
        self._classes: dict[str, type] = {}

    def __call__(self, name: str) -> Callable[[_C], _C]:
        def add(cls: _C) -> _C:
            if "__dataclass_fields__" not in vars(cls):
                dataclasses.dataclass(frozen=True)(cls)
            if is_plugin(cls):
                self._admit(name, cls)
            self._classes[name.lower()] = cls
            return cls

        return add

    def _admit(self, name: str, cls: type) -> None:
        import_module(self._module)
        taken = self._classes.get(name.lower())
        if name.lower() == "none" or (taken and not is_plugin(taken)):
            raise InputError(f"the {self.kind} name '{name}' is built in. Choose another.")
        for need in self._needs:
            if not any(need in vars(base) for base in cls.__mro__):
                raise InputError(f"the {self.kind} '{name}' needs `{need}`; see docs/plugins.md.")
        cls.version = _fingerprint(cls)  # type: ignore[attr-defined]

    def _loaded(self) -> dict[str, type]:
        import_module(self._module)
        _load_entry_points()
        return self._classes

    def __getitem__(self, name: str) -> Any:
        return self._loaded()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded())

    def __len__(self) -> int:
        return len(self._loaded())

    def find(self, name: object, setting: str | None = None) -> Any:
        try:
            return self[str(name).lower()]
        except KeyError:
            raise unknown(self.kind, name, self, setting) from None

    def forget(self, module: str) -> None:
        self._classes = {name: cls for name, cls in self._classes.items() if cls.__module__ != module}


optimizer = OPTIMIZERS = Registry("optimiser", "segsweep.core.optimizers", ("population", "start", "evolve"))
objective = OBJECTIVES = Registry("objective", "segsweep.core.objectives", ("maximise", "__call__"))
noise = NOISES = Registry("noise", "segsweep.core.noises", ("__call__",))


def is_plugin(cls: type) -> bool:
    return not cls.__module__.startswith("segsweep.core.")


def version_of(part: Any) -> int:
    """Part of each cell's identity. Raise a built-in's `version` whenever its results change."""
    return getattr(part, "version", 1)


def _fingerprint(cls: type) -> int:
    """A key for the code of a plug-in: its whole file, less comments and the other plug-ins in it."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[cls.__module__]))
    except (OSError, TypeError):
        raise InputError(f"{cls.__name__} has no source file. Define plug-ins in a .py file.") from None
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {cls.__name__}
    tree.body = [
        node
        for node in tree.body
        if not (isinstance(node, ast.ClassDef) and node.decorator_list and node.name not in used)
    ]
    return key_of(ast.unparse(tree))


@cache
def _entry_points() -> list[Any]:
    return list(entry_points(group="segsweep.plugins"))


def _load_entry_points() -> None:
    pending = _entry_points()
    while pending:
        pending.pop().load()


def load_plugin(path: Path | str) -> None:
    """Run a user's .py file, so that the classes it registers can be named. Loading again replaces them."""
    path = Path(path).resolve()
    module = ModuleType(f"{PLUGIN_PREFIX}{key_of(str(path)):x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    for registry in (OPTIMIZERS, OBJECTIVES, NOISES):
        registry.forget(module.__name__)
    linecache.cache.pop(str(path), None)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(path)]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"the plug-in {path.name}{place} did not load: {error}") from error
