import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from platformdirs import user_cache_path

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Give Ray a home and a scratch folder of its own, so that tests join no cluster and call nothing outside."""
    home = Path(tempfile.mkdtemp(prefix="ss"))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("SEGSWEEP_CACHE", str(user_cache_path("segsweep")))
    os.environ.setdefault("MPLCONFIGDIR", str(user_cache_path("matplotlib")))
    os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(user_cache_path("ms-playwright")))
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(HOME=str(home), RAY_TMPDIR=str(home), AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """Eight small knee phantoms in scans/, with masks/ beside them."""
    from support import save_phantoms

    return save_phantoms(tmp_path_factory.mktemp("input") / "scans", 8, masks=True)


@pytest.fixture(scope="module")
def private_ray():
    """One Ray for a module's sweeps, which saves its start-up each time."""
    from segsweep.cluster.connection import connect

    with connect("local", 2):
        yield


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SEGSWEEP_DATA"):
        pytest.skip("set SEGSWEEP_DATA to the folder of real scans")
    return Path(os.environ["SEGSWEEP_DATA"])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("SEGSWEEP_FULL_TESTS") else pytest.skip)("browser tests need chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=found, args=[*quiet, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def page(browser):
    """A tab that fails its test if it asks anything of another machine, opens a dialog or throws."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 1500}), []
    own = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error))
    page.set_default_timeout(90_000)
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """A finished sweep whose label, folder and file names are full of markup."""
    from support import AWKWARD_FILE, AWKWARD_LABEL, save_phantoms, segsweep, write_spec

    root = tmp_path_factory.mktemp("awkward")
    scans = save_phantoms(root / "=scans", 7, masks=True)
    (scans / "knee3.png").rename(scans / AWKWARD_FILE)
    methods = [
        "otsu",
        "kmeans",
        {"name": "pso", "label": AWKWARD_LABEL},
        {"name": "ga", "islands": 2, "population": [20, 40]},
    ]
    noise = {"gaussian": {"variance": [0.001, 0.01]}, "salt_pepper": {"density": [0.1, 0.2]}}
    spec = write_spec(root / "spec.yaml", images=scans, masks="masks", regions=[3, 4], noise=noise, methods=methods)
    segsweep("run", spec, "--out", root / "results" / "_it's 100%_")
    return root / "results" / "_it's 100%_"
