"""Gives the same formulas to bfx and to pyqlib, one for each of Qlib's operators, and compares the values.

    python benchmarks/operators_against_qlib.py DATA PYTHON_WITH_PYQLIB

pyqlib needs its own environment, where this file runs again: hence the late imports.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from alpha158_against_qlib import ABSOLUTE, RELATIVE, write_qlib_folder
from two_pythons import main, parser_for, run_peer

ASSETS = 25
ROLLING = (
    "Ref Delta Mean Sum Std Var Skew Kurt Max Min IdxMax IdxMin Med Mad Rank Count Slope Rsquare Resi WMA"
)
PAIRS = "Add Sub Mul Div Greater Less Gt Ge Lt Le Eq Ne"
FORMULAS = [
    *(f"{name}($close, {bars})" for name in ROLLING.split() for bars in (10, 0)),
    *(f"{name}($close, Ref($open, 1))" for name in PAIRS.split()),
    *(f"{name}($close - $open)" for name in ("Abs", "Sign", "Log")),
    *(f"{name}($close, Log($volume + 1), 10)" for name in ("Corr", "Cov")),
    *(f"{name}($close > $open, $high > Ref($high, 1))" for name in ("And", "Or")),
    *("EMA($close, 12)", "EMA($close, 0.2)", "Mean($close, 0.2)", "Quantile($close, 10, 0.3)"),
    *("Power($close, 0.3)", "Not($close > $open)", "If($close > Ref($close, 2), $high, $low)"),
    *("($close > $open) & ($low < Ref($low, 1))", "$close / Mask($close, 'A0')"),
    "$close / ChangeInstrument('A0', Mean($close, 5))",
]


def run_qlib(folder: Path) -> None:
    import qlib
    from qlib.data import D

    qlib.init(
        provider_uri=str(folder), kernels=1, logging_level="ERROR", expression_cache=None, dataset_cache=None
    )
    calendar, assets = pd.DatetimeIndex(D.calendar()), [f"A{k}" for k in range(ASSETS)]
    tables = (D.features(assets, [formula]).iloc[:, 0].astype(float).unstack(0) for formula in FORMULAS)
    np.save(folder / "qlib.npy", [table.reindex(index=calendar, columns=assets) for table in tables])


def compare(data: Path, python: Path, folder: Path) -> None:
    import bfx
    from bfx.data.factors.formulas.compiler import compile_formula
    from bfx.data.factors.formulas.syntax import Source

    read = bfx.read_panel(data)
    kept = np.linspace(0, len(read.assets) - 1, ASSETS).astype(int)
    columns = {name: np.ascontiguousarray(values[:, kept]) for name, values in read.columns.items()}
    panel = bfx.Panel(read.dates, pd.Index([f"A{k}" for k in range(ASSETS)]), columns)
    write_qlib_folder(panel.dates, columns, folder)
    run_peer(python, folder)
    shares = {}
    for formula, theirs in zip(FORMULAS, np.load(folder / "qlib.npy"), strict=True):
        ours = compile_formula(Source(formula, formula)).compute(bfx.Bars(panel))
        shares[formula] = np.isclose(ours, theirs, RELATIVE, ABSOLUTE, equal_nan=True)[panel.traded].mean()
    agreement = pd.Series(shares).sort_values()
    print(
        f"{len(FORMULAS)} formulas, {panel.traded.sum():,} traded bars. {(agreement == 1).sum()} all equal:"
    )
    print(agreement[agreement < 1].to_string(float_format="{:.3%}".format))


if __name__ == "__main__":
    main(parser_for(__doc__, "qlib"), compare, run_qlib)
