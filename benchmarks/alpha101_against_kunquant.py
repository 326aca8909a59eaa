"""Compares bfx's alpha101 with KunQuant's on one core, in time and in values.

    python benchmarks/alpha101_against_kunquant.py DATA PYTHON_WITH_KUNQUANT

Both sides are timed in CPU seconds from arrays in memory to every alpha that both have, without compiling.
KunQuant knows no universe, so both rank all priced names. It runs in each of its layouts, and the fastest
counts. It has its own environment, where this file runs again: hence the late imports.
"""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from two_pythons import main, parser_for, run_peer

FIELDS = ("open", "high", "low", "close", "volume", "vwap")
LAYOUTS = (("TS", 8), ("STs", 8), ("STs", 16))  # With the number of assets in a block. 16 needs AVX-512.
CLEAN_BARS = 600
# KunQuant rounds windows to the nearest bar, and the paper rounds them down. These are the ones that differ.
ROUNDED_UP = {
    61: (17,), 62: (9,), 64: (12, 16, 3), 65: (8, 13), 66: (3, 6), 68: (8, 13), 71: (15,),
    72: (8, 3, 18, 6, 2), 78: (19, 6, 5), 81: (49, 14), 84: (20, 4), 85: (9, 3), 86: (14,),
    92: (14, 18, 7, 6), 94: (11, 19, 2), 95: (11,), 96: (3, 12), 98: (4, 20, 8, 6), 99: (19, 8),
}  # fmt: skip
# And these are its other departures from the paper, or windows that the table above cannot single out.
DEPARTURES = {
    10: ("rank(", "("),
    32: ("/ 7", "/ 49"),
    36: ("/ 200", "/ 40000"),
    38: ("ts_rank(close", "ts_rank(open"),
    47: ("/ 5)", "/ 25)"),
    95: ("19), 12)", "19), 13)"),
    98: ("7), 9))", "7), 8))"),
}


def cpu_seconds(work: Callable[[], object]) -> float:
    timings = []
    for _ in range(2):
        start = time.process_time()
        work()
        timings.append(time.process_time() - start)
    return min(timings)


def run_kunquant(folder: Path) -> None:
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake
    from KunQuant.Op import Builder, Input, Output
    from KunQuant.predefined import Alpha101
    from KunQuant.runner import KunRunner
    from KunQuant.Stage import Function

    whole, clean = (dict(np.load(folder / f"{name}.npz")) for name in ("whole", "clean"))
    executor, timings = KunRunner.createSingleThreadExecutor(), []
    for layout, block in LAYOUTS:
        if block == 16 and "avx512f" not in Path("/proc/cpuinfo").read_text():
            continue
        builder = Builder()
        with builder:
            data = Alpha101.AllData(**{name: Input(name) for name in FIELDS})
            for alpha in Alpha101.all_alpha:
                Output(alpha(data), alpha.__name__)
        config = KunCompilerConfig(blocking_len=block, input_layout=layout, output_layout=layout)
        library = cfake.compileit([("a", Function(builder.ops), config)], "a", cfake.CppCompilerConfig())
        module, given = library.getModule("a"), whole
        if layout == "STs":
            given = {k: v.reshape(len(v), -1, block).transpose(1, 0, 2).copy() for k, v in whole.items()}
        else:
            np.savez(folder / "theirs.npz", **KunRunner.runGraph(executor, module, clean, 0, CLEAN_BARS))
        arguments = executor, module, given, 0, len(whole["close"])
        timings.append(cpu_seconds(lambda arguments=arguments: KunRunner.runGraph(*arguments)))
        print(f"KunQuant, {layout} in blocks of {block}: {timings[-1]:.2f} s", flush=True)
    np.save(folder / "seconds.npy", min(timings))


