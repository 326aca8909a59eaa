import subprocess
import sys

import pandas as pd
from markets import QUICK, QUICK_FLAGS, command, small_market

import bfx

MODEL = """
import numpy as np
import bfx
from {helper} import SIGN

class Mine:
    def fit(self, samples):
        noise = np.random.normal(size=samples.width) / 10
        return bfx.RowWise(lambda x: bfx.Prediction(SIGN * {sign} * x[:, 0] + x @ noise, np.ones(len(x))))
"""


def trained(data=None, **settings):
    return bfx.backtest(data or small_market(), **QUICK | settings).manifest["windows_trained"]


def test_only_what_shapes_a_forecast_trains_again():
    assert trained() == 4
    assert trained(strategy="delever", cost_bps=1, market="cn") == 0
    assert (
        trained(cache=False)
        == trained(seed=1)
        == trained(horizon=4)
        == trained(set={"model.penalty": 1})
        == 4
    )


def test_appending_a_day_trains_one_window():
    trained(small_market().between(0, 380))
    assert trained(small_market().between(0, 381)) == 1


def test_a_new_listing_retrains_one_window():
    table = small_market().to_frame()
    assert trained() == 4
    newcomer = table.tail(1).assign(asset="AAA")
    assert bfx.backtest(pd.concat([table, newcomer]), **QUICK).manifest["windows_trained"] == 1


def test_changed_data_never_meets_a_stale_entry():
    trained()
    close = small_market().close.copy()
    close[330] *= 1.01 ** (close[330] % 1)
    changed = small_market().with_columns(close=close)
    cached, fresh = (bfx.backtest(changed, cache=cache, **QUICK) for cache in (True, False))
    assert cached.manifest["windows_trained"] == 2
    pd.testing.assert_frame_equal(cached.forecasts, fresh.forecasts, check_exact=True)


def test_a_damaged_entry_is_recomputed_and_clearing_spares_other_files():
    expected, cache = bfx.backtest(small_market(), **QUICK).forecasts, bfx.Cache()
    cut, flipped, *_ = cache.entries()
    cut.write_bytes(cut.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[500] ^= 1
    flipped.write_bytes(content)
    again = bfx.backtest(small_market(), **QUICK)
    assert again.manifest["windows_trained"] == 2 and again.forecasts.equals(expected)
    (cache.folder / "mine.forecast").write_text("mine")
    assert cache.clear() == 4 and [path.name for path in cache.folder.iterdir()] == ["mine.forecast"]


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BFX_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert "could not be written" in repr(bfx.backtest(small_market(), **QUICK))


def test_a_plug_ins_source_and_imports_are_in_the_key_and_it_repeats_across_processes(tmp_path):
    def run(sign, helpers_sign, **settings):
        (tmp_path / "mine.py").write_text(MODEL.format(sign=sign, helper="my_signs"))
        (tmp_path / "my_signs.py").write_text(f"SIGN = {helpers_sign}")
        return bfx.backtest(
            small_market(), **QUICK | {"model": f"{tmp_path}/mine.py:Mine", "jobs": 1} | settings
        )

    runs = [run(1, 1), run(1, 1), run(-1, 1), run(1, -1), run(1, -1, jobs=2, cache=False)]
    assert [result.manifest["windows_trained"] for result in runs] == [4, 0, 4, 4, 4]
    assert not runs[3].forecasts["mu"].equals(runs[0].forecasts["mu"])
    assert runs[3].forecasts.equals(runs[4].forecasts)


def test_two_processes_share_a_cache_and_a_warm_run_does_not_import_torch(tmp_path):
    bfx.convert(small_market(), tmp_path / "prices.parquet")
    flags = ["--data", "prices.parquet", *QUICK_FLAGS, "--model", "mc-dropout"]
    both = [
        subprocess.Popen(command("backtest", *flags), cwd=tmp_path, stdout=subprocess.DEVNULL) for _ in "ab"
    ]
    assert [process.wait() for process in both] == [0, 0]
    one, other = map(bfx.load_run, (tmp_path / "runs").iterdir())
    assert one.returns.equals(other.returns)
    settings = QUICK | {"model": "mc-dropout", "strategy": "delever"}
    script = f"import sys, bfx; bfx.backtest('prices.parquet', **{settings}); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "False"
