"""How a sweep scales: with workers, in the controller's memory, and in what the controller can take in."""

import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks import bench
from benchmarks.instant import Instant
from benchmarks.whole_sweep import NOISE, REGIONS
from segsweep.sweep import Results, run
from segsweep.sweep.studies import robustness

METHODS = ["otsu", "kmeans", "pso", "ga", "abc"]
_ROUNDS = 5  # other load on the machine shifts a single one by a tenth


def workers(scratch: Path) -> None:
    spec = {
        "images": bench.saved(bench.knees(60), scratch / "scans"),
        "regions": REGIONS,
        "noise": NOISE,
        "methods": METHODS,
    }
    rates = [
        [bench.sweep(spec, scratch / f"workers-{cpus}-{turn}", "--cpus", str(cpus))[0].status.rate for cpus in (1, 2)]
        for turn in range(_ROUNDS)
    ]
    gains = [two / one for one, two in rates]
    bench.show(
        f"Two workers against one: five methods on 400x400, medians of {_ROUNDS} rounds in turns",
        ["One worker's cells/s", "Two workers'", "Speed-up", "Lowest", "Highest"],
        [[*np.median(rates, axis=0), np.median(gains), min(gains), max(gains)]],
    )


def memory(scratch: Path, scans: str, repeats: int) -> list[object]:
    spec, out = scratch / "memory.yaml", scratch / f"memory-{repeats}"
    spec.write_text(
        json.dumps({"images": scans, "regions": REGIONS, "noise": NOISE, "methods": METHODS, "repeats": repeats})
    )
    process, peak = (
        psutil.Popen([bench.SEGSWEEP, "run", spec, "--out", out, "--address", "local"], stdout=subprocess.DEVNULL),
        0,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    return [Results(out).status.done, peak // 10**6]


def intake(scratch: Path, scans: str) -> None:
    robustness.Robustness.unit = Instant
    spec = {"images": scans, "regions": REGIONS, "noise": NOISE, "methods": METHODS, "repeats": 80}
    status = run(spec, scratch / "intake", address="local").status
    bench.show("Intake: units that return at once, written to disk", ["Cells", "Cells/s"], [[status.done, status.rate]])
    results, seconds = bench.sweep(spec, scratch / "intake")
    assert not results.status.computed
    bench.show("`segsweep run` on that finished sweep", ["Seconds"], [[seconds]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        small = bench.saved(bench.knees(104, 64), Path(folder, "small"))
        intake(Path(folder), small)
        rows = (memory(Path(folder), small, repeats) for repeats in (4, 16))
        bench.show("The controller's peak memory in real sweeps, the closing summary included", ["Cells", "MB"], rows)
        workers(Path(folder))
