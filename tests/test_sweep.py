import signal
import subprocess
import threading
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from markets import QUICK, QUICK_FLAGS, bar_table, command, run_bfx, small_market

import bfx
from bfx.commands.sweep.folder import SweepFolder

GRID = {"horizon": [2, 5], "strategy.keep": "0.5:1:11", "cost_bps": [0, 5, 20]}


def sweep(**settings):
    return bfx.sweep(small_market(), **QUICK | {"grid": GRID} | settings)


@pytest.fixture(scope="module")
def serial():
    return sweep(jobs=1, cache=False)


def test_a_point_equals_the_single_run(serial):
    row = serial.sweep.query("horizon == 2 and `strategy.keep` == 0.7 and cost_bps == 20")
    single = bfx.backtest(small_market(), horizon=2, cost_bps=20, set={"strategy.keep": 0.7}, **QUICK)
    pd.testing.assert_frame_equal(
        row[single.summary.columns].reset_index(drop=True), single.summary, check_exact=True
    )
    returns = serial.returns[serial.returns["point"] == row["point"].iloc[0]]
    assert list(returns["net_return"]) == list(single.returns["net_return"])
    assert (
        len(serial.sweep) == 66 and serial.sweep.query("turnover > 0")["deflated_sharpe"].between(0, 1).all()
    )


def test_costs_are_scenarios_each_judged_as_if_swept_alone(serial):
    assert serial.scenarios["cost_bps"].tolist() == [0, 5, 20]
    assert serial.overfitting["scenario"] == {"cost_bps": 20} and "cost_bps=20, the harshest" in repr(serial)
    alone = sweep(grid=GRID | {"cost_bps": [20]}, jobs=1)
    within = serial.sweep.query("cost_bps == 20")
    assert within["deflated_sharpe"].tolist() == alone.sweep["deflated_sharpe"].tolist()
    assert serial.overfitting | {"best_point": 0} == alone.overfitting | {"best_point": 0}
    assert serial.overfitting["best_sharpe"] == within["sharpe"].max()
    assert set(serial.selection["point"]) <= {-1, *within["point"]}
    picked = serial.selection.dropna()
    yearly = (
        picked.mean(numeric_only=True)
        / picked.std(numeric_only=True)
        * within["periods_per_year"].max() ** 0.5
    )
    assert serial.overfitting["past_only_sharpe"] == pytest.approx(yearly["net_return"])
    assert serial.overfitting["best_sharpe_same_dates"] == pytest.approx(yearly["best_net_return"])


def test_periods_and_timing_are_scenarios_and_seeds_are_trials():
    starts = [str(day.date()) for day in small_market().dates[[200, 300]]]
    found = sweep(grid={"start": starts, "lag": [0, 1], "seed": [0, 1]}, strategy="mu", jobs=1)
    assert found.scenario_keys == ["start", "lag"] and found.scenarios["trials"].tolist() == [2] * 4
    slow = found.scenarios.query("lag == 1")
    assert found.overfitting["best_sharpe"] == slow["best_sharpe"].min()
    assert found.selection["date"].iloc[0] == pd.Timestamp(found.overfitting["scenario"]["start"])


def test_a_markets_rules_are_no_choice_of_the_traders():
    found = sweep(grid={"market": ["cn", "generic"]}, strategy="mu", jobs=1)
    assert found.scenario_keys == ["market"] and found.overfitting["scenario"] == {"market": "cn"}


def test_long_only_points_get_no_credit_for_a_rising_market(tmp_path):
    prices = bar_table(30, 400)[["date", "asset", "close"]]
    prices["close"] *= 1.004 ** prices.groupby("asset").cumcount()
    noise = np.random.default_rng(0).normal(0, 0.01, len(prices))
    forecasts = prices[["date", "asset"]].assign(mu=noise, sigma=0.03)
    found = bfx.sweep(
        prices, forecasts=forecasts, strategy="mu+top-k", grid={"strategy.top": [5, 10]}, jobs=1
    )
    table, figures = found.sweep, found.overfitting
    assert table["sharpe"].min() > 5 and table["deflated_sharpe"].max() < 0.9
    assert figures["best_sharpe"] == table["information_ratio"].max() and figures["past_only_sharpe"] < 2
    assert "an information ratio of" in repr(found) and "Tracking error" in found.to_html()
    excess = found.returns.groupby("point")["excess_return"].mean() * table["periods_per_year"]
    assert excess.tolist() == pytest.approx(table["excess_return"].tolist())
    assert bfx.load_sweep(found.save(tmp_path / "kept")).returns.equals(found.returns)


def test_points_that_share_forecasts_train_once(monkeypatch):
    from bfx.engine.forecast.trainer import Trainer

    fits, forecast = [], Trainer.forecast
    monkeypatch.setattr(Trainer, "forecast", lambda *given: fits.append(1) or forecast(*given))
    sweep(cache=False)
    assert len(fits) == 2 * 4


