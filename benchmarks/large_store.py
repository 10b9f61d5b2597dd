"""How fast each dashboard page answers on a store of 10 million cells, and in how much memory."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from streamlit.testing.v1 import AppTest

from benchmarks import bench
from segsweep import dashboard
from segsweep.dashboard.__main__ import ROOT_VARIABLE
from segsweep.sweep.analysis.measures import QUALITY
from segsweep.sweep.spec.document import Document
from segsweep.sweep.spec.presets import preset_text
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.store.reader import read_table
from segsweep.sweep.store.writer import Writer

CELLS, REAL_IMAGES = 10_000_000, 60
CHANGES: dict[str, list[tuple[str, str, Any]]] = {
    "sweeps": [],
    "robustness": [("selectbox", "metric", "dice"), ("selectbox", "regions", 7), ("selectbox", "by", "regions")],
    "significance": [("selectbox", "tested", "dice"), ("button_group", "view", "Ranks"), ("radio", "", "slice")],
    "search": [
        ("selectbox", "regions", 10),
        ("button_group", "Convergence", "Gap and hit rate"),
        ("button_group", "Convergence", "Time"),
    ],
    "images": [("selectbox", "regions", 7), ("selectbox", "", 5)],
}


def build(scratch: Path) -> Path:
    """[B]'s grid on some real images, copied with jittered scores under new image keys. 20 slices are a subject."""
    spec = Document.parse(
        preset_text("b-noise", bench.saved(bench.knees(REAL_IMAGES, 64), scratch / "scans")), scratch
    ).values
    folder, rng = bench.sweep({**spec, "resize": None}, scratch / "large")[0].folder, np.random.default_rng(0)
    cells = pa.concat_tables(read_table(folder, part.name.removesuffix(".parquet")) for part in folder.parts())
    images = [read_table(folder, "plan/images")]
    with Writer(folder) as writer:
        for copy in range(1, -(-CELLS // len(cells))):
            salt, twin = int(rng.integers(2**62)), cells
            changed = {name: pc.add(cells[name], rng.normal(0, 0.01, len(cells))) for name in QUALITY}
            for name, column in (changed | {"image_key": pc.bit_wise_xor(cells["image_key"], salt)}).items():
                twin = twin.set_column(twin.schema.get_field_index(name), name, column)
            writer.add(twin)
            plan = images[0].set_column(0, "image_key", pc.bit_wise_xor(images[0]["image_key"], salt))
            plan = plan.set_column(
                4, "image", pa.array([f"copy {copy} of {name}" for name in plan["image"].to_pylist()])
            )
            images.append(plan.set_column(1, "image_id", pc.add(plan["image_id"], copy * REAL_IMAGES)))
        plan = pa.concat_tables(images)
        writer.write_table("plan/images", plan.set_column(2, "subject_id", pc.divide(plan["image_id"], 20)))
    return folder.path


def visit(page: str) -> list[object]:
    app = AppTest.from_file(str(Path(dashboard.__file__).with_name("app.py")), default_timeout=120).run()
    seconds = []
    for change in [None, *CHANGES[page]]:
        if change:
            kind, key, value = change
            (getattr(app.main, kind)(key=key) if key else getattr(app.main, kind)[0]).set_value(value)
        else:
            app.switch_page(f"views/{page}.py")
        started = time.perf_counter()
        app.run()
        seconds.append(time.perf_counter() - started)
        assert not app.exception and not app.error, [each.value for each in (*app.exception, *app.error)]
    return [
        page,
        seconds[0],
        ", ".join(f"{each:.2f}" for each in seconds[1:]),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    ]


def visits(store: Path) -> Iterator[list[object]]:
    """In a process of its own, which visits every page in turn, so that its peak is the dashboard's."""
    command = [sys.executable, "-c", "from benchmarks.large_store import *; print(json.dumps([*map(visit, CHANGES)]))"]
    # Through a shell that forks, because a child would inherit this process's peak.
    done = subprocess.run(
        ["sh", "-c", '"$@"; exit', "sh", *command],
        env={**os.environ, ROOT_VARIABLE: str(store)},
        stdout=subprocess.PIPE,
        check=True,
    )
    yield from json.loads(done.stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store = build(Path(scratch))
        size = sum((store / part.name).stat().st_size for part in Folder(store).parts())
        header = ["Page", "Seconds to open", "Seconds for each change of filter", "Peak MB so far"]
        bench.show(f"Dashboard pages on 10 million cells ({size / 1e6:.0f} MB), server side", header, visits(store))
