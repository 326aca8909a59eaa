import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from markets import FREE, random_walks, stacked

import bfx
from bfx.cli import bfx as command
from bfx.engine.evaluation.tear_sheet.significance import estimate, p_values

YEARLY = 365.25 * 5 / 7


@cache
def frames():
    """Prices, a slow factor that predicts a little, and one that does not."""
    close, rng = random_walks(40, 300, 0), np.random.default_rng(1)
    noise, other = (close * 0 + rng.normal(size=close.shape) for _ in range(2))
    later = (close.shift(-6) / close.shift(-1) - 1).fillna(0)
    sector = (close * 0 + np.arange(40) % 2).map("s{:.0f}".format)
    return {"close": close, "good": noise.ewm(span=9).mean() + 1.5 * later, "idle": other, "sector": sector}


def sheet_of(factors="good,idle", settings=None, **changed):
    return bfx.factor(stacked(**frames() | changed), factors=factors, **(settings or {}))


def daily(sheet, column, factor="good"):
    return sheet.daily[sheet.daily["factor"] == factor].set_index("date")[column]


def later_returns():
    close = frames()["close"]
    return close.shift(-6) / close.shift(-1) - 1


@pytest.mark.filterwarnings("ignore")
def test_the_tables_equal_alphalens():
    performance, utils = (pytest.importorskip(f"alphalens.{name}") for name in ("performance", "utils"))
    close, good, _, sector = frames().values()
    data = utils.get_clean_factor_and_forward_returns(
        good[:-1].stack(), close.shift(-1)[:-1], sector.iloc[0].to_dict(), periods=(1, 5), filter_zscore=None
    )
    sheet = sheet_of("good")
    slices, ic = (
        sheet.slices.set_index(["by", "slice"])["rank_ic"],
        performance.factor_information_coefficient(data),
    )
    by_sector = performance.mean_information_coefficient(data, by_group=True)["5D"]
    returns, _ = performance.mean_return_by_quantile(data)
    turnover = [performance.quantile_turnover(data["factor_quantile"], k, 5).mean() for k in range(1, 6)]
    np.testing.assert_allclose(daily(sheet, "rank_ic").dropna(), ic["5D"], atol=1e-6)
    np.testing.assert_allclose(slices["year"], ic["5D"].groupby(ic.index.year).mean(), atol=1e-6)
    np.testing.assert_allclose(slices["sector"], by_sector, atol=1e-6)
    np.testing.assert_allclose(sheet.quantiles["return"], returns["5D"] * YEARLY / 5, rtol=5e-3)
    # alphalens leaves out the last dates, on which only the longest horizon has no return.
    assert slices["horizon", "1"] == pytest.approx(ic["1D"].mean(), abs=3e-3)
    np.testing.assert_allclose(sheet.quantiles["turnover"], turnover, atol=5e-3)
    autocorrelation = performance.factor_rank_autocorrelation(data, 5).mean()
    assert sheet.summary["autocorrelation"][0] == pytest.approx(autocorrelation, abs=5e-3)


def test_returns_that_could_not_be_had_do_not_count():
    rng, (close, good, *_) = np.random.default_rng(2), frames().values()
    halted, locked = (close * 0 + rng.random(close.shape) < 0.1 for _ in range(2))
    sheet = sheet_of(volume=1.0 - halted, limit_up=close.where(locked, close * 2))
    returns = later_returns().mask((halted | locked).shift(-1, fill_value=True))
    with np.errstate(all="ignore"):
        for column, method in (("ic", "pearson"), ("rank_ic", "spearman")):
            expected = good[:-6].corrwith(returns[:-6], axis=1, method=method)
            np.testing.assert_allclose(daily(sheet, column)[:-6], expected, atol=1e-5)
    ranks = good.rank(axis=1)
    spread = returns[ranks > 32].mean(axis=1) - returns[ranks <= 8].mean(axis=1)
    np.testing.assert_allclose(daily(sheet, "spread"), spread, atol=1e-6)


def test_costs_are_charged_on_what_the_book_trades():
    ranks = frames()["good"].rank(axis=1)
    book = ((ranks > 32).astype(float) - (ranks <= 8)) / 8
    traded = book.diff(5).abs().sum(axis=1)
    for name, sign in (("good", 1), ("-good", -1)):
        sheet = sheet_of("none", {"formula": {"good": name}, "cost_bps": 10, "borrow_bps": 100})
        paid = sign * daily(sheet, "spread") - daily(sheet, "net_spread")
        np.testing.assert_allclose(paid[5:-6], (0.001 * traded + 0.01 * 5 / YEARLY)[5:-6], rtol=2e-3)
        assert sheet.summary["direction"][0] == sign


def test_what_a_factor_adds_is_the_ic_of_its_residual():
    _, good, idle, _ = frames().values()
    formulas = {"_echo": "good + idle", "copy": "exp(good + idle)", "sparse": "good + 0 * log(idle + 0.2)"}
    sheet = sheet_of("good,idle", {"formula": formulas, "beyond": "_echo"})
    for name, values in (("good", good), ("sparse", good[idle > -0.2])):
        x, by = values.rank(axis=1).iloc[50].dropna(), (good + idle).rank(axis=1).iloc[50]
        rest = x - np.polyval(np.polyfit(by[x.index], x, 1), by[x.index])
        expected = rest.corr(later_returns().iloc[50][x.index].rank())
        assert daily(sheet, "added_ic", name).iloc[50] == pytest.approx(expected, abs=1e-4)
    assert sheet.summary.set_index("factor")["added_ic"]["copy"] == 0
    pairs = sheet.correlations.set_index(["factor", "other"])["correlation"]
    expected = good.corrwith(good + idle, axis=1, method="spearman").mean()
    assert pairs["good", "copy"] == pairs["copy", "good"] == pytest.approx(expected, abs=0.01)


