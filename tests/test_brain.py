import math

import nibabel
import numpy as np
import pytest
from brains import AFFINE, brain_phantom, save_case
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.signal import convolve
from scipy.spatial.distance import cdist
from skimage import segmentation
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from segsweep.core import InputError
from segsweep.core.brain import gabor
from segsweep.core.brain.cases import CasePreparation, find_cases, normalised
from segsweep.core.brain.context import Blur
from segsweep.core.brain.descriptors import fractal_dimension, shape_of
from segsweep.core.learners import Boosting, Forest
from segsweep.core.masks import hd95, mask_scores
from segsweep.core.metrics import achievable_accuracy
from segsweep.core.supervoxels import ITERATIONS, slic, supervoxels
from segsweep.core.trees import bin_edges, binned

CASE = brain_phantom(0, (20, 22, 12))


def loaded(entry, dimensions=3):
    [source] = find_cases([str(entry)], entry).sources
    return CasePreparation(dimensions=dimensions).load(source).images[0]


def test_every_layout_gives_the_same_case(tmp_path):
    expected = loaded(save_case(tmp_path / "Brats18_1", CASE))
    spellings = {
        "BraTS-GLI-00001-000": ("-t2f", "-t1c", "-t1n", "-t2w", "-seg"),
        "UPENN-GBM-00003_11": ("_FLAIR", "_T1GD", "_T1", "_T2", "_automated_approx_segm"),
    }
    entries = [
        save_case(tmp_path / name, CASE, dict(zip(CASE, endings, strict=True))) for name, endings in spellings.items()
    ]
    for folder, values in (
        ("imagesTr", np.stack([CASE[name] for name in ("flair", "t1", "t1ce", "t2")], -1)),
        ("labelsTr", CASE["seg"]),
    ):
        (tmp_path / "task" / folder).mkdir(parents=True)
        nibabel.Nifti1Image(values, AFFINE).to_filename(tmp_path / "task" / folder / "BRATS_001.nii.gz")
    (tmp_path / "list.csv").write_text(
        "Cohort\nFLAIR;T1c;T1;T2;Seg\n" + ";".join(f"Brats18_1/Brats18_1_{role}.nii.gz" for role in CASE)
    )
    for entry in (*entries, tmp_path / "task", tmp_path / "list.csv"):
        image = loaded(entry)
        np.testing.assert_equal((image.pixels, image.mask), (expected.pixels, expected.mask))
    assert [loaded(entry).name for entry in entries] == list(spellings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t2": None}, "p1 has no t2"),
        ({"seg": None}, "p1 has no seg"),
        ({"t1": CASE["t1"][1:]}, r"p1_t1.nii.gz is \(19, 22, 12\)"),
    ],
)
def test_a_missing_modality_or_another_grid_is_named(tmp_path, change, message):
    save_case(tmp_path / "p1", {role: values for role, values in (CASE | change).items() if values is not None})
    with pytest.raises(InputError, match=message):
        find_cases(["p1"], tmp_path)


def test_quartiles_go_to_04_and_06(tmp_path):
    scans = normalised(loaded(save_case(tmp_path / "p", CASE)).pixels)
    np.testing.assert_allclose(np.percentile(scans[:, scans[0] > 0], [25, 75], axis=1).T, [[0.4, 0.6]] * 4, atol=1e-3)
    assert scans.max() == 1 and (scans[:, CASE["flair"].T == 0] == 0).all()


@given(st.sampled_from([(9, 14), (5, 6, 7)]), st.integers(0, 99))
def test_hd95_equals_brute_force(shape, seed):
    rng = np.random.default_rng(seed)
    masks, spacing = [rng.random(shape) < share for share in (0.8, 0.2)], rng.uniform(0.3, 3, len(shape))
    distances = cdist(*(np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing for mask in masks))
    assert hd95(*masks, spacing) == pytest.approx(max(np.percentile(distances.min(axis=axis), 95) for axis in (0, 1)))


def test_mask_scores_have_known_answers_and_a_miss_is_penalised():
    truth, found, empty = np.zeros((3, 30, 40), bool)
    truth[5:15, 5:15] = found[5:15, 10:20] = True
    assert list(mask_scores(found, truth, (1, 2)).values()) == pytest.approx(
        [0.5, 0.5, 0.5, 1050 / 1100, 1100 / 1200, 10]
    )
    missed = mask_scores(empty, truth, (1, 1))
    assert (missed["dice"], missed["hd95"]) == (0, 50) and math.isnan(missed["precision"])
    assert [mask_scores(empty, empty, (1, 1))[name] for name in ("dice", "hd95")] == [1, 0]


