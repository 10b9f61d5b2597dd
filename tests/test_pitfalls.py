"""Promises that are easy to break without any error: seeds, units, directions, and what captions own up to."""

import base64
import io
import itertools
import json
import math
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import nibabel
import numpy as np
import pandas as pd
import pyarrow as pa
import pydicom
import pytest
from brains import brain_phantom, save_case
from pages import opened
from PIL import Image
from pydicom.pixels import get_decoder
from scipy import stats
from support import ROOT, save_poor_images, shipped, thinned_copy

from segsweep.cluster.pool import Pool
from segsweep.core import InputError, apply_window, load_images, segment
from segsweep.core.brain.cases import CasePreparation, find_cases
from segsweep.core.images.loaders import Files
from segsweep.core.images.loading import Preparation
from segsweep.core.masks import MASK_METRICS
from segsweep.core.optimizers.swarm import ParticleSwarm
from segsweep.core.phantoms import knee_phantom
from segsweep.core.registry import NOISES, OPTIMIZERS
from segsweep.core.testing import OptimizerContract
from segsweep.sweep import run
from segsweep.sweep.analysis import tumour_tables
from segsweep.sweep.analysis.export import export
from segsweep.sweep.analysis.paragraph import methods_paragraph
from segsweep.sweep.controller import dry_run
from segsweep.sweep.spec.document import Document
from segsweep.sweep.spec.presets import preset_text
from segsweep.sweep.store.folder import INFO, Folder
from segsweep.sweep.store.schema import CELLS, KEYS, SCORES
from segsweep.sweep.store.writer import Writer
from segsweep.sweep.studies import load_study
from segsweep.sweep.studies.planning import Grid, Planner, plan_tables
from segsweep.sweep.studies.timing import TimedBlock

pytestmark = pytest.mark.usefixtures("private_ray")
ISLANDS = {
    "name": "ga",
    "islands": 3,
    "iterations": 20,
    "topology": ["ring", "star"],
    "interval": [5, 10],
    "migrants": [1, 3],
}


@pytest.fixture(scope="module")
def spec(scans):
    return {
        "images": str(scans),
        "masks": str(scans.with_name("masks")),
        "regions": 7,
        "repeats": 2,
        "noise": {"speckle": {"variance": [0, 0.3]}},
        "methods": ["kapur", {"name": "pso", "iterations": 1, "population": 4}, ISLANDS],
        "statistics": {"test": "t", "baselines": "kapur", "metrics": "gap"},
    }


@pytest.fixture(scope="module")
def results(spec, private_ray, tmp_path_factory):
    return run(spec, tmp_path_factory.mktemp("out"))


def planned(spec):
    spec = spec | {"statistics": None}
    study = load_study(Document(spec, ROOT))
    return study, study.grid(dry_run(spec)[1])


def test_each_repeat_has_its_own_recorded_seed_and_starts_afresh(results, scans):
    cells = results.table().query("method == 'pso' and noise == 'none'")
    assert cells.seed.is_unique and (cells.groupby("image").thresholds.nunique() == 2).all()
    images = {image.name: image.pixels for image in load_images(scans)}
    for cell in cells.query("repeat == 1").itertuples():  # alone, with no repeat before it
        alone = segment(images[cell.image], "pso", regions=7, seed=cell.seed, **json.loads(cell.setting))
        assert alone.thresholds == cell.thresholds


def test_migration_settings_are_axes_and_each_islands_history_is_exported(results, tmp_path):
    export(results.snapshot, "history", tmp_path / "history.parquet")
    history, cells = pd.read_parquet(tmp_path / "history.parquet"), results.table()
    variants = cells.query("method == 'ga'").drop_duplicates("variant")
    assert len(variants) == 8 and variants.fitness.nunique() > 1
    for cell in variants.itertuples():
        settings, marks = json.loads(cell.setting), history[history.cell_id == cell.cell_id]
        moves = marks[[senders is not None and len(senders) > 0 for senders in marks.migrants_from]]
        assert set(marks.island) == {0, 1, 2}
        assert sorted(set(moves.iteration)) == list(range(settings["interval"], 20, settings["interval"]))
        senders = {tuple(each) for each in moves.migrants_from[moves.island == 0]}
        assert senders == {(2,) if settings["topology"] == "ring" else (1, 2)}


