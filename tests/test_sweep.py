import json
import shutil

import numpy as np
import pytest
import ray
import yaml
from PIL import Image
from support import ROOT, assert_same_cells, science, shipped

from segsweep.cluster.stores import ImageStore
from segsweep.core import InputError, add_noise, compare, load_images, segment
from segsweep.core.images.discovery import find_scans
from segsweep.core.images.loaders import Files
from segsweep.core.images.loading import Preparation
from segsweep.sweep import run
from segsweep.sweep.controller import dry_run

pytestmark = pytest.mark.usefixtures("private_ray")
NOISE = {"gaussian": {"variance": [0.002, 0.01]}, "salt_pepper": {"density": 0.1}}
PLUGINS = """
import numpy as np
from segsweep.core import noise, objective

@noise("dimming")
class Dimming:
    loss: float = 0.1
    def __call__(self, x, rng):
        return x * (1 - self.loss * rng.random(x.shape))

@objective("balance")
class Balance:
    maximise = False
    def __call__(self, counts, edges):
        return np.diff(np.append(0, counts.cumsum())[edges], axis=0).std(axis=0)

@objective("broken")
class Broken:
    maximise = True
    def __call__(self, counts, edges):
        raise ValueError("my bug")
"""


@pytest.fixture
def spec(scans):
    return {"images": str(scans), "regions": [3, 5], "noise": NOISE, "methods": ["otsu", "pso"]}


def test_each_cell_equals_the_python_calls(spec, scans, tmp_path):
    methods = [
        "otsu",
        "kmeans",
        "ga",
        {"name": "abc", "encoding": "fuzzy", "aggregate": True},
        {"name": "pso", "islands": 2},
    ]
    results = run({**spec, "methods": methods, "masks": str(scans.with_name("masks")), "repeats": 2}, tmp_path)
    cells, images = results.table("cells"), {image.name: image.pixels for image in load_images(scans)}
    assert len(cells) == 8 * 4 * 2 * 5 * 2 and cells.cell_id.is_unique
    assert (cells[cells.noise != "none"].groupby(["image", "noise", "level", "repeat"]).noise_seed.nunique() == 1).all()
    assert cells.noise_seed.nunique() == 8 * 3 * 2  # methods share noise; repeats do not
    clean = cells[cells.noise == "none"].set_index(["image", "method", "regions", "repeat"]).seed
    for cell in cells[cells.noise != "none"].sample(60, random_state=0).itertuples():
        pixels, options = images[cell.image], {"regions": cell.regions, **json.loads(cell.setting)}
        noisy = add_noise(pixels, cell.noise, seed=int(cell.noise_seed), **json.loads(cell.noise_setting))
        own = segment(pixels, cell.method, seed=clean[cell.image, cell.method, cell.regions, cell.repeat], **options)
        found = segment(noisy, cell.method, seed=cell.seed, **options)
        assert (cell.thresholds, cell.fitness, cell.gap, cell.evaluations) == (
            found.thresholds,
            found.fitness,
            found.gap,
            found.evaluations,
        )
        for metric, value in compare(own.labels, found.labels, cell.regions).items():
            assert getattr(cell, metric) == pytest.approx(value), metric
        common = segment(pixels, regions=cell.regions).labels
        assert cell.reference_dice == pytest.approx(compare(common, found.labels, cell.regions)["dice"])
        truth, top = (
            np.asarray(Image.open(scans.parent / cell.image.replace("scans", "masks"))) > 0,
            found.labels == cell.regions - 1,
        )
        assert cell.truth_dice == pytest.approx(2 * (truth & top).sum() / (truth.sum() + top.sum()))
    history = results.table("history")
    assert set(history[history.method == "pso"].island) == {0, 1} and (1,) in set(history.migrants_from)
    assert (history.groupby(["cell_id", "island"]).fitness.diff().dropna() >= 0).all()


def test_extending_computes_only_the_new_cells(spec, scans, tmp_path):
    folder = shutil.copytree(scans, tmp_path / "scans")
    spec, out = {**spec, "images": str(folder)}, tmp_path / "out"
    assert run(spec, out).status.computed == dry_run(spec)[0].cells == 8 * 4 * 2 * 2
    assert run(spec, out).status.computed == 0
    spec["methods"] = ["kmeans", *spec["methods"]]
    assert run(spec, out).status.computed == 8 * 4 * 2
    spec["noise"] = {**NOISE, "salt_pepper": {"density": [0.05, 0.1]}}
    assert run(spec, out).status.computed == 8 * 3 * 2
    for name in ("new.png", "knee0.png"):  # one added, one changed
        Image.open(scans / "knee1.png").rotate(90 + len(name)).save(folder / name)
        assert run(spec, out).status.computed == 5 * 3 * 2
    assert_same_cells(out, run(spec, tmp_path / "at once"))


def test_bad_images_are_listed_and_stop_nothing(spec, scans, tmp_path):
    folder = shutil.copytree(scans, tmp_path / "scans")
    (folder / "cut.png").write_bytes((scans / "knee0.png").read_bytes()[:200])
    shutil.copy(scans / "knee0.png", folder / "twin.png")
    Image.new("L", (30, 30)).save(folder / "blank.png")
    Image.fromarray(np.tile(np.arange(4, dtype=np.uint8), (30, 8))).save(folder / "poor.png")
    with pytest.warns(UserWarning, match="failures"):
        results = run({**spec, "images": str(folder)}, tmp_path / "out")
    listed = {(row.kind, row.image.removeprefix("scans/")) for row in results.table("failures").itertuples()}
    assert listed == {("failed", "cut.png"), ("skipped", "blank.png"), ("skipped", "poor.png"), ("note", "twin.png")}
    assert len(results.table()) == 9 * 4 * 2 * 2 + 4 * 2


