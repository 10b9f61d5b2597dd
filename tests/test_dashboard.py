import re
import socket
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from pages import RESULT_PAGES, opened, try_every_choice
from PIL import Image
from playwright.sync_api import expect
from support import AWKWARD_FILE, AWKWARD_LABEL, SEGSWEEP, free_port, is_listening, segsweep, shipped, wait_for

from segsweep.core import add_noise, load_images, segment
from segsweep.dashboard.__main__ import OPTIONS
from segsweep.sweep import Results, background

expect.set_options(timeout=120_000)
POINTS = "() => JSON.stringify(document.querySelector('.js-plotly-plot')?.data?.map(trace => trace.y))"


@contextmanager
def served(root):
    port = free_port()
    server = psutil.Popen([SEGSWEEP, "dashboard", root, "--port", str(port)])
    try:
        wait_for(lambda: is_listening(port))
        assert {each.laddr.ip for each in server.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
        yield f"http://127.0.0.1:{port}"
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


@pytest.fixture(scope="module")
def address(awkward):
    with served(awkward.parent) as address:
        yield address


def visit(page, title):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()


def type_into(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Control+Enter" if "Spec" in label else "Enter")


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).first.click()
    return download.value.path()


def test_a_sweep_is_started_watched_cancelled_and_resumed_with_no_reload(page, scans, tmp_path):
    with served(tmp_path) as address:
        page.goto(address)
        expect(page.get_by_text("There are no results")).to_be_visible()
        page.evaluate("window.neverReloaded = true")
        visit(page, "New sweep")
        type_into(page, "Images", str(scans))
        expect(page.get_by_text("1,680 cells on 8 images")).to_be_visible()
        type_into(page, "Repeats", "500")
        expect(page.get_by_text("840,000 cells on 8 images")).to_be_visible()
        page.get_by_role("button", name="Start").click()
        progress = page.get_by_text(re.compile(r"of 840,000 cells, .* cells/s, .* left"))
        expect(progress).not_to_have_text(progress.inner_text())
        visit(page, "Robustness")
        for _ in range(2):
            page.wait_for_function(f"before => ({POINTS})() && ({POINTS})() != before", arg=page.evaluate(POINTS))
        visit(page, "Sweeps")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("cancelled")).to_be_visible()
        results = Results(tmp_path / "sweep")
        done = results.status.done
        page.get_by_role("button", name="Resume").click()
        wait_for(lambda: results.status.done > done)
        [run] = [each for each in psutil.process_iter(["cmdline"]) if str(results.path) in (each.info["cmdline"] or ())]
        for process in [run, *run.children(recursive=True)]:
            process.kill()
        expect(page.get_by_text("interrupted")).to_be_visible()
        assert page.evaluate("window.neverReloaded") and (tmp_path / "sweep.yaml").exists()


def test_every_page_draws_and_shows_names_as_text(page, address, awkward):
    page.goto(address)
    expect(page.get_by_text(awkward.name, exact=True).first).to_be_visible()
    expect(page.get_by_text("finished")).to_be_visible()
    for title, sign in (("Robustness", "Noise density"), ("Significance", "against kmeans"), ("Search", "Evaluations")):
        visit(page, title)
        expect(page.locator(".js-plotly-plot").get_by_text(sign).first).to_be_visible()
        if title != "Significance":
            assert AWKWARD_LABEL in page.locator(".legendtext").all_text_contents()
        assert downloaded(page, "Download PDF").read_bytes().startswith(b"%PDF")
    visit(page, "Images")
    page.get_by_role("combobox", name="Image").click()
    page.get_by_role("option", name="knee3").click()
    expect(page.get_by_test_id("stCaptionContainer").get_by_text(AWKWARD_FILE)).to_be_visible()
    expect(page.locator(".js-plotly-plot image")).to_have_count(10 + 4)  # label maps, and contours
    assert f"'{AWKWARD_LABEL[:12]}" in downloaded(page, "Download CSV").read_text()
    expect(page.get_by_test_id("stException")).to_have_count(0)


def test_the_playground_segments_an_upload_and_gives_its_labels(page, address):
    page.goto(f"{address}/playground")
    expect(page.get_by_test_id("stMetric")).to_have_count(6)
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(shipped("CT_small.dcm"))
    type_into(page, "Regions", "3")
    pixels = next(load_images(shipped("CT_small.dcm"))).pixels
    expected = segment(add_noise(pixels, "gaussian"), "pso", regions=3)
    expect(page.get_by_text(f"Thresholds {list(expected.thresholds)}")).to_be_visible()
    np.testing.assert_array_equal(Image.open(downloaded(page, "Download labels.png")), expected.labels)
    type_into(page, "More settings", "c3: 1")
    expect(page.get_by_text("unknown pso setting 'c3'")).to_be_visible()


@pytest.mark.parametrize("name", RESULT_PAGES)
def test_each_page_has_an_empty_state_and_takes_every_choice(name, awkward, tmp_path, monkeypatch):
    assert "New sweep" in opened(tmp_path, name, monkeypatch).info[0].value
    try_every_choice(opened(awkward, name, monkeypatch))


@pytest.mark.parametrize("study", ["timing", "tuning"])
def test_the_pages_and_the_report_show_other_studies(study, scans, tmp_path, monkeypatch):
    section = (
        {"space": {"c1": {"from": 1, "to": 2}, "encoding": ["fuzzy", "thresholds"]}, "trials": 8}
        if study == "tuning"
        else {}
    )
    values = {"study": study, "images": str(scans), "regions": 6, "methods": "pso", study: section}
    background.start(background.Document(values, tmp_path), tmp_path / "out")
    wait_for(lambda: not Results(tmp_path / "out").status.active)
    apps = {name: opened(tmp_path, name, monkeypatch) for name in RESULT_PAGES}
    assert apps["search"].get("plotly_chart") and apps["search"].dataframe
    segsweep("report", tmp_path / "out", "--out", tmp_path / "report", "--figures", "pdf")
    assert (tmp_path / f"report/figures/{'tuning' if study == 'tuning' else 'scaling'}.pdf").exists()


def test_the_server_is_private_and_says_when_it_cannot_start(tmp_path):
    assert {"--browser.gatherUsageStats=false", "--server.allowedHosts=localhost"} <= set(OPTIONS)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in segsweep("dashboard", tmp_path, "--port", taken.getsockname()[1], status=2)