def test_the_manual_describes_every_built_in_optimiser_and_noise():
    manual = (ROOT / "docs/methods.md").read_text()
    built_in = [
        name for name, cls in (*OPTIMIZERS.items(), *NOISES.items()) if cls.__module__.startswith("segsweep.core")
    ]
    assert len(built_in) > 10 and not [name for name in built_in if f"\n| `{name}` |" not in manual]
    assert "are clipped at the bounds" in manual


def test_the_same_seed_check_catches_an_unseeded_optimiser(monkeypatch):
    @dataclass(frozen=True)
    class Unseeded(ParticleSwarm):
        def start(self, problem, seed):
            return super().start(problem, next(draws))

    class Contract(OptimizerContract):
        name = "unseeded"

    draws, solver = iter(range(3)), SimpleNamespace(optimizers=[Unseeded()])
    monkeypatch.setattr("segsweep.core.testing.make_method", lambda *_: SimpleNamespace(solver=solver))
    with pytest.raises(AssertionError, match="not equal"):
        Contract().test_the_seed_alone_decides_the_result()


@pytest.mark.parametrize("name", ["otsu", "kapur"])
def test_twelve_classes_are_solved_exactly(name):
    """Twelve like groups at uneven distances: both objectives are best with one class for each."""
    starts = np.cumsum([3, 30, 12, 25, 14, 33, 11, 19, 28, 13, 22, 17])
    pixels = (starts[:, None] + np.arange(3)).astype(np.uint8)
    found = segment(pixels, name, regions=12)
    assert found.labels.tolist() == [[number] * 3 for number in range(12)]
    assert found.fitness == pytest.approx(12 * 2 if name == "otsu" else 12 * math.log(3))


def test_an_image_with_too_few_grey_levels_is_named_and_keeps_its_other_cells(tmp_path):
    spec = {"images": str(save_poor_images(tmp_path / "poor", 1)), "regions": [3, 4], "methods": "otsu"}
    [foreseen] = dry_run(spec)[1].failures
    results = run(spec, tmp_path / "out", observer=(observer := mock.Mock()))
    assert foreseen.image == "poor/poor0.png" and foreseen.reason in observer.say.call_args_list[-1].args[0]
    [skipped] = results.table("failures").itertuples()
    assert (skipped.image, skipped.regions) == ("poor/poor0.png", 4) and "only 3 grey levels" in skipped.reason
    assert results.table().regions.tolist() == [3] and results.table("missing").empty


def test_the_methods_paragraph_pins_ssim_speckle_and_hd95(results):
    paragraph = methods_paragraph(results.snapshot)
    assert "SSIM (11 x 11 Gaussian window, sigma 1.5, K1 0.01, K2 0.03, range L = k - 1, border dropped)" in paragraph
    assert "speckle is uniform" in paragraph and "larger of the two directed 95th percentiles" in paragraph
    assert "Labels are scored as index" in results.table("summary").attrs["caption"]


def test_cells_report_the_share_that_noise_clipped(results):
    cells = results.table().query("method == 'kapur' and noise == 'speckle' and image == 'scans/knee0.png'")
    x = knee_phantom(0, 64).pixels / 255
    expected = stats.uniform(-(0.9**0.5), 2 * 0.9**0.5).sf(255.5 / 255 / x[x > 0] - 1).sum() / x.size
    assert cells.query("level == 0")[["clipped", "mse"]].eq(0).all(axis=None)
    assert cells.query("level > 0").clipped.mean() == pytest.approx(expected, rel=0.3) and expected > 0


def test_the_dashboard_previews_the_pixels_that_are_segmented(tmp_path, monkeypatch):
    dataset = pydicom.dcmread(shipped("MR_small.dcm"))
    dataset.PhotometricInterpretation = "MONOCHROME1"
    dataset.save_as(tmp_path / "scan.dcm")
    run({"images": str(tmp_path / "scan.dcm"), "methods": "otsu"}, tmp_path / "out")
    playground = opened(tmp_path, "playground", monkeypatch)
    for app in (opened(tmp_path, "images", monkeypatch), playground.button_group[0].set_value("From the sweep").run()):
        source = json.loads(app.get("plotly_chart")[0].proto.spec)["data"][0]["source"]
        shown = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
        np.testing.assert_array_equal(shown, apply_window(-dataset.pixel_array.astype(float)))


