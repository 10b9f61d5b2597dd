import itertools

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

from segsweep.core.classify import regions
from segsweep.core.classify.texture import RUNS, TEXTURE, quantised, texture

IBSI_TAGS = (
    *(f"cm_{name}" for name in ("contrast", "joint_entr", "energy", "inv_diff_mom", "joint_var", "corr")),
    *(f"rlm_{name}" for name in (*RUNS[:8], "glnu", "rlnu", "r_perc")),
)


def test_texture_matches_ibsi_on_its_phantom(data):
    folder = data / "reference/ibsi_digital_phantom"
    levels, mask = (
        nibabel.load(folder / f"{name}.nii.gz").get_fdata().astype(np.uint8) for name in ("phantom", "mask")
    )
    found = np.mean([texture(plane) for plane in (levels * mask).T], axis=0)
    reference = pd.read_csv(folder / "reference_values.csv").query("dataset == 'digital phantom'").set_index("tag")
    for tag, value in zip(IBSI_TAGS, found, strict=True):
        expected, tolerance = reference.loc[f"{tag}_2D_avg", ["reference value", "tolerance"]].astype(float)
        assert abs(float(f"{value:.3g}") - expected) <= tolerance, tag  # IBSI gives three digits


def run_features(lines):
    i, j = np.array(
        [(level, len(list(run))) for line in lines for level, run in itertools.groupby(line) if level], float
    ).T
    means = [1 / j**2, j**2, 1 / (i * j) ** 2, (i / j) ** 2, (j / i) ** 2, (i * j) ** 2, 1 / i**2, i**2]
    uneven = [(np.unique(values, return_counts=True)[1] ** 2).sum() / len(i) for values in (i, j)]
    return [*(values.mean() for values in means), *uneven, len(i) / j.sum()]


@given(st.integers(5, 20), st.integers(5, 20), st.integers(2, 32), st.integers(0, 99))
def test_texture_equals_scikit_image_and_counted_runs(rows, columns, top, seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(1, top + 1, (rows, columns), np.uint8) * (rng.random((rows, columns)) < 0.9)
    pairs = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, top + 1, symmetric=True)[1:, 1:]
    expected = [
        graycoprops(pairs, name).mean()
        for name in ("contrast", "entropy", "ASM", "homogeneity", "variance", "correlation")
    ]
    expected[1] /= np.log(2)
    diagonals = [[np.diagonal(each, at) for at in range(-rows, columns)] for each in (levels, levels[::-1])]
    expected += np.mean([run_features(lines) for lines in (levels, levels.T, *diagonals)], axis=0).tolist()
    assert dict(zip(TEXTURE, texture(levels), strict=True)) == pytest.approx(dict(zip(TEXTURE, expected, strict=True)))


def test_bins_span_the_region_alone():
    pixels = np.array([[0, 100, 101, 163, 164, 255]], np.uint8)
    assert quantised(pixels, (pixels > 0) & (pixels < 255)).tolist() == [[0, 1, 1, 32, 32, 0]]


@pytest.mark.parametrize("centre", [(120, 80), (128, 44)])  # free in the lung, and on its wall
def test_lungs_and_a_nodule_are_found_in_hounsfield_units(centre):
    y, x = np.indices((256, 256))
    lungs = np.hypot((y - 128) / 70, (np.abs(x - 128) - 52) / 38) < 1
    nodule = (np.hypot(y - centre[0], x - centre[1]) < 9) & lungs
    ct = np.where(np.hypot((y - 128) / 100, (x - 128) / 120) < 1, 40, -1000) - 880 * (lungs & ~nodule & (x != 170))
    ct = ct + np.random.default_rng(0).normal(0, 25, ct.shape)
    for found, truth, least in ((regions.lungs(ct, 1.2), lungs, 0.97), (regions.nodule(ct, 1.2), nodule, 0.8)):
        assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > least
