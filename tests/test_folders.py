"""Damaged tables are refused, users' files are kept, and a bad --out fails before the work."""

from pathlib import Path

import pytest
from markets import QUICK, small_market

import bfx
from bfx.commands.sweep.folder import SweepFolder


@pytest.fixture(scope="module")
def result():
    return bfx.backtest(small_market(), cache=False, **QUICK)


def sweep(out, **settings):
    return bfx.sweep(small_market(), grid={"horizon": [2, 5]}, out=out, **QUICK | settings)


def flip(file, share=0.5):
    content = bytearray(file.read_bytes())
    content[int(share * len(content))] ^= 1
    file.write_bytes(content)


def interrupted_sweep(out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SweepFolder, "finish", lambda self: 1 / 0)
        sweep(out)


def test_one_flipped_bit_anywhere_is_refused(result, tmp_path):
    folder = result.save(tmp_path / "run")
    for share in (0.1, 0.4, 0.7, 0.99):
        flip(folder / "returns.parquet", share)
        with pytest.raises(bfx.BfxError, match=r"returns\.parquet is missing or damaged"):
            bfx.load_run(folder)
        flip(folder / "returns.parquet", share)
    assert bfx.load_run(folder).returns.equals(result.returns)


def test_a_damaged_part_is_run_again_and_a_users_file_beside_it_stays(tmp_path, monkeypatch):
    interrupted_sweep(tmp_path / "s", monkeypatch)
    flip(min((tmp_path / "s/parts").iterdir()))
    mine = [tmp_path / "s/parts/2024.parquet", tmp_path / "s/.my.partial-notes"]
    for file in mine:
        file.write_text("mine")
    resumed = sweep(tmp_path / "s")
    assert "Resumed after 1 points." in resumed.manifest["notes"]
    assert resumed.returns.equals(sweep(tmp_path / "whole").returns)
    with pytest.raises(bfx.BfxError, match=r"2024\.parquet, which bfx did not write"):
        sweep(tmp_path / "s", overwrite=True)
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    flip(tmp_path / "s/returns.parquet")
    with pytest.raises(bfx.BfxError, match="damaged"):
        len(bfx.load_sweep(tmp_path / "s").returns)


def test_an_unfinished_sweep_can_be_overwritten(tmp_path, monkeypatch):
    interrupted_sweep(tmp_path / "s", monkeypatch)
    assert len(sweep(tmp_path / "s", overwrite=True, seed=1).sweep) == 2
    assert not (tmp_path / "s/parts").exists()


def test_a_folder_that_exists_stays_in_place_with_its_hidden_files(result, tmp_path):
    folder = tmp_path / "mount"
    (folder / "lost+found").mkdir(parents=True)
    for name in (".DS_Store", ".gitkeep"):
        (folder / name).touch()
    before, inode = set(folder.iterdir()), folder.stat().st_ino
    for overwrite in (False, True):
        result.save(folder, overwrite)
    own = {folder / name for name in bfx.load_run(folder).manifest["files"]}
    assert set(folder.iterdir()) == before | own and folder.stat().st_ino == inode


def test_a_failed_overwrite_leaves_the_earlier_run(result, tmp_path, monkeypatch):
    folder, rename, failed = result.save(tmp_path / "run"), Path.rename, []
    before = {path: path.read_bytes() for path in folder.iterdir()}

    def failing_once(self, target):
        if target == folder / "manifest.json" and not failed:
            failed.append(self)
            raise OSError("Disk trouble")
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", failing_once)
    with pytest.raises(bfx.BfxError, match="Disk trouble"):
        result.save(folder, overwrite=True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("out", ["file/run", "new/" + "x" * 300, "loop", "loop/run"])
def test_a_bad_out_fails_before_the_data_is_read(tmp_path, out):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(bfx.BfxError, match="not write"):
        bfx.backtest("absent.csv", out=tmp_path / out)
    assert {path.name for path in tmp_path.iterdir()} == {"file", "loop"}
