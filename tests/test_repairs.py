"""A real loss is booked, a split is no signal, and dirt changes nothing that came before it."""

import numpy as np
import pandas as pd
import pytest
from markets import QUICK, bar_table, buy, stacked, wide
from numpy.testing import assert_allclose

import bfx
from bfx.data.checks import inspect

PRICES = ["open", "high", "low", "close"]


def moved(table, factor, first, last=-1, volume=1):
    """S001's prices times `factor` from bar `first` to bar `last`."""
    dates, table = table["date"].unique(), table.copy()
    chosen = (table["asset"] == "S001") & table["date"].between(dates[first], dates[last])
    table.loc[chosen, PRICES] *= factor
    table.loc[chosen, "volume"] *= volume
    return table


def without(table, first, last, assets=None):
    dates = table["date"].unique()
    gone = table["date"].between(dates[first], dates[last])
    return table[~(gone & table["asset"].isin(assets or table["asset"]))]


DAILY, WEEKLY, MONTHLY = (bar_table(freq=freq) for freq in ("B", "W-FRI", "ME"))
SPLIT = moved(DAILY, 0.5, 60, volume=2)
COARSE = DAILY.assign(**{name: DAILY[name].mask(DAILY["asset"] == "S001", 2.0) for name in PRICES})
REAL_LOSSES = {
    "inside a calendar hole": without(SPLIT, 45, 59),
    "inside a long halt": without(SPLIT, 45, 59, ["S001"]),
    "weekly": moved(WEEKLY, 0.5, 60, volume=2),
    "monthly": moved(MONTHLY, 0.1, 60, volume=10),
    "weekly, and made good": moved(WEEKLY, 0.19, 60, 62),
    "on heavy volume, and made good": moved(DAILY, 0.19, 60, 62, volume=10),
    "made good in steps": moved(moved(DAILY, 0.7, 60, 62), 0.7, 60, 64),
    "a bare close": moved(DAILY, 0.01, 60)[["date", "asset", "close"]],
    "volume does not follow": moved(DAILY, 0.5, 60),
    "volume triples and stays": moved(DAILY, 0.5, 60, volume=3),
    "volume surges, then doubles": moved(SPLIT, 1, 60, 60, volume=2.8),
    "after a week's halt": without(SPLIT, 54, 59, ["S001"]),
    "on the last bar": moved(DAILY, 0.5, 99, volume=2),
    "with the whole market": DAILY.assign(
        **{name: DAILY[name] * np.where(DAILY.index < 600, 1, 0.5) for name in PRICES},
        volume=DAILY["volume"] * np.where(DAILY.index < 600, 1, 2),
    ),
    "just before a delisting": without(moved(DAILY, 0.2, 60, volume=6), 62, 99, ["S001"]),
    "in a last close alone": without(DAILY.assign(close=moved(DAILY, 0.1, 60)["close"]), 61, 99, ["S001"]),
    "said to be adjusted": SPLIT.assign(adj_close=SPLIT["close"] * 0.9),
    "one tick of a penny stock": moved(COARSE, 0.5, 60, 62),
}


@pytest.mark.parametrize("case", REAL_LOSSES)
def test_a_real_loss_is_booked(case):
    table = REAL_LOSSES[case]
    close = wide(table, "close")["S001"].dropna()
    equity = buy(table, close.index[10], lag=1).returns.set_index("date")["equity"]
    assert_allclose(equity[close.index[11:]], close[11:] / close.iloc[11])


def test_a_change_of_unit_and_a_spliced_stretch_are_undone():
    for table in (moved(DAILY, 0.01, 60), moved(DAILY, 100, 60), moved(DAILY, 2, 30, 70)):
        settled = inspect(bfx.read_panel(table)).settled
        assert_allclose(settled.close, wide(DAILY, "close"))
        assert_allclose(settled["volume"], wide(DAILY, "volume"))


def test_a_run_says_what_repairs_changed_and_no_repair_leaves_prices_alone():
    close = wide(SPLIT, "close")["S001"]
    repaired, left = (buy(SPLIT, close.index[10], repair=repair) for repair in (True, False))
    assert_allclose(left.returns["equity"].iloc[-1], close.iloc[-1] / close.iloc[11])
    assert_allclose(repaired.returns["equity"].iloc[-1], 2 * close.iloc[-1] / close.iloc[11])
    assert repaired.manifest["repairs"] == {
        "count": 1,
        "ignored_jumps": 0,
        "unrepaired_total_return": pytest.approx(left.summary["total_return"][0]),
        "unrepaired_sharpe": pytest.approx(left.summary["sharpe"][0]),
    }
    assert f"would be {left.summary['total_return'][0]:+.1%}" in repaired.manifest["notes"][0]
    assert left.problems[["problem", "action"]].to_numpy().tolist() == [["unadjusted split", "kept"]]


