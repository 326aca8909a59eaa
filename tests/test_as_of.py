"""Second files: nothing is used before its time stamp, and values expire."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markets import FREE, QUICK, bar_table, buy, equal_weights, random_walks, stacked, wide
from numpy.testing import assert_allclose, assert_array_equal

import bfx
from bfx.data.readers import read_panel
from bfx.data.second_file import join_as_of
from bfx.errors import BfxError
from bfx.pipeline.fills import fillable_of
from bfx.pipeline.supplied import supplied_forecast, supplied_weights
from bfx.settings import ForecastSettings

NAN = np.nan
PANEL = read_panel(pd.DataFrame(1.0, pd.bdate_range("2024-01-04", periods=5), ["000001", "B"]))
REPORTS = pd.DataFrame(
    [
        ("2024-01-04", 1, 1.0),
        ("2024-01-06", 1, 2.0),  # A Saturday.
        ("2024-01-07", 1, 3.0),
        ("2024-01-09", 1, NAN),
        ("2024-01-09", 7, 4.0),
        ("2024-02-01", 1, 5.0),
    ],
    columns=["date", "asset", "roe"],
)


@pytest.mark.parametrize(("delay", "expected"), [(0, [1, 1, 3, 3, 3]), (2, [NAN, NAN, 1, 1, 3])])
def test_values_stand_from_their_date_plus_the_delay(delay: int, expected: list[float]) -> None:
    joined = join_as_of(PANEL, REPORTS, ["RO*", "momentum"], delay)
    assert_array_equal(joined["roe"].T, [expected, [NAN] * 5])
    assert joined["roe"].dtype == np.float32
    assert [note.split(": ")[1][0] for note in joined.notes[-3:]] == ["1", "1", "1"]


def test_an_evening_release_waits_for_the_next_bar() -> None:
    joined = join_as_of(PANEL, REPORTS[:1].assign(date="2024-01-04 18:00"), ["roe"], 0)
    assert_array_equal(joined["roe"][:, 0], [NAN, 1, 1, 1, 1])


def test_on_intraday_bars_a_date_is_known_after_its_day() -> None:
    times = pd.to_datetime(["2024-01-04 10:00", "2024-01-04 11:00", "2024-01-04 12:00", "2024-01-05 10:00"])
    panel = read_panel(pd.DataFrame({"000001": 1.0}, times))
    assert_array_equal(join_as_of(panel, REPORTS, ["roe"], 0)["roe"].ravel(), [NAN, NAN, NAN, 1])


def test_a_wide_file_is_a_factor_named_after_it(tmp_path: Path) -> None:
    (tmp_path / "quality.csv").write_text("date,000001,B\n2024-01-05,1,2\n")
    for patterns in (["quality"], ["*"]):
        assert join_as_of(PANEL, tmp_path / "quality.csv", patterns, 0)["quality"][-1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("frame", "patterns", "delay", "message"),
    [
        (REPORTS.assign(asset=REPORTS["asset"] + 10), ["roe"], 0, "None of its assets"),
        (REPORTS, ["size"], 0, "No column matches size"),
        (REPORTS[-1:], ["roe"], 0, "comes after"),
        (REPORTS, ["roe"], -1, "before they exist"),
        (REPORTS.rename(columns={"roe": "close"}), ["*"], 0, "No new"),
    ],
)
def test_joins_that_cannot_work(frame: pd.DataFrame, patterns: list[str], delay: int, message: str) -> None:
    with pytest.raises(BfxError, match=message):
        join_as_of(PANEL, frame, patterns, delay)


def flat(dates, assets=("A",)):
    return read_panel(pd.DataFrame(1.0, pd.DatetimeIndex(dates), list(assets)))


def joined(panel, dates, column="score", value=1.0):
    table = pd.DataFrame({"date": pd.DatetimeIndex(dates), "asset": "A", column: value})
    return join_as_of(panel, table, ["score"]).frame(column)["A"]


CALENDARS = {
    "hourly": pd.date_range("2021-03-01 10:00", periods=200, freq="bh"),
    "daily": pd.bdate_range("2021-01-04", periods=150),
    "weekly": pd.date_range("2021-01-08", periods=60, freq="W-FRI"),
    "first of the month": pd.date_range("2019-01-01", periods=40, freq="MS"),
    "21st of the month": pd.date_range("2019-01-21", periods=40, freq=pd.DateOffset(months=1)),
    "28th of the month": pd.date_range("2019-02-28", periods=40, freq=pd.DateOffset(months=1)),
    "last weekday": pd.date_range("2019-01-31", periods=40, freq="BME"),
}


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("seed", range(4))
def test_no_dated_input_is_used_early_or_lost(calendar, seed):
    """Each row holds its own number, so a bar's value names the stamp that it came from."""
    bars, rng = CALENDARS[calendar], np.random.default_rng(seed)
    stamps = pd.DatetimeIndex(rng.uniform(0, 1, 30) * (bars[-3] - bars[0]) + bars[0]).floor("min")
    stamps = stamps.where(rng.random(30) < seed % 2 / 2, stamps.normalize())
    stamps = stamps.union(pd.date_range(bars[0].normalize(), bars[-3], freq="ME")).unique()
    table = pd.DataFrame({"date": stamps, "asset": "A", "mu": np.arange(len(stamps)) / 64, "sigma": 1.0})
    panel, timing = flat(bars), {"horizon": 1, "lag": 1}
    settings = ForecastSettings(forecasts=table, **timing)
    forecast = supplied_forecast(settings, panel, fillable_of(settings, panel))[0]
    book = supplied_weights(ForecastSettings(weights=table.assign(weight=table["mu"]), **timing), panel)
    found = {
        "factor": pd.Series(join_as_of(panel, table, ["mu"])["mu"][:, 0], bars),
        "forecast": pd.Series(forecast.mu[:, 0], bars[forecast.rows]),
        "weight": pd.Series(book.targets.weights[:, 0], bars[book.rows]),
    }
    known = stamps
    if calendar == "hourly":
        known = stamps.where(stamps != stamps.normalize(), stamps + pd.Timedelta(days=1))
    if calendar == "last weekday":  # No market is open between a month's last Friday and its end.
        closed = (stamps == stamps.normalize()) & (
            stamps > stamps + pd.offsets.MonthEnd(0) - pd.offsets.BDay(1)
        )
        friday = stamps - pd.offsets.BDay(1)
        known = stamps.where(~(closed & (stamps.day_of_week >= 5) & friday.isin(bars)), friday)
    for values in found.values():
        used = values.dropna()
        assert (known[(used * 64).astype(int)] <= used.index).all()
        due = bars[bars.searchsorted(known[known >= bars[0]])]
        assert due.isin(used.index).all()


