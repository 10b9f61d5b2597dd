import os
import shutil
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from pages import opened, try_every_choice
from PIL import Image
from scipy import ndimage
from scipy.optimize import approx_fprime
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score
from support import segsweep

from segsweep.core import InputError
from segsweep.core.classify import networks
from segsweep.core.classify.rbf import Network
from segsweep.sweep import run
from segsweep.sweep.controller import dry_run
from segsweep.sweep.predict import predict

pytestmark = pytest.mark.usefixtures("private_ray")
needs_cnn = pytest.mark.skipif(
    not (find_spec("torch") or os.environ.get("SEGSWEEP_FULL_TESTS")), reason="needs the extra `cnn`"
)
GRAINS = {"coarse": 2.5, "healthy": 0.3, "medium": 1.0}


def save_patches(folder, patients):
    """Discs that differ in the grain of their texture, two for each patient."""
    disc = np.hypot(*np.indices((40, 40)) - 20) < 15
    for patient in patients:
        (place := folder / list(GRAINS)[patient % 3]).mkdir(parents=True, exist_ok=True)
        for view in range(2):
            grain = ndimage.gaussian_filter(
                np.random.default_rng([patient, view]).normal(size=disc.shape), GRAINS[place.name]
            )
            Image.fromarray(((128 + 30 * grain / grain.std()).clip(1, 255) * disc).astype(np.uint8)).save(
                place / f"{patient}__{view}.png"
            )
    return folder


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    classifiers = [
        {"name": "rcga_rbfnn", "features": "paper", "islands": 2},
        "ga_rbfnn",
        {"name": "svm", "c": [0.1, 1]},
        "mlp",
        "elm",
        "forest",
    ]
    images = save_patches(tmp_path_factory.mktemp("patches"), range(45))
    return {
        "study": "classification",
        "images": str(images),
        "subject": r"(\d+)__",
        "folds": 3,
        "classifiers": classifiers,
    }


@pytest.fixture(scope="module")
def results(spec, private_ray, tmp_path_factory):
    return run(spec, tmp_path_factory.mktemp("out"))


def test_every_classifier_learns_and_no_patient_straddles_a_fold(results, spec):
    scores, summary = results.table("scores"), results.table("summary").set_index("classifier")
    assert "and specificity for healthy" in results.table("summary").attrs["caption"]
    assert len(scores) == 7 * 90 and (scores.groupby("subject").fold.nunique() == 1).all()
    assert (summary.class_accuracy > 0.85).all() and (summary.auroc > 0.95).all()
    curve = results.table("training").query("classifier == 'rcga_rbfnn'")
    assert curve.error.diff().max() < 1e-6 and curve.error[curve.step == 200].item() < curve.error.iloc[0] / 2
    assert run(spec, results.path).status.computed == 0


def test_shuffled_labels_fall_to_chance_and_scores_equal_scikit_learn(spec, tmp_path):
    results = run({**spec, "shuffle_labels": True}, tmp_path)
    summary = results.table("summary").set_index("classifier")
    assert abs(summary.auroc.mean() - 0.5) < 0.15 and (summary.auroc_low < summary.auroc).all()
    for name, rows in results.table("scores").groupby("classifier"):
        ill, called = rows.truth != "healthy", rows.predicted != "healthy"
        expected = (
            accuracy_score(ill, called),
            recall_score(ill, called),
            recall_score(~ill, ~called),
            roc_auc_score(ill, -rows.p_healthy),
        )
        assert tuple(summary.loc[name, ["accuracy", "sensitivity", "specificity", "auroc"]]) == pytest.approx(expected)


