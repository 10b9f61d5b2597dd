"""Inputs and comparisons that several test files use."""

import json
import shutil
import socket
import subprocess
import sys
import time
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from segsweep.core.phantoms import knee_phantom
from segsweep.sweep import Results
from segsweep.sweep.store.reader import read_table
from segsweep.sweep.store.writer import Writer

ROOT = Path(__file__).parents[1]
SEGSWEEP = str(Path(sys.executable).with_name("segsweep"))
AWKWARD_LABEL = """=1+1 <script>alert(1)</script> "it's" 5% a_b_ $x$ \\input{x} [a](b) :red[c]"""
AWKWARD_FILE = "knee3 <img src=x onerror=alert(2)> 'a' 5%_.png"


def shipped(name):
    return Path(distribution("pydicom").locate_file(f"pydicom/data/test_files/{name}"))


def save_phantoms(folder, count, size=64, masks=False):
    for seed in range(count):
        pixels, cartilage = knee_phantom(seed, size)
        for place, values in [(folder, pixels), (folder.with_name("masks"), cartilage)][: 1 + masks]:
            place.mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(place / f"knee{seed}.png")
    return folder


def save_poor_images(folder, count=2):
    """Of three grey levels each."""
    folder.mkdir()
    for number in range(count):
        Image.fromarray(np.tile(np.arange(3, dtype=np.uint8) + number, (30, 8))).save(folder / f"poor{number}.png")
    return folder


def write_spec(path, **spec):
    path.write_text(json.dumps(spec, default=str))
    return path


def segsweep(*arguments, status=0, **options):
    done = subprocess.run([SEGSWEEP, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def has_cells(out):
    return any(out.glob("cells/*.parquet"))


def thinned_copy(results, path):
    """As if its run had stopped with a tenth of the cells to go."""
    folder = Results(shutil.copytree(results.path, path)).folder
    cells = pa.concat_tables(read_table(folder, part.name.removesuffix(".parquet")) for part in folder.parts())
    shutil.rmtree(folder.path / "cells")
    with Writer(folder) as writer:
        writer.add(cells.filter(np.random.default_rng(0).random(len(cells)) < 0.9))
    return Results(path)


def science(results):
    """The cells without their timings."""
    results = results if isinstance(results, Results) else Results(results)
    return results.table("cells").drop(columns=["seconds", "cpu_seconds"])


def assert_same_cells(first, second):
    ours, theirs = science(first), science(second)
    assert len(ours) and ours.cell_id.is_unique
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