def test_a_weight_stamped_in_the_evening_fills_on_the_next_bar():
    trades = buy(bar_table(3, 30), "2018-01-09 22:00", lag=0).trades
    assert trades["date"][0] == pd.Timestamp("2018-01-10")


def test_a_stamp_no_later_than_the_prices_own_counts_on_that_bar():
    table = bar_table(3, 30)
    table["date"] += pd.Timedelta(hours=16)
    for time, day in (("16:00", 9), ("16:01", 10)):
        assert buy(table, f"2018-01-09 {time}", lag=0).trades["date"][0].day == day


def test_a_later_time_stamp_does_not_move_earlier_dates_on_round_the_clock_bars():
    panel = read_panel(pd.DataFrame({"000001": 1.0}, pd.date_range("2024-01-04", periods=200, freq="h")))
    later = REPORTS[:2].assign(date=["2024-01-04", "2024-01-09 10:00"])
    assert_array_equal(join_as_of(panel, later, ["roe"], 0)["roe"][:25, 0], [NAN] * 24 + [1])


def test_two_books_on_a_later_day_do_not_break_up_an_earlier_one():
    book = equal_weights(table := bar_table(3, 30))
    book["date"] += pd.to_timedelta([1, 2, 3], "s")
    later = pd.DataFrame({"date": pd.to_datetime(["2018-02-01 10:00", "2018-02-01 14:00"]), "weight": 1.0})
    trades = bfx.backtest(table, weights=pd.concat([book, later.assign(asset="S001")])).trades
    assert (trades["date"] < "2018-02-01").sum() == 3


