import numpy as np
import pandas as pd
import pytest
from markets import long_table, random_walks

import bfx
from bfx.engine.risk.benchmark import benchmark_weights
from bfx.engine.risk.bias import corrected
from bfx.engine.risk.loadings import fit_loadings
from bfx.engine.risk.model import RiskModel

NAMES, BARS = 120, 378
ALL, UNKNOWN, UNSIZED = np.ones(NAMES, bool), np.full(NAMES, -1), np.full(NAMES, np.nan)


def grouped(seed=0):
    """Six groups, correlated by 0.3 within each."""
    rng, group = np.random.default_rng(seed), np.arange(NAMES) % 6
    returns = 0.3**0.5 * rng.normal(size=(BARS, 6))[:, group] + 0.7**0.5 * rng.normal(size=(BARS, NAMES))
    return (returns * rng.uniform(0.01, 0.04, NAMES)).astype("f4"), group


def error(correlation, group):
    return (correlation - 0.3 * (group == group[:, None]))[~np.eye(NAMES, dtype=bool)].std()


def test_planted_correlations_are_found_better_than_by_the_sample_and_better_still_with_sectors():
    returns, group = grouped()
    blind, told = (fit_loadings(returns, ALL, sectors, UNSIZED, 1e9) for sectors in (UNKNOWN, group))
    assert (
        error(told @ told.T, group)
        < error(blind @ blind.T, group)
        < 0.75 * error(np.corrcoef(returns.T), group)
    )


def test_the_components_equal_a_full_decomposition():
    returns = np.clip(np.random.default_rng(0).normal(size=(BARS, 1)) + grouped()[0] * 40, -3, 3).astype("f4")
    scores = returns / np.linalg.norm(returns, axis=0)
    values, vectors = np.linalg.eigh(scores.T @ scores)
    exact = vectors[:, -15:] * (values[-15:] - values[-16]) ** 0.5
    found = fit_loadings(returns, ALL, UNKNOWN, UNSIZED, 1e9)
    np.testing.assert_allclose(found @ found.T, exact @ exact.T, atol=0.02)


def test_a_new_listing_takes_its_sectors_risk_and_a_twin_is_no_perfect_hedge():
    returns, group = grouped()
    returns[:-2, 0], returns[:, 1], returns[:, 2] = np.nan, 0, returns[:, 3]
    loadings = fit_loadings(returns, ALL, group, UNSIZED, 126)
    assert np.isfinite(loadings).all() and np.square(loadings).sum(axis=1).max() <= 0.9 + 1e-6
    assert (loadings[6::6] @ loadings[0]).mean() == pytest.approx(0.3, abs=0.1)


def test_variance_is_that_of_the_dense_matrix():
    prices = pd.DataFrame(50 * np.cumprod(1 + grouped()[0], axis=0)).set_axis(
        random_walks(NAMES, BARS, 0).index
    )
    model = RiskModel(
        bfx.Bars(bfx.read_panel(prices.set_axis(random_walks(NAMES, 1, 0).columns, axis=1))),
        slice(BARS - 1, BARS),
    )
    rng = np.random.default_rng(1)
    weights, sigma = rng.normal(size=(1, NAMES)), rng.uniform(0.02, 0.08, (1, NAMES)).astype("f4")
    weights -= weights.mean()
    correlation = model.correlations.loadings[0] @ model.correlations.loadings[0].T
    np.fill_diagonal(correlation, 1)
    assert model.variance(weights, sigma, 5) == pytest.approx(
        (weights * sigma @ correlation @ (weights * sigma).T / 5)[0], rel=1e-5
    )


def test_a_model_that_underrates_risk_is_corrected_from_the_past_alone():
    returns = np.random.default_rng(0).normal(0, 0.02, 2000)
    variance = corrected(np.full(2000, 1e-4), returns, 126)
    assert variance[0] == 1e-4 and variance[500:].mean() == pytest.approx(4e-4, rel=0.1)
    np.testing.assert_array_equal(variance[:700], corrected(np.full(700, 1e-4), returns[:700], 126))


def test_benchmark_weights_come_from_the_best_source_and_drift_between_snapshots():
    nan, close = np.nan, {"A": [10, 10, 10, 15], "B": [10] * 4}
    caps, stated = (
        {"A": [nan, 1, 1, 1], "B": [nan, 3, 3, 3]},
        {"A": [nan, nan, 40, nan], "B": [nan, nan, 60, nan]},
    )
    panel = bfx.read_panel(long_table(close=close, market_cap=caps, benchmark_weight=stated))
    assert benchmark_weights(panel)[:, 0] == pytest.approx([0.5, 0.25, 0.4, 0.5])
