"""Inputs, clocks and tables for the benchmarks."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from segsweep.core import add_noise, load_images
from segsweep.core.arrays import Pixels
from segsweep.core.phantoms import knee_phantom
from segsweep.sweep import Results

SEGSWEEP = str(Path(sys.executable).with_name("segsweep"))


def _slices(folder: str, count: int, size: int) -> list[Pixels]:
    """Slices spread over a folder of SEGSWEEP_DATA, else phantoms."""
    if not (data := os.environ.get("SEGSWEEP_DATA")):
        return [knee_phantom(seed, size).pixels for seed in range(count)]
    slices = [image.pixels for image in load_images(Path(data, folder), resize=(size, size))]
    return [slices[(2 * at + 1) * len(slices) // (2 * count)] for at in range(count)]


def knees(count: int, size: int = 400) -> list[Pixels]:
    return _slices("knee", count, size)


def chests(count: int, size: int) -> list[Pixels]:
    """CT slices, on which no kernel was tuned. Past the first 19, a faint noise tells copies apart."""
    slices = _slices("lung/lung_pet_ct_dx", min(count, 19), size)
    copies = (add_noise(slices[at % 19], "gaussian", variance=1e-5, seed=at) for at in range(19, count))
    return [*slices, *copies]


def saved(images: Iterable[Pixels], folder: Path) -> str:
    folder.mkdir()
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{number}.png", compress_level=1)
    return str(folder)


def sweep(spec: dict[str, Any], out: Path, *options: str) -> tuple[Results, float]:
    """`segsweep run`, and its wall time with start-up."""
    (file := out.with_suffix(".yaml")).write_text(json.dumps(spec))
    started = time.perf_counter()
    command = [SEGSWEEP, "run", str(file), "--out", str(out), "--address", "local", *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Results(out), time.perf_counter() - started


def pin(place: int = 0) -> None:
    """With a second core in reach, pygmo spins a thread there and looks twice as slow."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[place]})


def race(*rivals: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each rival's best time in seconds. They take turns, so that a busy moment hits all alike."""
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for at, rival in enumerate(rivals):
            started = time.perf_counter()
            rival()
            best[at] = min(best[at], time.perf_counter() - started)
    return best


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        return (f"{value:,.0f}" if value >= 1000 else f"{value:.3g}") if isinstance(value, float) else str(value)

    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