def test_names_stamped_one_after_another_are_one_book():
    book = equal_weights(table := bar_table(3, 30))
    book["date"] += pd.to_timedelta([1, 2, 3], "s")
    assert len(bfx.backtest(table, weights=book).trades) == 3


def test_a_month_end_is_its_last_trading_day_even_before_a_holiday():
    ends = pd.date_range("2023-10-31", "2024-06-30", freq="ME")
    bars = pd.date_range("2023-10-31", "2024-06-30", freq="BME").to_series()
    bars["2024-03-29"] = pd.Timestamp("2024-03-28")  # Good Friday
    assert joined(flat(bars), ends, value=np.arange(9)).tolist() == list(range(9))
    bars["2024-05-31"] = pd.Timestamp("2024-05-21")
    assert joined(flat(bars), ends, value=np.arange(9)).tolist()[-3:] == [6, 6, 8]


def test_the_latest_of_several_books_on_one_bar_stands():
    table = pd.DataFrame({"date": ["2018-01-06", "2018-01-07"], "asset": ["S000", "S001"], "weight": 1.0})
    assert bfx.backtest(bar_table(3, 30), weights=table).trades["asset"].tolist() == ["S001"]


@pytest.mark.parametrize(("step", "days"), [("B", 21), ("ME", 77), ("QE", 199), ("YE", 550)])
def test_a_value_lasts_twice_its_usual_interval(step, days):
    stamps = pd.date_range(end="2019-12-31", periods=12, freq=step)
    values = joined(flat(pd.date_range(stamps[0], "2022-01-01")), stamps)
    assert values.dropna().index.equals(pd.date_range(stamps[0], stamps[-1] + pd.Timedelta(days=days)))


def test_nothing_is_traded_on_expired_scores():
    table = bar_table(20, 520)
    scores = table[["date", "asset"]].assign(score=np.random.default_rng(0).normal(size=len(table)))[:4000]
    result = bfx.backtest(table, factor_data=scores, factors="score", strategy="mu", **QUICK)
    assert result.factors["missing"][0] > 0.8
    assert (result.returns["gross_exposure"].iloc[100:] == 0).all()
    assert any("expired" in note for note in result.manifest["notes"])


def test_an_empty_cell_does_not_make_a_name_shortable_again():
    panel = flat(pd.bdate_range("2020-01-06", periods=5), "AB")
    facts = {"asset": list("ABAB"), "shortable": [0, None, None, None], "market_cap": 7.0}
    found = join_as_of(panel, pd.DataFrame({"date": panel.dates[[0, 0, 2, 2]]} | facts), ["default"])
    assert found["shortable"][:, 0].tolist() == [0] * 5 and not (found["shortable"][:, 1] == 0).any()


def test_facts_about_the_market_come_unasked_and_each_lasts_its_own_time():
    panel = flat(pd.bdate_range("2020-01-06", periods=500), "AB")
    facts = {"Industry": ["banks", "mines", "oil"], "is_st": [0, 1, 0], "shortable": [1, 0, 1]}
    facts |= {"bid": 9.0, "amount": 5.0, "market_cap": 7.0, "benchmark_weight": [0.5, 0.5, 1.0]}
    table = pd.DataFrame({"date": panel.dates[[1, 1, 3]], "asset": ["A", "B", "A"]} | facts)
    found = join_as_of(panel, table, ["default"])
    assert found.sectors == ("banks", "mines", "oil")
    assert found["sector"][[0, 2, -1]].tolist() == [[-1, -1], [0, 1], [2, 1]]
    assert found["is_st"][[0, -1]].tolist() == [[False, False], [False, True]]
    assert found["shortable"][-1].tolist() == [1, 0]
    for column in ("bid", "amount"):
        assert np.argwhere(np.isfinite(found[column])).tolist() == [[1, 0], [1, 1], [3, 0]]
    assert_array_equal(found["market_cap"][[250, -1], 0], [7, NAN])
    assert found["benchmark_weight"][2:4].tolist() == [[0.5, 0.5], [1, 0]]


