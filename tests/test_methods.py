import itertools

import numpy as np
import pytest
import skfuzzy
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu
from sklearn.cluster import KMeans

from segsweep.core import InputError, add_noise, segment
from segsweep.core.clustering import first_centres
from segsweep.core.encodings import HistogramTerrain
from segsweep.core.fuzzy import aggregate_labels
from segsweep.core.histogram import Histogram
from segsweep.core.objectives import EntropyVariance
from segsweep.core.phantoms import knee_phantom
from segsweep.core.problem import Budget, Problem
from segsweep.core.registry import OPTIMIZERS

KNEE = knee_phantom(0, 96).pixels
FIXTURE = np.repeat(np.arange(8, dtype=np.uint8), [4, 2, 1, 1, 1, 1, 2, 4]).reshape(4, 4)


def shares(values):
    return np.unique(values, return_counts=True)[1] / len(values)


def tsallis(classes, q=0.8):
    return (np.prod([(shares(c) ** q).sum() for c in classes]) - 1) / (1 - q)


# Each objective from its definition, on the pixels of each class, and which way is better.
PLAIN = {
    "kapur": (lambda classes: sum(-(shares(c) * np.log(shares(c))).sum() for c in classes), max),
    "otsu": (lambda classes: sum(c.var() * len(c) for c in classes), min),
    "tsallis": (tsallis, max),
    "cross_entropy": (
        lambda cs: sum(((c + 1) * np.log((c + 1) / (c + 1).mean())).sum() for c in cs) / sum(map(len, cs)),
        min,
    ),
}


def classes_of(pixels, thresholds):
    values = np.sort(pixels.ravel()).astype(float)
    return np.split(values, np.searchsorted(values, thresholds))


@pytest.mark.parametrize("name", PLAIN)
@given(st.dictionaries(st.integers(0, 255), st.integers(1, 60), min_size=5, max_size=10), st.integers(2, 5))
def test_exact_solvers_equal_brute_force(name, counts, regions):
    pixels = np.repeat(np.array(list(counts), np.uint8), list(counts.values()))[None]
    value, best = PLAIN[name]
    optimum = best(value(classes_of(pixels, cuts)) for cuts in itertools.combinations(sorted(counts)[1:], regions - 1))
    found = segment(pixels, name, regions=regions)
    assert found.fitness == pytest.approx(optimum, rel=1e-9, abs=1e-8)
    assert value(classes_of(pixels, found.thresholds)) == pytest.approx(optimum, rel=1e-9, abs=1e-8)
    np.testing.assert_array_equal(found.labels, np.digitize(pixels, found.thresholds))


def test_known_answers():
    kapur, otsu = (segment(FIXTURE, name, regions=2) for name in ("kapur", "otsu"))
    assert kapur.thresholds == otsu.thresholds == (4,)
    assert (kapur.fitness, otsu.fitness) == pytest.approx((2.426015, 17.75))
    hybrid = Problem(HistogramTerrain(Histogram.of(FIXTURE), 2, "centroids", EntropyVariance()), Budget(1))
    assert -hybrid(np.array([[1 / 7], [6 / 7]]))[0] == pytest.approx(1.078229)
    assert segment(KNEE, regions=2).thresholds == (threshold_otsu(KNEE) + 1,)


def test_banded_otsu_splits_each_band():
    pixels = add_noise(KNEE, "gaussian")
    expected = [threshold_otsu(pixels[(pixels >= low) & (pixels <= low + 63)]) + 1 for low in range(0, 256, 64)]
    assert list(segment(pixels, "otsu_banded", regions=5).thresholds) == expected


@pytest.mark.parametrize("seed", range(4))
def test_kmeans_and_fcm_equal_the_libraries_from_the_same_start(seed):
    values, start = KNEE.reshape(-1, 1).astype(float), first_centres(Histogram.of(KNEE), 4, seed)
    # The nudge sends ties to the lower class, as ours go.
    library = KMeans(4, init=start[:, None] + 1e-6, n_init=1, tol=0).fit(values)
    np.testing.assert_array_equal(segment(KNEE, "kmeans", seed=seed).labels.ravel(), library.labels_)
    nearness = 1 / np.maximum((values.T - start[:, None]) ** 2, 1e-24)
    centres, memberships, *_ = skfuzzy.cmeans(values.T, 4, 2, 1e-7, 100, init=nearness / nearness.sum(axis=0))
    expected = centres.ravel().argsort().argsort()[memberships.argmax(axis=0)]
    np.testing.assert_array_equal(segment(KNEE, "fcm", seed=seed).labels.ravel(), expected)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_the_neighbourhood_step_is_a_median_of_memberships(rows, columns, seed):
    rng = np.random.default_rng(seed)
    pixels, vertices = rng.integers(256, size=(rows, columns), dtype=np.uint8), np.sort(rng.uniform(0, 255, 4))
    medians = np.array(
        [ndimage.median_filter(np.interp(pixels, vertices, peak), 3, mode="nearest") for peak in np.eye(4)]
    )
    chosen = np.take_along_axis(medians, aggregate_labels(pixels, vertices)[None], 0)[0]
    np.testing.assert_allclose(chosen, medians.max(axis=0), atol=1e-4)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("encoding", ["thresholds", "fuzzy", "centroids"])
def test_any_optimiser_takes_any_encoding(name, encoding):
    switches = {"refine": False} if encoding == "centroids" else {}
    found = segment(
        KNEE, name, regions=3, encoding=encoding, objective="kapur", evaluations=3000, population=40, **switches
    )
    assert found.evaluations == 3000 and 0 <= found.gap < 0.01
    assert found.fitness == pytest.approx(PLAIN["kapur"][0](classes_of(KNEE, found.thresholds)))


@pytest.mark.parametrize("objective", PLAIN)
def test_a_search_reaches_the_exact_optimum_of_each_objective(objective):
    found = segment(KNEE, "pso", regions=3, objective=objective)
    assert found.gap == 0 and found.thresholds == segment(KNEE, objective, regions=3).thresholds


def test_the_hybrid_ends_on_a_kmeans_fixed_point():
    found = segment(KNEE, "ga", regions=5, encoding="centroids")
    means = np.array([each.mean() for each in classes_of(KNEE, found.thresholds)])
    np.testing.assert_array_equal(found.labels, np.abs(KNEE[..., None] - means).argmin(axis=-1))
    assert found.gap is None and found.settings["population"] == 500


def test_too_few_grey_levels_are_refused():
    with pytest.raises(InputError, match="only 8 grey levels"):
        segment(FIXTURE, regions=9)
