"""The HTML pages: what they say, and that a browser draws them with no error, no network and no injection."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import Browser, Page, sync_playwright

import bfx
from bfx.cli import bfx as command
from bfx.report.pages import traces
from bfx.report.pages.answers import run_answers
from bfx.report.pages.blocks import Axis, Chart, Notes, Section, Table
from bfx.report.pages.page import render_page
from bfx.report.records.run import TABLES

SCRIPT, BOLD = "</script><img src=x onerror=window.injected=1>", "<b>x</b>"
QUICK: dict[str, Any] = {"model": "ridge", "train": 150, "refit": 100, "cache": False}
MOST_BYTES = 8_000_000


def prices(dates: pd.DatetimeIndex, names: list[str]) -> pd.DataFrame:
    moves = np.random.default_rng(0).normal(0, 0.02, (len(dates), len(names)))
    wide = pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), dates.rename("date"), names)
    return wide.melt(var_name="asset", value_name="close", ignore_index=False).reset_index()


def own_forecasts(data: pd.DataFrame) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    return data[["date", "asset"]].assign(
        mu=rng.normal(0, 0.002, len(data)), sigma=rng.uniform(0.03, 0.06, len(data))
    )


def held(bars: int, weight: float, last_move: float = 1.0) -> bfx.Result:
    data = prices(pd.bdate_range("2020-01-01", periods=bars), ["A", "B", "C"])
    data.loc[(data["asset"] == "A") & (data["date"] >= data["date"].iloc[bars * 3 // 4]), "close"] *= (
        last_move
    )
    return bfx.backtest(data, weights=data[["date", "asset"]].head(1).assign(weight=weight))


def figures(html: str) -> dict[str, Any]:
    """Each chart's JSON, by its title."""
    charts = re.findall(
        r'<figure class="chart.*?<h3>(.*?)</h3>.*?"application/json">(.*?)</script>', html, re.S
    )
    return {title: json.loads(figure) for title, figure in charts}


def visible(html: str) -> str:
    return re.sub(r"<script.*?</script>|<style.*?</style>", "", html[: html.index("</main>")], flags=re.S)


@pytest.fixture(scope="module")
def panel() -> bfx.Panel:
    return bfx.synthetic_market(assets=30, bars=400).panel


@pytest.fixture(scope="module")
def run(panel: bfx.Panel) -> bfx.Result:
    return bfx.backtest(panel, **QUICK)


@pytest.fixture(scope="module")
def hostile() -> bfx.Result:
    """Markup in the tickers, a factor, the data's name, a note and a setting."""
    data = prices(pd.bdate_range("2020-01-01", periods=300), [SCRIPT, BOLD, *"ABCDEF"])
    data[BOLD] = np.random.default_rng(2).normal(size=len(data))
    data.loc[(data["asset"] == SCRIPT) & (data["date"] == "2020-06-01"), "close"] *= 100
    result = bfx.backtest(data, factors=[BOLD, "past_return_5"], **QUICK)
    result.manifest["data"]["name"] = result.manifest["settings"]["data"] = SCRIPT
    result.manifest["data"]["synthetic"] = True
    result.manifest.update(label=SCRIPT, notes=[SCRIPT])
    return result


@pytest.fixture(scope="module")
def sweep(panel: bfx.Panel, tmp_path_factory: pytest.TempPathFactory) -> bfx.SweepResult:
    grid = {"strategy.keep": [0.7, 0.9, 7], "cost_bps": [0, 5], "strategy.gate_by": ["share", "threshold"]}
    return bfx.sweep(panel, grid=grid, out=tmp_path_factory.mktemp("sweep") / "run", jobs=1, **QUICK)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser: Browser, tmp_path: Path) -> Iterator[Callable[[str], Page]]:
    """Opens HTML as a file. Afterwards every chart must be drawn, with nothing logged, fetched or run."""
    page, complaints, file = browser.new_page(offline=True), [], tmp_path / "page.html"
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on(
        "request",
        lambda request: request.url.startswith(("data:", file.as_uri())) or complaints.append(request.url),
    )

    def opened(html: str) -> Page:
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    page.wait_for_selector("body[data-drawn=true]")
    assert page.locator(".plot").count() == page.locator(".plot:has(.trace, .hm)").count() > 0
    assert page.evaluate("window.injected") is None
    assert page.locator("main img, main b").count() == 0
    assert complaints == []
    page.close()


