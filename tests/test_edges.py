"""Empty, failed, damaged and oddly named results, and the limits of the libraries that read and move them."""

import os
import shutil
import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pages import RESULT_PAGES, opened
from support import ROOT, save_poor_images, segsweep

from segsweep.cluster import jobs
from segsweep.core import InputError
from segsweep.sweep import Results, run
from segsweep.sweep.analysis.export import export
from segsweep.sweep.analysis.tables import table_names
from segsweep.sweep.controller import dry_run
from segsweep.sweep.service import submit, upload
from segsweep.sweep.spec.document import Document
from segsweep.sweep.store.folder import FORMAT, INFO, SUMMARY, Folder
from segsweep.sweep.studies import load_study

pytestmark = pytest.mark.usefixtures("private_ray")


@pytest.fixture(scope="module")
def spec(scans):
    return {"images": str(scans), "regions": 4, "noise": {"salt_pepper": {"density": 0.0003}}, "methods": "pso"}


@pytest.fixture(scope="module")
def finished(spec, private_ray, tmp_path_factory):
    return run(spec, tmp_path_factory.mktemp("finished"))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.path, tmp_path / "copy")


def test_a_run_that_has_just_started_gives_empty_tables_and_pages(tmp_path, monkeypatch):
    Folder(tmp_path / "out").write_json(INFO, {"format": FORMAT, "runs": []})
    snapshot = Results(tmp_path / "out").snapshot
    for name in table_names(snapshot):
        export(snapshot, name, tmp_path / "table.csv")
        assert pd.read_csv(tmp_path / "table.csv").empty, name
    assert all(opened(tmp_path, name, monkeypatch).info for name in RESULT_PAGES)


@pytest.mark.parametrize("name", ["a*?[b]{c,d}'\"", "a\\[b]"])
def test_a_folder_may_have_any_name(finished, tmp_path, name):
    assert Results(shutil.copytree(finished.path, tmp_path / name)).table().equals(finished.table())


def test_a_path_that_cannot_be_queried_is_refused_before_any_work(spec, tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        run(spec, tmp_path / os.fsdecode(b"donn\xe9es"))
    assert not any(tmp_path.iterdir())


def test_an_export_goes_to_the_home_folder_for_a_tilde(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    export(finished.snapshot, "cells", Path("~/cells.csv"))
    assert len(pd.read_csv(tmp_path / "cells.csv")) == 16


@pytest.mark.parametrize("pattern", ["cells/*", "plan/images.parquet"])
def test_a_damaged_file_is_named_with_a_remedy_that_works(spec, copy, pattern):
    (file := next(copy.glob(pattern))).write_bytes(b"cut")
    with pytest.raises(InputError, match=rf"^.*{file.name}.* Delete .* run the sweep again\.$"):
        Results(copy).table()
    file.unlink()
    assert len(run(spec, copy).table()) == 16


def test_tuning_says_where_to_look_when_no_trial_has_a_score(spec, tmp_path):
    poor = save_poor_images(tmp_path / "poor")
    tuning = {"study": "tuning", "images": str(poor), "tuning": {"space": {"c1": [1, 2]}, "trials": 2}}
    with pytest.raises(OSError, match=r"no trial gave a gap .* `failures`"):
        run(spec | tuning, tmp_path / "out")
    results = Results(tmp_path / "out")
    assert results.status.state == "failed" and results.table("trials").score.isna().all()
    assert results.table("failures").reason.str.contains("grey levels").all()


def test_one_infinite_cell_does_not_win_a_tuning(spec, tmp_path):
    tuning = {"metric": "snr", "sampler": "grid", "space": {"iterations": [2, 60]}}
    results = run(spec | {"study": "tuning", "tuning": tuning}, tmp_path)
    cells, trials = results.table().query("variant == 'pso (tuned)'"), results.table("trials")
    assert np.isinf(cells.snr).any() and np.isfinite(trials.score).all()
    scores = results.table("scores").query("settings == 'tuned'")
    finite = cells.snr[np.isfinite(cells.snr)]
    assert scores.score.between(finite.min(), finite.max()).all() and "best score so far" in trials.attrs["caption"]


def test_an_image_past_the_upload_limit_is_named(spec, monkeypatch):
    study, head = load_study(Document(spec, ROOT)), mock.Mock(ask=lambda _, names, **__: names)
    brought = upload.Upload(study.listing, dry_run(spec)[1], "uploads")
    monkeypatch.setattr(upload, "LARGEST_FILE", 100)
    with pytest.raises(InputError, match=r"knee0\.png takes .* on S3"):
        upload.send_images(head, brought, study.preparation.load, print)


def test_a_model_past_the_upload_limit_does_not_stop_the_cells_from_going_up(copy):
    (copy / "models").mkdir()
    with (copy / "models/forest.npz").open("wb") as file:
        file.truncate(101 * 2**20)
    submit._seed(head := mock.Mock(), Folder(copy), "remote")
    sent = {name.partition("/")[0] for call in head.ask.call_args_list for name in call.kwargs["names"]}
    assert "cells" in sent and "models" not in sent


def test_a_server_that_is_no_ray_head_gets_one_message(tmp_path):
    (tmp_path / "api").mkdir()
    (tmp_path / "api/version").write_text("{}")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        address, environment = f"http://127.0.0.1:{server.server_port}", os.environ | {"RAY_AUTH_TOKEN": "test"}
        said = segsweep("job", "list", "--address", address, env=environment, status=2)
        server.shutdown()
    assert "Check that the head runs" in said


def test_a_silent_head_is_given_up(monkeypatch):
    monkeypatch.setattr(jobs, "_ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match="Check that the head runs"):
        jobs.Head(f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_the_summary_is_kept_until_something_that_it_shows_changes(scans, tmp_path):
    spec = {"images": str(folder := shutil.copytree(scans, tmp_path / "scans")), "methods": "otsu"}
    page = run(spec, tmp_path / "out").path / SUMMARY
    written = page.stat().st_mtime_ns
    assert not run(spec, tmp_path / "out").status.computed and page.stat().st_mtime_ns == written
    (folder / "broken.png").write_bytes(b"")
    with pytest.warns(UserWarning, match="failed"):
        assert not run(spec, tmp_path / "out").status.computed
    assert "broken.png" in page.read_text()


def test_a_poor_image_is_skipped_though_a_filter_gives_it_more_levels(tmp_path):
    spec = {"images": str(save_poor_images(tmp_path / "poor", 1)), "methods": {"name": "otsu", "filter": "gaussian"}}
    [skipped] = run(spec, tmp_path / "out").table("failures").itertuples()
    assert skipped.kind == "skipped" and "only 3 grey levels" in skipped.reason
