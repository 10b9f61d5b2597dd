"""Specs, studies, the results store, statistics and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segsweep.sweep.controller import run
    from segsweep.sweep.results import Results

__all__ = ["Results", "run"]
_HOMES = {"Results": "results", "run": "controller"}


def __getattr__(name: str) -> Any:
    # On first use, so that workers and `segsweep --help` import only what they need.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