def test_a_test_image_changes_no_other_prediction_of_its_fold(results, spec, tmp_path):
    images = shutil.copytree(spec["images"], tmp_path / os.path.basename(spec["images"]))  # noqa: PTH119
    Image.open(images / "coarse/0__0.png").point(lambda level: level // 4).save(images / "coarse/0__0.png")
    before, after = results.table("scores"), run({**spec, "images": str(images)}, tmp_path / "out").table("scores")
    fellows = (before.fold == before.fold[before.subject == "0"].iloc[0]) & ~before.image.str.endswith("/0__0.png")
    pd.testing.assert_frame_equal(before[fellows], after[fellows])


def test_a_manifest_with_leave_one_out_keeps_copies_together(tmp_path):
    files = sorted(save_patches(tmp_path, range(9)).glob("*/*.png"))
    shutil.copy(files[0], tmp_path / "copy.png")
    rows = [f"{file},{file.parent.name},{file.name[0]}" for file in files]
    (tmp_path / "list.csv").write_text("\n".join(["file,label,patient", *rows, "copy.png,coarse,another"]))
    spec = {
        "study": "classification",
        "images": str(tmp_path / "list.csv"),
        "folds": "leave_one_out",
        "classifiers": "elm",
    }
    folds = run(spec, tmp_path / "out").table("scores").groupby("subject").fold.first()
    assert folds.nunique() == 9 and folds["another"] == folds["0"]


def test_a_dry_run_says_when_each_file_counts_as_a_patient(spec):
    assert not dry_run(spec)[1].failures
    [note] = dry_run({**spec, "subject": None})[1].failures
    assert "folds will leak" in note.reason


def test_predict_gives_the_class_of_new_images(results, tmp_path):
    segsweep("predict", results.path, save_patches(tmp_path / "new", range(100, 109)), "--out", tmp_path / "p.csv")
    found = pd.read_csv(tmp_path / "p.csv")
    assert list(found) == ["image", "predicted", "p_healthy", "p_coarse", "p_medium"]
    assert (found.predicted == found.image.str.split("/").str[1]).mean() > 0.85
    np.testing.assert_allclose(found.filter(like="p_").sum(axis=1), 1)
    for model in results.table("models").model:
        assert list(predict(results, str(tmp_path / "new"), tmp_path / "p.csv", model)) == [tmp_path / "p.csv"]


def test_split_folders_are_no_classes_and_a_masked_model_asks_for_masks(tmp_path):
    for split, patients in (("train", range(9)), ("test", range(9, 12))):
        for folder in ("images", "masks"):
            save_patches(tmp_path / folder / split, patients)
    Image.new("L", (40, 40)).save(tmp_path / "masks/train/coarse/0__0.png")
    spec = {"study": "classification", "images": str(tmp_path / "images"), "masks": str(tmp_path / "masks")}
    results = run({**spec, "classifiers": "elm"}, tmp_path / "out")
    assert set(results.table("scores").truth) == set(GRAINS) and len(results.table("scores")) == 23
    with pytest.raises(InputError, match="Give --masks"):
        list(predict(results, spec["images"], tmp_path / "p.csv"))
    failure, _ = predict(results, spec["images"], tmp_path / "p.csv", masks=spec["masks"])
    assert "0__0.png" in str(failure) and len(pd.read_csv(tmp_path / "p.csv")) == 23


def test_the_dashboard_and_the_report_show_it(results, tmp_path, monkeypatch):
    try_every_choice(opened(results.path, "classifiers", monkeypatch))
    segsweep("report", results.path, "--out", tmp_path)
    assert {"roc", "confusion", "training"} <= {file.stem for file in tmp_path.glob("figures/*")}


def test_the_networks_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    network = Network(rng.normal(size=(20, 4)), np.eye(3)[rng.integers(3, size=20)], 2)
    point = rng.uniform(0.3, 0.7, network.dims)
    slopes = np.concatenate(
        [
            part.ravel() * span
            for part, span in zip(network.gradients(*network.decode(point))[1], (6, 9.9, 10, 10), strict=True)
        ]
    )
    np.testing.assert_allclose(
        slopes, approx_fprime(point, lambda x: network.gradients(*network.decode(x))[0]), atol=1e-4
    )


def test_a_cnn_without_its_extra_gives_the_install_command(spec, monkeypatch):
    monkeypatch.setattr(networks, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '.\[cnn\]'"):
        dry_run({**spec, "classifiers": "resnet18"})


@needs_cnn
def test_both_cnns_train_on_ga_segmented_phantoms(tmp_path):
    segsweep("phantoms", tmp_path / "knees", "--count", 32, "--size", 96)
    classifiers = [
        {"name": name, "input": "cartilage", "size": 48, "epochs": [1, 6], "rate": 1e-3, "batch": 8}
        for name in ("resnet18", "googlenet")
    ]
    spec = {
        "study": "classification",
        "images": str(tmp_path / "knees/images"),
        "region": "whole",
        "training_share": 0.75,
        "classifiers": classifiers,
    }
    results = run(spec, tmp_path / "out")
    assert results.table("summary").images.tolist() == [8] * 4
    for _, curve in results.table("training").groupby("classifier"):
        assert len(curve) == 1 or curve.error.iloc[1:].min() < curve.error.iloc[0]
    list(predict(results, spec["images"], tmp_path / "p.csv", "googlenet"))
    assert len(pd.read_csv(tmp_path / "p.csv")) == 32


@needs_cnn
def test_pretrained_weights_come_from_a_folder_and_must_fit(tmp_path):
    from safetensors.numpy import save_file

    pictures, labels = np.random.default_rng(0).integers(256, size=(4, 32, 32), dtype=np.uint8), np.arange(4) % 2
    donor = networks.ResNet(epochs=1).fit(pictures, labels, 5, 0, {})
    save_file(
        {name: np.ascontiguousarray(array) for name, array in donor.items() if array.ndim},
        tmp_path / "model.safetensors",
    )
    start = networks.ResNet(weights=str(tmp_path)).pretrained(tmp_path)
    tuned = networks.ResNet(epochs=1, rate=1e-9).fit(pictures, labels, 2, 1, start)
    np.testing.assert_allclose(tuned["conv1.weight"], donor["conv1.weight"], atol=1e-6)
    with pytest.raises(ValueError, match="not those of torchvision's googlenet"):
        networks.GoogLeNet(epochs=1).fit(pictures, labels, 2, 0, start)


def test_real_nodules_are_told_from_other_candidates(data, tmp_path):
    listed = pd.read_csv((folder := data / "lung/luna16_patches") / "labels.csv")
    manifest = {"image": f"{folder}/" + listed.file, "label": listed.nodule, "subject": listed.block}
    pd.DataFrame(manifest).to_csv(tmp_path / "list.csv")
    spec = {"study": "classification", "images": str(tmp_path / "list.csv"), "classifiers": "forest"}
    assert run(spec, tmp_path / "out").table("summary").auroc[0] >= 0.9
