"""The series that a run is measured against."""

import numpy as np
import pandas as pd

from bfx.data.factors.operators import change, cs_mean
from bfx.data.readers import read_panel
from bfx.engine.forecast.timing import marks
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import Market
from bfx.settings import Settings


def benchmark_returns(settings: Settings, market: Market, rows: slice) -> tuple[Array, Findings]:
    """(date,) the return of --benchmark, or else of equal weights in the previous bar's members."""
    dates, findings = market.panel.dates, Findings()
    if settings.benchmark is None:
        with np.errstate(all="ignore"):
            moves = change(marks(market.settled).astype(np.float32))
        moves[1:][~market.panel.members[:-1]] = np.nan
        returns = cs_mean(moves)[rows, 0]
    else:
        source = settings.benchmark
        index = read_panel(
            source.rename("close").to_frame() if isinstance(source, pd.Series) else source, extra=()
        )
        if len(index.assets) > 1:
            raise BfxError(f"--benchmark needs one series, and {index.name} has {len(index.assets)}.")
        level = pd.Series(index.close[:, 0], index.dates).dropna().reindex(dates, method="ffill")
        returns = change(level.where(dates <= index.dates[-1]).to_numpy())[rows]
        if np.isnan(returns).all():
            raise BfxError(f"The benchmark {index.name} does not cover any date of the run.")
        if gaps := int(np.isnan(returns[1:]).sum()):
            findings = findings.noting(
                f"The benchmark lacks {gaps:,} of the run's bars; they are left out of beta and alpha."
            )
    returns[0] = 0.0  # The run starts at this close.
    return np.asarray(returns), findings
