"""Scores, intervals and statistics against independent libraries."""

import alphalens
import empyrical
import numpy as np
import pandas as pd
import pytest
import scoringrules
from markets import QUICK, random_walks, small_market, stacked, wide
from scipy import stats

import bfx
from bfx.engine.forecast.calibration.correlation import overlap_error
from bfx.engine.forecast.calibration.distributions import half_widths, score_dates
from bfx.engine.forecast.noise import fit_noise

approx = pytest.approx


@pytest.fixture(scope="module")
def result():
    return bfx.backtest(small_market(), cache=False, **QUICK)


@pytest.mark.parametrize("degrees", [0, 3, 4, 5, 8, 30])
def test_scores_equal_scoringrules(degrees):
    rng = np.random.default_rng(0)
    errors, sigma = rng.standard_t(4, (1, 500)), rng.uniform(0.5, 2, (1, 500))
    law = stats.t(degrees, scale=sigma * (1 - 2 / degrees) ** 0.5) if degrees else stats.norm(scale=sigma)
    expected = (
        scoringrules.crps_t(errors, degrees, 0.0, law.kwds["scale"], backend="numpy")
        if degrees
        else scoringrules.crps_normal(errors, 0.0, sigma, backend="numpy")
    )
    crps, nll, pit = score_dates(errors, sigma, np.array([degrees]))
    assert (crps[0], nll[0]) == approx((expected.mean(), -law.logpdf(errors).mean()))
    assert pit.tolist() == np.histogram(law.cdf(errors), 20, (0, 1))[0].tolist()
    assert half_widths(np.array([degrees]), np.array([0.9])) * sigma == approx(law.ppf(0.95))


def test_the_calibration_table_agrees_with_the_forecasts(result):
    rows = result.forecasts.dropna(subset="realized")
    table = result.calibration.set_index(["level", "slice"])
    for level in (50, 70, 80, 90, 95):
        lower, upper, found = rows[f"lower_{level}"], rows[f"upper_{level}"], table.loc[level / 100, "all"]
        score = scoringrules.interval_score(
            *(c.to_numpy(float) for c in (rows["realized"], lower, upper)), 1 - level / 100, backend="numpy"
        )
        assert found["n"] == len(rows)
        expected = (rows["realized"].between(lower, upper).mean(), (upper - lower).mean(), score.mean())
        assert (found["coverage"], found["width"], found["interval_score"]) == approx(expected, rel=1e-3)
    bounds = rows[
        [f"lower_{n}" for n in (95, 90, 80, 70, 50)] + ["mu"] + [f"upper_{n}" for n in (50, 70, 80, 90, 95)]
    ]
    assert (np.diff(bounds, axis=1) >= 0).all()
    np.testing.assert_allclose(
        np.hypot(rows["sigma_epistemic"], rows["sigma_aleatoric"]), rows["sigma"], rtol=1e-5
    )
    rows = rows[rows["fillable"]]
    whole = result.selective.query("kept == 1 and sigma == 'sigma'").iloc[0]
    assert whole["rmse"] == approx(np.sqrt(((rows["mu"] - rows["realized"]) ** 2).mean()), rel=1e-4)


@pytest.mark.parametrize("wrong_by", [0.1, 4])
def test_conformal_intervals_repair_a_wrong_sigma(wrong_by):
    prices = random_walks(100, 900, 0)
    forecasts = stacked(mu=prices.pct_change() / 100, sigma=prices * 0 + 0.045 * wrong_by)
    table = bfx.backtest(prices, forecasts=forecasts).calibration
    late = table[table["slice"] == "year 2020"]
    assert late["coverage"].to_numpy() == approx(late["level"].to_numpy(), abs=0.01)
    assert (late["raw_coverage"] - late["level"]).abs().min() > 0.04


