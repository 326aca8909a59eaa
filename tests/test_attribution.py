"""Planted causes must be found, and the parts must add up."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from markets import FREE, QUICK, long_table, random_walks, run_bfx, small_market, stacked, weights_table

import bfx

approx = pytest.approx
NAMES, BARS = 200, 260
SIZE, SECTOR = np.linspace(-1.7, 1.7, NAMES), np.arange(NAMES) % 4


def market(extra):
    """Random walks with fixed caps and four sectors, plus (bar, name) `extra` returns."""
    blank = random_walks(NAMES, BARS, 0) * 0
    close = 50 * (blank + 1 + np.random.default_rng(0).normal(0, 0.005, blank.shape) + extra).cumprod()
    return stacked(close=close, market_cap=blank + np.exp(20 + SIZE), sector=blank + SECTOR).astype(
        {"sector": str}
    )


def held(table, weights):
    """The same weights on every bar."""
    book = table[["date", "asset"]].assign(weight=np.tile(weights, BARS))
    return bfx.backtest(table, weights=book, **FREE)


def shares(result, *period):
    sources = result.explain(*period).sources.set_index("source")["return"]
    return sources / sources.sum()


def test_a_planted_style_tilt_is_recovered():
    result = held(market(-0.001 * SIZE), SIZE / np.abs(SIZE).sum())
    assert shares(result)["size"] == approx(1, abs=0.15)
    exposure = result.exposures.query("source == 'size'")["exposure"].iloc[-1]
    assert exposure == approx(SIZE @ SIZE / np.abs(SIZE).sum() / SIZE.std(), rel=0.01)
    assert "largest parts were size style" in result.drawdowns["explanation"][0]


def test_a_planted_sector_bet_is_recovered_against_the_benchmark_when_long_only():
    extra = np.zeros((BARS, NAMES)) + 0.002
    extra[50:60, SECTOR == 2] = -0.03
    result = held(market(extra), (SECTOR == 2) / (NAMES / 4))
    period = result.returns["date"].iloc[[50, 59]]
    assert shares(result, *period)["2.0"] == approx(0.6, abs=0.12)
    assert result.attribution.query("source == 'benchmark'")["return"].to_numpy() == approx(
        result.returns["benchmark_return"], abs=1e-6
    )
    assert result.explain().sources["tracking_error"].sum() == approx(
        result.summary["tracking_error"][0], rel=1e-4
    )


def test_a_planted_loss_in_one_name_is_selection_and_is_named():
    extra, weights = np.zeros((BARS, NAMES)), np.where(np.arange(NAMES) % 8 < 4, 0.004, -0.005)
    extra[100:103, 8], weights[8] = -0.3, 0.1
    result = held(market(extra), weights)
    spell = result.drawdowns.iloc[0]
    assert shares(result, spell["start"], spell["trough"])["selection"] > 0.85
    assert result.explain().names["asset"][0] == "S008"
    assert "stock selection" in spell["explanation"] and "lost most were S008" in spell["explanation"]


@cache
def costly(long_only):
    changes = {"strategy.long_only": long_only}
    return bfx.backtest(
        small_market(), capital=1e8, market="cn", fill="open", set=changes, cache=False, **QUICK
    )


@pytest.mark.parametrize("long_only", [False, True])
def test_everything_adds_up(long_only):
    result = costly(long_only)
    returns = result.returns.set_index("date")
    np.testing.assert_allclose(
        result.attribution.groupby("date")["return"].sum(), returns["net_return"], atol=1e-14
    )
    by_name = result.positions.groupby("date")["contribution"].sum()
    np.testing.assert_allclose(by_name, returns["gross_return"], atol=1e-12)
    month = returns.index[100].strftime("%Y-%m")
    explained, net = result.explain(month, month), returns.loc[month, "net_return"]
    assert explained.sources["return"].sum() == approx((1 + net).prod() - 1)
    assert explained.sources["volatility"].sum() == approx(
        net.std() * result.summary["periods_per_year"][0] ** 0.5
    )
    costs = explained.sources.query("kind == 'cost'")
    assert explained.names["return"].sum() + costs["return"].sum() == approx((1 + net).prod() - 1)
    assert set(costs["source"]) == {"commission", "stamp_duty", "impact"} | (
        set() if long_only else {"borrow"}
    )


def test_the_loss_that_ruins_a_run_is_named():
    table = long_table(close={"A": [10, 11, 14, 14], "B": [10] * 4})
    result = bfx.backtest(table, weights=weights_table({0: {"A": -3, "B": 1}}), lag=0, **FREE)
    assert result.summary["ruined"][0] and result.explain().names["asset"].tolist() == ["A"]


def test_the_command_explains_a_period_and_refuses_a_bad_one(tmp_path):
    folder = costly(False).save(tmp_path / "run")
    year = costly(False).returns["date"][0].year
    assert "stock selection" in run_bfx("explain", folder, "--start", year, "--end", year).stdout
    for period, cause in ((("31/01/2020", None), "such as 2020-12-31"), (("1990", "1991"), "no bar")):
        with pytest.raises(bfx.BfxError, match=cause):
            bfx.load_run(folder).explain(*period)


def test_a_prediction_shows_its_risk_its_exposures_and_its_recent_skill():
    date = small_market().dates[350]
    today, later = bfx.predict(small_market(), end=date, **QUICK), bfx.backtest(small_market(), **QUICK)
    next_bar = later.returns["date"].searchsorted(date) + 1
    assert today.manifest["predicted_volatility"] == approx(
        later.returns["predicted_volatility"][next_bar], rel=0.1
    )
    exposures = today.exposures.set_index(["kind", "source"])["exposure"]
    sectors = pd.Series(
        np.array(small_market().sectors)[small_market().last_sector[350]], small_market().assets
    )
    by_sector = today.positions.set_index("asset")["target"].groupby(sectors).sum()
    assert exposures["sector"].to_dict() == approx(by_sector[by_sector != 0].to_dict())
    matured = later.skill[later.skill["date"] <= small_market().dates[344]]["rank_ic"]
    skill = today.skill.set_index("metric").loc["rank_ic"]
    assert (skill["recent"], skill["history"]) == approx((matured[-63:].mean(), matured[:-63].mean()))


def test_a_prediction_leads_with_a_signal_that_has_stopped_working():
    prices = random_walks(50, 400, 0)
    mu = 0.1 * prices.pct_change(5).shift(-6).fillna(0) + 0.01 * random_walks(50, 400, 1).pct_change() / 0.02
    mu[-70:] *= -1
    forecasts = stacked(mu=mu, sigma=prices * 0 + 0.045)
    lines = repr(bfx.predict(prices, forecasts=forecasts, end=prices.index[-1])).splitlines()
    assert "further below than chance" in lines[1]


def test_a_run_that_its_first_costs_ruin_still_ends_with_a_result():
    prices = random_walks(30, 40, 0)
    result = bfx.backtest(stacked(close=prices), weights=stacked(weight=prices * 0 + 0.2), cost_bps=3000)
    assert result.summary["ruined"][0] and result.returns["equity"].tolist() == [1, 0]
