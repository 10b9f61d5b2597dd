"""Runs that outlive the program that starts them."""

import json
import subprocess
import sys
import time
from pathlib import Path
from threading import Thread

from segsweep.core.errors import InputError
from segsweep.sweep.results import Results
from segsweep.sweep.spec.document import Document
from segsweep.sweep.store.folder import CANCEL, Folder

LOG = ".run.log"


def start(document: Document, out: Path) -> None:
    """Return once the run has reported in. If it ends before that, raise its message."""
    folder, began = Folder(out), time.time()
    out.mkdir(parents=True, exist_ok=True)
    with (out / LOG).open("wb") as log:
        command = [sys.executable, "-P", "-m", __name__, str(document.base), str(out)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)
    Thread(target=process.communicate, args=[json.dumps(document.values).encode()], daemon=True).start()
    while folder.read_info() is None or Results(out).status.updated < began:
        if process.poll() is not None:
            raise InputError((out / LOG).read_text(errors="replace")[-500:].strip() or "the run did not start.")
        time.sleep(0.1)


def resume(results: Results) -> None:
    info = results.info
    if "spec" not in info:
        raise InputError("this run stopped before it had read its scans. Run its spec again.")
    start(Document(info["spec"], Path(info["base"])), results.path)


def cancel(results: Results) -> None:
    (results.path / CANCEL).touch()


if __name__ == "__main__":
    from segsweep.sweep.controller import run

    try:
        run(Document(json.load(sys.stdin), Path(sys.argv[1])), sys.argv[2])
    except InputError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Cancelled.")
