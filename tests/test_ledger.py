"""Hand-worked books, and random ones against vectorbt."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markets import FREE, NAN, QUICK, long_table, small_market, weights_table, wide

import bfx

approx = pytest.approx


def run(books, start="2021-01-04", settings=None, **columns):
    settings = FREE | {"lag": 0} | (settings or {})
    return bfx.backtest(long_table(start, **columns), weights=weights_table(books, start), **settings)


def equity(result):
    return list(result.returns["equity"])


def reasons(result):
    return list(result.trades["reason"])


def test_a_book_fills_after_the_lag_and_then_drifts():
    close = {"A": [10, 10, 11, 12], "B": [20, 20, 20, 18]}
    result = run({0: {"A": 0.5, "B": -0.5}}, close=close, settings={"lag": 1, "cost_bps": 10})
    assert equity(result) == approx([1, 0.999, 1.049, 1.149])
    assert list(result.returns["turnover"]) == approx([0, 1, 0, 0])
    assert wide(result.positions, "weight").iloc[-1].to_dict() == approx(
        {"A": 0.6 / 1.149, "B": -0.45 / 1.149}
    )
    assert result.summary["max_drawdown"].iloc[0] == approx(-0.001)


def test_a_listed_date_is_a_whole_book():
    result = run({0: {"A": 1}, 1: {"B": 1}}, close={"A": [10, 11, 5], "B": [10, 10, 12]})
    assert equity(result) == approx([1, 1.1, 1.32])


def test_borrow_accrues_on_shorts_by_calendar_day():
    result = run({0: {"A": -0.5}}, "2021-01-07", {"borrow_bps": 3652.5}, close={"A": [10, 12, 12]})
    # 0.1% a day: one day on 0.5, then the weekend's three on 0.6.
    assert equity(result) == approx([1, 0.9 - 0.0005, 0.9 - 0.0005 - 0.0018])


def test_purchases_and_sales_have_their_own_costs():
    result = run(
        {0: {"A": 0.6, "B": -0.4}}, close={"A": [1, 1], "B": [1, 1]}, settings={"buy_bps": 10, "sell_bps": 30}
    )
    assert equity(result)[0] == approx(1 - 0.0006 - 0.0012)


def test_an_open_fill_earns_from_the_open():
    prices = {"close": {"A": [10, 12, 12]}, "open": {"A": [10, 11, 12]}}
    assert equity(run({0: {"A": 1}}, settings={"lag": 1, "fill": "open"}, **prices)) == approx(
        [1, 12 / 11, 12 / 11]
    )
    with pytest.raises(bfx.BfxError, match="before the close"):
        run({0: {"A": 1}}, settings={"fill": "open"}, **prices)


@pytest.mark.parametrize("simulator", ["native", "vectorbt"])
@pytest.mark.parametrize(("payout", "last"), [(NAN, 0.9), (-0.5, 0.7), (-1, 0.5)])
def test_a_delisted_holding_is_closed_at_its_last_price_times_the_delisting_return(payout, last, simulator):
    close = {"A": [10, 8, NAN, NAN], "B": [1, 1, 1, 1]}
    result = run(
        {0: {"A": 0.5}},
        settings={"simulator": simulator},
        close=close,
        delisting_return={"A": [NAN, payout, NAN, NAN], "B": [NAN] * 4},
    )
    assert equity(result) == approx([1, 0.9, last, last])
    assert reasons(result) == ["filled", "delisted"]
    assert list(result.returns["gross_exposure"])[2:] == [0, 0]


@pytest.mark.parametrize(("price", "volume", "reason"), [(NAN, NAN, "no price"), (10, 0, "no volume")])
def test_a_suspended_holding_stays_and_takes_the_move_on_resuming(price, volume, reason):
    close, volumes = {"A": [10, price, 7, 1], "B": [1] * 4}, {"A": [5, volume, 5, 5], "B": [5] * 4}
    result = run({0: {"A": 1}, 1: {"A": 0}, 2: {"A": 0}}, close=close, volume=volumes)
    assert equity(result) == approx([1, 1, 0.7, 0.7])
    assert reasons(result) == ["filled", reason, "filled"]


def test_no_purchase_at_the_upper_limit_but_a_sale_goes_through():
    close = {"600000.SH": [10, 11, 12], "600001.SH": [10, 11, 12]}
    result = run({0: {"600001.SH": 0.5}, 1: {"600000.SH": 0.5}}, close=close)
    assert reasons(result) == ["filled", "limit up", "filled"]
    assert equity(result) == approx([1, 1.05 - 0.55e-3, 1.05 - 0.55e-3])  # Stamp duty on the sale alone
    assert any("A-shares" in note for note in result.manifest["notes"])
    assert "limit up" not in reasons(
        run({0: {"600001.SH": 0.5}, 1: {"600000.SH": 0.5}}, close=close, settings={"market": "generic"})
    )


def test_a_run_of_limit_down_days_keeps_the_loss_and_the_capital():
    close = {"600000.SH": [10, 9, 8.1, 8], "600001.SH": [10, 10.5, 11, 11]}
    switch = {"600001.SH": 1}
    result = run({0: {"600000.SH": 1}, 1: switch, 2: switch, 3: switch}, close=close)
    assert reasons(result) == ["filled", *["limit down", "no cash"] * 2, "filled", "filled"]
    assert equity(result) == approx([1, 0.9, 0.81, 0.8 * 0.999])


def test_size_brings_a_volume_cap_and_square_root_impact():
    bars = {"close": {"A": [100, 102, 102]}, "volume": {"A": [1e9, 1000, 1000]}}
    result = run({1: {"A": 1}}, settings={"capital": 1e6, "participation": 0.04, "impact": 1}, **bars)
    trade = result.trades.iloc[0]
    assert (trade["reason"], trade["value"]) == ("volume cap", approx(0.04 * 102_000 / 1e6))
    assert trade["cost"] == approx(trade["value"] * 0.02 * 0.04**0.5, rel=1e-4)


def test_ruin_stops_the_run_and_says_so():
    result = run({0: {"A": -3}}, close={"A": [10, 12, 14, 5]})
    assert equity(result) == approx([1, 0.4, 0])
    assert result.returns["net_return"].iloc[-1] == -1
    assert result.summary["ruined"].iloc[0]
    assert "Ruin" in repr(result)


def test_a_bad_tick_is_neither_traded_nor_profit():
    rng = np.random.default_rng(0)
    close = {name: 50 * np.cumprod(1 + 0.01 * rng.standard_normal(80)) for name in "ABCDE"}
    close["A"][60] /= 10
    result = run({60: {"A": 1}}, close=close)
    assert reasons(result) == ["no price"]
    assert "set aside" in set(result.problems["action"])


def messy(seed):
    rng = np.random.default_rng(seed)
    panel = small_market(12, 60, seed)
    volume = np.where(rng.random(panel.shape) < 0.05, 0, panel["volume"])
    ended = np.arange(60)[:, None] > rng.integers(30, 120, 12)
    gone = ended | (rng.random(panel.shape) < 0.04)
    close, payout = np.where(gone, np.nan, panel.close), np.full(panel.shape, np.nan)
    payout[:-1][np.diff(ended, axis=0)] = -0.4
    panel = panel.with_columns(close=close, volume=volume.astype("f4"), delisting_return=payout)
    weights = pd.DataFrame(rng.normal(0.03, 0.25, panel.shape), panel.dates, panel.assets)
    return panel, weights[rng.random(60) < 0.6]


@pytest.mark.parametrize("seed", range(12))
def test_the_ledger_equals_vectorbt_on_messy_books(seed):
    panel, weights = messy(seed)
    timing = {"fill": "open"} if seed % 3 == 0 else {"lag": seed % 2}
    native, theirs = (
        bfx.backtest(panel, weights=weights, borrow_bps=0, cost_bps=20, simulator=name, **timing)
        for name in ("native", "vectorbt")
    )
    assert {"no price", "no volume"} <= set(reasons(native))
    for column in ("equity", "cost"):
        np.testing.assert_allclose(native.returns[column], theirs.returns[column], rtol=0, atol=1e-9)
    np.testing.assert_allclose(
        wide(native.positions, "weight").fillna(0), wide(theirs.positions, "weight").fillna(0), atol=1e-9
    )


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"borrow_bps": 50}, "borrow"),
        ({"sell_bps": 9}, "separate"),
        ({"capital": 1e6}, "impact"),
        ({"market": "cn"}, "stamp duty"),
    ],
)
def test_vectorbt_refuses_by_name(settings, named):
    panel, weights = messy(0)
    with pytest.raises(bfx.BfxError, match=named):
        bfx.backtest(panel, weights=weights, simulator="vectorbt", **(FREE | settings))


@pytest.fixture(scope="module")
def costly():
    return bfx.backtest(
        small_market(),
        strategy="mu",
        capital=3e7,
        sell_bps=12,
        market="cn",
        fill="open",
        cache=False,
        **QUICK,
    )


def test_equity_can_be_rebuilt_from_the_trades(costly):
    returns, trades = costly.returns.set_index("date"), costly.trades
    shares = wide(trades, "shares").reindex(returns.index).fillna(0).cumsum()
    spent = (trades["value"] + trades["cost"]).groupby(trades["date"]).sum().reindex(returns.index).fillna(0)
    borrow = returns["borrow"] * returns["equity"].shift(fill_value=1)
    rebuilt = (
        1
        - (spent + borrow).cumsum()
        + (shares * small_market().frame().ffill().loc[returns.index]).sum(axis=1)
    )
    assert {"volume cap", "no price"} <= set(trades["reason"])
    np.testing.assert_allclose(rebuilt, returns["equity"], atol=1e-12)
    np.testing.assert_allclose(
        returns["long_return"] + returns["short_return"], returns["gross_return"], atol=1e-12
    )


def test_to_vectorbt_has_the_same_returns_and_year(costly):
    portfolio = costly.to_vectorbt()
    np.testing.assert_allclose(portfolio.returns(), costly.returns["net_return"], atol=1e-9)
    assert portfolio.sharpe_ratio() == approx(costly.summary["sharpe"].iloc[0], abs=1e-6)


def test_asset_order_and_an_empty_asset_change_nothing():
    table = replace(small_market(), synthetic=False).to_frame()
    empty = table[table["asset"] == "SYN0001"].assign(asset="AAA", close=NAN, in_universe=False)
    changed = pd.concat([table, empty]).sample(frac=1, random_state=0)
    one, other = (bfx.backtest(data, cache=False, **QUICK) for data in (table, changed))
    for name in ("returns", "positions", "forecasts", "controls"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)


def test_padding_after_a_delisting_does_not_hide_the_loss():
    bars = {"close": {"A": [10, 8, 8, 8], "B": [1] * 4}, "volume": {"A": [5, 5, 0, 0], "B": [5] * 4}}
    result = run({0: {"A": 0.5}}, delisting_return={"A": [NAN, -1, NAN, NAN], "B": [NAN] * 4}, **bars)
    assert equity(result) == approx([1, 0.9, 0.5, 0.5])


def test_quoted_limits_are_compared_with_the_quoted_price():
    bars = {
        "close": {"A": [5, 5.5, 5.6]},
        "limit_up": {"A": [10.5, 11, 12.1]},
        "limit_down": {"A": [9, 9, 9.9]},
    }
    books = {0: {"A": 0.5}, 1: {"A": 1}, 2: {"A": 0}}
    assert reasons(run(books, raw_close={"A": [10, 11, 11.2]}, **bars)) == ["filled", "limit up", "filled"]
    with pytest.raises(bfx.BfxError, match="different scales"):
        run(books, **bars)


def test_weights_on_calendar_month_ends_meet_monthly_bars():
    prices = pd.DataFrame({"A": np.arange(10.0, 22)}, pd.date_range("2020-01-01", periods=12, freq="BME"))
    weights = pd.DataFrame({"A": 1.0}, pd.date_range("2020-05-01", periods=6, freq="ME"))
    assert bfx.backtest(prices, weights=weights).trades["date"].iloc[0] == pd.Timestamp("2020-05-29")
