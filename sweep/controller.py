"""Running a study from its spec into a result folder."""

import hashlib
import json
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from segsweep.core.errors import InputError
from segsweep.core.images.survey import Catalogue
from segsweep.core.keys import key_of
from segsweep.core.settings import Count, checked
from segsweep.sweep import environment
from segsweep.sweep.catalogue import Survey
from segsweep.sweep.results import Results
from segsweep.sweep.session import Estimate, Observer, Session, Study
from segsweep.sweep.spec.document import Document
from segsweep.sweep.store.folder import FORMAT, INFO, STATUS, SUMMARY, TICKET, Folder, open_folder
from segsweep.sweep.store.writer import Writer
from segsweep.sweep.studies import load_study

Spec: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Document


def _document(spec: Spec) -> Document:
    if isinstance(spec, Document):
        return spec
    return Document(spec, Path.cwd()) if isinstance(spec, Mapping) else Document.read(Path(spec))


def run(
    spec: Spec,
    out: str | os.PathLike[str],
    *,
    cpus: int | None = None,
    address: str | None = None,
    observer: Observer | None = None,
) -> Results:
    """Compute the cells of a spec (a YAML file or a dict) that the folder `out` lacks.

    It joins the Ray that this program, `address`, RAY_ADDRESS or `ray start --head` gives, else starts its own.
    Bad input raises `InputError`. Cells that fail give a warning, and are listed in the table `failures`.
    """
    document = _document(spec)
    study, folder = load_study(document), open_folder(out)
    cpus = None if cpus is None else checked("cpus", cpus, Count)
    survey, upload = Survey(study.listing, study.preparation), document.upload
    catalogue = upload.catalogue if upload else survey.recall(folder)
    if catalogue is None:
        with document.at():
            survey.check_any()
    loader = upload.loader if upload else survey.loader
    with Writer(folder) as writer, Session(writer, loader, address, cpus, observer or Observer()) as session:
        info = folder.read_info() or {"format": FORMAT, "runs": []}
        if info.get("study", study.name) != study.name:
            raise InputError(f"{folder.location} holds a {info['study']} study. Give --out a new folder.")
        if not document.submitted:  # the folder is no job's any more
            (folder.path / TICKET).unlink(missing_ok=True)
        summarised = _basis(folder) if (folder.read_json(STATUS) or {}).get("state") == "finished" else None
        info["runs"].append(environment.describe())
        folder.write_json(INFO, info)
        try:
            session.report(now=True)
            with document.at():
                if catalogue is None:
                    catalogue = survey.recall(folder) or survey.take(
                        lambda sources: session.pool.survey(sources, session.tick)
                    )
                    survey.remember(folder, catalogue)
            described = json.loads(json.dumps(_description(document, study, catalogue), default=str))
            if any(info.get(key) != described[key] for key in ("resolved", "images_key")):
                _drop_conclusions(folder)
            folder.write_json(INFO, info | described)
            session.record(catalogue.failures)
            if foreseen := study.foreseen(catalogue):
                others = f" The like holds for {len(foreseen) - 1:,} more." * (len(foreseen) > 1)
                session.observer.say(f"Note: {foreseen[0].image}: {foreseen[0].reason}.{others}")
            study.conduct(session, catalogue)
            session.report(now=True)
            if _basis(folder) != summarised or not (folder.path / SUMMARY).exists():
                _summarise(folder)
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt | SystemExit)
            session.status.state, session.status.message = ("cancelled", "") if stopped else ("failed", str(error))
            with suppress(OSError):  # the cause may be a full disk
                session.report(now=True)
            raise
        session.status.state = "finished"
        session.report(now=True)
    if session.status.failed and observer is None:
        warnings.warn(f"some images or cells failed; see Results({str(out)!r}).table('failures')", stacklevel=2)
    return Results(folder.location)


def _drop_conclusions(folder: Folder) -> None:
    """They belong to another spec. What they were made from stays, so that spec gets them back at little cost."""
    for name in (
        *(f"tables/{path.name}" for path in folder.path.glob("tables/*.parquet")),
        "best.yaml",
        SUMMARY,
    ):
        folder.remove(name)


def _basis(folder: Folder) -> int:
    """A key of all that the summary shows. Writing it again would take longer than resuming a large sweep."""
    tables = sorted(path for pattern in ("*", "plan/*", "tables/*") for path in folder.path.glob(f"{pattern}.parquet"))
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in tables]
    return key_of(digests, folder.parts(), {**(folder.read_info() or {}), "runs": None})


def _summarise(folder: Folder) -> None:
    from segsweep.sweep.analysis.report import write_summary

    write_summary(folder)


def _description(document: Document, study: Study, catalogue: Catalogue) -> dict[str, Any]:
    return {
        "study": study.name,
        "spec": document.values,
        "base": str(document.base),
        "resolved": study.resolved(),
        "images_key": key_of([(entry.key, entry.subject, entry.source.label) for entry in catalogue.entries]),
        "subjects_from": catalogue.subjects_from,
        "files_passed_over": study.listing.passed_over,
    }


def dry_run(spec: Spec, out: str | os.PathLike[str] | None = None) -> tuple[Estimate, Catalogue, int]:
    """What `run` would do, with what it would skip, and how many files it would pass over.

    It starts no Ray and writes nothing.
    """
    document = _document(spec)
    study, folder = load_study(document), None if out is None else open_folder(out)
    if folder:
        folder.refresh()
    survey = Survey(study.listing, study.preparation)
    with document.at():
        catalogue = (folder and survey.recall(folder)) or survey.take(survey.here)
        catalogue = catalogue._replace(failures=[*catalogue.failures, *study.foreseen(catalogue)])
        return study.estimate(catalogue, folder), catalogue, study.listing.passed_over
