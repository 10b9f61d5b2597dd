"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import signal
import sys

import typer

from segsweep.core.errors import InputError
from segsweep.sweep.cli import jobs, reading, single, sweeping

app = typer.Typer(
    help="Parameter sweeps for medical image segmentation by evolutionary methods. Start with `segsweep demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(sweeping.demo)
app.command()(sweeping.init)
app.command()(single.methods)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(single.segment)
app.command()(sweeping.run)
app.command()(jobs.submit)
app.add_typer(jobs.app, name="job")
app.command()(reading.export)
app.command()(reading.report)
app.command()(reading.dashboard)
app.command()(reading.predict)
app.command()(single.phantoms)
app.command("compile")(single.compile_kernels)


def main() -> None:
    """Exit with 0 when done, 2 for bad input and 1 for anything else."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start deaf to it
    try:
        app(prog_name="segsweep")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
