"""The commands that read result folders."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

ResultFolder = Annotated[str, Argument(metavar="DIR", help="A result folder, or its s3:// URI.")]


def export(
    folder: ResultFolder,
    out: Annotated[Path, Option(help="A .csv, .parquet, .xlsx or .tex file.")],
    table: Annotated[str, Option(help="cells, summary, means, curves, significance, failures, ...")] = "cells",
    metric: Annotated[list[str] | None, Option(help="Only this metric. May be repeated.")] = None,
    baseline: Annotated[list[str] | None, Option(help="Test against this method. May be repeated.")] = None,
    unit: Annotated[Literal["subject", "slice"] | None, Option(help="The unit of the tests.")] = None,
) -> None:
    """Write one table to a file."""
    from segsweep.sweep.analysis import export, tables
    from segsweep.sweep.results import Results

    given = {"metrics": metric and tuple(metric), "baselines": baseline and tuple(baseline), "unit": unit}
    options, snapshot = {name: value for name, value in given.items() if value}, Results(folder).snapshot
    export.export(snapshot, table, out, **options)
    if table not in tables.STREAMED:
        print(tables.table(snapshot, table, **options).caption)
    print(f"Wrote {out}")


def report(
    folder: ResultFolder,
    out: Annotated[Path, Option(help="The folder for index.html, figures/ and tables/.")],
    figures: Literal["svg", "pdf"] = "svg",
    images: Annotated[bool, Option(help="Whether to show a scan with its label maps.")] = True,
) -> None:
    """Write one HTML page, each table as CSV and LaTeX, each figure, and a methods paragraph."""
    from segsweep.sweep.analysis.report import write_report
    from segsweep.sweep.results import Results

    print(f"Wrote {write_report(Results(folder).snapshot, out, figures, images)}")


def dashboard(
    folder: Annotated[str, Argument(metavar="DIR", help="A result folder, its s3:// URI, or a folder of them.")] = ".",
    host: Annotated[str, Option(help="The address to listen on. The pages have no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8501,
) -> None:
    """Serve live curves, tests and a playground."""
    # A program of its own, because sweep does not import dashboard.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "segsweep.dashboard", folder, host, str(port)])


def predict(
    folder: ResultFolder,
    source: Annotated[str, Argument(metavar="INPUT", help="Cases or images, named as in a spec.")],
    out: Annotated[Path, Option(help="A folder for masks, or a .csv file for classes.")],
    model: Annotated[str | None, Option(help="Default: the best in validation.")] = None,
    masks: Annotated[str | None, Option(help="The images' regions, if the classifier was trained with masks.")] = None,
) -> None:
    """Apply the model that a study trained."""
    from segsweep.sweep.predict import predict
    from segsweep.sweep.results import Results

    failed = False
    for outcome in predict(Results(folder), source, out, model, masks, print):
        print(f"Wrote {outcome}" if isinstance(outcome, Path) else f"Failed: {outcome}")
        failed |= not isinstance(outcome, Path)
    sys.exit(failed)
