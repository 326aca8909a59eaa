"""The illiquid tail, capacity, and the doubts that keep a page from saying Yes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from markets import QUICK, random_walks, small_market, stacked

import bfx
from bfx.data.liquidity import liquid_names

approx = pytest.approx


@cache
def two_tiers(names=150):
    """A third of the names trade a thousand times as much as the rest. Only the rest can be foreseen."""
    prices, thin = random_walks(names, 300, 0), np.arange(names) % 3 > 0
    amount = prices * 0 + np.where(thin, 1e4, 1e7) * np.random.default_rng(0).lognormal(0, 0.3, prices.shape)
    noise = 0.1 * random_walks(names, 300, 1).pct_change()
    mu = (noise + 0.001 * prices.pct_change(5).shift(-6).fillna(0) * thin)[20:]
    return (
        stacked(close=prices, amount=amount),
        stacked(mu=mu, sigma=prices * 0 + 0.045),
        prices.columns[thin],
    )


def run(table=None, names=150, **settings):
    data, forecasts, _ = two_tiers(names)
    return bfx.backtest(data if table is None else table, forecasts=forecasts, strategy="mu", **settings)


def test_a_large_panel_loses_its_thin_names_in_any_currency_and_says_so():
    data, _, thin = two_tiers()
    result = run()
    assert set(result.forecasts["asset"]) == set(data["asset"]) - set(thin)
    assert "100.0 of 150 names" in result.manifest["notes"][0]
    assert run(data.assign(amount=data["amount"] * 2**14)).returns["equity"].equals(result.returns["equity"])


def test_an_index_a_short_list_and_an_even_market_lose_no_name():
    data = two_tiers()[0]
    even = data.assign(amount=np.tile(np.linspace(1e6, 1e7, 150), 300))
    for result in (run(data.assign(in_universe=True)), run(even), run(liquidity_floor=0)):
        assert result.forecasts["asset"].nunique() == 150
    assert run(names=60).forecasts["asset"].nunique() == 60
    assert run(names=60, liquidity_floor=0.01).forecasts["asset"].nunique() == 20


@pytest.mark.parametrize("floor", [None, 0.2])
def test_the_floor_uses_the_past_alone(floor):
    data = two_tiers()[0]
    drift = np.exp(np.random.default_rng(0).normal(0, 0.3, (300, 150)).cumsum(axis=0)).ravel()
    panel = bfx.read_panel(data.assign(amount=data["amount"] * drift))
    whole = liquid_names(panel, floor)
    assert (whole[1:] != whole[:-1]).any()
    np.testing.assert_array_equal(whole[:137], liquid_names(panel.between(0, 137), floor))


def test_a_profit_in_thin_names_is_shown_and_doubted():
    result = run(liquidity_floor=0, cost_bps=0)
    by_fifth = result.liquidity["return"]
    assert by_fifth[:3].sum() > 0.7 * by_fifth.sum() > 0
    yearly = (result.returns["net_return"] + result.returns["borrow"]).mean() * result.summary[
        "periods_per_year"
    ][0]
    assert by_fifth.sum() == approx(yearly, rel=1e-4)
    assert "could hardly be traded" in result.manifest["doubts"][0]
    assert not run(cost_bps=0).manifest["doubts"]


def test_a_profit_from_the_bounce_between_coarse_prices_is_doubted_until_the_spread_is_paid():
    rng, middle = np.random.default_rng(0), random_walks(40, 400, 0) ** 0.25 * 15
    bid = np.floor(middle)
    close = bid + rng.integers(0, 2, bid.shape)
    forecasts = stacked(mu=(-close.pct_change())[20:], sigma=close * 0 + 0.03)
    settings = {"forecasts": forecasts, "strategy": "mu", "horizon": 1, "lag": 0}
    blind = bfx.backtest(stacked(close=close), **settings)
    assert ["no quotes" in doubt or "too good" in doubt for doubt in blind.manifest["doubts"]] == [True, True]
    late = stacked(close=close).merge(stacked(bid=bid[-1:], ask=bid[-1:] + 1), how="left")
    assert "no quotes" in bfx.backtest(late, **settings).manifest["doubts"][0]
    quoted = bfx.backtest(stacked(close=close, bid=bid, ask=bid + 1), **settings)
    assert quoted.summary["sharpe"][0] < 0 and not quoted.manifest["doubts"]


@pytest.mark.parametrize("strategy", ["sigma-gate", "mu"])
def test_each_row_of_the_capacity_curve_is_the_run_with_that_capital(strategy):
    curve = bfx.backtest(small_market(), strategy=strategy, **QUICK).capacity
    assert curve["annual_return"].iloc[-1] < curve["annual_return"].iloc[0]
    sized = bfx.backtest(small_market(), strategy=strategy, capital=curve["capital"][3], **QUICK)
    columns = ["sharpe", "annual_return", "turnover"]
    pd.testing.assert_series_equal(curve.loc[3, columns], sized.summary.loc[0, columns], check_names=False)


def test_without_volume_there_is_no_curve_and_no_floor():
    prices = small_market().frame()
    assert bfx.backtest(prices, **QUICK).capacity.empty
    with pytest.raises(bfx.BfxError, match="no volume"):
        bfx.backtest(prices, liquidity_floor=0.1, **QUICK)


def test_beating_a_falling_market_by_holding_cash_is_doubted():
    prices = random_walks(20, 300, 0).mul(0.998 ** np.arange(300), axis=0)
    result = bfx.backtest(prices, weights=stacked(weight=prices * 0 + 0.025))
    assert result.summary["information_ratio"][0] > 2 and "Holding cash" in result.manifest["doubts"][0]