def test_a_run_in_the_browser(hostile: bfx.Result, open_page: Callable[[str], Page]) -> None:
    page = open_page(hostile.to_html())
    cards = page.locator("article")
    assert cards.locator("h2").all_inner_texts() == [
        "Did it make money after costs?",
        "Was sigma calibrated?",
        "Did sigma help?",
    ]
    assert hostile.manifest["verdict_sentence"] in cards.last.inner_text()
    assert "SYNTHETIC" in page.locator(".synthetic").inner_text()
    assert page.evaluate("document.querySelector('.answers').getBoundingClientRect().bottom < innerHeight")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.wait_for_selector("body[data-drawn=true]")
    assert page.title() == page.locator("h1").inner_text() == SCRIPT
    assert page.locator("option").all_inner_texts()[:2] == [SCRIPT, BOLD]
    assert BOLD in page.locator("figure:has(h3:text-is('Factors')) .ytick text").all_text_contents()
    assert SCRIPT in page.locator("figure:has(h3:text-is('Data warnings'))").inner_text()

    forecast = "document.querySelector('figure:has(select) .plot').data[2].y"
    before = page.evaluate(forecast)
    page.select_option("select", index=1)
    assert page.evaluate(forecast) != before


def test_printing_draws_every_chart(sweep: bfx.SweepResult, open_page: Callable[[str], Page]) -> None:
    page = open_page(sweep.to_html())
    count = "window.undrawn = document.querySelectorAll('.plot:empty').length"
    page.evaluate(f"addEventListener('beforeprint', () => {count})")
    assert page.pdf().startswith(b"%PDF")
    assert page.evaluate("window.undrawn") == 0


def test_a_comparison_draws_names_as_text(run: bfx.Result, open_page: Callable[[str], Page]) -> None:
    named = replace(run, manifest=run.manifest | {"label": BOLD})
    page = open_page(bfx.compare(named, held(40, -5, last_move=1.4)).to_html())
    page.wait_for_selector("body[data-drawn=true]")
    assert BOLD in page.locator(".legendtext").all_text_contents()


def test_three_bars_draw(open_page: Callable[[str], Page]) -> None:
    assert "Too little to tell" in open_page(held(3, 1).to_html()).locator("article").first.inner_text()


def test_a_page_has_every_chart_and_each_says_how_to_read_it(run: bfx.Result) -> None:
    html = run.to_html()
    titles = " ".join(figures(html))
    for part in (
        *("controls", "benchmark", "Drawdown", "month", "step", "Reliability", "PIT", "Coverage over time"),
        *(
            "by volatility",
            "One asset",
            "IC over time",
            "tenth",
            "share kept",
            "Factors",
            "Market-wide sigma",
        ),
        *("Turnover", "Costs", "Predicted and realised volatility"),
    ):
        assert part in titles
    assert "<p></p>" not in html
    assert not re.search(r"\b(nan|None|inf)\b", visible(html))


def test_charts_carry_the_tables_figures(run: bfx.Result) -> None:
    charts = figures(run.to_html())
    strategy, blind = charts["Equity against the controls"]["views"][0][:2]
    np.testing.assert_allclose(strategy["y"], run.returns["equity"], rtol=1e-4)
    np.testing.assert_allclose(blind["y"], (1 + run.returns["control_mu"]).cumprod(), rtol=1e-4)
    months = np.array(charts["Returns by month"]["views"][0][0]["z"], float)
    np.testing.assert_allclose(np.nanprod(1 + months, axis=1) - 1, run.years["net_return"], atol=1e-4)
    assert np.isfinite(months[0]).argmax() + 1 == run.returns["date"].iloc[0].month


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


def test_a_long_run_is_thinned_and_keeps_its_worst_bar(run: bfx.Result) -> None:
    def stretched(table: pd.DataFrame) -> pd.DataFrame:
        rows = table.sample(200_000, replace=True, random_state=0, ignore_index=True)
        return rows.assign(date=pd.date_range("2001-01-01", periods=len(rows), freq="5min"))

    returns = stretched(run.returns)
    returns.loc[123_457, "drawdown"] = -0.987
    html = replace(run, returns=returns, skill=stretched(run.skill)).to_html()
    assert len(html.encode()) < MOST_BYTES
    assert min(figures(html)["Drawdown"]["views"][0][0]["y"]) == -0.987


def test_a_sweep_page(sweep: bfx.SweepResult) -> None:
    html = (sweep.folder / "report.html").read_text(encoding="utf-8")
    assert all(sentence in html for sentence in sweep.sentences())
    assert "4 of 12 points failed" in html and "must be at most 1" in html
    maps = {title: chart["views"][0][0] for title, chart in figures(html).items() if " and " in title}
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
    bar = figures(html)["Shown"]["views"][0][0]
    assert (bar["name"], bar["y"]) == ("&lt;b&gt;x&lt;/b&gt;", [None])


def test_notebook_displays_are_small_and_escaped(hostile: bfx.Result, sweep: bfx.SweepResult) -> None:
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
