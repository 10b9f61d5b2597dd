"""The layout of a result folder, and the atomic writes that keep it readable at every moment."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from filelock import FileLock, Timeout

from segsweep.core.errors import InputError
from segsweep.core.locations import in_bucket, locate

FORMAT = 1
INFO, STATUS, LOCK, CANCEL = "sweep.json", "status.json", "writer.lock", "cancel"
SUMMARY = "summary.html"
TICKET = ".job.json"  # names the job that the folder was submitted as
MIRROR = ".mirror.json"  # marks a copy of a folder that is written elsewhere
_PART = re.compile(r"(\d+)-(\d+)\.parquet")


class Part(NamedTuple):
    """A file of cells. It holds the flushes `first` to `last`, and replaces any part within that range."""

    first: int
    last: int

    @property
    def name(self) -> str:
        return f"cells/{self.first:08}-{self.last:08}.parquet"


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(path)
        self.location = str(self.path)  # as users name it

    def refresh(self) -> None:
        """Bring the files under `path` up to date."""

    @contextmanager
    def replacing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that takes its name only once it is whole and on disk."""
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{target.name}.tmp")
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            self._commit(draft, name)
        finally:
            draft.unlink(missing_ok=True)

    def _commit(self, draft: Path, name: str) -> None:
        draft.replace(self.path / name)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def cancel(self) -> None:
        """Ask the folder's run to stop."""
        (self.path / CANCEL).touch()

    def is_cancelled(self) -> bool:
        return (self.path / CANCEL).exists()

    def foreign_files(self) -> list[str]:
        """What stands in the way of making this a result folder."""
        if self.read_info() is not None or not self.path.is_dir():
            return []
        return [
            item.name for item in self.path.iterdir() if item.name not in (LOCK, f"{INFO}.tmp") and item.name[0] != "."
        ]

    def check_free(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.location} is a file. Give --out a folder.")
        if theirs := self.foreign_files():
            raise InputError(
                f"{self.location} holds other files, such as {theirs[0]}. Give --out a new or empty folder."
            )

    def busy(self) -> InputError:
        return InputError(f"another run is writing to {self.location}. Wait for it, or choose another --out.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the folder's one writer."""
        lock = self.lock()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=1)  # a reader holds it for an instant, to see whether we live
        except Timeout:
            raise self.busy() from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}. Choose another --out.") from None
        try:
            (self.path / CANCEL).unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    def write_json(self, name: str, value: Any) -> None:
        with self.replacing(name) as file:
            file.write(json.dumps(value, indent=1, default=str).encode())

    def read_json(self, name: str) -> Any:
        """The file's value, or None if there is no such file."""
        try:
            return json.loads((self.path / name).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            raise InputError(f"{self.path / name} is damaged. Restore it from a copy.") from None

    def read_info(self) -> dict[str, Any] | None:
        info: dict[str, Any] | None = self.read_json(INFO)
        if info is not None and not (isinstance(info, dict) and isinstance(info.get("format"), int)):
            raise InputError(f"{self.path / INFO} was not written by segsweep. Choose another folder.")
        if info and info["format"] > FORMAT:
            raise InputError(f"{self.path} has format {info['format']}, and this segsweep reads {FORMAT}. Upgrade it.")
        return info

    def require_info(self) -> dict[str, Any]:
        if (info := self.read_info()) is None:
            raise InputError(f"{self.location} holds no results. Name the folder that `segsweep run --out` wrote.")
        return info

    def all_parts(self) -> list[Part]:
        names = (_PART.fullmatch(path.name) for path in self.path.glob("cells/*.parquet"))
        return [Part(int(name[1]), int(name[2])) for name in names if name]

    def parts(self) -> list[Part]:
        """The parts that together hold each cell once."""
        current: list[Part] = []
        for part in sorted(self.all_parts(), key=lambda part: (part.first, -part.last)):
            if not current or part.first > current[-1].last:
                current.append(part)
        return current

    def lock(self) -> FileLock:
        """The operating system releases it when its holder dies."""
        return FileLock(self.path / LOCK, thread_local=False)

    def is_locked(self) -> bool:
        if not self.path.is_dir():
            return False
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only folder has no writer
            return False


def open_folder(location: str | os.PathLike[str]) -> Folder:
    if not in_bucket(location):
        folder = Folder(location)
        if (readable := folder.location.encode(errors="replace").decode()) != folder.location:
            raise InputError(f"the path {readable} is not UTF-8, so its results cannot be queried. Rename it.")
        return folder
    from segsweep.sweep.store.bucket import BucketFolder

    return BucketFolder(str(location))
