import os
import signal
import subprocess
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from pages import RESULT_PAGES, opened
from support import ROOT, SEGSWEEP, assert_same_cells, has_cells, segsweep, wait_for, write_spec

from segsweep.cluster.connection import private_environment
from segsweep.sweep import Results
from segsweep.sweep.analysis.export import export


@pytest.fixture(scope="module")
def spec(scans, tmp_path_factory):
    """Some seconds of work, so that a run can be stopped half way."""
    noise = {"rician": {"variance": {"from": 0.001, "to": 0.1, "steps": 40}}}
    methods = ["otsu", "kmeans", {"name": "pso", "iterations": 5000}, {"name": "ga", "iterations": 3000}, "abc"]
    return write_spec(
        tmp_path_factory.mktemp("spec") / "spec.yaml", images=scans, regions=[4, 7, 10], noise=noise, methods=methods
    )


@pytest.fixture(scope="module")
def unbroken(spec):
    said = segsweep("run", spec, "--out", spec.parent / "out", "--cpus", 2)
    assert "Started a private Ray" in said and "4,920 of 4,920 cells" in said
    return spec.parent / "out"


def started(spec, out):
    command = [SEGSWEEP, "run", spec, "--out", out, "--cpus", "1"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True)
    wait_for(lambda: has_cells(out))
    return process


def test_one_cpu_gives_the_cells_of_two(spec, unbroken, tmp_path):
    assert "1 CPUs" in segsweep("run", spec, "--out", tmp_path, "--cpus", 1)
    assert_same_cells(tmp_path, unbroken)


def test_a_killed_run_resumes_to_the_same_cells(spec, unbroken, tmp_path):
    process = started(spec, tmp_path)
    family = [process, *process.children(recursive=True)]
    listeners = []
    for member in family:
        with suppress(psutil.NoSuchProcess):
            listeners += [each.laddr.ip for each in member.net_connections() if each.status == "LISTEN"]
    process.kill()
    process.wait()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    assert listeners and set(listeners) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert Results(tmp_path).status.state == "interrupted" and 0 < (kept := len(Results(tmp_path).table())) < 4920
    assert f"this run computed {4920 - kept:,}" in segsweep("run", spec, "--out", tmp_path)
    assert_same_cells(tmp_path, unbroken)


def test_ctrl_c_stops_cleanly_and_says_how_to_resume(spec, unbroken, tmp_path):
    process = started(spec, tmp_path)
    children = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and f"To resume: segsweep run {spec}" in said and "Traceback" not in said
    assert Results(tmp_path).status.state == "cancelled"
    wait_for(lambda: all(not child.is_running() or child.status() == "zombie" for child in children), 30)
    segsweep("run", spec, "--out", tmp_path)
    assert_same_cells(tmp_path, unbroken)


def test_a_finished_sweep_and_a_dry_run_start_no_ray(spec, unbroken, tmp_path):
    assert "Ray" not in segsweep("run", spec, "--out", unbroken)
    assert "4,920 cells on 8 images" in segsweep("run", spec, "--dry-run", "--out", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_bad_input_exits_with_2_and_starts_nothing(scans, tmp_path):
    (tmp_path / "spec.yaml").write_text(f"images: {scans}\nmethods: [otsu, psso]\n")
    said = segsweep("run", "spec.yaml", "--out", "out", status=2, cwd=tmp_path)
    assert (
        said.startswith("Error: spec.yaml, line 2: unknown method 'psso'. Did you mean 'pso'?")
        and said.count("\n") == 1
    )
    assert not (tmp_path / "out").exists()
    assert "holds no results" in segsweep("export", tmp_path, "--out", "cells.csv", status=2)


def test_an_unreadable_image_is_named_and_exits_with_1(scans, tmp_path):
    (tmp_path / "cut.dcm").write_bytes(b"no image")
    spec = write_spec(tmp_path / "spec.yaml", images=[scans, "cut.dcm"], methods=["otsu"])
    said = segsweep("run", spec, "--out", tmp_path / "out", status=1)
    assert "cut.dcm cannot be read" in said and "8 of 8 cells" in said


@pytest.mark.parametrize(
    ("suffix", "reader"), [("csv", pd.read_csv), ("parquet", pd.read_parquet), ("XLSX", pd.read_excel)]
)
def test_export_writes_every_cell(unbroken, tmp_path, suffix, reader):
    segsweep("export", unbroken, "--table", "cells", "--out", out := tmp_path / f"cells.{suffix}")
    columns = ["cell_id", "image", "method", "ssim", "snr", "seed"]
    pd.testing.assert_frame_equal(reader(out)[columns], Results(unbroken).table()[columns])


def test_a_private_ray_gets_the_settings_that_keep_it_at_home(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
    home = os.environ["HOME"]
    with private_environment():
        assert os.environ["HOME"] != home and "ray_bootstrap_config.yaml" in os.listdir(os.environ["HOME"])  # noqa: PTH208
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert os.environ["HOME"] == home


def test_the_demo_ends_with_a_report_and_opens_in_the_dashboard_and_in_export(tmp_path, monkeypatch):
    said = segsweep("demo", "--out", tmp_path)
    assert "7,872 of 7,872 cells" in said and "reference_dice" in said and (tmp_path / "report/index.html").exists()
    assert Results(tmp_path).table("images").image.str.contains("phantom").sum() == 12
    assert all(opened(tmp_path, name, monkeypatch).get("plotly_chart") for name in RESULT_PAGES[1:])
    export(Results(tmp_path).snapshot, "cells", tmp_path / "cells.csv")
    assert len(pd.read_csv(tmp_path / "cells.csv")) == len(Results(tmp_path).table()) > 0


def test_a_plugin_is_found_through_its_entry_point(tmp_path):
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    (tmp_path / "lab-1.dist-info/entry_points.txt").write_text("[segsweep.plugins]\nlab = hill_climb\n")
    (tmp_path / "hill_climb.py").write_bytes((ROOT / "docs/examples/hill_climb.py").read_bytes())
    said = segsweep("methods", env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert "hill_climb        (plug-in) Independent" in said and "step=0.03" in said and "salt_pepper" in said
