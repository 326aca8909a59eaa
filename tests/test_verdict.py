import numpy as np
import pandas as pd
import pytest
from markets import QUICK, random_walks, small_market, stacked

import bfx
from bfx.engine.evaluation.bootstrap import sharpe_gain_interval
from bfx.engine.evaluation.stand_ins import from_next


def run_with_a_meaningless_sigma(seed):
    """Half the forecasts are worthless. Sigma marks an unrelated half."""
    rng, prices = np.random.default_rng(seed), random_walks(40, 600, seed)
    noise = pd.DataFrame(rng.normal(0, 0.045, prices.shape), prices.index, prices.columns)
    worthless = np.arange(40) % 2 == 0
    mu = noise + 0.12 * prices.pct_change(5).shift(-6).fillna(0) * ~worthless
    marked = np.arange(40) % 4 < 2
    sigma = noise * 0 + np.where(marked, 0.08, 0.04) * rng.uniform(0.9, 1.1, 40)
    forecasts = stacked(mu=mu, sigma=sigma)
    return bfx.backtest(prices, forecasts=forecasts, set={"strategy.keep": 0.5}, cost_bps=1, seed=seed)


def test_sigma_that_marks_worthless_forecasts_helps():
    prices = random_walks(60, 1500, 0)
    noise = pd.DataFrame(
        np.random.default_rng(1).normal(0, 0.045, prices.shape), prices.index, prices.columns
    )
    worthless = np.arange(60) % 3 == 0
    mu = noise * np.where(worthless, 3, 1) + 0.1 * prices.pct_change(5).shift(-6).fillna(0) * ~worthless
    result = bfx.backtest(prices, forecasts=stacked(mu=mu, sigma=noise * 0 + np.where(worthless, 0.1, 0.04)))
    assert list(result.controls["control"]) == [
        "mu",
        "no-risk-model",
        "volatility",
        "shuffled",
        "equal-exposure",
    ]
    assert set(result.controls["verdict"]) == {result.verdict} == {"helps"}
    assert "Sigma helped" in repr(result)


def test_sigma_that_is_noise_rarely_helps():
    assert [run_with_a_meaningless_sigma(seed).verdict for seed in range(20)].count("helps") <= 2


def test_controls_are_the_runs_that_they_claim_to_be():
    result = bfx.backtest(small_market(), strategy="gate-delever", **QUICK)
    blind = bfx.backtest(small_market(), strategy="mu", **QUICK)
    controls = result.controls.set_index("control")
    assert controls.loc["mu", "sharpe"] == pytest.approx(blind.summary["sharpe"].iloc[0], abs=1e-5)
    assert controls.loc["equal-exposure", "gross_exposure"] == pytest.approx(
        result.summary["gross_exposure"].iloc[0], rel=0.01
    )
    volatility = result.forecasts[["date", "asset", "mu", "volatility"]].rename(
        columns={"volatility": "sigma"}
    )
    stand_in = bfx.backtest(small_market(), strategy="gate-delever", forecasts=volatility)
    assert controls.loc["volatility", "sharpe"] == pytest.approx(stand_in.summary["sharpe"].iloc[0])
    assert list(result.steps["step"]) == ["mu", "mu-over-sigma", "gate", "deleverage"]
    assert result.steps["sharpe_gain"].sum() == pytest.approx(controls.loc["mu", "sharpe_gain"], abs=1e-5)
    assert blind.verdict is None and blind.controls.empty


def test_shuffling_gives_each_name_one_other_names_series():
    sigma = np.array([[1, 2, 3, 4], [5, 6, 7, 8], [1, np.nan, 3, 4]], "f4")
    np.testing.assert_array_equal(
        from_next(sigma, np.arange(4)), [[2, 3, 4, 1], [6, 7, 8, 5], [3, np.nan, 4, 1]]
    )


def test_the_interval_covers_a_true_gain_of_zero_at_its_level():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        common, one, other = rng.normal(0.0005, 0.01, (3, 750))
        low, high = sharpe_gain_interval(common + one, common + other, 252, 5)
        covered += low < 0 < high
    assert 180 <= covered <= 198


def test_a_short_run_gives_no_evidence():
    result = bfx.backtest(small_market(), end=small_market().dates[180], **QUICK)
    assert result.verdict == "no evidence" and "too few bars" in result.manifest["verdict_sentence"]


def test_a_constant_sigma_cannot_help():
    def reversal(known):
        return -known.frame(known.returns).rolling(5, min_periods=1).sum() / known.sigma()

    prices = small_market().frame()
    forecasts = stacked(mu=prices.pct_change(), sigma=prices * 0 + 0.04)
    for strategy in (reversal, "sigma-gate", "gate-delever+stop-loss"):
        result = bfx.backtest(small_market(), forecasts=forecasts, strategy=strategy)
        assert result.verdict == "no evidence"
        assert result.controls.set_index("control").loc["mu", "sharpe_gain"] == 0


@pytest.mark.parametrize("strategy", ["shrink", "sigma-gate", "sigmoid"])
def test_each_control_holds_a_comparable_book(strategy):
    result = bfx.backtest(small_market(60, 600), strategy=strategy, **QUICK)
    shares = result.controls["gross_exposure"] / result.summary["gross_exposure"].iloc[0]
    assert shares.between(0.75, 1.33).all()


def test_a_long_only_book_is_judged_on_its_excess_return():
    result = bfx.backtest(small_market(), set={"strategy.long_only": True}, **QUICK)
    returns, summary = result.returns, result.summary.iloc[0]

    def ratio(series):
        excess = series - returns["benchmark_return"]
        return excess.mean() / excess.std() * summary["periods_per_year"] ** 0.5

    gain = result.controls.set_index("control").loc["mu", "sharpe_gain"]
    assert gain == pytest.approx(ratio(returns["net_return"]) - ratio(returns["control_mu"]))
    assert "information ratio" in result.manifest["verdict_sentence"]
    picks = {"strategy": "top-k", "set": {"strategy.top": 5}, **QUICK}
    even = bfx.backtest(small_market(), **picks).summary["break_even_bps"].iloc[0]
    at_even = bfx.backtest(small_market(), cost_bps=even, **picks)
    assert at_even.summary["excess_return"].iloc[0] == pytest.approx(0, abs=0.003)
