"""Stable 63-bit keys, from which cell ids and seeds are made."""

import hashlib
import json
from typing import Any

import numpy as np

from segsweep.core.arrays import Array


def canonical(value: Any) -> str:
    """One spelling of JSON for each value."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def key_of(*parts: Any) -> int:
    """The key of some JSON values."""
    return int.from_bytes(hashlib.blake2b(canonical(parts).encode(), digest_size=8).digest()) >> 1


def content_key(array: Array) -> int:
    """The key of an array's shape and values."""
    return key_of(array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest())
