"""Jobs on a head that `ray start` started, and S3 on a real server."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
import s3fs
from clusters import s3_server, signal_all, started_head, titled
from PIL import Image
from support import ROOT, SEGSWEEP, assert_same_cells, free_port, segsweep, shipped, wait_for, write_spec

from segsweep.cluster.connection import _join
from segsweep.core import InputError
from segsweep.sweep import Results
from segsweep.sweep.analysis import gallery
from segsweep.sweep.service.submit import _check_versions
from segsweep.sweep.store.folder import INFO, open_folder
from segsweep.sweep.store.mirror import place_of
from segsweep.sweep.store.writer import Writer

CLIENT_PORT = free_port()


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with s3_server() as variables, mock.patch.dict(os.environ, variables):
        s3fs.S3FileSystem.clear_instance_cache()
        (files := s3fs.S3FileSystem(use_listings_cache=False)).mkdir("lab")
        yield files


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def head(home, bucket):
    with started_head(home, "--ray-client-server-port", CLIENT_PORT) as (environment, address):
        yield environment | {"RAY_API_SERVER_ADDRESS": address}


@pytest.fixture
def cli(head, tmp_path):
    return partial(segsweep, env=head, cwd=tmp_path)


@pytest.fixture(scope="module")
def values(scans, tmp_path_factory):
    folder = shutil.copytree(scans, tmp_path_factory.mktemp("lab") / "scans")
    shutil.copy(shipped("CT_small.dcm"), folder)
    (folder.parent / ".gitignore").write_text("*\n")
    methods = ["otsu", {"name": "pso", "iterations": 12_000}, {"name": "hill_climb", "iterations": 3}]
    noise = {"rician": {"variance": {"from": 0.001, "to": 0.1, "steps": 40}}}
    plugin = ROOT / "docs/examples/hill_climb.py"
    return {
        "images": folder,
        "masks": scans.with_name("masks"),
        "plugins": plugin,
        "regions": [4, 9],
        "noise": noise,
        "methods": methods,
    }


@pytest.fixture(scope="module")
def spec(values):
    return write_spec(values["images"].with_name("spec.yaml"), **values)


@pytest.fixture(scope="module")
def clean(spec):
    segsweep("run", spec, "--out", spec.with_name("clean"), "--address", "local")
    return spec.with_name("clean")


def finish(cli, target):
    wait_for(lambda: not titled(psutil.process_iter(), "ray::JobSupervisor"), 400)
    said = wait_for(
        lambda: re.search(r": (finished|failed|interrupted|cancelled).*", cli("job", "status", target)), 400
    )
    assert said[1] == "finished", cli("job", "logs", target)


def computed(cli, target):
    return int(re.search(r"this run computed ([\d,]+)", cli("job", "logs", target))[1].replace(",", ""))


def test_run_joins_a_head_on_this_machine(cli, spec, clean, tmp_path):
    assert "Joined the Ray cluster" in cli("run", spec, "--out", "out")
    assert_same_cells(tmp_path / "out", clean)


def test_run_works_as_a_ray_client(cli, spec, clean, tmp_path):
    cli("run", spec, "--out", "out", "--address", f"ray://127.0.0.1:{CLIENT_PORT}")
    assert_same_cells(tmp_path / "out", clean)


def test_a_client_tries_again_when_the_heads_server_for_it_dies():
    died = ConnectionAbortedError("Initialization failure from server: Starting Ray client server failed.")
    with mock.patch("ray.init", side_effect=[died, died, None]) as init:
        _join("ray://127.0.0.1:1", None)
    assert init.call_count == 3
    with mock.patch("ray.init", side_effect=died), pytest.raises(InputError, match="cannot join"):
        _join("ray://127.0.0.1:1", None)


def test_with_shared_storage_the_job_writes_in_place(cli, spec, clean, tmp_path):
    said = cli("submit", spec, "--out", "out")
    assert f"writes to {tmp_path / 'out'}" in said and "Uploading" not in said
    assert "another run is writing" in cli("submit", spec, "--out", "out", status=2)
    finish(cli, "out")
    assert re.search(rf"out-\w+ +finished .* {tmp_path}", cli("job", "list"))
    assert_same_cells(tmp_path / "out", clean)


def test_with_no_shared_storage_pixels_go_up_and_results_come_back(cli, spec, clean, home, tmp_path):
    assert "pixels of 9 image(s)" in cli("submit", spec, "--out", "out", "--upload")
    wait_for(lambda: re.search(r"running\. [1-9]", cli("job", "status", "out")))
    cli("job", "cancel", "out")
    assert "cancelled" in cli("job", "pull", "out")
    first = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/cells/*")}
    kept = len(Results(tmp_path / "out").table())
    assert "the head has 9 already" in cli("submit", spec, "--out", "out", "--upload")
    job = json.loads((tmp_path / "out/.job.json").read_text())["job"]
    assert "finished" in cli("job", "pull", "out", "--follow")
    assert first and all(path.stat().st_mtime_ns == stamp for path, stamp in first.items())  # not fetched twice
    assert computed(cli, job) == len(Results(clean).table()) - kept
    cli("job", "pull", job, "--out", "elsewhere")
    for copy in ("out", "elsewhere"):
        assert_same_cells(tmp_path / copy, clean)
    assert gallery.rebuild(Results(tmp_path / "out").snapshot, 0, 1, 4).labels  # from the scans here
    uploads = list(home.glob(".local/share/segsweep/uploads/*"))
    assert len(uploads) == 9 and all(set(np.load(file)) <= {"pixels", "mask", "spacing"} for file in uploads)
    assert "results of another run" in cli("job", "pull", job, "--out", clean, status=2)


def test_a_killed_job_shows_as_interrupted_and_local_cells_go_up_with_the_next(cli, values, spec, clean, tmp_path):
    cli("run", write_spec(tmp_path / "part.yaml", **{**values, "methods": ["otsu"]}), "--out", "out")
    cli("submit", spec, "--out", "out", "--upload")
    wait_for(lambda: re.search(r"running\. .* cells/s", cli("job", "status", "out")))
    signal_all(titled(psutil.process_iter(), "-m segsweep.sweep.service.entry"), "kill")
    wait_for(lambda: "interrupted" in cli("job", "status", "out"))
    assert "interrupted" in cli("job", "pull", "out")
    assert (Results(tmp_path / "out").table().method == "otsu").sum() == 9 * 41 * 2
    cli("submit", spec, "--out", "out", "--upload")
    cli("job", "pull", "out", "--follow")
    assert_same_cells(tmp_path / "out", clean)


def test_the_dashboard_submits_to_a_cluster(head, scans, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", Path(head["HOME"], ".ray/auth_token").read_text().strip())
    script = f"""
