"""Compares bfx's Alpha158 with pyqlib's, in values and in time.

    python benchmarks/alpha158_against_qlib.py DATA PYTHON_WITH_PYQLIB [--assets 60]

Both sides are timed from files on disk to all 158 factors, on every core, without imports or compiling.
pyqlib needs its own environment, where this file runs again: hence the late imports.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from two_pythons import main, parser_for, run_peer

RELATIVE, ABSOLUTE = 1e-4, 1e-5


def run_qlib(folder: Path) -> None:
    import qlib
    from qlib.contrib.data.loader import Alpha158DL
    from qlib.data import D

    qlib.init(provider_uri=str(folder), kernels=os.cpu_count(), expression_cache=None, dataset_cache=None)
    prices = {"windows": [0], "feature": ["OPEN", "HIGH", "LOW", "VWAP"]}
    formulas, names = Alpha158DL.get_feature_config({"kbar": {}, "price": prices, "rolling": {}})
    start = time.perf_counter()
    table = D.features(D.instruments("all"), formulas)
    seconds = time.perf_counter() - start
    positions = table.index.get_level_values("instrument").str[1:].astype(int)
    rows = pd.DatetimeIndex(D.calendar()).get_indexer(table.index.get_level_values("datetime"))
    factors = dict(zip(names, table.to_numpy(np.float32).T, strict=True))
    np.savez(folder / "qlib.npz", rows=rows, positions=positions.to_numpy(), seconds=seconds, **factors)


def write_qlib_folder(dates: pd.DatetimeIndex, columns: dict[str, np.ndarray], folder: Path) -> None:
    """Asset i is named Ai. A field's file is its first row in the calendar, then its values, all float32."""
    fields = {name: columns[name].astype(np.float32) for name in ("open", "high", "low", "close", "volume")}
    fields["vwap"] = columns.get("vwap", (fields["high"] + fields["low"] + fields["close"]) / 3)
    calendar, spans = dates.strftime("%Y-%m-%d"), []
    for position, close in enumerate(fields["close"].T):
        first, last = np.flatnonzero(np.isfinite(close))[[0, -1]]
        spans.append(f"A{position}\t{calendar[first]}\t{calendar[last]}")
        features = folder / "features" / f"a{position}"
        features.mkdir(parents=True)
        for name, values in fields.items():
            np.append(first, values[first : last + 1, position]).astype("<f4").tofile(
                features / f"{name}.day.bin"
            )
    for path, lines in ((folder / "calendars/day.txt", calendar), (folder / "instruments/all.txt", spans)):
        path.parent.mkdir()
        path.write_text("\n".join(lines))


def compare(data: Path, python: Path, assets: int | None, folder: Path) -> None:
    from bfx.data.factors.alpha158 import alpha158
    from bfx.data.factors.factor import Bars
    from bfx.data.factors.formulas.graph import sharing
    from bfx.data.readers import read_panel
    from bfx.kernels import in_threads

    table = read_panel(data).to_frame()
    names = np.sort(table["asset"].unique())
    chosen = names[np.linspace(0, len(names) - 1, min(assets or len(names), len(names))).astype(int)]
    table[table["asset"].isin(chosen)].to_parquet(folder / "panel.parquet", index=False)
    panel = read_panel(folder / "panel.parquet")
    write_qlib_folder(panel.dates, dict(panel.columns), folder)
    run_peer(python, folder)

    in_threads(lambda factor: factor.compute(Bars(panel.between(0, 9))), alpha158())
    start = time.perf_counter()
    bars = Bars(read_panel(folder / "panel.parquet"))
    loaded = time.perf_counter()
    computed = in_threads(lambda factor: factor.compute(bars), sharing(alpha158(), bars))
    done = time.perf_counter()

    theirs = np.load(folder / "qlib.npz")
    cells = theirs["rows"], theirs["positions"]
    traded = panel.traded[cells]
    shares = {}
    for factor, values in zip(alpha158(), computed, strict=True):
        same = np.isclose(values[cells], theirs[factor.name], RELATIVE, ABSOLUTE, equal_nan=True)
        shares[factor.name] = {"all bars": same.mean(), "traded bars": same[traded].mean()}
    agreement = pd.DataFrame(shares).T.sort_values("traded bars")
    print(f"{len(panel.assets)} assets, {len(traded):,} bars")
    print(f"Share of values equal to within {RELATIVE:g} relative plus {ABSOLUTE:g}, lowest first:")
    summary = pd.concat([agreement.head(12), agreement.mean().to_frame("mean of 158").T])
    print(summary.to_string(float_format="{:.4%}".format))
    print(
        f"pyqlib {theirs['seconds']:.1f} s; bfx {done - start:.2f} s, of which reading {loaded - start:.2f} s"
    )
    print(f"bfx is {theirs['seconds'] / (done - start):.0f} times faster")


if __name__ == "__main__":
    parser = parser_for(__doc__, "qlib")
    parser.add_argument("--assets", type=int, help="use only this many, evenly spread")
    main(parser, compare, run_qlib)
