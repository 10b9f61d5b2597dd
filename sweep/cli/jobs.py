"""The commands that run sweeps as Ray jobs."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from segsweep.core.errors import InputError
from segsweep.sweep.cli.sweeping import Cpus

if TYPE_CHECKING:
    from segsweep.sweep.service.tracking import Tracked

Address = Annotated[str | None, Option(help="The head, as http://HOST:8265. Default: this machine's.")]
Target = Annotated[str, Argument(metavar="JOB", help="A job's id, or the folder that it was submitted with.")]
app = typer.Typer(help="Follow, stop and fetch submitted sweeps.", no_args_is_help=True, rich_markup_mode=None)


def submit(
    spec: Path,
    out: Annotated[str, Option(help="The result folder or s3:// URI. Submitting again resumes or extends it.")],
    address: Address = None,
    cpus: Cpus = None,
    upload: Annotated[
        bool, Option("--upload", help="Assume that the cluster sees none of this machine's files.")
    ] = False,
) -> None:
    """Run a spec as a Ray job, which goes on when this machine is off."""
    from segsweep.sweep.service.submit import submit
    from segsweep.sweep.spec.document import Document
    from segsweep.sweep.store.folder import open_folder

    ticket = submit(Document.read(spec), out, address, upload=upload, cpus=cpus)
    print(f"Submitted {ticket.job} to {ticket.address}. The cluster writes to {ticket.out}.")
    print(f"Its progress: segsweep job status {ticket.job} --address {ticket.address}")
    if ticket.out != open_folder(out).location:
        print(f"Its results:  segsweep job pull {shlex.quote(out)} --follow")


def _tracked(target: str, address: str | None) -> "Tracked":
    from segsweep.sweep.service.tracking import Tracked

    return Tracked(target, address)


def _known(tracked: "Tracked") -> str:
    if tracked.job() is None:
        raise InputError(f"the head has restarted and forgotten {tracked.ticket.job}. Submit again to resume it.")
    return tracked.ticket.job


@app.command("list")
def list_jobs(address: Address = None) -> None:
    """List the cluster's sweeps."""
    from segsweep.cluster.jobs import Head

    jobs = Head(address).jobs()
    for job in jobs:
        print(f"{job.id:30} {job.state:10} {datetime.fromtimestamp(job.started):%Y-%m-%d %H:%M}  {job.out}")
    if not jobs:
        print("No sweep has been submitted here.")


@app.command()
def status(target: Target, address: Address = None) -> None:
    """Say how far a sweep has come."""
    tracked = _tracked(target, address)
    job, progress = tracked.job(), tracked.status()
    state = job.state if job else "interrupted" if progress.active else progress.state
    state = "interrupted" if state == "failed" and progress.active and progress.total else state
    print(f"{tracked.ticket.job}: {state}. {progress.progress}; {progress.failed:,} failed. {progress.message}".strip())
    if state in ("failed", "interrupted"):
        print("`segsweep job logs` may say why. Submit again to resume.")


@app.command()
def logs(target: Target, address: Address = None) -> None:
    """Print what a sweep's controller has said."""
    tracked = _tracked(target, address)
    print(tracked.head.logs(_known(tracked)), end="")


@app.command()
def cancel(target: Target, address: Address = None) -> None:
    """Stop a sweep. Its finished cells are kept."""
    tracked = _tracked(target, address)
    tracked.head.cancel(_known(tracked))
    print(f"{tracked.ticket.job} has stopped. Submit again to resume.")


@app.command()
def pull(
    target: Target,
    out: Annotated[Path | None, Option(help="Where to. Default: the folder that it was submitted with.")] = None,
    address: Address = None,
    follow: Annotated[bool, Option("--follow", help="Go on pulling until the job has ended.")] = False,
) -> None:
    """Bring back the results that are new."""
    from segsweep.sweep.analysis.report import write_summary
    from segsweep.sweep.cli.terminal import Terminal
    from segsweep.sweep.results import Results
    from segsweep.sweep.store.folder import INFO, SUMMARY

    tracked = _tracked(target, address)
    out = out or tracked.folder or Path(tracked.ticket.job)
    with Terminal() as terminal:
        for progress in tracked.follow(out):
            terminal.update(progress)
            if not follow:
                break
    job = tracked.job()
    if not (out / INFO).exists():
        print(
            "There are no results yet." if job and job.active else "The job wrote no results. See `segsweep job logs`."
        )
        raise typer.Exit(0 if job and job.active else 1)
    results = Results(out)
    print(f"{out}: {results.status.state}, {results.status.count}.")
    if results.status.state == "finished":
        write_summary(results.folder)
        print(f"Summary and curves: {out / SUMMARY}")
    if follow and not (job and job.state == "finished"):
        raise typer.Exit(1)