def test_a_missing_decoder_is_named_with_its_file_before_the_sweep(scans, monkeypatch):
    decoder = get_decoder(pydicom.uid.JPEGLSLossless)
    monkeypatch.setattr(decoder, "_available", {})
    monkeypatch.setattr(decoder, "_unavailable", {"pyjpegls": ("pyjpegls>=1.3",)})
    file = shipped("MR_small_jpeg_ls_lossless.dcm")
    [failure] = dry_run({"images": [str(scans), str(file)], "methods": "otsu"})[1].failures
    assert failure.kind == "failed" and file.name in failure.reason and "pyjpegls" in failure.reason


def test_labels_that_scaling_has_moved_are_rounded_and_interpolated_ones_refused(tmp_path):
    arrays = brain_phantom(0)

    def mask(seg):
        [source] = find_cases([str(save_case(tmp_path / "p", arrays | {"seg": seg}))], tmp_path).sources
        return CasePreparation().load(source).images[0].mask

    np.testing.assert_array_equal(mask(arrays["seg"] * 0.999 + 0.003), mask(arrays["seg"]))
    with pytest.raises(InputError, match=r"p_seg\.nii\.gz holds 0\.5, which is no label"):
        mask(arrays["seg"] / 4)


def test_a_mask_whose_background_has_drifted_above_zero_fails_its_image(tmp_path):
    pixels, mask = knee_phantom(0, 64)
    for name, values in (("scan", pixels), ("scan_mask", mask * 0.999 + 0.003)):
        nibabel.Nifti1Image(values, np.eye(4)).to_filename(tmp_path / f"{name}.nii")
    with pytest.raises(InputError, match=r"scan_mask\.nii has no background"):
        dry_run({"images": str(tmp_path / "scan.nii"), "masks": str(tmp_path / "scan_mask.nii"), "methods": "otsu"})


