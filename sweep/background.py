"""Runs that outlive the program that starts them."""

import json
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from threading import Thread

from segsweep.core.errors import InputError
from segsweep.core.locations import in_bucket
from segsweep.sweep.results import Results
from segsweep.sweep.service.tracking import Tracked, ticket_of
from segsweep.sweep.spec.document import Document
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.store.status import read_status
from segsweep.sweep.studies import load_study

LOG = ".run.log"
_followers: dict[Path, Thread] = {}


def start(document: Document, out: Path, address: str | None = None, upload: bool = False) -> None:
    """Run here, or submit to the head at `address`. Return once the run has reported in, or raise its last words."""
    folder = Folder(out)
    before = read_status(folder).updated
    last_words = _submit(document, out, address, upload) if address else _spawn(document, out)
    while True:
        said = last_words()
        if folder.read_info() is not None and read_status(folder).updated != before:
            return
        if said is not None:
            raise InputError(said[-500:].strip() or "the run did not start.")
        time.sleep(0.1)


def _spawn(document: Document, out: Path) -> Callable[[], str | None]:
    load_study(document)
    out.mkdir(parents=True, exist_ok=True)
    with (out / LOG).open("wb") as log:
        command = [sys.executable, "-P", "-m", __name__, str(document.base), str(out)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)
    Thread(target=process.communicate, args=[json.dumps(document.values).encode()], daemon=True).start()
    return lambda: None if process.poll() is None else (out / LOG).read_text(errors="replace")


def resume(results: Results) -> None:
    """Go on where it ran before: on its cluster, or here."""
    ticket = ticket_of(results.folder)
    kept = (ticket and ticket.order) or results.info
    if "spec" not in kept or in_bucket(results.folder.location):
        raise InputError("this run cannot be resumed from here. Run or submit its spec again.")
    document = Document(kept["spec"], Path(kept["base"]))
    start(document, results.path, ticket and ticket.address, bool(kept.get("upload")))


def cancel(results: Results) -> None:
    if ticket := ticket_of(results.folder):
        Tracked(str(results.path)).head.cancel(ticket.job)
        follow(results.path)
    else:
        results.folder.cancel()


def follow(out: Path) -> None:
    """Keep pulling a submitted sweep's results, for as long as it and this program run."""
    if not is_followed(out):
        _followers[out] = Thread(target=deque, args=[Tracked(str(out)).follow(out), 0], daemon=True)
        _followers[out].start()


def is_followed(out: Path) -> bool:
    return out in _followers and _followers[out].is_alive()


def _submit(document: Document, out: Path, address: str, upload: bool) -> Callable[[], str | None]:
    from segsweep.sweep.service.submit import submit

    job = submit(document, str(out), address, upload=upload, say=lambda _: None).job
    follow(out)
    return lambda: None if is_followed(out) else Tracked(str(out)).head.logs(job)


if __name__ == "__main__":
    from segsweep.sweep.controller import run

    try:
        run(Document(json.load(sys.stdin), Path(sys.argv[1])), sys.argv[2])
    except InputError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Cancelled.")
