"""The list of runs, and notes on them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from markets import QUICK, bar_table, small_market
from reports import held, ruinous_prices
from scipy import stats

import bfx
from bfx.cli import bfx as command

RELEASED = Path(__file__).parent / "released_runs"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, given = tmp_path_factory.mktemp("runs"), QUICK | {"strategy": "mu", "jobs": 1}
    for name, hold in (("a", 10), ("b", 2), ("b-again", 2)):
        bfx.backtest(small_market(), set={"strategy.hold": hold}, out=root / name, note=f"[b]{name}", **given)
    bfx.sweep(small_market(), grid={"strategy.hold": [2, 3, 4], "cost_bps": [0, 5]}, out=root / "c", **given)
    bfx.backtest(small_market(seed=2), set={"strategy.hold": 2}, out=root / "d", **given)
    bfx.compare(root / "a", root / "b", out=root / "both")
    (root / "empty").mkdir()
    return root


def test_the_best_is_deflated_by_the_distinct_trials_on_its_data(folder):
    runs = bfx.runs(folder).set_index("run")
    assert runs["trials"].to_dict() == {"a": 4, "b": 4, "b-again": 4, "c": 4, "d": 1}
    tried = [runs["sharpe"]["a"], *bfx.load_sweep(folder / "c").sweep.query("cost_bps == 5")["sharpe"]]
    luck = stats.tstd(tried) * (
        0.42278 * stats.norm.ppf(1 - 1 / 4) + 0.57722 * stats.norm.ppf(1 - 1 / 10.873)
    )
    for name, beaten in (("a", luck), ("d", 0)):
        summary = bfx.load_run(folder / name).summary.iloc[0]
        expected = stats.norm.cdf(summary["sharpe"], beaten, summary["sharpe_error"])
        assert runs["deflated_sharpe"][name] == pytest.approx(expected, abs=1e-4)


def test_the_list_has_what_differs_and_sorts(folder):
    runs = bfx.runs(folder, sort="strategy.hold")
    assert runs.attrs["settings"] == ["strategy.hold"] and runs["run"].iloc[-1] == "a"
    assert bfx.runs(folder, sort="sharpe")["sharpe"].is_monotonic_decreasing
    with pytest.raises(bfx.BfxError, match="Did you mean 'sharpe'"):
        bfx.runs(folder, sort="sharp")
    for place, message in ((folder / "empty", "no finished backtest"), (folder / "absent", "not a folder")):
        with pytest.raises(bfx.BfxError, match=message):
            bfx.runs(place)


def test_the_command(folder):
    shown = CliRunner().invoke(command, ["runs", str(folder)]).stdout
    assert all(part in shown for part in ("[b]a", "c (best of 3)", "4 trials on", "holds a comparison"))
    answer = json.loads(CliRunner().invoke(command, ["runs", str(folder), "--json"]).stdout)
    assert len(answer["runs"]) == 5 and len(answer["best"]) == len(answer["skipped"]) == 2
    assert answer["best"][0]["sharpe"] == max(row["sharpe"] for row in answer["runs"])


def test_a_ruined_book_is_never_the_best(tmp_path):
    ruined = held(200, -5, last_move=1.4)
    ruined.save(tmp_path / "ruined")
    held(200, -0.1, last_move=1.4).save(tmp_path / "solvent")
    answer = json.loads(CliRunner().invoke(command, ["runs", str(tmp_path), "--json"]).stdout)
    rows = {row["run"]: row for row in answer["runs"]}
    assert rows["ruined"]["sharpe"] > rows["solvent"]["sharpe"] and rows["ruined"]["deflated_sharpe"] == 0
    assert [row["run"] for row in answer["best"]] == ["solvent"]
    assert "mc-dropout" not in ruined.to_html()  # Nothing was trained.


def test_a_sweep_ranks_a_ruined_point_last(tmp_path):
    data, files = ruinous_prices(200, 1.4), [str(tmp_path / "ruined.csv"), str(tmp_path / "solvent.csv")]
    for file, weight in zip(files, (-5, -0.1), strict=True):
        data[["date", "asset"]].head(1).assign(weight=weight).to_csv(file, index=False)
    swept = bfx.sweep(data, grid={"weights": files}, jobs=1)
    assert swept.sweep["sharpe"].idxmax() == 0 == swept.sweep["deflated_sharpe"][0]
    assert swept.overfitting["best_point"] == 1 and "1 of 2 points ended in ruin" in swept.warnings[-1]
    losing = swept.overfitting | {"best_sharpe": -0.2, "probability": 0.1}
    assert (
        "It only loses least" in replace(swept, manifest=swept.manifest | {"overfitting": losing}).to_html()
    )


def test_each_column_tried_on_a_dataframe_is_a_trial_and_a_damaged_run_is_skipped(tmp_path):
    table = bar_table(bars=220).assign(a=lambda own: own["volume"] % 7, b=lambda own: own["volume"] % 11)
    for name in "ab":
        bfx.backtest(table, factors=name, strategy="mu", out=tmp_path / name, **QUICK)
    manifest = json.loads((shutil.copytree(tmp_path / "a", tmp_path / "c") / "manifest.json").read_text())
    del manifest["data"]
    (tmp_path / "c" / "manifest.json").write_text(json.dumps(manifest))
    runs = bfx.runs(tmp_path)
    assert list(runs["trials"]) == [2, 2] and "damaged" in runs.attrs["skipped"][0]
    assert "had the prices of a" in bfx.compare(tmp_path / "a", tmp_path / "b").warnings[0]


def test_released_runs_are_listed_and_take_a_note(folder, tmp_path):
    for source in (RELEASED / "format_1", RELEASED / "format_1_sweep", folder / "a"):
        shutil.copytree(source, tmp_path / source.name)
    old = tmp_path / "format_1"
    before = json.loads((old / "manifest.json").read_text())
    assert CliRunner().invoke(command, ["note", str(old), "<i>old</i>"]).exit_code == 0
    assert bfx.load_run(old).manifest == before | {"note": "<i>old</i>"}
    assert "Note: &lt;i&gt;old" in (old / "report.html").read_text(encoding="utf-8")
    assert bfx.runs(tmp_path)["note"].tolist().count("<i>old</i>") == 1
    assert "format_1_sweep (best of 4)" in CliRunner().invoke(command, ["runs", str(tmp_path)]).stdout
