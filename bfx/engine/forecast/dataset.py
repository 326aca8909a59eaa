"""Everything that windows learn from, one row per date and member, computed once."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_rank, cs_zscore
from bfx.data.factors.table import FactorTable
from bfx.data.panel import Panel
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.volatility import trailing_volatility, typical_value
from bfx.kernels import Array


@dataclass(frozen=True)
class Dataset:
    """Arrays have the rows of `factors`."""

    factors: FactorTable
    risk: Array  # (row, feature): inputs of the noise head
    volatility: Array  # (row,) trailing, over the horizon
    unit: Array  # (row,) the return that one unit of label stands for, up to a slope
    realized: Array  # (row,) known only once the label has matured
    label: Array  # (row,) likewise; NaN where the fill could not have happened

    @classmethod
    def build(cls, panel: Panel, table: FactorTable, timing: Timing) -> "Dataset":
        members, bars = panel.members, Bars(panel)
        volatility, realized = trailing_volatility(bars, timing.horizon), timing.realized(panel)
        own = volatility[members]
        typical = np.repeat(typical_value(volatility)[:, 0], np.diff(table.offsets))
        # Halfway between raw returns, which rank best, and volatility-scaled ones, which trade best.
        scaled = np.where(timing.filled(panel), realized, np.float32("nan")) / np.sqrt(volatility)
        # Ranks are steady, and sizes are what is earned: the label is half of each.
        label = cs_zscore(cs_zscore(cs_rank(scaled)) + cs_zscore(np.clip(cs_zscore(scaled), -4, 4)))[members]
        risk = np.empty((len(own), 4), np.float32)
        risk[:, 0], risk[:, 1] = np.log(own / typical), ~panel.traded[members]
        for column, speed in ((2, 5.0), (3, 0.2)):
            risk[:, column] = np.log(trailing_volatility(bars, timing.horizon, speed)[members] / own)
        unit = np.sqrt(own * typical)
        return cls(table, risk, own, unit, realized[members], label)

    def known_by(self, start: int, stop: int, matured: int) -> "Dataset":
        """Dates start to stop - 1, with the outcomes of dates from `matured` on blanked."""
        offsets = self.factors.offsets
        rows, unknown = slice(offsets[start], offsets[stop]), offsets[max(matured, start)] - offsets[start]
        realized, label = self.realized[rows].copy(), self.label[rows].copy()
        realized[unknown:] = label[unknown:] = np.nan
        known = self.risk[rows], self.volatility[rows], self.unit[rows]
        return Dataset(self.factors.between(start, stop), *known, realized, label)

    def arrays(self) -> list[Array]:
        parts = [*vars(self.factors).values(), *vars(self).values()]
        return [part for part in parts if isinstance(part, np.ndarray)]