def test_texture_is_reported_with_its_binning_and_a_flat_region_gets_a_note(tmp_path):
    for number in range(8):
        (folder := tmp_path / "patches" / ("healthy", "ill")[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(256 if number else 2, size=(30, 30), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    spec = {
        "study": "classification",
        "images": str(folder.parent),
        "region": "whole",
        "folds": 2,
        "classifiers": "elm",
    }
    results = run(spec, tmp_path / "out")
    [note] = results.table("failures").itertuples()
    assert note.image.endswith("healthy/0.png") and "too few grey levels" in note.reason
    paragraph = methods_paragraph(results.snapshot)
    assert all(fact in paragraph for fact in ("32 equal bins", "levels from 1", "averaged over four directions"))


def test_distances_are_in_the_files_mm_and_a_miss_is_penalised_and_counted(tmp_path):
    found, outside, truth = np.zeros((3, 40, 30, 1), np.uint8)  # columns, rows
    truth[5:15, 5:15] = found[10:20, 5:15] = outside[5:15, 25:] = 1
    for name, values in {"scans/a": found, "scans/b": outside, "masks/a": truth, "masks/b": truth}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nibabel.Nifti1Image(values, np.diag([2, 0.5, 3, 1])).to_filename(tmp_path / f"{name}.nii")
    spec = {name: str(tmp_path / folder) for name, folder in (("images", "scans"), ("masks", "masks"))}
    results = run(spec | {"regions": 2, "methods": "otsu", "cartilage": {"roi": [0, 20, 0, 40]}}, tmp_path / "out")
    expected = [5 * 2, math.hypot(40 * 2, 30 * 0.5)]
    assert results.table().truth_hd95.tolist() == pytest.approx(expected)
    for name in ("means", "curves"):
        [row] = results.table(name, metrics="truth_hd95").itertuples()
        assert (row.mean, row.missing, row.one_empty) == (pytest.approx(np.mean(expected)), 0, 1)
    assert results.table("summary").truth_hd95_one_empty.tolist() == [1]


def test_tumour_tables_count_misses_and_name_the_winner_for_both_directions():
    good = {"pipeline": "context_boosting", "dice": 0.9, "hd95": 2.0, "found_voxels": 50}
    missed = {"pipeline": "gabor_forest", "dice": 0.0, "hd95": 300.0, "found_voxels": 0}
    scores = pd.DataFrame(
        dict.fromkeys((*MASK_METRICS, "dice_with_tumour"), 0.5) | row | {"subject": number, "tumour_voxels": 50}
        for number in range(8)
        for row in (good, missed)
    )
    subjects = scores.set_index(["subject", "pipeline"]).unstack()
    summary = tumour_tables._summary(scores, subjects).query("metric == 'hd95'")
    assert summary[["mean", "one_empty"]].to_numpy().tolist() == [[2, 0], [300, 8]]
    tests = tumour_tables._tests(subjects, ["context_boosting", "gabor_forest"])[0]
    assert tests[["method", "verdict"]].to_numpy().tolist() == [["context_boosting", "better"]] * 2


def test_the_declared_test_is_used_and_named_and_the_loser_is_called_worse(results):
    table, cells = results.table("significance"), results.table().query("noise == 'speckle'")
    [row] = table.query("method == 'pso' and noise == 'speckle'").itertuples()
    gaps = cells.pivot_table("gap", "subject", "method")
    assert row.p == pytest.approx(stats.ttest_rel(gaps.pso, gaps.kapur).pvalue)
    assert (row.baseline, row.verdict) == ("kapur", "worse") and row.difference > 0
    assert "paired t tests" in table.attrs["caption"] and "paired t tests" in methods_paragraph(results.snapshot)


def test_quick_cells_travel_in_large_units_that_hold_each_cell_once(spec):
    study, grid = planned(spec | {"repeats": 200, "methods": ["otsu", "kmeans"]})
    blocks = list(Planner(study.spec).blocks(iter([grid]), grid.size, lambda: 2))
    keys = [(e.key, c.key, v.key) for b in blocks for e in b.entries for c in b.conditions for v in b.variants]
    assert len(keys) == len(set(keys)) == grid.size > 100 * len(blocks)


def test_a_methods_time_holds_its_own_work_alone(spec, monkeypatch):
    """On a clock that ticks at each look, a cell is one tick however long its unit waited or worked."""
    study, grid = planned(spec | {"methods": ["otsu", "kmeans"]})
    image = study.preparation.load(grid.entries[0].source).images[0]
    ticks = itertools.count()
    clock = SimpleNamespace(perf_counter=ticks.__next__, thread_time=float)
    for module in ("cells", "timing"):
        monkeypatch.setattr(f"segsweep.sweep.studies.{module}.time", clock)
    outcome = TimedBlock(grid.entries[:1], grid.conditions, grid.variants, study.spec.measures, 0).run([image])
    assert set(outcome.cells["seconds"].to_pylist()) == {1} and outcome.seconds > len(outcome.cells)


def test_only_a_few_units_of_an_endless_sweep_are_in_flight(spec):
    study, grid = planned(spec | {"methods": "otsu"})
    made, pool = itertools.count(), Pool(Files(Preparation()))
    unit = study.unit(grid.entries[:1], grid.conditions[:1], grid.variants, study.spec.measures, 0)
    ended = itertools.islice(pool.map((unit for _ in made), lambda: None), 30)
    assert [len(outcome.cells) for _, outcome in ended] == [1] * 30
    assert next(made) <= 30 + 2 * pool.cpus + 1


def test_missing_cells_are_listed_by_their_keys_and_computed_once(spec, results, tmp_path):
    partial = thinned_copy(results, tmp_path / "copy")
    missing = set(partial.table("missing").cell_id)
    assert missing == set(results.table().cell_id) - set(partial.table().cell_id) != set()
    assert run(spec, partial.path).status.computed == len(missing) and partial.table("missing").empty


def test_the_pages_get_only_aggregates_of_a_papers_grid(results, scans, tmp_path, monkeypatch):
    """[B]'s 180,000 cells, with made-up scores."""
    study, small = planned(Document.parse(preset_text("b-noise", str(scans)), ROOT).values | {"resize": None})
    entries = [small.entries[0]._replace(name=str(key), subject=str(key), key=key) for key in range(110)]
    grid, rng = Grid(entries, small.conditions, small.variants), np.random.default_rng(0)
    columns = dict(zip(KEYS, (keys.ravel() for keys in np.meshgrid(*grid.keys.values())), strict=True))
    columns |= {name: rng.random(grid.size) for name in SCORES}
    with Writer(folder := Folder(tmp_path)) as writer:
        folder.write_json(INFO, results.info | {"resolved": study.resolved()})
        for name, table in plan_tables(grid).items():
            writer.write_table(name, table)
        writer.add(
            pa.table([columns.get(field.name, pa.nulls(grid.size, field.type)) for field in CELLS], schema=CELLS)
        )
    assert grid.size > 180_000
    for name in ("robustness", "significance"):
        app = opened(tmp_path, name, monkeypatch)
        sizes = [chart.proto.ByteSize() for chart in app.get("plotly_chart")]
        assert sizes and max(sizes) < 200_000 and all(len(table.value) < 1000 for table in app.dataframe)