def test_rank_ic_equals_alphalens():
    prices = random_walks(25, 300, 0)
    result = bfx.backtest(prices, factors="past_return_5,volatility_63", **QUICK)
    mu = result.forecasts.set_index(["date", "asset"])["mu"]
    clean = alphalens.utils.get_clean_factor_and_forward_returns(
        mu, prices.shift(-1).iloc[:-1], periods=[5], filter_zscore=None
    )
    expected = alphalens.performance.factor_information_coefficient(clean).iloc[:, 0]
    assert result.summary["rank_ic"].iloc[0] == approx(expected.mean(), abs=1e-6)
    forward, dates = prices.pct_change(5).shift(-6), result.returns["date"]
    own = prices.pct_change(5).loc[dates].corrwith(forward.loc[dates], axis=1, method="spearman").mean()
    assert result.factors["rank_ic"].iloc[0] == approx(own, abs=1e-3)
    assert result.summary["ic"].iloc[0] == approx(
        wide(result.forecasts, "mu").corrwith(forward.loc[dates], axis=1).mean(), abs=1e-6
    )


def test_the_error_of_an_ic_allows_for_overlap():
    series = np.convolve(np.random.default_rng(0).normal(size=20_004), np.ones(5), "valid")
    assert overlap_error(series, 5) == approx(5 / 20_000**0.5, rel=0.1)


def test_the_noise_head_recovers_scale_and_tails():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20_000, 3)).astype("f4")
    scale = 0.02 * np.exp(0.4 * features[:, 0])
    head = fit_noise(features, scale * rng.standard_t(5, 20_000))
    assert head.degrees == 5
    assert np.median(np.abs(head.deviation(features) / (scale * (5 / 3) ** 0.5) - 1)) < 0.03


def test_risk_equals_empyrical(result):
    summary, returns = result.summary.iloc[0], result.returns.set_index("date")
    net, market, year = (
        returns["net_return"],
        returns["benchmark_return"],
        {"annualization": summary["periods_per_year"]},
    )
    alpha, beta = empyrical.alpha_beta(net, market, **year)
    expected = {
        "sharpe": empyrical.sharpe_ratio(net, **year),
        "annual_return": empyrical.annual_return(net, **year),
        "annual_volatility": empyrical.annual_volatility(net, **year),
        "sortino": empyrical.sortino_ratio(net, **year),
        "calmar": empyrical.calmar_ratio(net, **year),
        "max_drawdown": empyrical.max_drawdown(net),
        "value_at_risk_95": empyrical.value_at_risk(net),
        "expected_shortfall_95": empyrical.conditional_value_at_risk(net),
        "alpha": alpha,
        "beta": beta,
        "information_ratio": empyrical.excess_sharpe(net, market) * summary["periods_per_year"] ** 0.5,
    }
    assert summary[list(expected)].to_dict() == approx(expected)
    assert summary["periods_per_year"] == approx(260.9, abs=0.5)
    assert list(result.years["net_return"]) == approx(list(empyrical.aggregate_returns(net, "yearly")))
    assert result.drawdowns["depth"].iloc[0] == summary["max_drawdown"]


def test_the_break_even_cost_breaks_even():
    fixed = QUICK | {"strategy": "mu"}  # The optimiser would trade less as costs rose.
    even = bfx.backtest(small_market(), **fixed).summary["break_even_bps"].iloc[0]
    again = bfx.backtest(small_market(), cost_bps=even, **fixed)
    assert again.summary["sharpe"].iloc[0] == approx(0, abs=0.02)


def test_a_benchmark_is_matched_by_date():
    index = small_market().frame().iloc[:, 0].ffill()
    book = pd.DataFrame({"date": [index.index[0]], "asset": [index.name], "weight": [1.0]})
    summary = bfx.backtest(small_market(), weights=book, lag=0, cost_bps=0, benchmark=index[::-1]).summary
    assert summary["beta"].iloc[0] == approx(1)


def test_the_noise_head_finds_the_feature_that_matters_among_very_many():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((4000, 600), dtype=np.float32)
    head = fit_noise(features, np.exp(0.5 * features[:, 555]) * rng.standard_normal(4000))
    assert 0.35 < head.slopes[555] < 0.5 and np.count_nonzero(head.slopes) <= 256
