"""The software and hardware that a result came from."""

import os
import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import psutil
from llvmlite.binding import get_host_cpu_name

from segsweep.core.version import VERSION

_LIBRARIES = (
    "numpy",
    "numba",
    "llvmlite",
    "ray",
    "pyarrow",
    "duckdb",
    "pydicom",
    "nibabel",
    "pillow",
    "scipy",
    "optuna",
)


@cache
def processor() -> str:
    return f"{platform.machine()} {get_host_cpu_name()}"


def describe() -> dict[str, Any]:
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "segsweep": VERSION,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
        "hardware": {
            "processor": processor(),
            "cpus": os.cpu_count(),
            "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
            "system": f"{platform.system()} {platform.release()}",
        },
    }