@pytest.mark.parametrize("shape", [(30, 34), (12, 14, 16)])
def test_gabor_responses_and_merits_equal_a_convolution(shape):
    rng, dims = np.random.default_rng(0), len(shape)
    scans, truth = rng.random((4, *shape), np.float32), rng.random(shape) < 0.2
    merits, filters = gabor.merits(scans, np.ones(shape, bool), truth), gabor.pool(dims)
    for number in np.flatnonzero(
        (filters[:, 0] > 1.6) & (filters[:, 0] < 2.4) & (np.abs(filters[:, 1:]).max(axis=1) < 0.2)
    )[:2]:
        offsets, sigma = np.indices((21,) * dims).T - 10, filters[number, 0]
        bell = np.exp(-(offsets**2).sum(axis=-1) / (2 * sigma**2))
        kernel = (bell / bell.sum() * np.cos(2 * np.pi * offsets @ filters[number, 1:])).T
        whole = convolve(scans[2], kernel)
        expected = whole[(slice(10, -10),) * dims]
        [(_, response)] = gabor.responses(scans, gabor.bank_of(np.array([[number, 2]]), dims))
        np.testing.assert_allclose(response, expected, atol=1e-4)
        assert merits[0, number, 2] == pytest.approx(expected[truth].mean() - expected[~truth].mean(), abs=1e-4)
        size = np.prod(gabor._padded(shape))
        assert merits[1, number, 2] == pytest.approx((whole**2).sum() / size - (whole.sum() / size) ** 2, rel=0.02)
    assert len(np.unique(gabor.select(merits, dims), axis=0)) == 150


def test_the_blur_is_a_gaussian_over_the_brain():
    rng = np.random.default_rng(0)
    values, brain = rng.random((9, 20, 30), np.float32), rng.random((9, 20, 30)) < 0.7
    plain = [
        ndimage.gaussian_filter(each.astype(float), 2, mode="constant", truncate=6) for each in (values * brain, brain)
    ]
    np.testing.assert_allclose(Blur(brain)(values, 2), plain[0] / plain[1], atol=1e-4)


def test_cluster_shapes_have_known_answers():
    rows, columns = np.indices((64, 64))
    assert fractal_dimension((rows & columns) == 0) == pytest.approx(math.log2(3))  # Sierpinski's triangle
    assert fractal_dimension(rows == columns) == pytest.approx(1)
    box = shape_of((rows < 16) & (columns < 32), 1024)
    assert [box[name] for name in ("size", "aspect", "density", "convexity", "fractal dimension")] == pytest.approx(
        [0.5, 2, 1, 1, 2]
    )
    assert shape_of(rows + columns == 0, 1)["convexity"] == pytest.approx(1)


@pytest.fixture(scope="module")
def learning():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 16)).astype(np.float32)
    labels = (rows[:, 0] * rows[:, 1] + rows[:, 2] + rng.normal(0, 0.5, 5000) > 0.5).astype(np.uint8)
    edges = bin_edges(rows[:3000])
    return rows, binned(rows, edges), labels, edges


def test_the_forest_is_as_good_as_scikit_learns_and_can_be_grown_in_parts(learning):
    rows, bins, labels, edges = learning
    forest = Forest(trees=100)
    trees = forest.grow(bins[:3000], labels[:3000], None, 0, range(100)).unbinned(edges)
    parts = [forest.grow(bins[:3000], labels[:3000], None, 0, numbers).unbinned(edges) for numbers in forest.batches()]
    np.testing.assert_equal(tuple(trees), tuple(trees.joined(parts)))
    options = {
        "criterion": "entropy",
        "min_samples_split": 5,
        "min_samples_leaf": 2,
        "max_samples": 0.8,
        "random_state": 0,
    }
    library = RandomForestClassifier(**options).fit(rows[:3000], labels[:3000])
    ours, theirs = forest.probability(trees, rows[3000:]), library.predict_proba(rows[3000:])[:, 1]
    assert roc_auc_score(labels[3000:], ours) == pytest.approx(roc_auc_score(labels[3000:], theirs), abs=0.01)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.97
    np.testing.assert_allclose(trees.importances(16), library.feature_importances_, atol=0.03)


def test_exported_boosting_equals_scikit_learn_and_damaged_trees_are_refused(learning):
    rows, bins, labels, edges = learning
    boosting, weights = Boosting(trees=20), np.ones(len(rows))
    trees = boosting.grow(bins, labels, weights, 0, range(20)).unbinned(edges)
    expected = boosting.estimator(0).fit(bins, labels, weights).predict_proba(bins)[:, 1]
    np.testing.assert_allclose(boosting.probability(trees, rows), expected, atol=1e-5)
    for damaged in (trees._replace(feature=trees.feature + 9), trees._replace(children=trees.children * 0)):
        with pytest.raises(ValueError, match="damaged"):
            damaged.sums(rows)


@pytest.mark.parametrize("shape", [(4, 20, 33, 41), (1, 3, 50, 14)])
def test_slic_equals_scikit_image(shape):
    values = ndimage.gaussian_filter(np.random.default_rng(0).random(shape, np.float32), (0, 2, 2, 2))
    options = {"max_num_iter": ITERATIONS, "convert2lab": False, "enforce_connectivity": False, "start_label": 0}
    expected = segmentation.slic(values, 90, 0.3, channel_axis=0, **options)
    assert np.mean(slic(values, 90, 0.3) == expected) > 0.999  # rounding decides a few ties


def test_supervoxels_follow_a_real_tumour(data):
    image = loaded(data / "brain/upenn_gbm")
    owners = supervoxels(normalised(image.pixels), 5000, 0.05)
    counts = np.array(
        [np.bincount(owners[(owners >= 0) & (image.mask == side)], minlength=owners.max() + 1) for side in (0, 1)]
    )
    assert achievable_accuracy(counts)[1] >= 0.9