def test_a_factor_that_only_shares_a_styles_name_is_held_against_that_style():
    added = sheet_of("momentum", {"formula": {"reversal": "-change(close, 21)"}}).summary["added_ic"]
    assert added[0] != 0 and added[1] == pytest.approx(0, abs=1e-3)


def test_a_rare_event_earns_only_on_its_own_dates():
    event = (frames()["good"] > 0.3).mul(np.arange(300) % 10 == 0, axis=0)
    sheet, returns = sheet_of("event", FREE, event=event), later_returns()[:-6]
    earned = (returns[event[:-6]].mean(axis=1) - returns[~event[:-6]].mean(axis=1)).sum()
    assert sheet.summary["spread"][0] == pytest.approx(earned / 294 * YEARLY / 5, rel=5e-3)
    assert sheet.quantiles["return"].iloc[-1] < sheet.summary["spread"][0]


def test_discrete_sparse_and_constant_factors_work():
    formulas = {"flag": "good > 0.6", "rare": "good + 0 * log(idle - 1.3)", "flat": "1", "void": "log(-1)"}
    sheet = sheet_of("none", {"formula": formulas, **FREE})
    flagged, returns = frames()["good"] > 0.6, later_returns()
    spread = returns[flagged].mean(axis=1) - returns[~flagged].mean(axis=1)
    np.testing.assert_allclose(daily(sheet, "spread", "flag")[:-6], spread[:-6].fillna(0), atol=1e-6)
    summary = sheet.summary.set_index("factor")
    assert summary["coverage"]["rare"] == pytest.approx((frames()["idle"] > 1.3).mean().mean())
    assert 150 < summary["dates"]["rare"] < 294 and (summary["rank_ic"][["flag", "rare"]] > 0).all()
    assert "flat, void" in sheet.manifest["notes"][-1] and "void" in sheet.to_html()


def test_significance_allows_for_the_number_tried():
    few, many = (sheet_of(settings={"trials": trials}).summary for trials in (None, 1000))
    assert few["p_adjusted"][0] == 2 * few["p_value"][0] < 0.001 < 0.05 < few["p_adjusted"][1]
    assert many["p_adjusted"][0] == 1000 * few["p_value"][0]


def test_sparse_noise_is_neither_a_discovery_nor_a_leak():
    close, rng = frames()["close"][:72], np.random.default_rng(0)
    shape = (close.size, 200)
    noise = pd.DataFrame(np.where(rng.random(shape) < 0.08, rng.normal(size=shape), np.nan)).add_prefix("n")
    summary = bfx.factor(stacked(close=close).join(noise), factors="n*", horizon=1).summary
    assert summary[["p_adjusted", "added_p_adjusted"]].min().min() > 0.05
    assert 0.02 < (summary["p_value"] < 0.05).mean() < 0.09


@pytest.mark.parametrize(("dates", "horizon"), [(1000, 1), (1000, 5), (250, 21)])
def test_errors_hold_their_level_when_returns_overlap(dates, horizon):
    totals = np.random.default_rng(0).normal(size=(3000, dates + horizon)).cumsum(axis=1)
    estimates = np.array([estimate(row[horizon:] - row[:-horizon], horizon)[:3] for row in totals])
    assert 0.03 < (p_values(*estimates.T) < 0.05).mean() < 0.07


def test_no_return_reaches_past_the_end():
    end = frames()["close"].index[199]
    whole, cut = sheet_of(settings={"end": end}), sheet_of(close=frames()["close"][:200])
    pd.testing.assert_frame_equal(whole.slices, cut.slices)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"formula": {"peek": "rank(later)"}}, "'peek' gives away the future"),
        ({"beyond": "later"}, "'later' gives away the future"),
        ({"model": "ridge"}, "takes no model"),
        ({"horizons": "1,x"}, "--horizons takes"),
        ({"horizon": 400}, "more than 401 bars"),
    ],
)
def test_leaks_and_mistakes_are_refused(settings, message):
    with pytest.raises(bfx.BfxError, match=message):
        sheet_of("good", settings, later=later_returns())


def test_the_command_writes_a_folder_that_reopens_and_repeats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = stacked(**frames()).replace({"s0": "<script>alert(1)</script>"})
    table.to_parquet(tmp_path / "p.parquet")
    done = CliRunner().invoke(
        command, ["factor", "--data", "p.parquet", "--formula", "f=$good", "--out", "run", "--json"]
    )
    assert [row["factor"] for row in json.loads(done.stdout)["summary"]] == ["f"]
    saved, again = bfx.TearSheet.load(tmp_path / "run"), bfx.factor(config=tmp_path / "run")
    pd.testing.assert_frame_equal(saved.slices, again.slices)
    assert "There is evidence that f predicts returns" in repr(saved) and "Rank IC" in saved._repr_html_()
    assert "<script>alert" not in bfx.write_report(tmp_path / "run").read_text()
