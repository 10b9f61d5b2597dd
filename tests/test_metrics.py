import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity
from sklearn.metrics import f1_score, jaccard_score

from segsweep.core import InputError, add_noise, compare, segment
from segsweep.core.histogram import label
from segsweep.core.metrics import Joint
from segsweep.core.phantoms import knee_phantom


def library_ssim(x, y, value_range):
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    return structural_similarity(x.astype(float), y.astype(float), data_range=value_range, **options)


@given(st.integers(11, 170), st.integers(11, 70), st.integers(2, 64), st.floats(0, 1), st.integers(0, 999))
def test_metrics_equal_the_libraries(rows, columns, regions, changed, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(regions, size=(rows, columns))
    y = np.where(rng.random(x.shape) < changed, rng.integers(regions, size=x.shape), x)
    scores, error = compare(x, y, regions), ((x - y) ** 2).sum()
    assert scores["ssim"] == pytest.approx(library_ssim(x, y, regions - 1), abs=1e-5)
    assert scores["mse"] == pytest.approx(error / x.size)
    assert scores["correlation"] == pytest.approx(np.corrcoef(x.ravel(), y.ravel())[0, 1])
    assert scores["snr"] == pytest.approx(10 * math.log10((x**2).sum() / error) if error else math.inf)
    assert scores["dice"] == pytest.approx(f1_score(x.ravel(), y.ravel(), average="macro"))
    assert scores["jaccard"] == pytest.approx(jaccard_score(x.ravel(), y.ravel(), average="macro"))


@pytest.mark.parametrize("regions", [2, 4, 10, 32])
def test_ssim_of_real_label_maps_equals_scikit_image(regions):
    pixels = knee_phantom(1, 300).pixels
    x, y = (segment(each, regions=regions).labels for each in (pixels, add_noise(pixels, "speckle")))
    assert compare(x, y, regions)["ssim"] == pytest.approx(library_ssim(x, y, regions - 1), abs=1e-5)


def test_scores_ignore_the_dtype_and_follow_the_encoding():
    x, y = np.random.default_rng(0).integers(4, size=(2, 30, 30))
    index, unit = compare(x.astype(np.uint8), y.astype(np.int16), 4), compare(x, y, 4, label_encoding="unit")
    assert index == compare(x, y, 4)
    assert unit["mse"] == pytest.approx(index["mse"] / 9)
    assert unit["ssim"] == pytest.approx(library_ssim(x / 3, y / 3, 1), abs=1e-5)
    ratio = 10 * math.log10(((x + 1) ** 2).sum() / ((y + 1) ** 2).sum())
    assert compare(x, y, 4, snr="power_ratio")["snr"] == pytest.approx(ratio)


def test_undefined_scores_are_missing_not_made_up():
    flat = np.zeros((5, 5), int)
    scores = compare(flat, flat, 2)
    assert math.isnan(scores["correlation"]) and math.isnan(scores["ssim"])
    assert (scores["snr"], scores["dice"]) == (math.inf, 1)


def test_explained_variance_equals_its_definition():
    clean = knee_phantom(0, 64).pixels
    noisy, edges = add_noise(clean, "gaussian"), np.array([0, 50, 120, 256])
    labels = label(noisy, edges)
    within = sum(clean[labels == j].var() * (labels == j).sum() for j in range(3))
    assert Joint(clean, noisy).explained_variance(edges) == pytest.approx(1 - within / (clean.var() * clean.size))


@pytest.mark.parametrize("other", [np.full((12, 12), 4), np.zeros((12, 13), int), np.zeros((12, 12))])
def test_bad_label_maps_are_refused(other):
    with pytest.raises(InputError):
        compare(np.zeros((12, 12), int), other, 4)
