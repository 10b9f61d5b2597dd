"""The science: arrays in, arrays out. Nothing here touches Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segsweep.core.errors import InputError as InputError
    from segsweep.core.images.loading import Image as Image
    from segsweep.core.images.loading import load_images as load_images
    from segsweep.core.images.window import apply_window as apply_window
    from segsweep.core.metrics import compare as compare
    from segsweep.core.noises import add_noise as add_noise
    from segsweep.core.optimizers.population import Population as Population
    from segsweep.core.problem import Problem as Problem
    from segsweep.core.registry import load_plugin as load_plugin
    from segsweep.core.registry import noise as noise
    from segsweep.core.registry import objective as objective
    from segsweep.core.registry import optimizer as optimizer
    from segsweep.core.segmentation import Segmentation as Segmentation
    from segsweep.core.segmentation import segment as segment

# Imported on first use, so that `segsweep --help` and the image stores do not wait for numba.
_HOMES = {
    "errors": ["InputError"],
    "images.loading": ["Image", "load_images"],
    "images.window": ["apply_window"],
    "metrics": ["compare"],
    "noises": ["add_noise"],
    "optimizers.population": ["Population"],
    "problem": ["Problem"],
    "registry": ["load_plugin", "noise", "objective", "optimizer"],
    "segmentation": ["Segmentation", "segment"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(name)
