"""Finding a submitted sweep again, and bringing its results back."""

import base64
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from segsweep.core.errors import InputError
from segsweep.core.locations import in_bucket, locate
from segsweep.sweep.store.folder import MIRROR, STATUS, TICKET, Folder
from segsweep.sweep.store.mirror import PATTERNS, Mirror
from segsweep.sweep.store.status import Status, read_status

if TYPE_CHECKING:
    from segsweep.cluster.jobs import Job

_FOLLOW_SECONDS = 2


class Ticket(NamedTuple):
    """What a local folder remembers of its job."""

    address: str
    job: str
    out: str  # where the cluster writes
    order: dict[str, Any] | None = None  # what it takes to submit it again


def ticket_of(folder: Folder) -> Ticket | None:
    """None for a folder that was never submitted, or that a local run has taken over."""
    kept = folder.read_json(TICKET)
    return Ticket(**kept) if kept and (kept["out"] == folder.location or (folder.path / MIRROR).exists()) else None


class Tracked:
    """A sweep on a cluster, named by its job's id or by the folder that it was submitted with."""

    def __init__(self, target: str, address: str | None = None) -> None:
        from segsweep.cluster.jobs import Head

        ticket = None if in_bucket(target) else ticket_of(Folder(target))
        self.folder = Path(target) if ticket else None
        self.head = Head(address or (ticket and ticket.address))
        if ticket is None:
            jobs = [job for job in self.head.jobs() if job.id == target or job.out == str(locate(target))]
            if not jobs:
                raise InputError(
                    f"{target} is neither a submitted folder nor a job at {self.head.address}. See `segsweep job list`."
                )
            ticket = Ticket(self.head.address, jobs[-1].id, jobs[-1].out)
        self.ticket = ticket

    def job(self) -> "Job | None":
        """None if the head has restarted since, which keeps results but forgets jobs."""
        return next((job for job in self.head.jobs() if job.id == self.ticket.job), None)

    def _alive(self) -> bool:
        return any(job.active and job.out == self.ticket.out for job in self.head.jobs())

    def status(self) -> Status:
        if in_bucket(self.ticket.out):
            path: Any = locate(f"{self.ticket.out}/{STATUS}")
            return Status.of(json.loads(path.fs.cat_file(path.path)) if path.exists() else {})
        sent = self.head.ask("send", folder=self.ticket.out, patterns=[STATUS], known={})["files"]
        return Status.of(json.loads(base64.b64decode(sent[STATUS])) if sent else {})

    def pull(self, out: Path) -> bool:
        """Copy what is new into `out`. Returns whether the job is still running."""
        if in_bucket(self.ticket.out):
            raise InputError(f"a bucket needs no pull. Give {self.ticket.out} to export, report or dashboard.")
        folder, alive = Folder(out), self._alive()
        if folder.location == self.ticket.out:
            return alive
        mirrored = ticket_of(folder)
        if first := mirrored is None or mirrored.out != self.ticket.out:
            folder.check_free()
            if folder.read_info() is not None:
                raise InputError(f"{out} holds the results of another run. Give --out a new folder.")
        with folder.writing():
            if first:
                folder.write_json(TICKET, self.ticket._asdict())
            mirror, held = Mirror(folder), dict[str, tuple[str, bytes]]()
            while True:
                known = mirror.known | {name: stamp for name, (stamp, _) in held.items()}
                reply = self.head.ask("send", folder=self.ticket.out, patterns=PATTERNS, known=known)
                stamps = reply["stamps"]
                held |= {name: (stamps[name], base64.b64decode(data)) for name, data in reply["files"].items()}
                whole = all(held.get(name, ("",))[0] == stamps[name] for name in mirror.lacking(stamps))
                # Cells go to disk as they come. The rest waits for the last of them.
                for name in mirror.lacking({name: stamp for name, (stamp, _) in held.items()}):
                    if whole or name.startswith(("cells/", "work/")):
                        mirror.put(name, *held.pop(name))
                if whole:
                    mirror.finish(stamps, alive)
                    return alive

    def follow(self, out: Path) -> Iterator[Status]:
        """Pull until the job has ended."""
        while self.pull(out):
            yield read_status(Folder(out))
            time.sleep(_FOLLOW_SECONDS)
