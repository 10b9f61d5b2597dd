"""How long a user waits, through Python, the command line and the dashboard, on small inputs and large."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from streamlit.testing.v1 import AppTest

from benchmarks import bench
from segsweep import dashboard
from segsweep.core import load_images, segment
from segsweep.dashboard.__main__ import ROOT_VARIABLE


def seconds(action: Callable[[], object], rounds: int = 3) -> float:
    return bench.race(action, rounds=rounds)[0]


def command(*arguments: object, **options: Any) -> Callable[[], object]:
    return partial(subprocess.run, [bench.SEGSWEEP, *map(str, arguments)], check=True, capture_output=True, **options)


def playground(scan: Path) -> float:
    """The server's time for another region count."""
    os.environ[ROOT_VARIABLE] = str(scan.parent)
    app = AppTest.from_file(str(Path(dashboard.__file__).with_name("app.py")), default_timeout=120).run()
    app.switch_page("views/playground.py").run()
    app.button_group[0].set_value("Upload").run()
    app.file_uploader[0].upload(scan.name, scan.read_bytes()).run()
    counts = iter((5, 6, 7))
    taken = seconds(lambda: app.main.number_input[0].set_value(next(counts)).run())
    assert not app.exception and not app.error
    return taken


def one_scan(scratch: Path) -> Iterator[list[object]]:
    scans = {
        f"{size}x{size} PNG": Path(bench.saved(bench.chests(1, size), scratch / str(size)), "0.png")
        for size in (64, 400, 2048)
    }
    scans["512x512x150 NIfTI"] = volume = scratch / "volume.nii"
    nibabel.save(nibabel.Nifti1Image(np.stack(bench.chests(150, 512), axis=-1).astype(np.int16) * 8, np.eye(4)), volume)
    for name, scan in scans.items():

        def in_python(scan: Path = scan) -> object:
            return segment(np.stack([image.pixels for image in load_images(scan)]), "pso")

        out = scratch / f"labels{scan.suffix}"
        yield [
            name,
            seconds(in_python),
            seconds(command("segment", scan, "--method", "pso", "--out", out)),
            playground(scan),
        ]


def commands(scratch: Path) -> Iterator[list[object]]:
    yield ["`--help`", seconds(command("--help"))]
    cold = {**os.environ, "SEGSWEEP_CACHE": str(scratch / "cache")}
    yield ["`demo`, compiling its kernels", seconds(command("demo", "--out", scratch / "cold", env=cold), 1)]
    folders = (scratch / f"demo{turn}" for turn in range(3))
    yield ["`demo`", seconds(lambda: command("demo", "--out", next(folders))())]
    yield [
        "`report` on the demo, with figure files",
        seconds(command("report", scratch / "demo0", "--out", scratch / "report"), 1),
    ]
    yield ["`export` of its cells", seconds(command("export", scratch / "demo0", "--out", scratch / "cells.csv"))]
    for count in (1000, 10_000):
        spec = {
            "images": bench.saved(bench.chests(count, 64), scratch / f"{count} files"),
            "noise": "rician",
            "methods": ["otsu", "pso"],
        }
        yield [f"`run` on {count:,} PNG files of 64x64, 4 cells each", bench.sweep(spec, scratch / f"{count} swept")[1]]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command("compile")()
        header = ["Scan", "Python", "`segsweep segment`", "The Playground, a change of regions"]
        bench.show("Seconds to read and segment one scan by PSO", header, one_scan(Path(folder)))
        bench.show("Seconds for other commands, start-up included", ["Command", "Seconds"], commands(Path(folder)))