def test_no_header_text_reaches_the_results(spec, tmp_path):
    shutil.copy(shipped("CT_small.dcm"), tmp_path / "scan.dcm")
    results = run({**spec, "images": str(tmp_path / "scan.dcm")}, tmp_path / "out")
    text = "".join(results.table(name).to_csv() for name in ("cells", "images")).encode()
    text += b"".join(file.read_bytes() for file in results.path.rglob("*") if file.is_file())
    assert not [
        secret for secret in (b"CompressedSamples", b"1CT1", b"20040119", b"1.3.6.1.4.1.5962") if secret in text
    ]


def test_plugins_reach_workers_and_an_edit_invalidates_their_cells_alone(spec, tmp_path):
    climber, parts = shutil.copy(ROOT / "docs/examples/hill_climb.py", tmp_path / "a.py"), tmp_path / "b.py"
    parts.write_text(PLUGINS)
    methods = [
        "otsu",
        {"name": "hill_climb", "iterations": 5},
        {"name": "pso", "objective": "balance", "iterations": 5},
    ]
    spec = {
        **spec,
        "plugins": [climber, parts],
        "methods": methods,
        "noise": {"dimming": {"loss": [0.1, 0.3]}, "speckle": None},
        "regions": 3,
    }
    results = run(spec, tmp_path / "out")
    assert len(results.table()) == 8 * 4 * 3
    for name in ("summary", "curves", "significance", "gaps", "convergence", "timing"):
        assert "hill_climb" in set(results.table(name).method), name
    climber.write_text(climber.read_text().replace("cost < state.cost", "cost <= state.cost"))
    assert run(spec, tmp_path / "out").status.computed == 8 * 4
    parts.write_text(PLUGINS.replace("1 - self.loss", "0.9 - self.loss") + "# a comment\n")
    assert run(spec, tmp_path / "out").status.computed == 8 * 2 * 3
    with pytest.warns(UserWarning, match="failures"):
        results = run({**spec, "methods": [*methods, {"name": "ga", "objective": "broken"}]}, tmp_path / "out")
    assert set(results.table("failures").reason) == {"ValueError: my bug"} and len(results.table("summary")) == 3


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_tuning_finds_better_settings_on_other_subjects_and_resumes(scans, tmp_path, sampler):
    space = {
        "iterations": [1, 2, 40],
        "c1": {"from": 1, "to": 2, "steps": 8} if sampler == "grid" else {"from": 1, "to": 2},
    }

    def spec(trials):
        tuning = {"sampler": sampler, "trials": trials, "space": space}
        return {
            "study": "tuning",
            "images": str(scans),
            "regions": 7,
            "methods": {"name": "pso", "iterations": 1},
            "tuning": tuning,
        }

    run(spec(8), tmp_path / "resumed")
    resumed, whole = run(spec(24), tmp_path / "resumed"), run(spec(24), tmp_path / "whole")
    assert resumed.table("trials").equals(whole.table("trials")) and resumed.status.computed < whole.status.computed
    assert whole.status.done == whole.status.total
    scores = whole.table("scores").set_index(["subjects", "settings"])
    assert scores.n.tolist() == [6, 6, 2, 2] and scores.score["held out", "tuned"] < scores.score["held out", "untuned"]
    cells = science(whole)
    assert cells[cells.variant.str.contains("trial")].subject.nunique() == 6
    assert whole.table("importances").setting[0] == "iterations"
    best = yaml.safe_load((whole.path / "best.yaml").read_text())
    assert best["methods"][0]["iterations"] == 40 and dry_run({"images": str(scans), **best})[0].cells == 8


def test_tuning_needs_a_subject_to_hold_out(scans, tmp_path):
    with pytest.raises(InputError, match="one subject"):
        run(
            {
                "study": "tuning",
                "images": str(scans / "knee0.png"),
                "methods": "pso",
                "tuning": {"space": {"c1": [1, 2]}},
            },
            tmp_path,
        )


def test_timing_records_wall_and_cpu_time_with_the_hardware(spec, tmp_path):
    results = run({**spec, "study": "timing", "noise": None}, tmp_path)
    timing = results.table("timing")
    assert timing.cells.tolist() == [8 * 3] * 4 and (timing[["seconds", "cpu_seconds"]] > 0).all(axis=None)
    assert set(timing.processor) == {results.info["runs"][0]["hardware"]["processor"]}
    assert results.table("scaling").workers.tolist() == [1, 2]


def test_a_store_loads_each_scan_once_within_its_memory(scans):
    sources = find_scans([str(scans)], scans).sources
    store = ray.remote(ImageStore).remote(Files(Preparation()), 3 * 64 * 64)
    ray.get([store.fetch.remote([(source, 0)]) for source in sources for _ in range(3)])
    assert ray.get(store.usage.remote()) == (8, 3 * 64 * 64)
