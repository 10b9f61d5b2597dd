"""Tests on paired samples: arrays in, numbers out."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from segsweep.core.arrays import Array, Doubles, Integers

BOOTSTRAP_DRAWS = 10_000
_DECIMALS = 12  # below this, a difference is the order in which two means were summed
_ENUMERATED = 13  # up to this n, scipy enumerates all signs when it meets a zero


class Difference(NamedTuple):
    n: int
    difference: float
    ci_low: float
    ci_high: float
    effect: float
    statistic: float
    p: float


def _differences(first: Doubles, second: Doubles) -> Doubles:
    differences = first - second
    return np.sort(np.round(differences[~np.isnan(differences)], _DECIMALS))


@lru_cache(maxsize=16)
def _middle_ranks(n: int) -> tuple[Integers, Integers]:
    """Where the two middle values of each resample lie in the sorted sample.

    Uniform order statistics follow Beta laws, so a resample's median costs two draws and not n.
    """
    rng, rank = np.random.default_rng(n), (n + 1) // 2
    lower = rng.beta(rank, n + 1 - rank, BOOTSTRAP_DRAWS)
    upper = lower if n % 2 else lower + (1 - lower) * rng.beta(1, n - rank, BOOTSTRAP_DRAWS)
    return np.minimum(n * lower, n - 1).astype(int), np.minimum(n * upper, n - 1).astype(int)


def signed_rank(first: Doubles, second: Doubles) -> Difference:
    """Wilcoxon's two-sided test, with the median difference, its bootstrap interval and the rank-biserial effect."""
    differences = _differences(first, second)
    if not (n := len(differences)):
        return Difference(0, *[math.nan] * 6)
    lower, upper = _middle_ranks(n)
    interval = np.quantile((differences[lower] + differences[upper]) / 2, [0.025, 0.975]) if n > 1 else [math.nan] * 2
    signed = differences[differences != 0]
    effect, statistic, p = 0.0, 0.0, 1.0
    if len(signed):
        ranks = stats.rankdata(np.abs(signed))
        effect = float(ranks @ np.sign(signed) / ranks.sum())
        statistic, p = stats.wilcoxon(signed if n <= _ENUMERATED else differences)
    return Difference(n, float(np.median(differences)), interval[0], interval[1], effect, float(statistic), float(p))


def paired_t(first: Doubles, second: Doubles) -> Difference:
    """The two-sided paired t test, with the mean difference, its t interval and Cohen's d_z."""
    differences = _differences(first, second)
    n = len(differences)
    if n < 2 or differences[0] == differences[-1]:
        mean = float(differences[0]) if n else math.nan
        return Difference(n, mean, math.nan, math.nan, math.nan, math.nan, 1.0 if mean == 0 else math.nan)
    result, mean = stats.ttest_1samp(differences, 0), float(differences.mean())
    low, high = result.confidence_interval()
    return Difference(n, mean, low, high, mean / float(differences.std(ddof=1)), result.statistic, result.pvalue)


class Discord(NamedTuple):
    only_method: int
    only_baseline: int
    p: float


def mcnemar(method: Array, baseline: Array) -> Discord:
    """The exact two-sided test, from where each side succeeded."""
    only = int((method & ~baseline).sum()), int((baseline & ~method).sum())
    return Discord(*only, min(1.0, 2 * float(stats.binom.cdf(min(only), sum(only), 0.5))) if any(only) else 1.0)


def holm(p: Doubles) -> Doubles:
    """Adjusted p-values. A test that could not be made stays NaN and is no member of the family."""
    from statsmodels.stats.multitest import multipletests

    adjusted, made = np.full(len(p), math.nan), ~np.isnan(p)
    if made.any():
        adjusted[made] = multipletests(p[made], method="holm")[1]
    return adjusted


def verdicts(effect: Doubles, higher_is_better: Sequence[bool | None], significant: Array) -> Array:
    """What to call each method beside its baseline."""
    better = (effect > 0) == np.array(higher_is_better, bool)
    return np.where(significant, np.where(better, "better", "worse"), "tie")


class Ranking(NamedTuple):
    n: int
    mean_ranks: Doubles
    critical_difference: float
    p: float


@lru_cache
def _nemenyi(methods: int, alpha: float) -> float:
    return float(stats.studentized_range.ppf(1 - alpha, methods, math.inf)) / math.sqrt(2)


def friedman(costs: Doubles, alpha: float) -> Ranking:
    """Mean ranks of the columns (1 is the lowest cost), Nemenyi's critical difference and Friedman's p."""
    costs = np.round(costs[~np.isnan(costs).any(axis=1)], _DECIMALS)
    n, methods = costs.shape
    if not n:
        return Ranking(0, np.full(methods, math.nan), math.nan, math.nan)
    all_tied = (costs == costs[:, :1]).all()
    p = 1.0 if all_tied else float(stats.friedmanchisquare(*costs.T).pvalue) if n > 1 else math.nan
    critical = _nemenyi(methods, alpha) * math.sqrt(methods * (methods + 1) / (6 * n))
    return Ranking(n, stats.rankdata(costs, axis=1).mean(axis=0), critical, p)
