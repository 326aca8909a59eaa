"""Absence is not exit, and the calendar comes from the bulk of the run's own rows."""

import numpy as np
import pandas as pd
import pytest
from markets import NAN, QUICK, bar_table, equal_weights, long_table, wide
from numpy.testing import assert_allclose

import bfx
from bfx.data.calendar import periods_so_far

TABLE = bar_table(20, 220)
DATES = TABLE["date"].unique()
SHUT = TABLE["date"].isin(DATES[10::17]) & (TABLE["asset"] < "S016")


def test_a_name_keeps_its_place_for_fifteen_days_unless_it_has_left():
    gone = [10.0] + [NAN] * 14
    table = long_table(
        close={"away": gone, "delisted": gone, "outside": gone, "there": [10] * 15},
        delisting_return={"delisted": [-0.3] + [NAN] * 14},
        in_universe={"away": [1] + [NAN] * 14, "delisted": [1] * 15, "outside": [0] * 15, "there": [1] * 15},
    )
    panel = bfx.read_panel(table)
    assert panel.members.sum(axis=0).tolist() == [12, 1, 0, 15]
    assert panel.traded.sum(axis=0).tolist() == [1, 1, 1, 15]


def test_an_absent_name_keeps_its_factors_but_not_its_quotes():
    away = {"A": [1, NAN, NAN, 2, NAN], "B": [3, NAN, 4, 5, 6], "C": [7] * 5}
    panel = bfx.check_data(long_table(close=away, pe=away, bid=away)).panel
    assert panel["pe"].T.tolist() == [[1, 1, 1, 2, 2], [3, 3, 4, 5, 6], [7] * 5]
    assert np.isnan(panel["bid"]).sum() == 4


@pytest.mark.parametrize("halted", [False, True])
def test_a_holiday_or_a_halt_leaves_the_book_as_it_was(halted):
    mu = TABLE["asset"].str[1:].astype(int) / 1000
    forecasts = TABLE[["date", "asset"]].assign(mu=mu, sigma=0.03)
    prices = TABLE.assign(volume=TABLE["volume"].mask(SHUT, 0)) if halted else TABLE[~SHUT]
    whole, found = (
        bfx.backtest(table, forecasts=own, strategy="mu", set={"strategy.hold": 1})
        for table, own in ((TABLE, forecasts), (prices, forecasts[~SHUT]))
    )
    assert found.summary["turnover"][0] < 1.1 * whole.summary["turnover"][0]
    assert found.positions["weight"].abs().max() < 1.1 * whole.positions["weight"].abs().max()


def test_absent_names_are_forecast_but_not_scored_and_the_benchmark_keeps_their_moves():
    result = bfx.backtest(TABLE[~SHUT], **QUICK)
    shut = result.forecasts.merge(TABLE[SHUT])
    assert len(shut) == 64 and shut["mu"].notna().all() and shut["realized"].isna().all()
    moves = wide(TABLE[~SHUT], "close").ffill().pct_change().mean(axis=1)
    returns = result.returns.iloc[1:]
    assert_allclose(returns["benchmark_return"], moves[returns["date"]], atol=1e-6)


def year_of(table, **settings):
    result = bfx.backtest(table, weights=equal_weights(TABLE), **settings)
    return result.manifest["data"]["bar"], result.summary["periods_per_year"][0]


def test_odd_rows_and_later_rows_do_not_decide_the_calendar():
    old = bar_table(["OLD"], 70, freq="ME", start="2012-03-31")
    hourly = bar_table(20, 900, freq="bh", start="2019-01-01")
    assert year_of(pd.concat([old, TABLE])) == ("daily", pytest.approx(261, abs=1.5))
    assert year_of(TABLE[~TABLE["date"].isin(DATES[50:150])]) == ("daily", pytest.approx(261, abs=3))
    for later in (TABLE[~TABLE["date"].isin(DATES[101:190])], pd.concat([TABLE, hourly])):
        assert year_of(later, end=DATES[100]) == year_of(TABLE, end=DATES[100])


def test_a_strategy_counts_the_year_without_holes():
    dates = pd.date_range("2012-01-31", periods=70, freq="ME").append(pd.DatetimeIndex(DATES))
    assert_allclose(periods_so_far(dates, "daily", 252)[[0, 69, -1]], [252, 252, 262], atol=2)


