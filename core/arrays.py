"""Names for the array types that cross module borders."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Arrays: TypeAlias = dict[str, Array]  # what an .npz file holds

LEVELS = 256

_A = TypeVar("_A", bound=Array)


def frozen(array: _A) -> _A:
    """A read-only, contiguous view. Ray hands out read-only arrays, and numba compiles anew for each kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view  # type: ignore[return-value]
