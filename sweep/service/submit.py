"""Submitting a sweep, after finding out what the cluster has and sees."""

import json
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable
from importlib.metadata import requires
from itertools import chain
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from segsweep.cluster.jobs import Head
from segsweep.core.errors import InputError, NotFoundError
from segsweep.core.locations import in_bucket, locate
from segsweep.sweep.catalogue import Survey
from segsweep.sweep.service.tracking import Ticket
from segsweep.sweep.service.upload import LARGEST_FILE, Upload, send_files, send_images
from segsweep.sweep.session import Study
from segsweep.sweep.spec.document import Document
from segsweep.sweep.store.folder import INFO, MIRROR, TICKET, Folder, open_folder
from segsweep.sweep.store.mirror import Mirror, stored_files
from segsweep.sweep.studies import load_study

_CLIENT_ONLY = ("streamlit", "matplotlib", "openpyxl", "packaging")


def submit(
    document: Document,
    out: str,
    address: str | None,
    *,
    upload: bool = False,
    cpus: int | None = None,
    say: Callable[[str], None] = print,
) -> Ticket:
    """Start a job that outlives this process. `upload` assumes that the cluster sees none of our files."""
    study, unseen = _checked(document)
    survey = study and Survey(study.listing, study.preparation)
    folder, head = open_folder(out), Head(address)
    folder.check_free()
    named = [locate(entry, document.base) for entry in chain(*map(document.texts, ("images", "cases", "masks")))]
    sample = [str(path or "") for path in survey.loader.sample] if survey else []
    seen = _look(head, folder, sample, [str(path) for path in named])
    _check_versions(seen, any(map(in_bucket, [out, *named])))
    if unseen and (
        upload or not all(found or in_bucket(path) for path, found in zip(named, seen["found"], strict=False))
    ):
        raise unseen
    shared = in_bucket(out) or (seen["shares_out"] and not upload and not (folder.path / MIRROR).exists())
    remote = folder.location if shared else _remote_folder(folder, head.address, seen["home"])
    if any(job.active and job.out == remote for job in head.jobs()) or (shared and folder.is_locked()):
        raise folder.busy()
    order: dict[str, Any] = {"spec": document.values, "base": str(document.base), "out": remote, "cpus": cpus}
    if study and survey and not all(map(in_bucket, named)) and (upload or seen["stamps"] != survey.loader.witness()):
        with document.at():
            brought = Upload(study.listing, survey.take(survey.here), f"{seen['home']}/uploads")
        send_images(head, brought, survey.loader, say)
        order["upload"] = brought.to_json()
    if not shared:
        _seed(head, folder, remote)
    ticket = Ticket(head.address, _start(head, document, order, folder.path.name), remote, {**order, "upload": upload})
    if not in_bucket(out) and folder.path.is_dir():
        folder.write_json(TICKET, ticket._asdict())
    return ticket


def _checked(document: Document) -> tuple[Study | None, InputError | None]:
    """The study, or the error of not finding its images, which the cluster may yet see."""
    try:
        study = load_study(document)
    except InputError as error:
        if not isinstance(error.__context__, NotFoundError):  # the spec wraps it, to add its line
            raise
        return None, error
    with document.at():
        Survey(study.listing, study.preparation).check_any()
    return study, None


def _look(head: Head, folder: Folder, sample: list[str], patterns: list[str]) -> dict[str, Any]:
    """The head shares the result folder if it sees a file that we put there, or if it alone has the folder's parent."""
    if in_bucket(folder.location):
        return head.ask("look", files=sample, patterns=patterns) | {"shares_out": True}  # type: ignore[no-any-return]
    marker, ours = folder.path / f".{uuid.uuid4().hex}", folder.path.parent.is_dir()
    if not ours and head.ask("look", files=[], patterns=[str(folder.path.parent)])["found"][0]:
        marker = folder.path.parent
    else:
        ours = True
        folder.path.mkdir(parents=True, exist_ok=True)
        marker.touch()
    try:
        seen: dict[str, Any] = head.ask("look", files=sample, patterns=[*patterns, str(marker)])
    finally:
        if ours:
            marker.unlink()
    return seen | {"shares_out": seen["found"][-1]}


def _check_versions(seen: dict[str, Any], needs_s3: bool) -> None:
    theirs = {canonicalize_name(name): version for name, version in seen["packages"].items() if name}
    needs = [Requirement(text) for text in requires("segsweep") or ()]
    extra = {"extra": "s3" if needs_s3 else ""}
    needs = [
        need for need in needs if need.name not in _CLIENT_ONLY and (not need.marker or need.marker.evaluate(extra))
    ]
    wrong = [
        f"{need.name}{need.specifier} (it has {found or 'none'})"
        for need in needs
        if (found := theirs.get(canonicalize_name(need.name))) is None or not need.specifier.contains(found, True)
    ]
    if Version(seen["python"]) < Version("3.11"):
        wrong = [f"Python 3.11 or later (it has {seen['python']})"]
    if wrong:
        raise InputError(
            f"the cluster's {seen['executable']} needs {', '.join(wrong[:5])}{' and more' * (len(wrong) > 5)}. Install "
            f"segsweep{'[s3]' * needs_s3} on every node, and activate that environment before `ray start`."
        )


def _remote_folder(folder: Folder, address: str, home: str) -> str:
    """The one that `folder` mirrors; a new one on another head, or if a local run has gone on in it since."""
    ticket = folder.read_json(TICKET)
    if ticket and ticket["address"] == address and (folder.path / MIRROR).exists():
        return str(ticket["out"])
    return f"{home}/results/{_slug(folder.path.name)}-{uuid.uuid4().hex[:8]}"


def _seed(head: Head, folder: Folder, remote: str) -> None:
    """Make `folder` a mirror. Cells that it has and the cluster lacks go up first, so that none is lost or redone."""
    with folder.writing():
        if folder.read_info() is not None and head.ask("missing", folder=remote, names=[INFO]):
            # What is too large to send, such as a big forest, the job makes again.
            names = [name for name in stored_files(folder) if (folder.path / name).stat().st_size <= LARGEST_FILE]
            send_files(head, remote, ((name, (folder.path / name).read_bytes()) for name in names))
        Mirror(folder)


def _slug(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9]+", "-", name).strip("-")[:40] or "sweep"


def _start(head: Head, document: Document, order: dict[str, Any], name: str) -> str:
    with tempfile.TemporaryDirectory(prefix="segsweep-") as scratch:
        plugins = {plugin: f"plugin_{at}.py" for at, plugin in enumerate(document.texts("plugins"))}
        for plugin, copy in plugins.items():
            shutil.copy(document.base / plugin, Path(scratch, copy))
        Path(scratch, "order.json").write_text(json.dumps({**order, "plugins": plugins}, default=str))
        return head.submit(_slug(name), "segsweep.sweep.service.entry", Path(scratch), order["out"])