def test_one_daily_name_does_not_make_monthly_bars_daily():
    monthly = bar_table(40, 24, freq="BME")
    panel = bfx.check_data(pd.concat([monthly, bar_table(["FX"], 490, start="2018-01-31")])).panel
    assert panel.bar == "monthly" and list(panel.dates) == list(monthly["date"].unique())


@pytest.mark.parametrize("start", ["2017-12-29", "2018-01-02", "2018-03-03"])
def test_a_coin_among_stocks_adds_no_weekends_whenever_it_starts(start):
    table = pd.concat([bar_table(8, 220), bar_table(["COIN"], 240, freq="D", start=start)])
    dates = bfx.check_data(table).panel.dates
    assert list(dates[dates >= DATES[0]]) == list(DATES)


def test_later_tickers_do_not_switch_the_market():
    shares = bar_table([f"60000{k}.SH" for k in range(5)], 50)
    table = pd.concat([shares, bar_table(25, 50, start="2018-03-13")])
    result = bfx.backtest(table, weights=equal_weights(shares), end="2018-03-12")
    assert result.manifest["settings"]["market"] == "cn"


LAST = TABLE[TABLE["date"] == DATES[-1]]


@pytest.mark.parametrize(
    "extra",
    [
        LAST.assign(date=DATES[-1] + pd.offsets.BDay()),
        LAST.assign(date=DATES[-1] + pd.offsets.BDay(), volume=0),
        LAST.assign(date=DATES[-1] + pd.Timedelta(hours=15), close=LAST["close"] * 1.001),
        LAST.assign(date=DATES[-1] + pd.offsets.BDay(), close=LAST["close"] * 1.001)[:1],
    ],
    ids=["repeated", "padded", "live quote", "one name"],
)
def test_a_repeated_or_partial_last_bar_is_not_a_new_day(extra):
    expected, found = (bfx.predict(table, **QUICK) for table in (TABLE, pd.concat([TABLE, extra])))
    pd.testing.assert_frame_equal(found.positions, expected.positions)
    assert "not a new bar" in found.manifest["notes"][1]


def test_a_live_quote_does_not_split_daily_bars_by_their_closing_times():
    closes = TABLE.assign(
        date=TABLE["date"] + pd.to_timedelta(np.where(TABLE["asset"] < "S010", 15, 16), "h")
    )
    live = LAST.assign(date=DATES[-1] + pd.Timedelta(hours=11), close=1.0)
    panel = bfx.read_panel(pd.concat([closes, live]))
    assert panel.digest() == bfx.read_panel(TABLE).digest()
    assert panel.set_aside["problem"].tolist() == ["second quote"] * len(live)


def test_another_exchanges_earlier_month_end_does_not_cut_the_last_bar():
    table = bar_table(30, 12, freq="BME")
    last = table["date"].max()
    table.loc[(table["date"] == last) & (table["asset"] < "S010"), "date"] -= pd.offsets.BDay()
    assert bfx.backtest(table, weights=equal_weights(table)).returns["date"].iloc[-1] == last


def test_a_half_downloaded_last_bar_delists_nothing():
    result = bfx.backtest(TABLE[:-12], weights=equal_weights(TABLE))
    assert result.returns["date"].iloc[-1] == DATES[-2] and len(result.trades) == 20
    assert bfx.predict(TABLE[:-12], end=DATES[-1], **QUICK).manifest["date"] == f"{DATES[-1]:%Y-%m-%d}"


def test_a_prediction_says_first_that_its_data_is_stale_or_unfinished():
    assert "stale" in bfx.predict(TABLE, **QUICK).manifest["notes"][0]
    assert "stale" in bfx.predict(TABLE, end="2018-12-31", **QUICK).manifest["notes"][0]
    assert not any("stale" in note for note in bfx.predict(TABLE, end=DATES[-1], **QUICK).manifest["notes"])
    morning = TABLE.assign(volume=TABLE["volume"] * np.where(TABLE["date"] == DATES[-1], 0.2, 1))
    assert "unfinished" in bfx.predict(morning, end=DATES[-1], **QUICK).manifest["notes"][0]
