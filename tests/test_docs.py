"""The manual's commands, specs and programs, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from brains import brain_phantom, save_case
from clusters import signal_all, titled
from support import ROOT, is_listening, save_phantoms, segsweep, wait_for

from segsweep.sweep import Results
from segsweep.sweep.controller import dry_run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_RUN = ("make ", "source ", "segsweep dashboard", "export SEGSWEEP_DATA")  # the suite itself, and a server


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """What the manual takes for granted."""
    desk = tmp_path_factory.mktemp("desk")
    save_phantoms(desk / "scans", 3, masks=True)
    for number in range(6):
        save_case(desk / f"brats/p{number}", brain_phantom(number))
    segsweep("phantoms", desk / "drawn", "--count", 12, "--size", 48)
    for name, source in (("nodules", "drawn/images"), ("new_images", "scans"), ("new_cases", "brats")):
        shutil.copytree(desk / source, desk / name)
    shutil.copy(ROOT / "docs/examples/hill_climb.py", desk)
    (desk / "spec.yaml").write_text(segsweep("init", "starter"))
    for name, page in (("tumour", "tumours"), ("lung", "classification")):
        (desk / f"{name}.yaml").write_text(blocks("yaml", [ROOT / f"docs/{page}.md"])[0])
    return desk


@pytest.fixture(scope="module")
def shell(desk):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(line, **changes):
        done = subprocess.run(
            line, shell=True, cwd=desk, env=environment | changes, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, (line, done.stdout, done.stderr)

    return run


def test_every_command_and_program_runs(desk, shell):
    for block in blocks("sh"):
        for line in () if block.startswith("ray ") else block.splitlines():
            if not line.startswith(NOT_RUN):
                shell(line)
    for program in blocks("python"):
        (desk / "program.py").write_text(program)
        shell("pytest -q program.py" if "class Test" in program else "python program.py")


def test_every_spec_is_valid(desk):
    for spec in blocks("yaml"):
        (desk / "example.yaml").write_text(spec)
        assert dry_run(desk / "example.yaml")[0].cells


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()


def test_the_readmes_cluster_path_works_in_a_fresh_home(desk, shell, page, tmp_path):
    taken = any(is_listening(port) for port in (6379, 8265, 8501))
    if taken or titled(psutil.process_iter(), "raylet/raylet"):
        pytest.skip("it needs Ray's and Streamlit's usual ports, and its `ray stop` would end any other Ray")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # as docs/clusters.md advises
    [block] = [block for block in blocks("sh") if block.startswith("ray ")]
    try:
        for line in block.splitlines():
            if not line.startswith("segsweep dashboard"):
                shell(line, HOME=str(tmp_path))
                continue
            server = psutil.Popen(f"{Path(sys.executable).parent}/{line}", shell=True, cwd=desk)
            try:
                wait_for(lambda: is_listening(8501))
                page.goto("http://127.0.0.1:8501")
                page.get_by_text("finished").wait_for(timeout=300_000)
            finally:
                signal_all([*server.children(recursive=True), server], "kill")
    finally:
        shell("ray stop --force")
    assert len(Results(desk / "night").table()) == dry_run(desk / "spec.yaml")[0].cells