def test_parallel_and_resumed_sweeps_give_the_same_table(serial, tmp_path, monkeypatch):
    add, batches = SweepFolder.add, []

    def interrupted(self, outcomes):
        batches.append(len(outcomes))
        if len(batches) == 2:
            raise KeyboardInterrupt
        add(self, outcomes)

    monkeypatch.setattr(SweepFolder, "add", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sweep(out=tmp_path / "sweep", jobs=2)
    assert len(pd.read_parquet(tmp_path / "sweep" / "sweep.parquet")) == batches[0]
    resumed = sweep(out=tmp_path / "sweep", jobs=2)
    assert sum(batches[2:]) == 66 - batches[0]
    pd.testing.assert_frame_equal(resumed.sweep, serial.sweep, check_exact=True)
    assert resumed.returns.equals(serial.returns) and resumed.overfitting == serial.overfitting
    pd.testing.assert_frame_equal(sweep(out=tmp_path / "sweep").sweep, serial.sweep)
    with pytest.raises(bfx.BfxError, match="other settings"):
        sweep(out=tmp_path / "sweep", borrow_bps=1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes_after_a_signal(tmp_path, stop):
    bfx.convert(small_market(), tmp_path / "prices.parquet")
    arguments = ["sweep", "--data", "prices.parquet", *QUICK_FLAGS, "--grid", "cost_bps=0:10:1500"]
    arguments += ["--strategy", "mu"]
    process = subprocess.Popen(
        command(*arguments), cwd=tmp_path, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    while process.poll() is None and not list(tmp_path.glob("runs/*/sweep.parquet")):
        time.sleep(0.01)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    assert "Resumed after" in run_bfx(*arguments, cwd=tmp_path).stdout
    (folder,) = (tmp_path / "runs").iterdir()
    assert list(bfx.load_sweep(folder).sweep["point"]) == list(range(1500))


def test_a_dask_cluster_gives_the_same_table_even_when_a_worker_dies(serial, tmp_path, monkeypatch):
    import distributed

    add, killed = SweepFolder.add, threading.Event()
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": True, "threads_per_worker": 1}
    with distributed.LocalCluster(
        n_workers=2, local_directory=tmp_path, silence_logs=50, **options
    ) as cluster:

        def add_and_kill(self, outcomes):
            if not killed.is_set():
                psutil.Process(cluster.workers[0].pid).kill()
                killed.set()
            add(self, outcomes)

        monkeypatch.setattr(SweepFolder, "add", add_and_kill)
        found = sweep(scheduler=cluster.scheduler_address, cache=False)
    assert killed.is_set()
    pd.testing.assert_frame_equal(found.sweep, serial.sweep, check_exact=True)


def test_a_failed_point_is_recorded_and_the_rest_go_on():
    table = sweep(grid={"train": [150, 9000], "strategy.keep": [0.8, 7]}).sweep
    assert table["sharpe"].notna().tolist() == table["error"].isna().tolist() == [True, False, False, False]
    assert "at most 1" in table["error"][1] and "Too little history" in table["error"][2]


def test_a_key_applies_to_the_points_that_have_it():
    table = sweep(grid={"strategy": "mu,sigma-gate", "strategy.keep": [0.5, 0.9]}).sweep
    assert table.groupby("strategy")["sharpe"].nunique().to_dict() == {"mu": 1, "sigma-gate": 2}


def test_a_sample_is_seeded_and_needs_no_whole_grid():
    grid = {"cost_bps": "0:10:9000", "borrow_bps": "0:100:9000", "strategy.keep": "0.5:1:9000"}
    one, other = (sweep(grid=grid, sample=7).sweep for _ in "ab")
    assert len(one.drop_duplicates(list(grid))) == 7 and one.equals(other)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"cost_bps": "0:10:9000", "borrow_bps": "0:100:9000"}, "81,000,000 points"),
        ({"cost_bp": [1]}, "Did you mean 'cost_bps'"),
        ({"strategy.kep": [1]}, "Did you mean 'strategy.keep'"),
        ({"model": ["ridge", "rigde"]}, "Did you mean 'ridge'"),
        ({"train": [9000]}, "Every point"),
        (None, "needs a grid"),
    ],
)
def test_a_hopeless_grid_is_refused(grid, message, tmp_path):
    with pytest.raises(bfx.BfxError, match=message):
        sweep(grid=grid, out=tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


def test_a_sweep_that_fails_overwrites_nothing(tmp_path):
    sweep(grid={"cost_bps": [0, 5]}, out=tmp_path / "sweep")
    with pytest.raises(bfx.BfxError, match="Every point"):
        sweep(grid={"cost_bps": [0, 5]}, out=tmp_path / "sweep", overwrite=True, train=9000)
    assert len(bfx.load_sweep(tmp_path / "sweep").sweep) == 2
