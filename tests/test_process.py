"""A run leaves the caller's process as it was, and owes nothing to it or to tickers' names."""

import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from markets import QUICK, small_market
from threadpoolctl import threadpool_info, threadpool_limits

import bfx
from bfx.engine.isolation import one_thread
from bfx.threads import in_threads

KERNEL = "from bfx.kernels import kernel\n@kernel\ndef double(x):\n    return 2 * x\nprint(double(21))"


class Drawing:
    def __init__(self):
        self.start = torch.rand(1).item()

    def fit(self, samples):
        tilt = self.start + random.random() + np.random.rand() + torch.rand(1).item()
        return bfx.RowWise(lambda x: bfx.Prediction(x[:, 0] + tilt * x[:, 1], np.ones(len(x))))


def state():
    with ThreadPoolExecutor(1) as pool:
        threads = torch.get_num_threads(), pool.submit(torch.get_num_threads).result()
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    return pools | {"threads": threads, "generators": generators, "type": torch.get_default_dtype()}


@pytest.mark.parametrize(("model", "jobs"), [(Drawing, 1), ("mc-dropout", 2), ("cnp", 1)])
def test_the_callers_state_neither_changes_nor_matters(model, jobs):
    def forecasts():
        settings = QUICK | {"model": model, "jobs": jobs, "cache": False, "refit": 150, "strategy": "mu"}
        return bfx.backtest(small_market(), **settings).forecasts

    expected, threads = forecasts(), torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        torch.set_default_dtype(torch.float32 if model is Drawing else torch.float64)
        Drawing().fit(None)
        before = state()
        assert forecasts().equals(expected)
        assert state() == before
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("model", ["ridge", "mc-dropout"])
def test_forecasts_do_not_depend_on_tickers_names(model):
    table = small_market(60).to_frame().astype({"asset": str})
    names = {name: f"Z{999 - place}" for place, name in enumerate(table["asset"].unique())}
    one, other = (
        bfx.backtest(data, **QUICK | {"model": model, "strategy": "mu"}).forecasts.astype({"asset": str})
        for data in (table, table.replace({"asset": names}))
    )
    both = one.replace({"asset": names}).merge(other, on=["date", "asset"])
    assert len(both) == len(one)
    for part in ("mu", "sigma"):
        assert np.abs(both[f"{part}_x"] - both[f"{part}_y"]).max() < 0.01 * one[part].std()


def test_dates_beyond_the_calendar_mean_no_limit():
    assert len(bfx.backtest(small_market(), end="9999-12-31", **QUICK).returns) == 245
    with pytest.raises(bfx.BfxError, match="Too little history"):
        bfx.backtest(small_market(), start="0001-01-01", **QUICK)


def test_a_volume_of_zero_throughout_is_named_with_a_remedy_that_works():
    table = small_market().to_frame().assign(volume=0)
    with pytest.raises(bfx.BfxError, match="--column volume="):
        bfx.backtest(table, **QUICK)
    assert len(bfx.backtest(table, column={"volume": ""}, **QUICK).trades)


def test_a_damaged_or_unwritable_numba_cache_only_costs_time(tmp_path):
    def run(**environment):
        return subprocess.check_output([sys.executable, tmp_path / "k.py"], env=os.environ | environment)

    (tmp_path / "k.py").write_text(KERNEL)
    blocked = {name: str(tmp_path / "k.py") for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    (tmp_path / "__pycache__").touch()
    assert run(**blocked).strip() == b"42"
    run(NUMBA_CACHE_DIR=str(tmp_path / "numba"))
    (index,) = tmp_path.rglob("*.nbi")
    whole = index.read_bytes()
    index.write_bytes(whole[:40])
    assert run(NUMBA_CACHE_DIR=str(tmp_path / "numba")).strip() == b"42"
    assert index.stat().st_size == len(whole)


def test_a_compiled_kernel_follows_an_edit_to_one_that_it_calls(tmp_path):
    header = "from bfx.kernels import kernel\n"
    (tmp_path / "outer.py").write_text(header + "from inner import one\n@kernel\ndef two(): return 2 * one()")
    for value in (1, 10):
        (tmp_path / "inner.py").write_text(header + f"@kernel\ndef one(): return {value}")
        code = [sys.executable, "-c", "import outer; print(outer.two())"]
        assert int(subprocess.check_output(code, cwd=tmp_path)) == 2 * value


def test_a_window_that_outlives_a_failed_run_leaves_the_callers_threads_alone():
    before, inside, ended = state(), threading.Event(), threading.Event()

    def window():
        with one_thread():
            inside.set()
            ended.wait()

    with one_thread():
        (straggler := threading.Thread(target=window)).start()
        inside.wait()
    ended.set()
    straggler.join()
    assert state() == before


def test_threads_within_threads_share_the_outer_seats_and_pass_errors_on():
    working, most, lock = [], [], threading.Lock()

    def leaf(number):
        with lock:
            working.append(number)
            most.append(len(working))
        time.sleep(0.01)
        with lock:
            working.remove(number)
        return 1 / number

    def branch(first):
        return in_threads(leaf, range(first, first + 4), 8)

    assert in_threads(branch, (1, 5, 9), 2) == [[1 / (first + k) for k in range(4)] for first in (1, 5, 9)]
    assert max(most) <= 2
    with pytest.raises(ZeroDivisionError):
        in_threads(branch, (1, -2, 9), 2)


@pytest.mark.parametrize("command", [bfx.backtest, bfx.predict])
@pytest.mark.parametrize("callers_limit", [None, 2])
def test_matrices_are_factorised_on_one_thread(command, callers_limit, monkeypatch):
    """Or --jobs would change digits. A small panel would not show that, as its products are not split."""
    seen, eigh = set(), np.linalg.eigh

    def watched(matrix):
        seen.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return eigh(matrix)

    monkeypatch.setattr(np.linalg, "eigh", watched)
    with threadpool_limits(callers_limit) if callers_limit else nullcontext():
        command(small_market(), **QUICK | {"jobs": 2, "strategy": "sigma-gate"})
    assert seen == {1}
