"""What a page says first: its warnings and its answers."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from reports import (
    QUICK,
    figures,
    own_forecasts,
    prices,
)

import bfx
from bfx.report.pages.answers import run_answers


@pytest.fixture(scope="module")
def run() -> bfx.Result:
    return bfx.backtest(bfx.synthetic_market(assets=30, bars=400).panel, **QUICK)


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({"total_return": 0.5, "sharpe": 1.0, "sharpe_error": 0.4}, "Yes"),
        ({"total_return": 0.5, "sharpe": 0.7, "sharpe_error": 0.4}, "Yes, but it may be luck"),
        ({"total_return": -0.1, "sharpe": 0.1, "sharpe_error": 0.4}, "No"),
        ({"total_return": 0.5, "sharpe": 9.0, "sharpe_error": 1.0, "bars": 5}, "Too little to tell"),
        ({"turnover": 0.0}, "Nothing was traded"),
        ({"ruined": True}, "No, it lost everything"),
    ],
)
def test_money_is_judged_against_its_error(run: bfx.Result, changes: dict[str, Any], word: str) -> None:
    assert run_answers(replace(run, summary=run.summary.assign(**changes)))[0].word == word


@pytest.mark.parametrize(
    ("overall", "raw", "wildest", "word"),
    [
        (0, 0, 0, "Yes"),
        (0, -0.2, 0, "After adjustment"),
        (0, 0, -0.1, "Only on average"),
        (-0.05, 0, 0, "No, too narrow"),
        (0.04, 0, 0, "No, too wide"),
    ],
)
def test_calibration_in_words(run: bfx.Result, overall: float, raw: float, wildest: float, word: str) -> None:
    table = run.calibration
    coverage = table["level"] + overall + wildest * (table["slice"] == "volatility 5")
    changed = table.assign(coverage=coverage, raw_coverage=table["level"] + raw)
    assert run_answers(replace(run, calibration=changed))[1].word == word


def test_intervals_far_worse_than_volatilitys_are_not_calibrated() -> None:
    data = prices(pd.bdate_range("2020-01-01", periods=400), [f"S{k}" for k in range(30)])
    wild = own_forecasts(data).assign(mu=np.random.default_rng(3).normal(size=len(data)), sigma=1.0)
    result = bfx.backtest(data, forecasts=wild, strategy="mu")
    assert result.summary["coverage_90"][0] == pytest.approx(0.9, abs=0.01)
    assert run_answers(result)[1].word == "No, volatility does better"


def test_a_likely_leak_is_said_above_the_answers() -> None:
    data = prices(pd.bdate_range("2020-01-01", periods=80), list("ABCDEFGH"))
    ahead = data.groupby("asset")["close"].pct_change(5).shift(-6).fillna(0)
    html = bfx.backtest(data, forecasts=own_forecasts(data).assign(mu=ahead)).to_html()
    assert html.index("Look for a leak") < html.index("Did it make money")


def test_a_long_only_book_leads_with_its_excess(tmp_path: Path) -> None:
    data = prices(pd.bdate_range("2020-01-01", periods=300), list("ABCDEFGH"))
    data["close"] *= 1.005 ** data.groupby("asset").cumcount()
    index = data.groupby("date")["close"].mean() * 1.002 ** np.arange(300)
    index.to_csv(tmp_path / "my_index.csv")
    weights = data[["date", "asset"]].groupby("asset").head(1).assign(weight=1 / 8)
    result = bfx.backtest(data, weights=weights, benchmark=tmp_path / "my_index.csv")
    first, html = run_answers(result)[0], result.to_html()
    assert result.summary["sharpe"][0] > 5 and first.word == "No" and "trailed my_index" in first.sentence
    assert [label for label, _ in first.figures] == ["Excess return", "Tracking error", "Information ratio"]
    assert next(iter(figures(html))) == "Excess return" and "Predicted and realised tracking error" in html
    assert "Long-only against my_index" in html and str(tmp_path) not in html


def test_nothing_says_yes_while_the_profit_is_in_doubt(run: bfx.Result) -> None:
    table = run.calibration.assign(coverage=run.calibration["level"], raw_coverage=run.calibration["level"])
    summary = run.summary.assign(total_return=0.5, sharpe=3.0, sharpe_error=0.4)
    good = replace(run, summary=summary, calibration=table, manifest=run.manifest | {"verdict": "helps"})
    assert [answer.word for answer in run_answers(good)] == ["Yes"] * 3
    doubted = replace(good, manifest=good.manifest | {"doubts": ["It is too good."]})
    assert not any("Yes" in answer.word for answer in run_answers(doubted))
    for shown, before in (
        (doubted.to_html(), "Did it make money"),
        (repr(doubted), "Net Sharpe"),
        (bfx.compare(run, doubted).to_html(), "What each run traded"),
        (repr(bfx.compare(run, doubted)), "Net Sharpe"),
    ):
        assert shown.index("It is too good.") < shown.index(before)


def test_sweeps_and_comparisons_warn_at_the_top_and_name_no_folder(tmp_path: Path) -> None:
    data = prices(pd.bdate_range("2020-01-01", periods=600), [f"{600000 + k}.SH" for k in range(12)])
    ahead = data.groupby("asset")["close"].pct_change(5).shift(-6).fillna(0)
    folders = [tmp_path / name for name in ("my own & 私", "other")]
    for folder in folders:
        folder.mkdir()
        data.to_parquet(folder / "prices.parquet")
        own_forecasts(data).assign(mu=ahead).to_parquet(folder / "mu.parquet")
    files = [str(folder / "mu.parquet") for folder in folders]
    given = {"data": folders[0] / "prices.parquet", "strategy": "mu", "jobs": 1}
    swept = bfx.sweep(**given, grid={"forecasts": [*files, str(tmp_path / "no.csv")], "cost_bps": [1, 2]})
    runs = [bfx.backtest(**given, forecasts=file).save(Path(file).parent / "run") for file in files]
    for html in (swept.to_html(), bfx.compare(*runs).to_html()):
        top = html[: html.index("<nav>")]
        assert all(part in top for part in ("Shorts are assumed", "survivors only", "too good to be true"))
        assert tmp_path.name not in html and "mu.parquet (2)" in html and "Long-short; " in html
    assert "Only on paper" in swept.to_html() and "Warning: At point 1:" in repr(swept)
