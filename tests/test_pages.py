"""The HTML pages: what they say. test_browser.py opens them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reports import (
    BOLD,
    QUICK,
    SCRIPT,
    figures,
    held,
    hostile_run,
    own_forecasts,
    prices,
    rows,
    small_sweep,
    visible,
)

import bfx
from bfx.cli import bfx as command
from bfx.report.pages import traces
from bfx.report.pages.blocks import Axis, Chart, Notes, Section, Table
from bfx.report.pages.page import render_page
from bfx.report.records.run import TABLES

MOST_BYTES = 8_000_000


@pytest.fixture(scope="module")
def panel() -> bfx.Panel:
    return bfx.synthetic_market(assets=30, bars=400).panel


@pytest.fixture(scope="module")
def run(panel: bfx.Panel) -> bfx.Result:
    return bfx.backtest(panel, **QUICK)


@pytest.fixture(scope="module")
def sweep() -> bfx.SweepResult:
    return small_sweep()


@pytest.fixture(scope="module")
def html(run: bfx.Result) -> str:
    return run.to_html()


def test_a_page_has_every_chart_and_each_says_how_to_read_it(html: str) -> None:
    titles = " ".join(figures(html))
    for part in (
        *(
            "controls",
            "Equity",
            "Drawdown",
            "by source",
            "Capacity",
            "step",
            "Reliability",
            "PIT",
            "Coverage over time",
        ),
        *(
            "by volatility",
            "One name",
            "IC over time",
            "tenth",
            "share kept",
            "Factors",
            "Market-wide sigma",
        ),
        *("Style exposures", "Turnover", "Costs", "Predicted and realised volatility"),
    ):
        assert part in titles
    assert "<p></p>" not in html
    assert not re.search(r"\b(nan|None|inf)\b", visible(html))


def test_charts_carry_the_tables_figures(run: bfx.Result, html: str) -> None:
    charts = figures(html)
    strategy, blind = charts["Equity against the controls"][0][:2]
    np.testing.assert_allclose(strategy["y"], run.returns["equity"], rtol=1e-4)
    np.testing.assert_allclose(blind["y"], (1 + run.returns["control_mu"]).cumprod(), rtol=1e-4)
    months = np.array([[cell or "nan" for cell in row[1:]] for row in rows(html, "Returns by month")], float)
    np.testing.assert_allclose(np.nanprod(1 + months / 100, axis=1) - 1, run.years["net_return"], atol=3e-3)
    assert np.isfinite(months[0]).argmax() + 1 == run.returns["date"].iloc[0].month
    sources = sum(trace["y"] for trace in charts["Return by source"][0])
    np.testing.assert_allclose(sources, run.returns["net_return"].cumsum(), atol=1e-6)
    assert rows(html, "The whole run")[-1][:2] == ["Total", f"{run.summary['total_return'][0]:+.1%}"]
    assert [row[0] for row in rows(html, "The controls that decide")] == ["No sigma", "Shuffled sigma"]


def test_every_name_has_its_forecasts_position_and_profit(run: bfx.Result, html: str) -> None:
    names = re.findall("<option>(.*?)</option>", html)
    assert sorted(names) == sorted(run.positions["asset"].unique()) and "Next 5 bars" in html
    profits = run.explain().names.set_index("asset")["return"]
    assert names[0] == profits.abs().idxmax()
    for name, view in zip(names, figures(html)["One name"], strict=True):
        drawn = {trace["name"]: pd.Series(trace["y"], pd.to_datetime(trace["x"])) for trace in view}
        own = run.forecasts[run.forecasts["asset"] == name]
        np.testing.assert_allclose(drawn["Forecast"].dropna(), own["mu"], atol=1e-6)
        np.testing.assert_allclose(drawn["90% interval"][own["date"]], own["upper_90"], atol=1e-5)
        assert drawn["Profit"].iloc[-1] == pytest.approx(profits.get(name, 0), abs=1e-5)


def test_a_large_run_keeps_every_day_and_its_most_important_names(tmp_path: Path) -> None:
    data = prices(pd.bdate_range("1975-01-01", periods=traces.MOST_BARS), list("ABCDEFGH"))
    result = bfx.backtest(data, forecasts=own_forecasts(data), strategy="mu-over-sigma")
    folder = result.save(tmp_path / "run")
    least = result.explain().names.set_index("asset")["return"].abs().idxmin()
    html = (folder / "report.html").read_text(encoding="utf-8")
    assert f"<option>{least}<" not in html and "of 8 names" in html and "Too long" not in html
    assert figures(html)["Drawdown"][0][0]["x"] == list(result.returns["date"].dt.strftime("%Y-%m-%d"))
    assert CliRunner().invoke(command, ["report", str(folder), "--asset", least]).exit_code == 0
    assert re.findall("<option>(.*?)<", (folder / "report.html").read_text(encoding="utf-8"))[0] == least
    assert (folder / "report.html").stat().st_size < MOST_BYTES
    with pytest.raises(bfx.BfxError, match="Unknown asset 'AA'"):
        bfx.write_report(folder, asset="AA")


def test_runs_that_lack_a_part_leave_it_out(panel: bfx.Panel) -> None:
    data = prices(pd.date_range("2000-01-31", periods=120, freq="ME"), list("ABCDEFGH"))
    pages = {
        "weights": held(60, 1).to_html(),
        "monthly forecasts": bfx.backtest(data, forecasts=own_forecasts(data)).to_html(),
        "mu": bfx.backtest(panel, strategy="mu", **QUICK).to_html(),
    }
    assert "No forecasts" in pages["weights"] and "Reliability" not in pages["weights"]
    assert "Epistemic" not in pages["monthly forecasts"] and "Factors" not in figures(
        pages["monthly forecasts"]
    )
    assert "SYNTHETIC" not in pages["monthly forecasts"]
    assert "Not used" in pages["mu"] and "Equity against the controls" not in figures(pages["mu"])
    for html in pages.values():
        assert not re.search(r"\b(nan|None|inf)\b", visible(html))


def test_figures_that_are_all_missing(run: bfx.Result) -> None:
    def blank(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**dict.fromkeys(set(table.select_dtypes("floating")) - {"level"}, np.nan))

    html = replace(run, **{name: blank(getattr(run, name)) for name in TABLES}).to_html()
    assert "Too little to tell" in html and "IC over time" not in html
    assert not re.search(r"\b(nan|None|inf)\b", visible(html))


def test_a_long_run_is_thinned_and_keeps_its_worst_bar(run: bfx.Result) -> None:
    def stretched(table: pd.DataFrame) -> pd.DataFrame:
        rows = table.sample(200_000, replace=True, random_state=0, ignore_index=True)
        return rows.assign(date=pd.date_range("2001-01-01", periods=len(rows), freq="5min"))

    returns = stretched(run.returns)
    returns.loc[123_457, "drawdown"] = -0.987
    html = replace(
        run, returns=returns, skill=stretched(run.skill), attribution=run.attribution[:0]
    ).to_html()
    assert len(html.encode()) < MOST_BYTES
    assert min(figures(html)["Drawdown"][0][0]["y"]) == pytest.approx(-0.987) and "Too long to draw" in html


def test_a_sweep_page(sweep: bfx.SweepResult) -> None:
    html = (sweep.folder / "report.html").read_text(encoding="utf-8")
    assert all(sentence in html for sentence in sweep.sentences())
    assert "4 of 12 points failed" in html and "must be at most 1" in html
    assert html.index("cost_bps=5, the harshest") < html.index("more than luck")
    assert sorted(int(row[0]) for row in rows(html, "Settings and results")) == list(range(12))
    assert ["cost_bps", "swept: 0, 5"] in rows(html, "Settings") + rows(html, "Settings, continued")
    maps = {title: chart[0][0] for title, chart in figures(html).items() if " and " in title}
    assert len(maps) == 3
    for title, cells in maps.items():
        across, down = title.split(" and ")
        means = sweep.sweep.pivot_table("sharpe", down, across)
        np.testing.assert_allclose(cells["z"], means, rtol=1e-4)


@pytest.mark.parametrize(("keys", "points"), [(1, 1), (1, 100_000), (2, 100_000), (14, 200)])
def test_sweeps_of_any_shape(sweep: bfx.SweepResult, keys: int, points: int) -> None:
    rng = np.random.default_rng(0)
    axes = {f"key{k}": rng.integers(1000, size=points) / 7 for k in range(keys)}
    table = sweep.sweep.dropna(subset="sharpe").sample(
        points, replace=True, random_state=0, ignore_index=True
    )
    table = table.assign(point=range(points), sharpe=rng.normal(size=points), **axes)
    html = replace(sweep, sweep=table, manifest=sweep.manifest | {"keys": list(axes)}).to_html()
    assert len(html.encode()) < MOST_BYTES
    assert sum(" and " in title for title in figures(html)) == {1: 0, 2: 1, 14: 6}[keys]


def test_any_page_escapes_its_text_and_drops_what_is_empty() -> None:
    chart = Chart("Shown", SCRIPT, [traces.bars(BOLD, [SCRIPT], [np.inf])], Axis(BOLD, kind="category"))
    nothing = [
        None,
        Notes("Gone", []),
        Table("Gone", "", ["a"], []),
        Chart("Gone", "", [traces.line("", [1], [np.nan])]),
    ]
    html = render_page(
        SCRIPT,
        [
            Section("Kept", [replace(chart, traces=[*chart.traces, traces.bars("", ["a"], [1.0])])]),
            Section("Gone", nothing),
        ],
    )
    assert "Gone" not in visible(html) and SCRIPT not in html
    bar = figures(html)["Shown"][0][0]
    assert (bar["name"], bar["y"]) == ("&lt;b&gt;x&lt;/b&gt;", [None])


def test_notebook_displays_are_small_and_escaped(sweep: bfx.SweepResult) -> None:
    hostile = hostile_run()
    data = prices(pd.bdate_range("2020-01-01", periods=40), [SCRIPT, BOLD, *"ABCD"])
    outlook = bfx.predict(data, forecasts=own_forecasts(data))
    for shown in (hostile, sweep, outlook, bfx.compare(hostile, hostile)):
        html = shown._repr_html_()
        assert len(html) < 20_000
        assert not re.search(r"<(script|img|style)|<b>x|color:\s*#", html)
    assert "&lt;b&gt;x" in outlook._repr_html_()


def test_report_rewrites_the_page_from_the_tables(
    run: bfx.Result, sweep: bfx.SweepResult, tmp_path: Path
) -> None:
    for folder in (run.save(tmp_path / "run"), sweep.folder):
        page, files = folder / "report.html", set(folder.iterdir())
        written = page.read_bytes()
        page.write_text("stale")
        answer = CliRunner().invoke(command, ["report", str(folder), "--json"])
        assert json.loads(answer.stdout) == {"report": str(page)}
        assert page.read_bytes() == written and set(folder.iterdir()) == files


def test_report_replaces_nothing_else(run: bfx.Result, tmp_path: Path) -> None:
    file = tmp_path / "mine.html"
    file.write_text("mine")
    for out, message in (
        (file, "--overwrite"),
        (tmp_path, "is a folder"),
        (file / "page.html", "Cannot write"),
    ):
        with pytest.raises(bfx.BfxError, match=message):
            bfx.write_report(run, out)
    with pytest.raises(bfx.BfxError, match="not a bfx run"):
        bfx.write_report(tmp_path)
    with pytest.raises(bfx.BfxError, match="needs a file"):
        bfx.write_report(run)
    assert file.read_text() == "mine" and list(tmp_path.iterdir()) == [file]
    assert bfx.write_report(run, file, overwrite=True).stat().st_size > 1_000_000
