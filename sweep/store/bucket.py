"""A result folder on S3. DuckDB reads a local mirror of it, and a lease keeps it to one writer."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from filelock import FileLock

from segsweep.core.errors import InputError
from segsweep.core.keys import key_of
from segsweep.core.locations import CACHE_ROOT, locate
from segsweep.sweep.store.folder import CANCEL, INFO, MIRROR, Folder
from segsweep.sweep.store.mirror import Mirror

_BEAT_SECONDS, _LEASE_SECONDS = 2, 12
_STALE_SECONDS = 60  # for readers, who go by two clocks
_REFRESH_SECONDS = 2
_refreshed: dict[str, float] = {}


class Lease:
    """Each writer creates the next numbered file under leases/, which S3 lets only one of them do.

    A holder rewrites its file every few seconds and empties it when done. One that stalls and is replaced finds out
    before its next write, and cannot overwrite a part in any case, because parts too are only ever created.
    """

    def __init__(self, files: Any, root: str) -> None:
        self._files, self._folder = files, f"{root}/leases"
        self._number, self._done = 0, Event()
        self._heart = Thread(target=self._beat, daemon=True)

    def _latest(self) -> dict[str, Any] | None:
        listed = self._files.find(self._folder, detail=True)
        return listed[max(listed)] if listed else None

    def _name(self, number: int) -> str:
        return f"{self._folder}/{number:08}"

    def seems_held(self) -> bool:
        latest = self._latest()
        return bool(latest and latest["size"] and time.time() - latest["LastModified"].timestamp() < _STALE_SECONDS)

    def acquire(self) -> bool:
        """A lease that stays unchanged for its whole term is a dead writer's. No clocks are compared."""
        latest, deadline = self._latest(), time.monotonic() + _LEASE_SECONDS
        while latest and latest["size"] and time.monotonic() < deadline:
            time.sleep(_BEAT_SECONDS / 4)
            before, latest = latest, self._latest()
            if latest and latest["size"] and latest["ETag"] != before["ETag"]:
                return False
        self._number = int(latest["name"][-8:]) + 1 if latest else 1
        if not self._create():
            return False
        if self._create():
            raise InputError("this S3 server ignores If-None-Match, so it cannot keep two writers apart. Upgrade it.")
        self._heart.start()
        return True

    def _create(self) -> bool:
        try:
            self._files.pipe_file(self._name(self._number), uuid.uuid4().bytes, mode="create")
        except FileExistsError:
            return False
        return True

    def _beat(self) -> None:
        while not self._done.wait(_BEAT_SECONDS):
            with suppress(OSError):  # the next beat may get through
                self._files.pipe_file(self._name(self._number), uuid.uuid4().bytes)

    def check(self) -> None:
        if self._files.exists(self._name(self._number + 1)):
            raise OSError("another run took over the result folder while this one was silent")

    def release(self) -> None:
        self._done.set()
        self._heart.join()
        self._files.pipe_file(self._name(self._number), b"")


class BucketFolder(Folder):
    def __init__(self, uri: str) -> None:
        place = locate(uri)
        super().__init__(CACHE_ROOT / f"mirrors/{key_of(str(place)):016x}/{place.name or 'bucket'}")
        self.location = str(place)
        import s3fs

        self._files, self._root = s3fs.S3FileSystem(use_listings_cache=False), self.location.removeprefix("s3://")
        self._lease = Lease(self._files, self._root)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError

        try:
            yield
        except (BotoCoreError, PermissionError) as error:
            remedy = "Check the bucket's name, and AWS_ENDPOINT_URL and the credentials in the environment"
            raise ConnectionError(f"cannot reach {self.location}: {error}. {remedy}.") from error

    def refresh(self) -> None:
        if (
            time.monotonic() - _refreshed.get(self.location, -_REFRESH_SECONDS) >= _REFRESH_SECONDS
            and not self.is_locked()
        ):
            with self._reaching():
                self._copy_down(self._lease.seems_held())
            _refreshed[self.location] = time.monotonic()

    def _listing(self) -> dict[str, str]:
        listed = self._files.find(self._root, detail=True)
        return {name.removeprefix(f"{self._root}/"): about["ETag"] for name, about in listed.items()}

    def _copy_down(self, alive: bool) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.path.parent / "copying.lock"):
            mirror = Mirror(self)
            while lacking := mirror.lacking(stamps := self._listing()):
                with suppress(FileNotFoundError):  # merged meanwhile
                    for name in lacking:
                        mirror.put(name, stamps[name], self._files.cat_file(f"{self._root}/{name}"))
                    break
            # An emptied bucket empties this copy too.
            mirror.finish({*stamps, INFO}, alive)
            if INFO not in stamps:
                (self.path / INFO).unlink(missing_ok=True)

    def foreign_files(self) -> list[str]:
        with self._reaching():
            names = self._listing()
        return [] if INFO in names else [name for name in names if not name.startswith("leases/") and name]

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._reaching(), super().writing():
            if not self._lease.acquire():
                raise self.busy()
            try:
                self._copy_down(alive=False)
                self.remove(CANCEL)
                (self.path / MIRROR).unlink()
                yield
            finally:
                self._lease.release()

    def _commit(self, draft: Path, name: str) -> None:
        self._lease.check()
        self._files.pipe_file(
            f"{self._root}/{name}", draft.read_bytes(), mode="create" if name.startswith("cells/") else "overwrite"
        )
        super()._commit(draft, name)

    def remove(self, name: str) -> None:
        self._files.rm_file(f"{self._root}/{name}")
        super().remove(name)

    def cancel(self) -> None:
        self._files.pipe_file(f"{self._root}/{CANCEL}", b"")

    def is_cancelled(self) -> bool:
        return bool(self._files.exists(f"{self._root}/{CANCEL}"))
