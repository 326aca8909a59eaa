"""A plug-in's key covers what it really imports, and its modules are its own."""

import os
import sys

import pytest
from markets import QUICK, small_market

import bfx
from bfx.plugins import Plugin

MODEL = """
import importlib, pathlib, sys
import numpy as np
import bfx
{top}

class Mine:
    def fit(self, samples):
        {inside}
        return bfx.RowWise(lambda x: bfx.Prediction(SIGN * x[:, 0], np.ones(len(x))))
"""
HERE = "pathlib.Path(__file__).parent"


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("signs", "kit", "kit.signs", "kit.relay"):
        sys.modules.pop(name, None)


def write(file, text):
    """Always with the same time stamp, as for two edits within a second."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    os.utime(file, (1e9, 1e9))


def run(folder, **settings):
    settings = QUICK | {"model": f"{folder}/m.py:Mine", "refit": 400, "strategy": "mu", "jobs": 1} | settings
    return bfx.backtest(small_market(), **settings)


def sign(folder):
    """Which way the model bets, and how many windows it took to find out."""
    result = run(folder)
    return result.summary["rank_ic"][0], result.manifest["windows_trained"]


@pytest.mark.parametrize(
    ("helper", "top", "inside", "cached"),
    [
        ("m/signs.py", "from signs import (\n    SIGN,\n)", "pass", True),
        ("m/signs.py", "from signs import *", "pass", True),
        (
            "m/lib/signs.py",
            f"import runpy; SIGN = runpy.run_path({HERE} / 'lib' / 'signs.py')['SIGN']",
            "pass",
            True,
        ),
        ("m/signs.txt", f"SIGN = int(({HERE} / 'signs.txt').read_text().split('=')[1])", "pass", True),
        ("m/signs.txt", "", f"SIGN = int(({HERE} / 'signs.txt').read_text().split('=')[1])", False),
        (
            "m/signs.py",
            "from signs import *",
            f"log = {HERE} / 'log'; log.write_text('x'); log.read_text()",
            True,
        ),
        ("m/signs.py", "", "x = 1; import os, signs as s; SIGN = s.SIGN", True),
        ("m/signs.py", "", "SIGN = importlib.import_module('signs').SIGN", True),
        ("m/signs.py", "SIGN = importlib.import_module('SIGNS'.lower()).SIGN", "pass", True),
        ("m/signs.py", "", "SIGN = importlib.import_module('SIGNS'.lower()).SIGN", False),
        ("m/signs.py", "exec(pathlib.Path(__file__).with_name('signs.py').read_text())", "pass", True),
        ("m/kit/signs.py", "", "from kit.relay import SIGN", True),
        ("lib/signs.py", "sys.path.insert(0, __file__[:-6] + 'lib')", "from signs import SIGN", True),
        ("elsewhere/signs.py", "from signs import SIGN", "pass", True),
    ],
)
def test_an_edit_to_whatever_is_imported_is_noticed(tmp_path, helper, top, inside, cached):
    sys.path.append(str(tmp_path / "elsewhere"))
    write(tmp_path / "m/m.py", MODEL.format(top=top, inside=inside))
    write(tmp_path / "m/kit/relay.py", "from .signs import SIGN")
    write(tmp_path / helper, "SIGN = +1")
    before, _ = sign(tmp_path / "m")
    assert sign(tmp_path / "m") == (before, 0 if cached else 1)
    write(tmp_path / helper, "SIGN = -1")
    assert sign(tmp_path / "m") == (pytest.approx(-before), 1)


def test_plug_ins_and_the_caller_keep_their_own_helpers(tmp_path):
    for folder, value in (("a", 1), ("b", 2), ("caller", 3)):
        write(tmp_path / folder / "signs.py", f"SIGN = {value}")
        write(tmp_path / folder / "kit.py", "def late():\n    from signs import SIGN\n    return SIGN")
        write(tmp_path / folder / "m.py", "from kit import late")
    sys.path.insert(0, str(tmp_path / "caller"))
    import signs

    a, b = (Plugin.read(f"{tmp_path}/{folder}/m.py:late").load() for folder in "ab")
    assert [a(), b(), a()] == [1, 2, 1]
    assert sys.modules["signs"] is signs and signs.SIGN == 3


def test_a_neighbour_hides_no_library_and_an_exit_is_an_error(tmp_path):
    write(tmp_path / "lightgbm.py", "import lightgbm\nfound = lightgbm.train")
    plugin = Plugin.read(f"{tmp_path}/lightgbm.py:found")
    assert callable(plugin.load()) and list(plugin.libraries) == ["lightgbm"]
    write(tmp_path / "quits.py", "raise SystemExit(0)")
    with pytest.raises(bfx.BfxError, match="line 1: SystemExit"):
        Plugin.read(f"{tmp_path}/quits.py:name")


def test_a_manifest_names_each_input_that_has_changed(tmp_path):
    def notes():
        repeated = bfx.backtest(small_market(), config=tmp_path / "run", jobs=1)
        return [note.split()[0] for note in repeated.manifest["notes"] if "differs" in note]

    def benchmark(step):
        rows = (f"{day:%Y-%m-%d},{100 + k % step}" for k, day in enumerate(small_market().dates))
        write(tmp_path / "index.csv", "\n".join(["date,close", *rows]))

    write(tmp_path / "m.py", MODEL.format(top="from signs import SIGN", inside="pass"))
    write(tmp_path / "signs.py", "SIGN = +1")
    benchmark(3)
    run(tmp_path, benchmark=tmp_path / "index.csv", out=tmp_path / "run")
    assert notes() == []
    write(tmp_path / "signs.py", "SIGN = -1")
    benchmark(4)
    assert notes() == [str(tmp_path / "index.csv"), str(tmp_path / "m.py")]
