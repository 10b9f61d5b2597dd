"""Small jobs that run on the head: looking around, receiving files and sending results.

This file travels alone and uses only the standard library, so that it can report what the head lacks.
"""

import base64
import glob
import json
import os
import platform
import shutil
import sys
import time
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

ANSWER = "segsweep-answer "
PREFIX = "segsweep-errand-"
_REPLY_BYTES = 48 * 2**20
_LOG_SECONDS = 120


def look(files: list[str], patterns: list[str]) -> dict[str, Any]:
    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "segsweep")
    return {
        "python": platform.python_version(),
        "executable": sys.executable,
        "packages": {found.name: found.version for found in reversed(list(distributions()))},
        "home": str(home),
        "stamps": [
            [(stat := Path(file).stat()).st_size, stat.st_mtime] if Path(file).is_file() else None for file in files
        ],
        "found": [Path(pattern).exists() or any(glob.iglob(pattern, recursive=True)) for pattern in patterns],  # noqa: PTH207
    }


def missing(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not Path(folder, name).exists()]


def receive(folder: str, names: list[str]) -> None:
    Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in names:
        (target := Path(folder, name)).parent.mkdir(exist_ok=True)
        shutil.copyfile(Path("payload", name), draft := target.with_name(f".{target.name}.{os.getpid()}"))
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def send(folder: str, patterns: list[str], known: dict[str, str]) -> dict[str, Any]:
    """The stamps of a folder's files, and as many of those that are not `known` as one reply holds."""
    stamps: dict[str, str] = {}
    files: dict[str, str] = {}
    room = _REPLY_BYTES
    # The last patterns are read first, so that no status speaks of cells that the reply lacks.
    for pattern in reversed(patterns):
        for path in sorted(Path(folder).glob(pattern)):
            try:
                with path.open("rb") as file:
                    name, stat = path.relative_to(folder).as_posix(), os.fstat(file.fileno())
                    stamps[name] = f"{stat.st_size}-{stat.st_mtime_ns}"
                    if stamps[name] != known.get(name) and room > 0:
                        files[name], room = base64.b64encode(file.read()).decode(), room - stat.st_size
            except FileNotFoundError:  # merged meanwhile
                return send(folder, patterns, known)
    return {"stamps": stamps, "files": files}


def _clear_logs() -> None:
    """A reply is the job's log, which Ray would keep for good."""
    for log in Path(os.environ.get("RAY_TMPDIR") or "/tmp").glob(f"ray/session_latest/logs/job-driver-{PREFIX}*.log"):
        if time.time() - log.stat().st_mtime > _LOG_SECONDS:
            log.write_bytes(b"")


if __name__ == "__main__":
    _clear_logs()
    request = json.loads(Path("request.json").read_bytes())
    print(ANSWER + json.dumps(globals()[request["errand"]](**request["arguments"])))
