"""Our code, packed so that it reaches nodes that lack it or have another version."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Without these, glibc returns each freed image to the system and pays page faults for the next.
KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


@contextmanager
def runtime_environment() -> Iterator[dict[str, Any]]:
    """A Ray runtime environment. The code is copied, because an editable install is no single folder."""
    with tempfile.TemporaryDirectory(prefix="segsweep-") as scratch:
        package = Path(scratch, "segsweep")
        for name in ("core", "cluster", "sweep"):
            found = find_spec(f"segsweep.{name}")
            assert found and found.origin
            shutil.copytree(Path(found.origin).parent, package / name, ignore=shutil.ignore_patterns("__pycache__"))
        (package / "__init__.py").touch()  # so that it wins over an installed copy
        yield {"py_modules": [str(package)], "env_vars": dict(KEEP_HEAP)}