def compare(data: Path, python: Path, folder: Path) -> None:
    import pandas as pd

    import bfx
    from bfx.data.factors.formulas.files import formula_sources
    from bfx.data.factors.formulas.graph import sharing
    from bfx.data.factors.selection import select_factors

    def part(panel: bfx.Panel, kept: np.ndarray) -> bfx.Panel:
        kept = np.flatnonzero(kept)[: kept.sum() // 16 * 16]
        columns = {name: np.ascontiguousarray(panel[name][:, kept], np.float32) for name in FIELDS[:-1]}
        columns["vwap"] = (columns["high"] + columns["low"] + columns["close"]) / 3
        return replace(panel, assets=panel.assets[kept], columns=columns)

    def computed(panel: bfx.Panel, factors: tuple[bfx.Factor, ...]) -> list[np.ndarray]:
        bars = bfx.Bars(panel)
        return [factor.compute(bars) for factor in sharing(factors, bars)]

    read = bfx.read_panel(data)
    late = read.between(len(read.dates) - CLEAN_BARS, len(read.dates))
    whole, clean = part(read, np.ones(len(read.assets), bool)), part(late, late.traded.all(axis=0))
    np.savez(folder / "whole.npz", **whole.columns)
    np.savez(folder / "clean.npz", **clean.columns)
    run_peer(python, folder)
    theirs, their_seconds = np.load(folder / "theirs.npz"), float(np.load(folder / "seconds.npy"))
    names = sorted(theirs)
    factors = select_factors(names, whole).factors
    ours = cpu_seconds(lambda: computed(whole, factors))
    print(
        f"bfx, {len(names)} alphas on {whole.shape}: {ours:.2f} s, {their_seconds / ours:.1f} times as fast"
    )

    # KunQuant's adv is the mean volume, and its ts_rank counts from 1 to the window's length.
    in_shares = clean.with_columns(amount=clean["volume"])
    sources = formula_sources(None, Path(bfx.__file__).parent / "data/factors/alpha101.txt")
    counted = [
        replace(source, text=_as_kunquant(source.name, source.text))
        for source in sources
        if source.name in names
    ]
    readings = {
        "as built in": computed(clean, factors),
        "adv in shares": computed(in_shares, factors),
        "and its formulas": computed(in_shares, select_factors(names, in_shares, counted).factors),
    }
    table = pd.DataFrame(
        {
            reading: {name: _agreement(own, theirs[name]) for name, own in zip(names, values, strict=True)}
            for reading, values in readings.items()
        }
    )
    print(f"Rank correlation on {clean.shape}, the names never halted. Alphas above 0.99:")
    print((table > 0.99).sum().to_string(), table[~(table.iloc[:, -1] > 0.99)].round(3).to_string(), sep="\n")


def _as_kunquant(name: str, text: str) -> str:
    """With its windows and departures, and each ts_rank(x, n) times n."""
    number = int(name.removeprefix("alpha"))
    text = re.sub(
        r"(?<=, )\d+(?=\))", lambda n: str(int(n[0]) + (int(n[0]) in ROUNDED_UP.get(number, ()))), text
    )
    text = text.replace(*DEPARTURES.get(number, ("", "")), 1)
    start = text.rfind("ts_rank(")
    while start >= 0:
        depths = np.cumsum([(c == "(") - (c == ")") for c in text[start + 7 :]])
        stop = start + 8 + int(np.argmax(depths == 0))
        window = text[start : stop - 1].rpartition(",")[2]
        text = f"{text[:start]}({text[start:stop]} * {window}){text[stop:]}"
        start = text.rfind("ts_rank(", 0, start)
    return text


def _agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Over the later half, by when every window is full."""
    from scipy.stats import spearmanr

    ours, theirs = ours[CLEAN_BARS // 2 :], theirs[CLEAN_BARS // 2 :]
    both = np.isfinite(ours) & np.isfinite(theirs)
    # A counted ts_rank is never below a share, so some comparisons are constant.
    if np.ptp(theirs[both]) == 0:
        return float(np.mean(ours[both] == theirs[both]))
    return float(spearmanr(ours[both], theirs[both]).statistic)


if __name__ == "__main__":
    main(parser_for(__doc__, "KunQuant"), compare, run_kunquant)
