"""Faults planted in a clean market are found and repaired; real moves are left alone."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bfx.data.checks import inspect, summarise
from bfx.data.panel import Panel
from bfx.data.readers import read_panel

PRICES = ("open", "high", "low", "close")
EVERYTHING = (*PRICES, "volume")
DATES = pd.bdate_range("2020-01-06", periods=120)
Columns = dict[str, np.ndarray]


def market(dates: int = 120, assets: int = 30, noise: float = 0.015) -> Columns:
    random = np.random.default_rng(0)
    shape = (dates, assets)
    close = 50 * np.exp(np.cumsum(random.normal(0, noise, shape), axis=0))
    opens = close * np.exp(random.normal(0, noise / 2, shape))
    high, low = np.maximum(opens, close) * 1.005, np.minimum(opens, close) * 0.995
    rest = {"high": high, "low": low, "volume": random.lognormal(12, 0.25, shape)}
    return {"close": close, "open": opens} | {
        name: values.astype(np.float32) for name, values in rest.items()
    }


def panel_of(columns: Columns, dates: pd.DatetimeIndex = DATES, keep: tuple[str, ...] = EVERYTHING) -> Panel:
    assets = pd.Index([f"A{i:02d}" for i in range(columns["close"].shape[1])])
    return Panel(dates, assets, {name: columns[name].copy() for name in keep})


def scale(columns: Columns, rows: int | slice, factor: float, names: tuple[str, ...] = PRICES) -> Columns:
    for name in names:
        columns[name][rows, 3] *= factor
    return columns


def labels(panel: Panel) -> list[tuple[str, str]]:
    problems = inspect(panel).problems
    return list(zip(problems["problem"], problems["action"], strict=True))


def with_extra_date(date: str, priced: int = 1, assets: int = 30) -> Panel:
    dates = DATES.drop(date, errors="ignore").append(pd.DatetimeIndex([date])).sort_values()
    columns = market(len(dates), assets)
    for values in columns.values():
        values[dates.get_loc(date), priced:] = np.nan
    return panel_of(columns, dates)


def test_a_clean_panel_comes_back_as_it_is() -> None:
    panel = panel_of(market())
    found = inspect(panel)
    assert found.panel is panel and found.settled is panel
    assert list(found.problems) == ["date", "asset", "problem", "action", "detail"]
    assert found.problems.empty and found.problems["date"].dtype.kind == "M"
    assert list(summarise(found.problems)) == ["problem", "action", "count", "example"]


@pytest.mark.parametrize("keep", [EVERYTHING, PRICES, ("close", "volume"), ("close",)])
@pytest.mark.parametrize(("bars", "factor"), [(1, 10), (1, 0.01), (1, 2), (1, 0.6), (4, 0.5), (12, 100)])
def test_spikes_that_reverse_are_set_aside(keep: tuple[str, ...], bars: int, factor: float) -> None:
    panel = panel_of(scale(market(), slice(50, 50 + bars), factor), keep=keep)
    found = inspect(panel)
    expected = market()["close"]
    expected[50 : 50 + bars, 3] = np.nan
    np.testing.assert_array_equal(found.settled.close, expected)
    if factor != 0.6:  # Near a split's ratio, decisions do not see it either.
        np.testing.assert_allclose(found.panel.close, market()["close"])
    assert labels(panel) == [("bad tick", "set aside")] * bars
    assert list(found.problems["date"]) == list(DATES[50 : 50 + bars])


@pytest.mark.parametrize("row", [50, 119])
def test_a_close_far_outside_its_own_bar_is_bad_whatever_the_volume(row: int) -> None:
    columns = scale(scale(market(), row, 1.4, ("close",)), row, 10, ("volume",))
    assert labels(panel_of(columns)) == [("bad tick", "set aside")]


def test_a_whole_date_on_the_wrong_scale_is_set_aside() -> None:
    columns = market()
    columns["close"][50] *= 100
    assert np.isnan(inspect(panel_of(columns, keep=("close",))).settled.close[50]).all()


def test_a_bad_open_leaves_the_close() -> None:
    panel = panel_of(scale(market(), 50, 0.5, ("open", "low")))
    settled = inspect(panel).settled
    assert np.argwhere(np.isnan(settled["open"])).tolist() == [[50, 3]]
    assert settled.close is panel.close


def test_a_crash_and_rebound_on_heavy_volume_is_kept() -> None:
    columns = scale(scale(market(), 50, 0.5, ("close", "low")), slice(50, 52), 12, ("volume",))
    panel = panel_of(columns)
    assert inspect(panel).settled is panel
    assert labels(panel) == [("large move", "kept")] * 2


@pytest.mark.parametrize("factor", [0.5, 0.1, 2.0])
def test_a_lasting_move_on_heavy_volume_is_kept(factor: float) -> None:
    panel = panel_of(scale(scale(market(), slice(50, None), factor), 50, 10, ("volume",)))
    assert labels(panel) == [("large move", "kept")]


@pytest.mark.parametrize("factor", [0.5, 0.1])
def test_a_fall_with_no_other_evidence_is_kept_with_a_warning(factor: float) -> None:
    columns = scale(market(), slice(50, None), factor)
    assert labels(panel_of(columns, keep=("close",))) == [("possible split", "kept")]
    columns |= dict.fromkeys(PRICES, columns["close"]) | {"volume": np.ones((120, 30), np.float32)}
    assert labels(panel_of(columns)) == [("possible split", "kept")]


@pytest.mark.parametrize("keep", [EVERYTHING, ("close", "volume")])
@pytest.mark.parametrize("shares", [2, 4, 10, 1 / 5, 1 / 20])
def test_undoing_a_split_restores_the_true_prices(keep: tuple[str, ...], shares: float) -> None:
    columns = scale(scale(market(), slice(50, None), 1 / shares), slice(50, None), shares, ("volume",))
    panel = panel_of(columns, keep=keep)
    assert labels(panel) == [("unadjusted split", "adjusted")]
    for name in keep:
        np.testing.assert_allclose(inspect(panel).settled[name], market()[name], rtol=1e-6)


def test_monthly_bars_may_move_more() -> None:
    dates = pd.date_range("2000-01-31", periods=120, freq="ME")
    for factor, bad in ((1.9, 0), (10, 1)):
        panel = panel_of(scale(market(assets=5, noise=0.12), 50, factor), dates, ("close",))
        assert np.isnan(inspect(panel).settled.close).sum() == bad


@pytest.mark.parametrize("date", ["2020-02-15", "2020-02-17", "1970-01-01", "2099-01-01"])
def test_a_stray_date_leaves_both_panels(date: str) -> None:
    found = inspect(with_extra_date(date))
    assert found.panel.dates.equals(DATES.drop(date, errors="ignore"))
    assert found.settled.dates.equals(found.panel.dates)
    assert found.problems.iloc[:, :4].to_numpy().tolist() == [
        [pd.Timestamp(date), "A00", "stray date", "set aside"]
    ]


def test_a_weekend_row_is_stray_even_among_few_names() -> None:
    assert labels(with_extra_date("2020-02-15", assets=4)) == [("stray date", "set aside")]


def test_a_first_date_that_only_hindsight_shows_to_be_stray_is_kept() -> None:
    assert ("stray date", "kept") in labels(with_extra_date("2002-01-07"))


def test_thin_dates_that_are_real_stay() -> None:
    assert len(inspect(with_extra_date("2020-02-17", priced=3)).panel.dates) == 120
    columns = market()
    columns["close"][:40, 1:] = np.nan
    assert len(inspect(panel_of(columns)).panel.dates) == 120
    columns = market()
    columns["close"][40:, 1:] = np.nan
    assert len(inspect(panel_of(columns)).panel.dates) == 117


def test_what_decisions_see_does_not_depend_on_later_rows() -> None:
    whole = with_extra_date("2020-02-15")
    columns = scale(scale({name: whole[name].copy() for name in EVERYTHING}, 50, 10), slice(80, None), 0.5)
    whole = whole.with_columns(**columns)
    seen = inspect(whole).panel
    for stop in (1, 2, 30, 31, 32, 51, 52, 81, 100):
        cut = inspect(whole.between(0, stop)).panel
        assert cut.digest() == seen.between(0, seen.dates.searchsorted(whole.dates[stop])).digest()


def test_gaps_holes_and_inverted_bars_are_listed_once_each() -> None:
    columns = market(100)
    for rows, asset in ((slice(10, 15), 1), (20, 1), (slice(0, 9), 2), (slice(90, None), 4)):
        columns["close"][rows, asset] = np.nan
    columns["high"][30, 5], columns["low"][30, 5] = 40, 60
    problems = inspect(panel_of(columns, DATES.delete(slice(60, 80)))).problems
    assert problems.drop(columns="action").to_numpy().tolist() == [
        [DATES[10], "A01", "gap", "no price for 5 bars"],
        [DATES[20], "A01", "gap", "no price for 1 bar"],
        [DATES[30], "A05", "high below low", "high 40, low 60"],
        [DATES[59], "", "calendar hole", "no rows for 31 days, until 2020-04-27"],
    ]
    assert summarise(problems).iloc[0].tolist() == ["gap", "kept", 2, "A01 2020-01-20: no price for 5 bars"]


def test_a_universe_that_nobody_leaves_is_flagged() -> None:
    columns, dates = market(), pd.date_range("2000-01-31", periods=120, freq="ME")
    assert labels(panel_of(columns, dates)) == [("survivorship", "kept")]
    columns["close"][60:, :4] = np.nan
    assert labels(panel_of(columns, dates)) == []


def test_the_readers_findings_are_included(tmp_path: Path) -> None:
    rows = {"date": [DATES[3], pd.NaT], "asset": ["A01", None], "problem": ["duplicate", "unreadable"]}
    panel = replace(panel_of(market()), set_aside=pd.DataFrame(rows | {"detail": ["twice", "'n/a'"]}))
    problems = inspect(panel).problems
    problems.to_parquet(tmp_path / "problems.parquet")
    assert problems["asset"].tolist() == ["A01", ""]
    assert summarise(problems)["example"].tolist() == ["A01 2020-01-09: twice", "'n/a'"]


@pytest.mark.skipif("BFX_TEST_DATA" not in os.environ, reason="BFX_TEST_DATA does not name the real data")
def test_real_faults_go_and_real_crashes_stay() -> None:
    found = inspect(read_panel(Path(os.environ["BFX_TEST_DATA"]) / "us_sp500.parquet"))
    raw, settled = found.panel.frame(), found.settled.frame()
    for asset, date in (("DDS", "2008-04-16"), ("GENZ", "2001-04-30"), ("IRM", "2006-02-02")):
        assert np.isnan(settled.loc[date, asset])
    assert settled["ANTM"].pct_change()["2005-06-02"] == pytest.approx(0.017, abs=0.001)
    real = ["AAPL", "AIG", "C", "GGP", "GNW", "HIG", "MS", "PCG", "REGN", "STT", "VRTX", "ZION"]
    pd.testing.assert_frame_equal(settled[real], raw[real])
