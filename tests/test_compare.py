"""Runs side by side."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reports import held

import bfx
from bfx.cli import bfx as command
from bfx.engine.evaluation.bootstrap import sharpe_gain_interval
from bfx.engine.evaluation.performance import sharpe
from bfx.report.records.earlier_formats import upgraded

QUICK: dict[str, Any] = {"model": "ridge", "train": 150, "refit": 100, "cache": False}


@pytest.fixture(scope="module")
def runs() -> dict[str, bfx.Result]:
    panel = bfx.synthetic_market(assets=30, bars=400).panel
    changes: dict[str, dict[str, Any]] = {
        "base": {},
        "dear": {"cost_bps": 50},
        "blind": {"strategy": "mu"},
        "ten": {"strategy": "mu+top-k", "set": {"strategy.top": 10}},
        "five": {"strategy": "mu+top-k", "set": {"strategy.top": 5}},
        "late": {"start": panel.dates[250]},
    }
    return {
        name: bfx.backtest(panel, **QUICK | {"strategy": "mu-over-sigma+gate"} | change)
        for name, change in changes.items()
    }


@pytest.fixture(scope="module")
def folders(runs: dict[str, bfx.Result], tmp_path_factory: pytest.TempPathFactory) -> list[str]:
    root = tmp_path_factory.mktemp("runs")
    return [str(runs[name].save(root / name)) for name in ("base", "dear")]


def with_data(run: bfx.Result, **changes: str) -> bfx.Result:
    changes |= {"price_hash": changes["hash"]} if "hash" in changes else {}
    return replace(run, manifest=run.manifest | {"data": run.manifest["data"] | changes})


def test_only_the_settings_that_differ_are_listed(folders: list[str]) -> None:
    comparison = bfx.compare(*folders)
    assert comparison.settings.to_numpy().tolist() == [["cost_bps", "base", "5"], ["cost_bps", "dear", "50"]]
    assert comparison.warnings == []
    assert comparison.summary["verdict"].iloc[1] == "worse"
    assert "dear did worse than base" in repr(comparison)


def test_supplied_weights_do_not_differ_in_the_training_that_they_lack(runs: dict[str, bfx.Result]) -> None:
    listed = set(bfx.compare(runs["base"], held(60, 1)).settings["setting"])
    assert "weights" in listed and not listed & {"model", "device", "leak_ic"}


def test_the_gain_is_the_one_that_the_controls_report(runs: dict[str, bfx.Result]) -> None:
    figures = ["sharpe_gain", "ci_low", "ci_high"]
    row = bfx.compare(runs["blind"], runs["base"]).summary[figures].iloc[1]
    np.testing.assert_allclose(row, runs["base"].controls[figures].iloc[0], atol=1e-5)


def test_long_only_books_are_compared_on_excess_return(runs: dict[str, bfx.Result]) -> None:
    comparison = bfx.compare(runs["ten"], runs["five"])
    assert comparison.summary["sharpe_gain"][1] == pytest.approx(
        comparison.summary["information_ratio"].diff()[1]
    )
    for shown in (repr(comparison), repr(runs["ten"])):
        assert shown.index("Excess return") < shown.index("Tracking error") < shown.index("Net Sharpe")


def test_a_released_run_gets_the_figures_that_it_lacks(runs: dict[str, bfx.Result]) -> None:
    new = ["long_only", "excess_return", "tracking_error", "information_ratio_error"]
    for run in (runs["ten"], runs["base"]):
        summary, _ = upgraded(run.summary.drop(columns=new), run.returns)
        pd.testing.assert_frame_equal(summary[new], run.summary[new])
    comparison = bfx.compare(Path(__file__).parent / "released_runs" / "format_1", runs["ten"])
    assert "Tracking error" in comparison.to_html()


def test_different_dates_are_compared_where_they_overlap(runs: dict[str, bfx.Result]) -> None:
    comparison = bfx.compare(runs["base"], runs["late"])
    late = runs["late"].returns["net_return"].to_numpy()
    base = runs["base"].returns["net_return"].to_numpy()[-len(late) :]
    row, periods = comparison.summary.iloc[1], runs["base"].summary["periods_per_year"].iloc[0]
    assert row["shared_bars"] == len(late)
    assert row["sharpe_gain"] == pytest.approx(sharpe(late, periods) - sharpe(base, periods))
    assert (row["ci_low"], row["ci_high"]) == sharpe_gain_interval(late, base, periods, 5)
    assert "different dates" in comparison.warnings[-1]


def test_a_run_is_no_different_from_itself(runs: dict[str, bfx.Result]) -> None:
    comparison = bfx.compare(runs["base"], runs["base"])
    assert list(comparison.summary["run"]) == ["Run 1", "Run 2"]
    assert comparison.summary["verdict"].iloc[1] == "no evidence"
    assert "No setting differs" in repr(comparison)


def test_runs_that_cannot_be_paired_get_no_interval(runs: dict[str, bfx.Result]) -> None:
    base = runs["base"]
    later = replace(base, returns=base.returns.assign(date=base.returns["date"] + pd.Timedelta(days=4000)))
    comparison = bfx.compare(base, later, with_data(base, bar="monthly", hash="other"))
    assert comparison.summary["ci_low"].isna().all()
    assert all("cannot be tested" in sentence for sentence in comparison.sentences())
    assert "Run 3 ran on different data" in comparison.warnings[0]
    assert "another length" in comparison.to_html()


def test_names_are_not_read_as_terminal_markup(runs: dict[str, bfx.Result]) -> None:
    shown = repr(bfx.compare(runs["base"], with_data(runs["dear"], name="[red]x\x1b")))
    assert "[red]x?" in shown and "\x1b" not in shown


def test_the_command_writes_a_new_folder(
    folders: list[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    answer = json.loads(CliRunner().invoke(command, ["compare", *folders, "--json"]).stdout)
    assert [row["run"] for row in answer["summary"]] == ["base", "dear"]
    assert answer["summary"][0]["ci_low"] is None
    page = Path(answer["report"])
    assert page.parent.parent == Path("runs")
    written = page.read_bytes()
    assert bfx.write_report(page.parent).read_bytes() == written


@pytest.mark.parametrize("name", ["both", "both.html"])
def test_out_is_replaced_only_when_asked(folders: list[str], tmp_path: Path, name: str) -> None:
    arguments = ["compare", *folders, "--out", str(tmp_path / name)]
    assert "Net Sharpe" in CliRunner().invoke(command, arguments).stdout
    assert (tmp_path / name).is_file() == name.endswith(".html")
    assert "--overwrite" in str(CliRunner().invoke(command, arguments).exception)
    assert CliRunner().invoke(command, [*arguments, "--overwrite"]).exit_code == 0


def test_what_is_not_a_backtest_is_skipped_and_named(folders: list[str], tmp_path: Path) -> None:
    for folder in folders:
        shutil.copytree(folder, tmp_path / "runs" / Path(folder).name)
    bfx.compare(*folders, out=tmp_path / "runs" / "both")
    (tmp_path / "runs" / "ideas.txt").write_text("mine")
    (tmp_path / "runs" / "site").mkdir()
    (tmp_path / "runs" / "site" / "manifest.json").write_text("{}")
    arguments = ["compare", str(tmp_path / "runs" / "*"), "--out", str(tmp_path / "page.html")]
    shown = CliRunner().invoke(command, arguments).stdout
    assert "dear did worse than base" in shown
    assert "Skipped both (comparison), ideas.txt (not a bfx run), site (not a bfx run)" in shown


def test_bad_requests(folders: list[str], tmp_path: Path) -> None:
    bfx.compare(*folders, out=tmp_path / "both")
    requests: list[tuple[list[Any], str]] = [
        (folders[:1], "two runs or more"),
        ([folders[0], tmp_path / "absent"], "not a bfx run"),
        ([folders[0], tmp_path / "both"], "only backtests"),
        ([folders[0], 3], "folders or Results"),
    ]
    for request, message in requests:
        with pytest.raises(bfx.BfxError, match=message):
            bfx.compare(*request)
    with pytest.raises(bfx.BfxError, match="not a bfx run"):
        bfx.compare(*folders, out=tmp_path, overwrite=True)
