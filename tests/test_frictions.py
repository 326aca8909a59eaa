"""Spreads, lenders, cash and settlement, on hand-worked books."""

import numpy as np
import pandas as pd
import pytest
from markets import FREE, NAN, QUICK, long_table, small_market, weights_table

import bfx

approx = pytest.approx


def run(books, settings=None, **columns):
    return bfx.backtest(
        long_table(**columns), weights=weights_table(books), **FREE | {"lag": 0} | (settings or {})
    )


def test_half_the_spread_is_charged_from_either_kind_of_column():
    books, close = {0: {"A": 0.5, "B": -0.5}, 1: {"A": 0.0}}, {"A": [100, 100], "B": [50, 50]}
    quoted = run(
        books, close=close, bid={"A": [99, NAN], "B": [48, 49]}, ask={"A": [101, NAN], "B": [52, 51]}
    )
    stated = run(books, close=close, spread={"A": [0.02, NAN], "B": [0.08, 0.04]})
    for result in (quoted, stated):  # A's last spread stands in for the missing one.
        assert list(result.returns["equity"]) == approx([1 - 0.005 - 0.02, 0.975 - 0.005 - 0.01])


def test_nothing_is_bought_where_nobody_offers():
    result = run(
        {0: {"A": 0.5, "B": -0.5}},
        close={"A": [9, 9], "B": [9, 9]},
        bid={"A": [9, 9], "B": [9, 9]},
        ask={"A": [0, 9], "B": [0, 9]},
    )
    assert list(result.trades["reason"]) == ["no quote", "filled"]


def test_a_name_without_a_lender_is_sold_down_to_zero_and_no_further():
    result = run({0: {"A": 0.5}, 1: {"A": -0.5}}, close={"A": [10] * 3}, shortable={"A": [0, NAN, NAN]})
    assert list(result.trades["reason"]) == ["filled", "not shortable"]
    assert list(result.returns["net_exposure"]) == approx([0.5, 0, 0])


def test_a_names_own_borrow_rate_replaces_the_flat_one():
    close, rates = {"A": [10, 10], "B": [10, 10]}, {"A": [36525, 0], "B": [NAN, NAN]}
    result = run({0: {"A": -0.5, "B": -0.2}}, {"borrow_bps": 3652.5}, close=close, borrow_bps=rates)
    assert result.returns["borrow"].iloc[1] == approx(0.5 * 0.01 + 0.2 * 0.001)


@pytest.mark.parametrize("simulator", ["native", "vectorbt"])
def test_a_long_only_book_pays_its_costs_from_its_own_cash(simulator):
    settings = {"cost_bps": 100, "simulator": simulator}
    result = run({0: {"A": 1}, 1: {"B": 1}}, settings, close={"A": [10, 10], "B": [5, 5]})
    assert list(result.returns["equity"]) == approx([1 / 1.01, 0.99 / 1.01**2])
    assert list(result.returns["net_exposure"]) == approx([1, 1])
    assert set(result.trades["reason"]) == {"filled"}


def test_a_shares_bought_today_are_sold_tomorrow_at_the_earliest():
    times = pd.to_datetime([f"2021-03-0{day} {hour}:00" for day in (1, 2) for hour in (10, 11, 14)])
    prices = pd.DataFrame({"date": times, "asset": "600000", "close": 10.0})
    weights = prices[["date", "asset"]].assign(weight=[0.4, 0.0, 0.0, 0.7, 0.0, 0.0])
    result = bfx.backtest(prices, weights=weights, lag=0, market="cn", **FREE)
    assert list(result.returns["net_exposure"]) == approx([0.4, 0.4, 0.4, 0.7, 0.3, 0.3], abs=1e-3)
    assert list(result.trades["reason"][:3]) == ["filled", "bought today", "bought today"]


def test_a_delisting_return_counts_though_the_ticker_is_used_again():
    close = {"A": [10, 10, NAN, NAN, 10], "B": [1] * 5}
    result = run(
        {0: {"A": 1}}, close=close, delisting_return={"A": [NAN, -0.9, NAN, NAN, NAN], "B": [NAN] * 5}
    )
    assert list(result.returns["equity"]) == approx([1, 1, 0.1, 0.1, 0.1])


def test_the_audit_works_out_every_cost_again(monkeypatch):
    rng, panel = np.random.default_rng(0), small_market()
    sparse = np.where(rng.random(panel.shape) < 0.8, rng.random(panel.shape), NAN).astype("f4")
    panel = panel.with_columns(spread=sparse / 500, borrow_bps=sparse * 300)
    settings = QUICK | {"capital": 1e8, "market": "cn"}
    assert bfx.audit(panel, **settings).passed
    monkeypatch.setattr("bfx.engine.trading.venue.DAYS_PER_YEAR", 1.4)
    audit = bfx.audit(panel, **settings)
    assert not audit.passed and "for borrow" in audit.sentence
