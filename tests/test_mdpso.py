import json

import numpy as np
import pytest
from brains import brain_phantom, save_case
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import assert_same_cells, segsweep

from segsweep.core import add_noise, compare, load_images, segment
from segsweep.core.clouds import Cloud
from segsweep.core.mdpso import MultiSwarm
from segsweep.core.metrics import achievable_accuracy
from segsweep.core.problem import Budget, Problem
from segsweep.sweep import run
from segsweep.sweep.analysis import gallery


def mosaic(count, channels, seed):
    rng = np.random.default_rng(seed)
    seeds = rng.uniform(0, 48, (3 * count, 2))
    truth = ((np.indices((48, 48)).T[..., None, :] - seeds) ** 2).sum(axis=-1).argmin(axis=-1) % count
    levels = np.stack([rng.permutation(np.linspace(40, 220, count)) for _ in range(channels)])
    return np.rint(levels[:, truth] + rng.normal(0, 4, (channels, 48, 48))).astype(np.uint8), truth


@given(
    st.integers(1, 300), st.integers(1, 40), st.sampled_from([2, 3]), st.integers(1, 4), st.floats(0, 12), st.booleans()
)
def test_the_fitness_equals_its_formula(size, count, axes, channels, scale, rooted):
    rng = np.random.default_rng(size)
    points, centroids = (rng.random((rows, axes + channels), np.float32) for rows in (size, count))
    mass, weights = rng.integers(1, 9, size).astype(np.float32), (0.3,) * axes + (2, 0, 0.63, 1)[:channels]
    exponents = np.minimum((np.array([scale] * axes + [1] * channels) * (points[:, None] - centroids)) ** 2, 50)
    distances = np.sqrt(np.exp(exponents) @ weights) if rooted else np.expm1(exponents) @ weights
    cloud = Cloud(points, mass, axes, weights, scale, count, rooted=rooted)
    labels = cloud.labels(centroids)
    np.testing.assert_allclose(distances[range(size), labels], distances.min(axis=1), rtol=1e-4)
    sizes, errors = np.bincount(labels, mass), np.bincount(labels, mass * distances.min(axis=1))
    expected = count**0.5 / mass.sum() * (errors[sizes > 0] ** 2 / sizes[sizes > 0] ** 0.5).sum()
    assert cloud.cost(centroids) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("count", "channels"), [(2, 1), (3, 4), (4, 1), (5, 4), (6, 1)])
def test_the_likelihood_finds_a_known_count_where_the_papers_fitness_does_not(count, channels):
    pixels, truth = mosaic(count, channels, 100 + count)
    found, paper = (
        segment(pixels, "mdpso", regions=10, channel_axis=0, spatial_weight=0, criterion=name)
        for name in ("likelihood", "paper")
    )
    assert found.clusters == count and compare(truth, found.labels, count, match=True)["dice"] > 0.99
    assert paper.clusters >= 8 and paper.evaluations == 64 * (9 + 15)


@pytest.mark.parametrize("authors_code", [False, True])
def test_the_swarm_improves_switches_counts_stays_in_bounds_and_can_pause(authors_code):
    swarm = MultiSwarm(population=16, authors_code=authors_code)

    def search(*epochs):
        problem = Problem(swarm.cloud(mosaic(4, 2, 0)[0] / 255, 8)[0], Budget(20))
        state = swarm.start(problem, 1)
        for epoch in epochs:
            swarm.evolve(state, problem, epoch)
        return state

    start, whole = search(), search(range(20))
    np.testing.assert_equal(tuple(whole), tuple(search(range(7), range(7, 20))))
    floor = 2.6 * 48 * authors_code  # its distances are at least the root of the summed weights
    assert whole.cost.min() - floor < 0.95 * (start.cost.min() - floor) and (whole.place != start.place).any()
    assert whole.x.min() >= 0 and whole.x.max() <= 1


def test_asa_has_known_answers():
    assert achievable_accuracy(np.array([[90.0, 2, 0], [4, 8, 6]])) == pytest.approx((104 / 110, 28 / 34))


def test_segment_takes_further_channels_and_volumes(tmp_path):
    pixels, truth = mosaic(3, 2, 0)
    for name, plane in zip("ab", pixels, strict=True):
        Image.fromarray(plane).save(tmp_path / f"{name}.png")
    options = "--method mdpso --regions 8 --criterion likelihood --spatial-weight 0 --t1ce-weight 1".split()  # noqa: SIM905
    assert "3 clusters" in segsweep(
        "segment", "a.png", "--channel", "b.png", "--out", "out.npy", *options, cwd=tmp_path
    )
    assert compare(truth, np.load(tmp_path / "out.npy"), 3, match=True)["dice"] > 0.99
    volume = segment(
        np.repeat(pixels[:1], 12, axis=0), "mdpso", regions=8, criterion="likelihood", spatial_weight=0, supervoxels=900
    )
    assert volume.labels.shape == (12, 48, 48) and compare(truth, volume.labels[5], 8, match=True)["mse"] < 0.05


def test_in_a_sweep_clusters_are_matched_by_overlap_and_placements_agree(scans, private_ray, tmp_path):
    def sweep(placement):
        method = {"name": "mdpso", "population": 12, "islands": 3, "interval": 5, "placement": placement}
        return run(
            {"images": str(scans / "knee0.png"), "regions": 6, "noise": "speckle", "methods": method},
            tmp_path / placement,
        )

    assert_same_cells(results := sweep("local"), sweep("actors"))
    (own, cell), pixels = results.table().itertuples(), next(load_images(scans / "knee0.png")).pixels
    noisy, settings = add_noise(pixels, "speckle", seed=int(cell.noise_seed)), json.loads(cell.setting)
    clean, found = (
        segment(image, "mdpso", regions=6, seed=row.seed, **settings) for image, row in ((pixels, own), (noisy, cell))
    )
    assert cell.clusters == found.clusters and cell.thresholds is None
    for metric, value in compare(clean.labels, found.labels, 6, match=True).items():
        assert getattr(cell, metric) == pytest.approx(value), metric
    np.testing.assert_array_equal(gallery.rebuild(results.snapshot, 0, 1, 6).labels["mdpso"], found.labels)


def test_tpe_tunes_the_weights_on_cases(private_ray, tmp_path):
    for seed in range(4):
        save_case(tmp_path / f"cases/p{seed}", brain_phantom(seed))
    blind = {"name": "mdpso", "population": 8, "spatial_weight": 5, "flair_weight": 0, "t1_weight": 0, "t2_weight": 0}
    tuning = {
        "metric": "asa_dice",
        "trials": 16,
        "space": {name: {"from": 0, "to": 5} for name in ("spatial_scale", "flair_weight", "t2_weight")},
    }
    results = run(
        {"study": "tuning", "cases": str(tmp_path / "cases"), "regions": 8, "methods": blind, "tuning": tuning},
        tmp_path / "out",
    )
    held = results.table("scores").query("subjects == 'held out'").set_index("settings").score
    assert held["tuned"] > 0.9 > 0.7 > held["untuned"]
