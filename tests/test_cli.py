"""The command line as a user meets it: outputs, bad input, and nothing lost."""

import inspect
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from markets import QUICK, QUICK_FLAGS, random_walks, run_bfx, small_market, stacked

import bfx
from bfx.cli import main
from bfx.engine.forecast.models import MODELS

PROMISED = {
    "summary": "sharpe annual_return annual_volatility max_drawdown turnover "
    "ic rank_ic coverage_90 crps periods_per_year",
    "returns": "date gross_return cost net_return equity turnover gross_exposure net_exposure market_sigma",
    "positions": "date asset target weight",
    "forecasts": "date asset mu sigma sigma_epistemic sigma_aleatoric lower_90 upper_90 realized",
    "calibration": "level slice coverage width n",
    "controls": "control sharpe sharpe_gain ci_low ci_high verdict",
}


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs bfx in a folder that holds prices.csv, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    small_market().to_frame().to_csv("prices.csv", index=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bfx", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def backtest(cli):
    return lambda *arguments: cli("backtest", "--data", "prices.csv", *QUICK_FLAGS, *arguments)


def test_a_run_writes_flat_tables_with_the_promised_columns(backtest, tmp_path):
    status, out, errors = backtest()
    assert (status, errors) == (0, "")
    assert "Net Sharpe" in out and "90% interval covers" in out and "SYNTHETIC" not in out
    (folder,) = (tmp_path / "runs").iterdir()
    for name, columns in PROMISED.items():
        schema = pq.read_schema(folder / f"{name}.parquet")
        assert set(columns.split()) <= set(schema.names) and schema.pandas_metadata is None
    assert (folder / "report.html").stat().st_size < 8e6


def test_the_demo_is_labelled_in_every_output(cli, tmp_path):
    assert "SYNTHETIC" in cli("backtest", "--model", "ridge", "--out", "demo")[1]
    assert bfx.load_run("demo").manifest["data"]["synthetic"]
    assert all(
        pq.read_schema(file).metadata[b"data"] == b"synthetic" for file in tmp_path.glob("demo/*.parquet")
    )


def test_json_is_strict(backtest):
    printed = json.loads(backtest("--json", "--out", "run")[1], parse_constant=pytest.fail)
    assert printed["summary"]["sharpe"] == bfx.load_run("run").summary["sharpe"].iloc[0]


def test_a_manifest_repeats_a_run_and_flags_win_over_it(backtest, cli):
    backtest("--set", "strategy.keep=0.6", "--set", "model.penalty=0.5", "--cost-bps", 9, "--out", "first")
    assert cli("backtest", "--config", "first/manifest.json", "--no-cache", "--out", "second")[0] == 0
    first, second = bfx.load_run("first"), bfx.load_run("second")
    assert first.manifest["settings"] == second.manifest["settings"]
    pd.testing.assert_frame_equal(first.returns, second.returns, check_exact=True)
    other = bfx.backtest(config="first/manifest.json", strategy="mu")
    assert other.summary["sharpe"].iloc[0] == first.steps["sharpe"].iloc[0]


def test_a_manifest_says_when_the_data_has_changed(backtest):
    backtest("--out", "first")
    small_market(seed=2).to_frame().to_csv("prices.csv", index=False)
    assert "differs from" in repr(bfx.backtest(config="first/manifest.json"))


def test_close_alone_is_enough_and_says_what_it_left_out():
    assert "volume_surge_5" in " ".join(bfx.backtest(small_market().frame(), **QUICK).manifest["notes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--strategy", "sigma-gat"], "Did you mean 'sigma-gate'"),
        (["--model", "cnpp"], "Did you mean 'cnp'"),
        (["--horizn", "5"], "--horizon"),
        (["--set", "model.penalti=1"], "Did you mean 'model.penalty'"),
        (["--set", "cost_bp=1"], "Did you mean 'cost_bps'"),
        (["--set", "strategy.keep=1.5"], "at most 1"),
        (["--set", "keep"], "KEY=VALUE"),
        (["--horizon", "0"], "at least 1"),
        (["--cost-bps", "nan"], "must be a number"),
        (["--factors", "momentun_252"], "Did you mean 'momentum_252'"),
        (["--factors", "nowhere.py:f"], "no file nowhere.py"),
        (["--train", "900"], "Too little history"),
        (["--start", "2015-01-05"], "Too little history"),
        (["--start", "03/04/2016"], "such as 2020-12-31"),
        (["--start", "2030-01-01"], "No date lies"),
        (["--data", "missing.csv"], "no file or folder"),
        (["--config", "prices.csv"], "neither UTF-8 TOML"),
        (["--simulator", "vectorbt"], "borrow"),
        (["--forecasts", "prices.csv"], "mu"),
        (["--out", "prices.csv"], "is a file"),
        (["--out", "."], "working directory"),
    ],
)
def test_bad_input_gets_a_short_message_and_leaves_nothing(backtest, tmp_path, arguments, message):
    status, _, errors = backtest(*arguments)
    assert status != 0 and message in errors and "Traceback" not in errors
    assert {path.name for path in tmp_path.iterdir()} <= {"prices.csv", "cache"}


