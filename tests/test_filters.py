import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage.restoration import denoise_tv_chambolle

from segsweep.core import InputError, add_noise, compare, load_images, segment
from segsweep.core.classic_filters import non_local_means, total_variation
from segsweep.core.denoising import blurred, denoised, diagnose, without_impulses
from segsweep.core.filters import COSTS, Steps, foreground_of
from segsweep.core.phantoms import knee_phantom
from segsweep.sweep import run
from segsweep.sweep.analysis import gallery

KNEE = knee_phantom(3, 200).pixels
ROWS, COLUMNS = np.indices((160, 160))
SHEETS = {"flat": (ROWS >= 80) & (ROWS < 82), "curved": np.abs(np.hypot(ROWS - 80, COLUMNS - 80) - 50) < 1}


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize(("shape", "step"), [((30, 41), 1), ((30, 41), 4), ((9, 8), 16)])
def test_the_spline_blur_equals_scipy(shape, step):
    values = expected = np.random.default_rng(0).random(shape, np.float32)
    taps = np.kron([1, 4, 6, 4, 1], np.eye(step)[0])[: 4 * step + 1] / 16
    for axis in (0, 1):
        expected = ndimage.correlate1d(expected, taps, axis)
    np.testing.assert_allclose(blurred(values, step), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("noise", "settings", "kind", "sigma"),
    [
        ("gaussian", {"variance": 0.01}, "additive", 25.5),
        ("gaussian", {"variance": 0.01, "mean": 0.2}, "additive", 25.5),
        ("rician", {"variance": 0.04}, "rician", 51),
        ("speckle", {"variance": 0.1}, "multiplicative", None),
        ("salt_pepper", {"density": 0.2}, "none", None),
    ],
)
def test_auto_names_the_noise_and_removes_most_of_it(noise, settings, kind, sigma):
    noisy = add_noise(KNEE, noise, **settings)
    found = diagnose(noisy)
    assert (found.kind, found.impulses) == (kind, noise == "salt_pepper")
    assert sigma is None or found.sigma == pytest.approx(sigma, rel=0.15)
    assert (denoised(noisy) - KNEE.astype(float)).std() < 0.5 * (noisy - KNEE.astype(float)).std()


@pytest.mark.parametrize("sheet", SHEETS)
@pytest.mark.parametrize("level", [200, 255])
def test_auto_keeps_a_thin_sheet_and_leaves_clean_images_alone(sheet, level):
    truth = SHEETS[sheet]
    pixels = np.where(truth, level, 60 * (np.hypot(ROWS - 80, COLUMNS - 80) < 70)).astype(np.uint8)
    for clean in (pixels, KNEE):
        np.testing.assert_array_equal(denoised(clean), clean)
    for noisy in (add_noise(pixels, "rician", variance=0.05**2), add_noise(pixels, "salt_pepper", density=0.2)):
        assert dice(segment(noisy, regions=3, filter="auto").labels == 2, truth) >= 0.85
    assert Steps("median", 5).filtered(pixels)[truth].mean() < 100  # which erases it


