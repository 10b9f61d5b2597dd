"""The commands that describe and run sweeps."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from segsweep.core.images.survey import Failure
    from segsweep.sweep.results import Results

Cpus = Annotated[int | None, Option(min=1, help="How many CPUs to use. Default: all.")]
_SHOWN_FAILURES, _SHOWN_ROWS = 8, 60
_MAIN_TABLES = {"timing": "timing", "tuning": "scores"}
_HIDDEN_COLUMNS = (
    "snr",
    "jaccard",
    "explained_variance",
    "processor",
    "q1",
    "q3",
    "accuracy_",
    "sensitivity_",
    "specificity_",
)


def demo(out: Annotated[Path, Option(help="The folder to write.")] = Path("segsweep-demo"), cpus: Cpus = None) -> None:
    """Sweep sample scans and knee phantoms, and write a report. It needs no input and no download."""
    from segsweep.sweep.analysis.report import write_report
    from segsweep.sweep.demo import write_demo

    results = _conduct(write_demo(out), out, cpus, "local")
    print(f"Full report: {write_report(results.snapshot, out / 'report', figure_format=None)}")
    print(f"Explore it:  segsweep dashboard {shlex.quote(str(out))}")


def init(
    preset: Annotated[str | None, Argument(help="Leave it out to list the presets.")] = None,
    images: Annotated[str | None, Option(help="Put this under `images` in place of scans/.")] = None,
) -> None:
    """Print a commented spec: a starter, or an experiment of one of the papers."""
    from segsweep.sweep.spec.presets import preset_text, presets

    if preset:
        print(preset_text(preset, images), end="")
        return
    print("Choose a preset, as in `segsweep init starter > spec.yaml`:\n")
    for name, title in presets().items():
        print(f"  {name:14}{title}")


def run(
    spec: Annotated[Path, Argument(help="A YAML file; `segsweep init` prints one.")],
    out: Annotated[
        str | None, Option(help="The result folder or s3:// URI. Running again resumes or extends it.")
    ] = None,
    cpus: Cpus = None,
    address: Annotated[str | None, Option(help="A Ray head as HOST:PORT or ray://HOST:PORT, or `local`.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the cells and estimate time and disk.")] = False,
) -> None:
    """Compute the cells of a spec that the result folder lacks."""
    from segsweep.core.errors import InputError
    from segsweep.sweep import controller

    if dry_run:
        estimate, catalogue, passed_over = controller.dry_run(spec, out)
        _print_failures(catalogue.failures, passed_over)
        print(estimate.describe(cpus or os.cpu_count() or 1))
        raise typer.Exit(int(any(failure.kind == "failed" for failure in catalogue.failures)))
    if out is None:
        raise InputError("say where the results go, as in `--out results/`.")
    if _conduct(spec, out, cpus, address).status.failed:
        raise typer.Exit(1)


def _conduct(spec: Path, out: Path | str, cpus: int | None, address: str | None) -> "Results":
    from segsweep.sweep import controller
    from segsweep.sweep.cli.terminal import Terminal

    try:
        with Terminal() as terminal:
            results = controller.run(spec, out, cpus=cpus, address=address, observer=terminal)
    except OSError as error:
        raise OSError(f"{error}. Stored cells are kept: mend that, and run the same command to resume.") from None
    except KeyboardInterrupt:
        print(
            f"Stopped. Finished cells are kept. To resume: "
            f"{shlex.join(['segsweep', 'run', str(spec), '--out', str(out)])}"
        )
        raise typer.Exit(1) from None
    _print_outcome(results)
    return results


def _print_outcome(results: "Results") -> None:
    from segsweep.core.images.survey import Failure
    from segsweep.sweep.store.folder import SUMMARY
    from segsweep.sweep.store.status import duration

    status, info = results.status, results.info
    frame = results.table(_MAIN_TABLES.get(info["study"], "summary"))
    if len(frame):
        shown = frame[[column for column in frame if not column.startswith(_HIDDEN_COLUMNS)]]
        print(f"\n{shown.to_string(index=False, float_format='{:.4g}'.format, max_rows=_SHOWN_ROWS)}")
        print(f"\n{frame.attrs['caption']}\n")
    failures = results.table("failures").drop_duplicates(["kind", "image", "reason"])
    rows = failures[["kind", "image", "reason"]].itertuples(index=False)
    _print_failures([Failure(*row) for row in rows], info["files_passed_over"])
    pace = f" in {duration(status.seconds)} ({status.pace})" if status.computed else ""
    print(f"{status.count} are stored; this run computed {status.computed:,}{pace}.")
    if earlier := int(results.query("SELECT count(*) FROM stored").iloc[0, 0]) - sum(results.snapshot.stored.values()):
        print(f"{earlier:,} cells of earlier specs stay on disk, and return to the tables with their spec.")
    if info["study"] == "tuning":
        print(f"Best settings: {results.folder.location}/best.yaml")
    print(f"Summary and curves: {results.folder.location}/{SUMMARY}")


def _print_failures(failures: "list[Failure]", passed_over: int) -> None:
    for failure in sorted(failures, key=lambda failure: failure.kind != "failed")[:_SHOWN_FAILURES]:
        print(f"{failure.kind.capitalize()}: {failure.image}: {failure.reason}")
    if len(failures) > _SHOWN_FAILURES:
        print(f"... and {len(failures) - _SHOWN_FAILURES:,} more, which a run lists in the table `failures`.")
    if passed_over:
        print(f"Passed over {passed_over:,} file(s) that are no scans.")