PRICES = random_walks(8, 260, 0)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (PRICES * 0 + 5, {}, "nothing to learn"),
        (PRICES.iloc[:, :1], {}, "at least two"),
        (stacked(close=PRICES).assign(pe=np.nan), {"factors": "pe"}, "no factor values|Unknown factor"),
        (stacked(close=PRICES).assign(in_universe=False), {}, "ever in the universe"),
        (PRICES, {"model": "mc-dropout", "set": {"model.learning_rate": 1e9}}, "diverged"),
    ],
)
def test_hopeless_data_is_refused_by_cause(data, settings, message):
    with pytest.raises(bfx.BfxError, match=message):
        bfx.backtest(data, **QUICK | settings)


def test_infinities_and_empty_factors_count_as_missing():
    table = stacked(close=PRICES, wild=PRICES.pct_change().fillna(0))
    table.loc[::7, "wild"] = np.inf
    one, other = (
        bfx.backtest(data, factors=["wild", lambda bars: bars.close * np.nan], **QUICK)
        for data in (table, table.replace(np.inf, np.nan))
    )
    pd.testing.assert_frame_equal(one.forecasts, other.forecasts)
    assert np.isfinite(one.returns["equity"]).all() and "no values" in repr(one)


def test_supplied_rows_are_never_dropped_silently():
    forecasts = stacked(mu=PRICES.pct_change(), sigma=PRICES * 0 + 0.1)
    forecasts.loc[5, "asset"], forecasts.loc[9, "mu"] = "GHOST", np.nan
    result = bfx.backtest(PRICES, forecasts=forecasts)
    assert len(result.forecasts) + (result.problems["problem"] == "unused forecast").sum() == len(forecasts)
    with pytest.raises(bfx.BfxError, match="GHOST"):
        bfx.backtest(PRICES, weights=forecasts.rename(columns={"sigma": "weight"}))
    with pytest.raises(bfx.BfxError, match="above zero"):
        bfx.backtest(PRICES, forecasts=forecasts.assign(sigma=0.0))


def test_only_a_bfx_run_is_overwritten_and_only_on_request(backtest, tmp_path):
    assert backtest("--out", "run")[0] == 0
    assert "already exists" in backtest("--out", "run")[2]
    assert backtest("--out", "run", "--overwrite", "--cost-bps", 1)[0] == 0
    (tmp_path / "run" / "notes.txt").write_text("mine")
    assert "notes.txt" in backtest("--out", "run", "--overwrite")[2]
    (tmp_path / "run" / "manifest.json").write_text("{}")
    assert "not a bfx run" in backtest("--out", "run", "--overwrite")[2]
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"


def test_a_full_disk_keeps_the_earlier_run(backtest, tmp_path, monkeypatch):
    backtest("--out", "run")
    before = {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir()}

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pq.ParquetWriter, "write_table", full)
    assert "No space left" in backtest("--out", "run", "--overwrite")[2]
    assert {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir()} == before
    assert not list(tmp_path.glob(".run*"))


def test_a_kill_in_mid_write_leaves_no_run(cli, tmp_path):
    script = (
        "import os, bfx; bfx.Result.to_html = lambda self: os._exit(9); "
        f"bfx.backtest('prices.csv', out='run', **{QUICK})"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not (tmp_path / "run").exists()


def test_data_check_and_convert(cli, tmp_path):
    table = pd.read_csv("prices.csv")
    pd.concat([table, table.head(40).assign(close=1.0)]).to_csv("twice.csv", index=False)
    status, out, _ = cli("data", "check", "twice.csv")
    assert status == 1 and "duplicate" in out and "gap" in out
    assert cli("data", "convert", "prices.csv", "--out", "panel.parquet")[0] == 0
    assert bfx.read_panel("panel.parquet").digest() == bfx.read_panel("prices.csv").digest()
    assert "already exists" in cli("data", "convert", "prices.csv", "--out", "panel.parquet")[2]


def test_list_shows_everything(cli):
    out = cli("list")[1]
    assert all(name in out for name in (*MODELS, "gate-delever", "strategy.keep=", "KMID", "momentum_252"))


def test_python_has_real_keywords():
    assert inspect.signature(bfx.backtest).parameters["cost_bps"].default == 5
    assert "grid" in inspect.signature(bfx.sweep).parameters
    with pytest.raises(bfx.BfxError, match="Did you mean 'horizon'"):
        bfx.backtest(horizn=3)


def test_help_imports_nothing_heavy():
    script = "import sys, bfx.cli; print({'numpy', 'pandas', 'torch', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
    assert bfx.__version__ in run_bfx("--version").stdout