def test_the_impulse_filter_changes_impulses_alone():
    noisy = add_noise(KNEE, "salt_pepper", density=0.3)
    assert diagnose(add_noise(120 + KNEE // 2, "salt_pepper", density=0.1)).impulses  # with no dark area
    spared = (noisy > 0) & (noisy < 255)
    np.testing.assert_array_equal(without_impulses(noisy)[spared], noisy[spared])


@pytest.mark.parametrize("name", [name for name in COSTS if name not in ("none", "impulse")])
def test_each_filter_brings_otsu_closer_to_the_clean_result(name):
    noisy, clean = add_noise(KNEE, "gaussian", mean=0.1), segment(KNEE).labels
    plain, filtered = (compare(clean, segment(noisy, filter=each).labels, 4)["dice"] for each in ("none", name))
    assert filtered > plain + 0.1
    assert Steps(name).filtered(np.arange(6, dtype=np.uint8).reshape(2, 1, 3)).shape == (2, 1, 3)


@given(st.integers(2, 70), st.integers(2, 70), st.sampled_from([1, 3, 5, 15]), st.floats(0.3, 6), st.integers(0, 99))
def test_the_median_and_the_gaussian_equal_scipy(rows, columns, width, sigma, seed):
    pixels = np.random.default_rng(seed).integers(256, size=(max(rows, width), max(columns, width)), dtype=np.uint8)
    np.testing.assert_array_equal(Steps("median", width).filtered(pixels), ndimage.median_filter(pixels, width))
    blur = Steps("gaussian", sigma).filtered(pixels)
    np.testing.assert_allclose(blur, ndimage.gaussian_filter(pixels.astype(float), sigma), atol=0.501)


@pytest.mark.parametrize(("shape", "weight"), [((200, 200), 40.0), ((37, 48), 10.0), ((2, 15), 25.0)])
def test_total_variation_equals_scikit_image(shape, weight):
    pixels = add_noise(KNEE, "gaussian")[-shape[0] :, -shape[1] :]
    expected = denoise_tv_chambolle(pixels.astype(float), weight)
    np.testing.assert_allclose(total_variation(pixels, weight), expected, atol=0.01)


@pytest.mark.parametrize("shape", [(70, 41), (9, 16)])
def test_non_local_means_equals_its_formula(shape):
    pixels = add_noise(KNEE, "gaussian")[60 : 60 + shape[0], 50 : 50 + shape[1]]
    patches = sliding_window_view(np.pad(pixels.astype(float), 8, "reflect"), (5, 5))
    others = sliding_window_view(patches, (13, 13), (0, 1))
    distances = ((others - others[..., 6:7, 6:7]) ** 2).mean(axis=(2, 3))
    weights = np.exp(-np.maximum(distances - 2 * 25**2, 0) / 20**2)
    expected = np.average(others[:, :, 2, 2], (2, 3), weights)
    np.testing.assert_allclose(non_local_means(pixels, 20.0, 25.0), expected, atol=0.01)


def test_the_vote_equals_a_count():
    labels = np.random.default_rng(0).integers(4, size=(12, 13), dtype=np.uint8)
    expected = ndimage.generic_filter(
        labels,
        lambda w: (2 * np.bincount(w.astype(int), minlength=4) + np.eye(4)[int(w[4])]).argmax(),
        3,
        mode="nearest",
    )
    np.testing.assert_array_equal(Steps(majority=3).voted(labels), expected)


def test_the_fit_can_leave_out_extremes_or_background():
    noisy = add_noise(KNEE, "salt_pepper", density=0.33)
    assert (
        segment(noisy, "kapur", ignore_extremes=True).thresholds
        == segment(noisy[(noisy > 0) & (noisy < 255)][None], "kapur").thresholds
    )
    body = foreground_of(KNEE)
    assert body[60:140, 60:140].all() and not body[:, :10].any()
    assert segment(KNEE, foreground=True).thresholds == segment(KNEE[body][None]).thresholds != segment(KNEE).thresholds
    with pytest.raises(InputError, match="Did you mean 'filter'"):
        segment(KNEE, fillter="auto")


def test_a_bias_field_is_smooth_and_ghosts_are_copies():
    gain = np.log(add_noise(np.full((50, 60), 100, np.uint8), "bias_field", strength=0.5) / 100)
    assert (gain.min(), gain.max()) == pytest.approx((-0.5, 0.5), abs=0.01) and np.abs(np.diff(gain)).max() < 0.1
    dot = np.zeros((128, 8), np.uint8)
    dot[64, 4] = 255
    ghosted = add_noise(dot, "ghosting", amplitude=0.5, cycles=20)
    assert (
        set(np.argsort(ghosted[:, 4])[-1:]) == {64}
        and min(ghosted[42:47].max(), ghosted[82:87].max()) > 5 * ghosted[54].max()
    )
    for name, setting in (("bias_field", "strength"), ("ghosting", "amplitude")):
        np.testing.assert_array_equal(add_noise(KNEE, name, **{setting: 0}), KNEE)


def test_filtered_cells_equal_the_python_calls_and_controls_cannot_top_the_ranking(scans, private_ray, tmp_path):
    methods = [
        {"name": "otsu", "filter": ["none", "auto", "median"]},
        {"name": "pso", "filter": "auto", "majority": 3, "foreground": True},
    ]
    results = run(
        {"images": str(scans), "noise": ["gaussian", "bias_field"], "methods": [*methods, "constant", "blurred"]},
        tmp_path,
    )
    cells, pixels = results.table().query("image == 'scans/knee0.png'"), next(load_images(scans)).pixels
    rebuilt = gallery.rebuild(results.snapshot, 0, 1, 4).labels
    for own, cell in zip(*(cells[cells.noise == noise].itertuples() for noise in ("none", "gaussian")), strict=True):
        noisy = add_noise(pixels, "gaussian", seed=int(cell.noise_seed))
        clean, found = (
            segment(image, row.method, seed=row.seed, **json.loads(row.setting)).labels
            for image, row in ((pixels, own), (noisy, cell))
        )
        assert (cell.ssim, cell.dice) == pytest.approx([compare(clean, found, 4)[name] for name in ("ssim", "dice")])
        assert cell.reference_dice == pytest.approx(compare(segment(pixels).labels, found, 4)["dice"])
        np.testing.assert_array_equal(rebuilt[cell.variant], found)
    summary = results.table("summary").set_index("method")
    assert summary.dice.idxmax() == "constant" and summary["rank"].idxmin() == "otsu (filter auto)"
    assert (
        set(summary["rank"].nlargest(2).index)
        == set(summary.explained_variance.nsmallest(2).index)
        == {"constant", "blurred"}
    )
