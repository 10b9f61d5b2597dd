import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from support import save_phantoms, thinned_copy

from segsweep.sweep import run
from segsweep.sweep.analysis import paired
from segsweep.sweep.analysis.export import export

PLACE = ["noise", "regions", "method"]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    """Ten subjects of two slices each. The weakest salt and pepper often changes nothing, so SNR is infinite."""
    scans = save_phantoms(tmp_path_factory.mktemp("cohort") / "scans", 20)
    noise = {"gaussian": {"variance": [0.002, 0.01]}, "salt_pepper": {"density": [0.0001, 0.1]}}
    methods = ["pso", "otsu", "kmeans", "kapur"]
    return {"images": str(scans), "subject": r"(\d)\.png", "regions": [3, 5], "noise": noise, "methods": methods}


@pytest.fixture(scope="module")
def results(spec, private_ray, tmp_path_factory):
    return run(spec, tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def exported(results, tmp_path_factory):
    export(results.snapshot, "cells", path := tmp_path_factory.mktemp("csv") / "cells.csv")
    return pd.read_csv(path)


def by_unit(cells, metric, unit="subject"):
    return cells.replace(np.inf, np.nan).groupby([*PLACE, unit])[metric].mean()


@pytest.mark.parametrize(
    ("options", "test"), [({}, stats.wilcoxon), ({"unit": "slice"}, stats.wilcoxon), ({"test": "t"}, stats.ttest_rel)]
)
def test_p_values_equal_scipy_on_the_exported_cells(results, exported, options, test):
    table = results.table("significance", **options)
    assert set(table.baseline) == {"otsu", "kmeans"} and set(table.n) == {20 if "unit" in options else 10}
    means = {
        metric: by_unit(exported, metric, "image" if "unit" in options else "subject") for metric in set(table.metric)
    }
    for row in table.itertuples():
        first, second = (means[row.metric][row.noise, row.regions, name] for name in (row.method, row.baseline))
        assert row.p == pytest.approx(test(first, second).pvalue if (first != second).any() else 1), row
        assert row.difference == pytest.approx(
            (first - second).agg("mean" if "test" in options else "median"), abs=1e-11
        )
    np.testing.assert_allclose(table.p_adjusted, multipletests(table.p, method="holm")[1])


def test_the_verdict_follows_the_direction_of_the_metric(results):
    table = results.table("significance", baselines="kmeans", metrics=["gap", "reference_dice"], unit="slice")
    clean = table[(table.method == "otsu") & (table.noise == "none") & (table.regions == 5)].set_index("metric")
    assert clean.verdict.tolist() == ["better", "better"]  # exact Otsu is both the optimum and the reference
    assert clean.effect.tolist() == [-1, 1]


def test_means_count_what_they_leave_out(results, exported):
    table = results.table("means", metrics="snr").set_index(PLACE)
    noisy = exported[exported.noise != "none"]
    expected = by_unit(noisy, "snr").groupby(PLACE)
    np.testing.assert_allclose(table["mean"], expected.mean()[table.index])
    np.testing.assert_allclose((table.ci_high - table["mean"]) / stats.t.ppf(0.975, 9), expected.sem()[table.index])
    assert table.infinite.sum() == results.table("summary").snr_infinite.sum() == np.isinf(noisy.snr).sum() > 0
    curve = results.table("curves", metrics="dice").set_index([*PLACE, "level"])["mean"]
    np.testing.assert_allclose(curve, noisy.groupby([*PLACE, "level"]).dice.mean()[curve.index])
    medians = results.table("medians").set_index(["regions", "method"]).ssim
    np.testing.assert_allclose(medians, noisy.groupby(["regions", "method"]).ssim.median()[medians.index])


def test_ranks_and_mcnemar_equal_the_libraries(results, exported):
    scores = exported.query("noise != 'none' and regions == 3").pivot_table("dice", "subject", "method")
    ranks = results.table("ranks").query("metric == 'dice' and regions == 3").set_index("method")
    np.testing.assert_allclose(ranks.mean_rank, scores.rank(axis=1, ascending=False).mean()[ranks.index])
    np.testing.assert_allclose(ranks.p, stats.friedmanchisquare(*scores.T.to_numpy()).pvalue)
    np.testing.assert_allclose(ranks.critical_difference, 2.569 * (4 * 5 / 60) ** 0.5, rtol=1e-3)  # Demsar's q
    means = by_unit(exported, "dice") >= 0.8
    table = results.table("mcnemar", metrics="dice", success=0.8)
    assert table.only_method.any() or table.only_baseline.any()
    for row in table.itertuples():
        first, second = (means[row.noise, row.regions, name] for name in (row.method, row.baseline))
        assert row.p == pytest.approx(mcnemar([[0, (first & ~second).sum()], [(second & ~first).sum(), 0]]).pvalue)


def test_convergence_ends_on_the_gap_of_the_cells(results, exported):
    traced = exported[exported.cell_id.isin(results.table("history").cell_id) & (exported.regions == 5)]
    curve = results.table("convergence", regions=5)
    assert curve.gap.is_monotonic_decreasing and curve.gap.iloc[-1] == pytest.approx(traced.gap.mean())
    first = results.table("history").query("iteration == 0").set_index("cell_id").fitness[traced.cell_id].to_numpy()
    assert curve.gap.iloc[0] == pytest.approx((1 - first * (1 - traced.gap) / traced.fitness).mean())


def test_one_subject_is_said_to_be_too_few(spec, private_ray, tmp_path):
    results = run({**spec, "subject": "(knee)"}, tmp_path)
    table = results.table("significance")
    assert set(table.n) == {1} and set(table.verdict) == {"tie"}
    assert "Too few subjects" in table.attrs["caption"] and "unit: slice" in table.attrs["caption"]
    assert "not independent" in results.table("significance", unit="slice").attrs["caption"]
    assert "Replica" in results.table("rank_sum_replica").attrs["caption"]


def test_an_unfinished_sweep_is_compared_on_shared_cells(results, tmp_path):
    partial = thinned_copy(results, tmp_path / "copy")
    cells, summary = partial.table().query("noise != 'none'"), partial.table("summary")
    shared = cells.groupby(["image", "noise", "level", "regions"]).filter(lambda group: len(group) == 4)
    assert summary.cells.sum() == len(shared) < len(cells) and "incomplete" in summary.attrs["caption"]


def test_identical_methods_are_called_different_at_most_5_percent_of_the_time():
    """Levels of a subject are correlated, which fools a test that takes them as independent."""
    rng, alarms, fooled, trials = np.random.default_rng(0), 0, 0, 2000
    for _ in range(trials):
        first, second = rng.normal(size=(2, 12, 1)) + rng.normal(size=(2, 12, 20))
        alarms += paired.signed_rank(first.mean(axis=1), second.mean(axis=1)).p <= 0.05
        fooled += stats.ttest_rel(first.ravel(), second.ravel()).pvalue <= 0.05
    assert alarms / trials <= 0.05 < 0.4 < fooled / trials


@pytest.mark.parametrize("n", [9, 30])
def test_the_interval_is_the_percentile_bootstrap(n):
    sample = np.random.default_rng(n).normal(size=n)
    expected = stats.bootstrap([sample], np.median, method="percentile", n_resamples=50_000, rng=0).confidence_interval
    found = paired.signed_rank(sample, np.zeros(n))
    assert (found.ci_low, found.ci_high) == pytest.approx(tuple(expected), abs=0.04)
