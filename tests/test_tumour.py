import gzip
import shutil

import nibabel
import numpy as np
import pytest
from brains import AFFINE, brain_phantom, save_case
from pages import opened, try_every_choice
from scipy import stats
from support import segsweep

from segsweep.core import InputError
from segsweep.core.masks import mask_scores
from segsweep.sweep import run
from segsweep.sweep.predict import predict
from segsweep.sweep.studies.steps import load_arrays

pytestmark = pytest.mark.usefixtures("private_ray")
SMALL = {"study": "tumour", "folds": 2, "samples": 400, "forest": {"trees": 30}, "boosting": {"trees": 30}}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    cases = tmp_path_factory.mktemp("cases")
    for seed in range(12):
        save_case(cases / f"p{seed // 2}_z{seed}", brain_phantom(seed))
    return {**SMALL, "cases": str(cases), "mdpso": [{"name": "mdpso", "population": 8, "islands": 2}]}


@pytest.fixture(scope="module")
def results(spec, private_ray, tmp_path_factory):
    return run(spec, tmp_path_factory.mktemp("out"))


def test_each_case_is_scored_by_a_model_that_never_saw_its_patient(results):
    scores = results.table("scores")
    assert (
        len(scores) == 3 * 12 and (scores.groupby("subject").fold.nunique() == 1).all() and scores.fold.nunique() == 2
    )
    means = scores.pivot_table("dice", "subject", "pipeline")
    summary = results.table("summary").query("metric == 'dice'").set_index("pipeline")
    np.testing.assert_allclose(summary["mean"], means.mean()[summary.index])
    assert (summary["mean"] > 0.9).all() and results.status.done == results.status.total
    for row in results.table("significance").query("metric == 'dice'").itertuples():
        differences = means[row.method] - means[row.baseline]
        assert row.p == pytest.approx(stats.wilcoxon(differences).pvalue if differences.any() else 1)
    assert results.table("clusters").clusters.between(2, 20).all()
    features = results.table("models").set_index("model").features
    assert features["gabor_mdpso_forest"] > features["gabor_forest"] > 150


def test_nothing_of_the_test_labels_reaches_a_prediction(spec, results, tmp_path):
    cases = shutil.copytree(spec["cases"], tmp_path / "cases")
    arrays = brain_phantom(0)
    save_case(cases / "p0_z0", arrays | {"seg": np.ascontiguousarray(arrays["seg"][::-1])})
    other = run({**spec, "cases": str(cases), "mdpso": {**spec["mdpso"][0], "placement": "actors"}}, tmp_path / "out")
    before, after = (
        [load_arrays(each.folder, file)["mask"] for file in each.table("scores").query("subject == 'p0'").file]
        for each in (results, other)
    )
    np.testing.assert_equal(before, after)


def test_it_resumes_and_a_new_setting_keeps_the_features(spec, results, tmp_path):
    out = shutil.copytree(results.path, tmp_path / "out")
    assert run(spec, out).status.computed == 0
    (out / results.table("scores").file[0]).unlink()
    assert (
        run(spec, out).table("scores").drop(columns="seconds").equals(results.table("scores").drop(columns="seconds"))
    )
    tuned = run({**spec, "boosting": {"trees": 30, "threshold": [1, 0.3]}}, out)
    assert tuned.table("tuning").groupby("threshold").validation_dice.max().to_dict() == {
        0.3: pytest.approx(1, abs=0.2),
        1: 0,
    }
    assert tuned.table("summary").equals(results.table("summary")) and tuned.status.computed < 40


@pytest.mark.parametrize("model", [None, "gabor_mdpso_forest"])
def test_predict_writes_plain_masks_with_the_geometry_of_the_source(results, tmp_path, model):
    arrays, turned = brain_phantom(99), AFFINE[:, [1, 0, 2, 3]]
    truth = arrays.pop("seg") > 0
    save_case(tmp_path / "new/a", arrays)
    save_case(
        tmp_path / "new/b", {role: values.swapaxes(0, 1).copy() for role, values in arrays.items()}, affine=turned
    )
    segsweep("predict", results.path, "new", "--out", "masks", *["--model", model] * bool(model), cwd=tmp_path)
    a, b = (nibabel.load(tmp_path / f"masks/{name}.nii.gz") for name in "ab")
    assert a.get_data_dtype() == np.uint8 and b"SECRET" not in gzip.decompress(
        (tmp_path / "masks/a.nii.gz").read_bytes()
    )
    np.testing.assert_equal((a.affine, b.affine, b.get_fdata().swapaxes(0, 1)), (AFFINE, turned, a.get_fdata()))
    assert mask_scores(a.get_fdata() > 0, truth, (1, 1, 1))["dice"] > 0.9


def test_a_model_file_with_a_pickle_is_refused(results, spec, tmp_path):
    copy = run(spec, shutil.copytree(results.path, tmp_path / "out"))
    np.savez(copy.path / "models/gabor_forest.npz", about=np.array([{}], object))
    with pytest.raises(InputError, match="cannot use"):
        list(predict(copy, spec["cases"], tmp_path, "gabor_forest"))


def test_volumes_with_a_split(tmp_path):
    for seed in range(4):
        save_case(tmp_path / f"cases/p{seed}", brain_phantom(seed, (40, 44, 36)))
    spec = {
        **SMALL,
        "cases": str(tmp_path / "cases"),
        "dimensions": 3,
        "samples": 1500,
        "mdpso": {"population": 4, "supervoxels": 500},
    }
    del spec["folds"]
    results = run({**spec, "split": [2, 1, 1]}, tmp_path / "out")
    scores = results.table("scores")
    assert (
        len(scores) == 3 and (scores.dice > 0.75).all() and (results.table("clusters").supervoxel_asa_dice > 0.8).all()
    )
    [path] = predict(results, str(tmp_path / "cases" / scores.case[0]), tmp_path, scores.pipeline[0])
    truth = nibabel.load(tmp_path / f"cases/{scores.case[0]}/{scores.case[0]}_seg.nii.gz").get_fdata() > 0
    assert mask_scores(nibabel.load(path).get_fdata() > 0, truth, (1, 1, 1))["dice"] == scores.dice[0]


def test_the_dashboard_and_the_report_show_it(results, tmp_path, monkeypatch):
    try_every_choice(opened(results.path, "tumours", monkeypatch))
    assert "Tumours" in opened(results.path, "robustness", monkeypatch).info[0].value
    assert opened(results.path, "sweeps", monkeypatch).markdown
    segsweep("report", results.path, "--out", tmp_path)
    assert {"label-maps-tumour", "importances", "dice-by-case"} <= {file.stem for file in tmp_path.glob("figures/*")}
