"""The series that a run is measured against."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.data.as_of import shared_bars
from bfx.data.factors.operators import change, cs_sum, shift
from bfx.data.panel import Panel
from bfx.data.readers import ReadOptions, read_panel
from bfx.engine.forecast.timing import marks
from bfx.engine.risk.benchmark import benchmark_weights
from bfx.engine.trading.venue import last_rows
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import Market, read_beside
from bfx.settings import Settings


def benchmark_returns(settings: Settings, market: Market, rows: slice) -> tuple[Array, Findings]:
    """(date,) the return of --benchmark, or else of the previous bar's benchmark weights.

    It is NaN on a bar that the benchmark lacks, and the next one holds the whole span. The first is 0.
    """
    if settings.benchmark is None:
        returns = _weighted_mean(market)[rows]
        returns[0] = 0.0  # The run starts at this close.
        return returns, Findings()
    index = _read_index(settings)
    levels, *others = (
        np.where(at >= 0, index.close[at, 0], np.nan)[rows] for at in shared_bars(index, market.panel)
    )
    if others:
        moves = _weighted_mean(market)[rows]
        levels = max(levels, *others, key=lambda own: _agreement(own, moves))
    shared = np.flatnonzero(np.isfinite(levels))
    if len(shared) < min(2, len(levels)):
        raise BfxError(
            f"The benchmark {index.name} does not cover any date of the run, or only one. It runs from "
            f"{index.dates[0]:%Y-%m-%d} to {index.dates[-1]:%Y-%m-%d}, and must share dates with the data."
        )
    returns, findings = np.full(len(levels), np.nan), Findings()
    returns[shared] = np.r_[0.0, change(levels[shared])[1:]]
    if gaps := len(levels) - len(shared):
        findings = findings.noting(
            f"The benchmark lacks {gaps:,} of the run's bars. Beta and alpha come from the "
            f"{len(shared) - 1:,} spans between the dates that both have."
        )
    return returns, findings


def _agreement(levels: Array, moves: Array) -> float:
    """The correlation of an index with the market's `moves`, over its spans. Below -1 if they are few."""
    known = np.isfinite(levels)
    spans = np.diff([np.log(levels[known]), np.nancumsum(moves)[known]])
    with np.errstate(all="ignore"):
        return (
            float(np.nan_to_num(np.corrcoef(spans)[0, 1], nan=-1)) if known.sum() > 3 else known.sum() - 5.0
        )


def _weighted_mean(market: Market) -> Array:
    with np.errstate(all="ignore"):
        moves = change(marks(market.settled).astype(np.float32))
    # A name on holiday counts, with its move when it is back. One that never returns counts no longer.
    returning = np.arange(len(moves))[:, None] <= last_rows(np.isfinite(market.panel.close))
    weights = shift(benchmark_weights(market.panel))
    weights[1:] *= np.isfinite(moves[1:]) & (returning[:-1] | (moves[1:] != 0))
    with np.errstate(all="ignore"):
        return np.array(cs_sum(moves * weights)[:, 0] / cs_sum(weights)[:, 0])


def _read_index(settings: Settings) -> Panel:
    assert settings.benchmark is not None
    source = settings.benchmark
    table = source.rename("close").to_frame() if isinstance(source, pd.Series) else source
    named = {role: header for role, header in (settings.column or {}).items() if role in ("date", "close")}

    def read(how: ReadOptions) -> Panel:  # An index's amount and volume say nothing of its level.
        return read_panel(table, replace(how, columns={**how.columns, "amount": ""}), extra=())

    index = read_beside(replace(settings, column=named), read, also=("columns",))
    if len(index.assets) > 1:
        raise BfxError(f"--benchmark needs one series, and {index.name} has {len(index.assets)}.")
    return index
