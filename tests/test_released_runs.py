"""Run folders written by a release must open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from markets import QUICK, small_market

import bfx
from bfx.folders import FORMAT_VERSION

RELEASED = Path(__file__).parent / "released_runs"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(RELEASED / f"format_{request.param}", tmp_path / "run")


def test_every_stored_value_is_loaded(folder):
    result = bfx.load_run(folder)
    for file in folder.glob("*.parquet"):
        stored = pd.read_parquet(file)
        pd.testing.assert_frame_equal(getattr(result, file.stem)[stored.columns], stored)
    assert "Net Sharpe" in repr(result)
    assert result.to_vectorbt().returns().to_numpy() == pytest.approx(result.returns["net_return"], abs=1e-9)


def test_a_released_sweep_opens_whole_and_can_be_overwritten(tmp_path):
    folder = shutil.copytree(RELEASED / "format_1_sweep", tmp_path / "sweep")
    result = bfx.load_sweep(folder)
    for file in folder.glob("*.parquet"):
        stored = pd.read_parquet(file)
        stored = (
            stored.sort_values(["point", "date"], ignore_index=True) if file.stem == "returns" else stored
        )
        pd.testing.assert_frame_equal(getattr(result, file.stem)[stored.columns], stored)
    assert "Sharpe" in repr(result) and "Sharpe" in bfx.write_report(folder).read_text(encoding="utf-8")
    assert len(bfx.sweep(small_market(), grid={"seed": [0]}, out=folder, overwrite=True, **QUICK).sweep) == 1


def test_a_released_comparison_draws_its_page(tmp_path):
    folder = shutil.copytree(RELEASED / "format_1_comparison", tmp_path / "comparison")
    assert "a difference in net Sharpe of" in bfx.write_report(folder).read_text(encoding="utf-8")


def test_its_page_is_written_again(folder):
    assert "Did sigma help?" in bfx.write_report(folder).read_text(encoding="utf-8")


def test_a_run_from_a_newer_bfx_or_a_damaged_one_is_named(folder):
    (folder / "trades.parquet").write_bytes(b"ruined")
    with pytest.raises(bfx.BfxError, match=r"trades\.parquet is missing or damaged"):
        bfx.load_run(folder)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"format_version": FORMAT_VERSION + 1}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(bfx.BfxError, match="newer bfx"):
        bfx.load_run(folder)


def test_an_older_manifest_repeats_the_book_that_it_meant_and_says_what_changed(tmp_path):
    folder = shutil.copytree(RELEASED / "format_1", tmp_path / "run")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["settings"] |= {"strategy": "sigma-gate", "set": {"strategy.keep": 0.7}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    again = bfx.backtest(bfx.synthetic_market(8, 200).panel, config=folder)
    assert again.manifest["steps"] == ["mu-over-sigma", "gate", "long-short", "hold"]
    assert "sigma-gate is now gate+optimize" in repr(again)