from pages import opened
import pytest
app = opened({str(tmp_path)!r}, "new_sweep", pytest.MonkeyPatch())
fields = {{field.label: field for field in app.text_input}}
fields["Images"].set_value({str(scans)!r})
fields["Cluster"].set_value({head["RAY_API_SERVER_ADDRESS"]!r}).run()
next(button for button in app.button if button.label == "Start").click().run()
assert not app.exception and not app.error, [each.value for each in (*app.exception, *app.error)]
"""
    # In a process of its own, because Ray reads its token once.
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", check=True)
    wait_for(lambda: Results(tmp_path / "sweep").status.state == "finished")
    assert len(Results(tmp_path / "sweep").table()) == 1680 and (tmp_path / "sweep/.job.json").exists()


def test_an_upload_may_be_past_the_package_limit(cli, tmp_path):
    for seed in range(7):  # 112 MB that no compression shrinks
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(4000, 4000), dtype=np.uint8)).save(
            tmp_path / f"{seed}.tif"
        )
    cli("submit", write_spec(tmp_path / "spec.yaml", images="*.tif", methods="otsu"), "--out", "out", "--upload")
    assert "7 of 7 cells" in cli("job", "pull", "out", "--follow")


def test_an_unreachable_head_a_wrong_token_and_old_versions_each_say_their_fix(cli, head, spec, tmp_path):
    assert "ray start --head" in cli(
        "submit", spec, "--out", "out", "--address", f"http://127.0.0.1:{free_port()}", status=2
    )
    assert "http://HOST:8265" in cli("job", "list", "--address", "127.0.0.1:6379", status=2)
    for change in ({"HOME": str(tmp_path)}, {"RAY_AUTH_TOKEN": "wrong"}):
        assert "auth_token" in segsweep("submit", spec, "--out", tmp_path / "out", env=head | change, status=2)
    assert "auth_token" in segsweep(
        "run", spec, "--out", tmp_path / "out", env=head | {"HOME": str(tmp_path)}, status=2
    )
    with pytest.raises(InputError, match=r"duckdb>=2.0 \(it has 1.1\).*Install segsweep on every node"):
        _check_versions({"python": "3.11.9", "executable": "python", "packages": {"DuckDB": "1.1"}}, False)
    lost = write_spec(tmp_path / "lost.yaml", images="nowhere", methods="otsu")
    assert "nothing matches 'nowhere'" in cli("submit", lost, "--out", "lost", status=2)


def test_images_and_results_on_s3_through_a_killed_run_and_a_job(cli, head, bucket, values, clean, tmp_path):
    for name in ("images", "masks"):
        bucket.put(f"{values[name]}/", f"lab/{values[name].name}", recursive=True)
    spec = write_spec(
        tmp_path / "spec.yaml", **{**values, "images": "s3://lab/scans/", "masks": "s3://lab/masks/*.png"}
    )
    # Each has a cache of its own, as on three machines.
    elsewhere = [head | {"SEGSWEEP_CACHE": str(tmp_path / name)} for name in "ab"]
    process = psutil.Popen(
        [SEGSWEEP, "run", spec, "--out", "s3://lab/out", "--cpus", "1"], env=elsewhere[0], stdout=subprocess.DEVNULL
    )
    wait_for(lambda: bucket.find("lab/out/cells"))
    assert "another run is writing" in segsweep("run", spec, "--out", "s3://lab/out", env=elsewhere[1], status=2)
    process.kill()
    assert 0 < len(Results("s3://lab/out").table()) < len(Results(clean).table())
    assert "Uploading" not in cli("submit", spec, "--out", "s3://lab/out")
    finish(cli, "s3://lab/out")
    assert_same_cells("s3://lab/out", clean)
    assert gallery.rebuild(Results("s3://lab/out").snapshot, 0, 1, 4).labels
    cli("export", "s3://lab/out", "--table", "summary", "--out", "summary.csv")
    assert bucket.exists("lab/out/summary.html") and "holds other files" in cli(
        "run", spec, "--out", "s3://lab/scans", status=2
    )


def test_a_stalled_s3_writer_that_was_replaced_writes_no_more(cli, head, spec, clean, bucket, tmp_path):
    command = [SEGSWEEP, "run", spec, "--out", "s3://lab/stalled", "--cpus", "1"]
    stalled = psutil.Popen(
        command, env=head | {"SEGSWEEP_CACHE": str(tmp_path)}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    wait_for(lambda: bucket.find("lab/stalled/cells"))
    stalled.send_signal(signal.SIGSTOP)
    with Writer(open_folder("s3://lab/stalled")):
        before = bucket.find("lab/stalled/cells", detail=True), bucket.cat(f"lab/stalled/{INFO}")
        stalled.send_signal(signal.SIGCONT)
        assert b"another run took over" in stalled.communicate(timeout=120)[0] and stalled.returncode == 1
        assert (bucket.find("lab/stalled/cells", detail=True), bucket.cat(f"lab/stalled/{INFO}")) == before
    cli("run", spec, "--out", "s3://lab/stalled")
    assert_same_cells("s3://lab/stalled", clean)


def test_a_mirror_takes_only_the_files_of_a_result_folder():
    assert place_of("cells/00000001-00000002.parquet") < place_of("status.json")
    assert [place_of(name) for name in ("../sweep.json", "cells/../../x.parquet", "/plan/a.parquet", ".job.json")] == [
        None
    ] * 4
