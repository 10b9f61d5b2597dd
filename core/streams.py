"""Random numbers for kernels, as a pure function of a key and a position.

Nothing is carried from draw to draw, so a paused search resumes exactly and 16 draws are made at once.
"""

from typing import Any

import numpy as np

from segsweep.core.kernel import inline
from segsweep.core.simd import Lanes, convert, lane_numbers


@inline
def _mix(value: Any) -> Any:
    """SplitMix64's finaliser, on a uint64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inline
def branch(key: Any, number: int) -> Any:
    """The key of the numbered sub-stream."""
    return _mix(np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15))


@inline
def draw(key: Any, position: int) -> float:
    """One uniform number on [0, 1)."""
    return np.int64(branch(key, position) >> np.uint64(11)) * 2.0**-53


@inline
def bits(key: Any, position: int) -> Lanes:
    """32 random bits for each of the 16 positions from `position`."""
    value = (lane_numbers() + (np.uint64(position) + key)) * 0x9E3779B1
    value = ((value ^ (value >> 16)) ^ (key >> np.uint64(32))) * 0x21F0AAAD
    value = (value ^ (value >> 15)) * 0x735A2D97
    return value ^ (value >> 15)


@inline
def uniform(key: Any, position: int) -> Lanes:
    """float32 lanes on [0, 1)."""
    return convert(convert(bits(key, position) >> 8, np.int32), np.float32) * 2.0**-24


@inline
def uniform_pair(key: Any, position: int) -> tuple[Lanes, Lanes]:
    """Two uniform numbers of 16 bits for the price of one."""
    both = bits(key, position)
    high, low = convert(both >> 16, np.int32), convert(both & 0xFFFF, np.int32)
    return convert(high, np.float32) * 2.0**-16, convert(low, np.float32) * 2.0**-16