@pytest.mark.parametrize(("factor", "volume"), [(1 / 4, 4), (10, 1 / 10), (1 / 100, 1)])
def test_a_jump_that_looks_like_a_split_is_no_signal_and_is_said_on_the_order(factor, volume):
    clean = bar_table(20, 220)
    dirty = moved(clean, factor, 217, volume=volume)
    expected, found = (bfx.predict(t, capital=1e8, strategy="mu", **QUICK) for t in (clean, dirty))
    assert_allclose(found.forecasts[["mu", "sigma"]], expected.forecasts[["mu", "sigma"]], atol=1e-5)
    order = found.orders.set_index("asset").loc["S001"]
    assert order["price"] == pytest.approx(wide(dirty, "close")["S001"].iloc[-1])
    assert "looks like a split" in order["note"]
    assert (found.orders["note"] != "").sum() == 1


def dirty_table(seed, assets=24, bars=260):
    """Splits, spikes, crashes, halts, holidays, repeated days, weekend rows, a hole and late listings."""
    rng, table = np.random.default_rng(seed), bar_table(assets, bars, seed)
    frames = {name: wide(table, name).copy() for name in (*PRICES, "volume")}
    for _ in range(25):
        row, asset = rng.integers(bars), rng.integers(assets)
        rows = slice(row, row + rng.choice([1, 3, 30, bars]))
        factor = rng.choice([np.nan, np.nan, 0.5, 0.01, 0.37, 2, 10])
        for name in PRICES if rng.random() < 0.8 else ["close"]:
            frames[name].iloc[rows, asset] *= factor
        frames["volume"].iloc[rows, asset] *= rng.choice([1, 1 / factor, 10, 0])
    holidays, repeats, hole = rng.integers(1, bars, 6), rng.integers(1, bars, 3), rng.integers(bars)
    frames["close"].iloc[holidays, 5:] = np.nan
    frames["close"].iloc[: rng.integers(bars), 0] = np.nan
    for frame in frames.values():
        frame.iloc[repeats] = frame.iloc[repeats - 1].to_numpy()
        frame.iloc[hole : hole + 12] = np.nan
    table = stacked(**frames)
    fridays = table[(table["date"].dt.day_of_week == 4) & (table["asset"] == "S003")]
    return pd.concat([table, fridays.assign(date=fridays["date"] + pd.Timedelta(days=1))])


@pytest.mark.parametrize("seed", range(12))
def test_cutting_dirty_data_changes_nothing_that_decisions_saw(seed):
    table = dirty_table(seed)
    whole = inspect(bfx.read_panel(table)).panel
    assert whole.rescalings and (whole.members & ~whole.priced_members).any()
    for date in np.random.default_rng(seed).choice(table["date"].unique()[5:], 6):
        cut = inspect(bfx.read_panel(table[table["date"] <= date]), trust_last=True).panel
        assert cut.dates.equals(whole.dates[whole.dates <= date])
        cells = slice(len(cut.dates)), whole.assets.get_indexer(cut.assets)
        np.testing.assert_array_equal(cut.members, whole.members[cells])
        for name in cut.columns:
            np.testing.assert_array_equal(cut[name], whole[name][cells])


@pytest.mark.parametrize("seed", range(3))
def test_appending_dirty_data_changes_no_earlier_forecast_or_target(seed):
    table = dirty_table(seed)
    scores = table[["date", "asset"]].assign(score=np.random.default_rng(seed).normal(size=len(table)))
    scores, date = scores[scores["date"].dt.day % 9 == 0], np.sort(table["date"].unique())[-50]

    def decisions(prices, scores):
        result = bfx.backtest(prices, factor_data=scores, factors="default,score", **QUICK)
        targets = result.positions.query("target != 0 and target == target")[["date", "asset", "target"]]
        tables = result.forecasts[["date", "asset", "mu", "sigma"]], targets
        return [found[found["date"] < date].reset_index(drop=True) for found in tables]

    earlier = decisions(table[table["date"] <= date], scores[scores["date"] <= date])
    for expected, found in zip(earlier, decisions(table, scores), strict=True):
        assert len(expected) > 100
        pd.testing.assert_frame_equal(expected, found, check_exact=True)
