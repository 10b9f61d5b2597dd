import numpy as np
import pytest
from scipy import stats

from segsweep.core import InputError, add_noise
from segsweep.core.noises import degrade, make_noise

GREY = np.full((700, 701), 100, np.uint8)
X = 100 / 255
LAWS = {
    "gaussian": ({"mean": 0.1, "variance": 0.02}, stats.norm(X + 0.1, 0.02**0.5)),
    "speckle": ({"variance": 0.1}, stats.uniform(X * (1 - 0.3**0.5), 2 * X * 0.3**0.5)),
    "rician": ({"variance": 0.1}, stats.rice(X / 0.1**0.5, scale=0.1**0.5)),
}


@pytest.mark.parametrize("name", LAWS)
def test_each_noise_has_its_distribution(name):
    settings, law = LAWS[name]
    pixels, clipped = degrade(GREY, make_noise(name, settings), 5)
    found = np.bincount(pixels.ravel(), minlength=256).cumsum()[:-1] / GREY.size
    assert np.abs(found - law.cdf((np.arange(255) + 0.5) / 255)).max() < 1.63 / GREY.size**0.5  # Kolmogorov, 1%
    assert clipped == pytest.approx(law.cdf(-0.5 / 255) + law.sf(255.5 / 255), abs=1e-3)


def test_salt_and_pepper_has_its_density():
    counts = np.bincount(add_noise(GREY, "salt_pepper", density=0.3).ravel())
    assert counts[[0, 100, 255]].sum() == GREY.size
    assert stats.chisquare(counts[[0, 100, 255]], np.array([0.15, 0.7, 0.15]) * GREY.size).pvalue > 0.01


@pytest.mark.parametrize("name", [*LAWS, "salt_pepper"])
def test_pixels_and_seeds_are_independent(name):
    first, again, other = (add_noise(GREY, name, seed=seed).ravel() for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    for shifted in (other, *(np.roll(first, lag) for lag in (1, 16, 701, 1024))):
        assert abs(np.corrcoef(first, shifted)[0, 1]) < 4 / GREY.size**0.5


@pytest.mark.parametrize("name", [*LAWS, "salt_pepper"])
def test_zero_noise_is_the_identity(name):
    ramp = np.arange(255, dtype=np.uint8).reshape(15, 17)
    np.testing.assert_array_equal(
        add_noise(ramp, name, **{"density" if name == "salt_pepper" else "variance": 0}), ramp
    )


def test_deep_images_are_refused_rather_than_scaled_by_dtype():
    with pytest.raises(InputError, match="apply_window"):
        add_noise(GREY.astype(np.uint16), "gaussian")
