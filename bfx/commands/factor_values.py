"""Factors' values as a table, for use outside bfx."""

import numpy as np
import pandas as pd

from bfx.configuration import takes
from bfx.data.factors import table
from bfx.data.factors.factor import Bars
from bfx.data.factors.formulas.graph import sharing
from bfx.data.memory import require_memory
from bfx.engine.evaluation.leaks import refuse_look_ahead
from bfx.pipeline.load import load
from bfx.pipeline.process import Process
from bfx.pipeline.selection import selection_of
from bfx.settings import FactorValueSettings, ProcessSettings
from bfx.threads import in_threads


@takes(FactorValueSettings)
def factor_values(settings: FactorValueSettings) -> pd.DataFrame:
    """`date`, `asset` and a column for each factor, for each date's priced members of the universe.

    A value was known at its date's close. One that is infinite is given as missing.
    """
    panel = load(settings, Process.of(ProcessSettings(cache=False))).panel
    selection, bars = selection_of(settings, panel), Bars(panel)
    rows, assets = np.nonzero(panel.priced_members)
    factors = sharing(selection.factors, bars)
    require_memory(4 * len(rows) * len(factors), f"A table of {len(factors):,} factors on {len(rows):,} rows")
    refuse_look_ahead(panel, selection.coded)
    values = np.empty((len(factors), len(rows)), np.float32)

    def store(place: int) -> None:
        own = table.factor_values(factors[place], bars)[panel.priced_members]
        values[place] = np.where(np.isfinite(own), own, np.nan)

    in_threads(store, range(len(factors)))
    frame = pd.DataFrame(values.T, columns=[factor.name for factor in factors], copy=False)
    frame.insert(0, "date", panel.dates[rows])
    frame.insert(1, "asset", panel.assets[assets])
    return frame