def test_daily_amounts_add_up_to_a_weekly_bar():
    weeks, days = (
        pd.date_range("2024-01-05", periods=4, freq="W-FRI"),
        pd.bdate_range("2024-01-08", periods=15),
    )
    assert_array_equal(joined(flat(weeks), days, "amount"), [NAN, 5, 5, 5])


@pytest.mark.parametrize(
    ("freq", "thin"),
    [
        ("B", lambda index: index.resample("ME").last()),
        ("B", lambda index: index.resample("W").last()),
        ("B", lambda index: index.drop(index.index[40:140])),
        ("B", lambda index: index[60:]),
        ("B", lambda index: index.resample("W-MON", label="left", closed="left").last()),
        ("B", lambda index: index[index.index.day_of_week == 0]),
        ("D", lambda index: index[index.index.day == 1]),
        ("BME", lambda index: index.resample("ME").last()),
        ("BME", lambda index: index.resample("MS").last()),
        ("W-FRI", lambda index: index.resample("W").last()),
    ],
)
def test_beta_comes_from_the_spans_that_both_series_have(freq, thin):
    table = bar_table(3, 200, freq=freq)
    index = wide(table, "close")["S001"]
    result = buy(table, index.index[0], benchmark=thin(index)[:-1], lag=0)
    assert_allclose(result.summary[["beta", "alpha"]].iloc[0], [1, 0], atol=1e-9)


def test_a_spread_in_basis_points_is_refused():
    with pytest.raises(BfxError, match="basis points"):
        bfx.backtest((table := bar_table()).assign(spread=12.0), weights=equal_weights(table))


def test_weights_in_percent_are_refused():
    table = bar_table(10, 200)
    with pytest.raises(BfxError, match="percent"):
        bfx.backtest(table, weights=equal_weights(table).assign(weight=10))
    holdings = pd.DataFrame({"asset": ["S001", "S002"], "weight": [40, 60]})
    with pytest.raises(BfxError, match="percent"):
        bfx.predict(table, capital=1e6, holdings=holdings, **QUICK)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("date,asset,weight\n03/01/2018,S001,0.25\n", {"date_format": "%d/%m/%Y"}),
        ("date;asset;weight\n03/01/2018;S001;0,250\n", {"date_format": "%d/%m/%Y", "decimal": ","}),
        ("date,asset,weight\n2018-01-03,S001,0.250\n", {"date_format": "%d/%m/%Y", "decimal": ","}),
        ("date^asset^weight\n2018-01-03^S001^0.25\n", {"separator": "^"}),
    ],
)
def test_reading_options_reach_a_second_file_that_needs_them(tmp_path, text, options):
    (tmp_path / "book.csv").write_text(text)
    result = bfx.backtest(read_panel(bar_table(3, 30)), weights=tmp_path / "book.csv", **options | FREE)
    first = result.positions.iloc[0]
    assert (first["date"], first["target"]) == (pd.Timestamp("2018-01-03"), 0.25)


def test_holdings_match_under_another_spelling_and_are_not_used_early():
    prices = random_walks(3, 30, 0).set_axis(["SH600000", "SH600001", "SZ000001"], axis=1)
    settings = {"forecasts": stacked(mu=prices * 0, sigma=prices * 0 + 1), "strategy": "mu", "capital": 1e6}
    holdings = pd.DataFrame({"asset": ["600001.SH", "000001", "Total"], "shares": [100, 200, 300]})
    orders = bfx.predict(prices, holdings=holdings, **settings).orders
    assert orders[["asset", "held"]].to_numpy().tolist() == [["SH600001", 100], ["SZ000001", 200]]
    with pytest.raises(BfxError, match=r"000001\.SH"):  # An index, not the bank
        bfx.predict(prices, holdings=holdings.replace("000001", "000001.SH"), **settings)
    with pytest.raises(BfxError, match="after the book's date"):
        bfx.predict(prices, holdings=holdings.assign(date=prices.index[-1]), end=prices.index[9], **settings)
