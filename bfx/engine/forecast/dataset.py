"""Everything that windows learn from, one row per date and member, computed once."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_rank, cs_zscore
from bfx.data.factors.table import FactorTable
from bfx.data.panel import Panel
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.volatility import trailing_volatility, typical_value
from bfx.kernels import Array, kernel


@dataclass(frozen=True)
class Dataset:
    """Arrays have the rows of `factors`."""

    factors: FactorTable
    risk: Array  # (row, feature): inputs of the noise head
    volatility: Array  # (row,) trailing, over the horizon
    unit: Array  # (row,) the return that one unit of label stands for, up to a slope
    realized: Array  # (row,) known only once the label has matured
    label: Array  # (row,) likewise; NaN where the fill could not have happened
    shift: Array  # (row,) from each place in `ordered` to the row that stands there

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
        return cls(table, risk, own, unit, realized[members], label, _shifts(own, table.ranks, table.offsets))

    def ordered(self) -> Array:
        """The rows by date and then by volatility, so that samples owe nothing to tickers' names."""
        return np.arange(len(self.shift)) + self.shift

    def known_by(self, start: int, stop: int, matured: int) -> "Dataset":
        """Dates start to stop - 1, with the outcomes of dates from `matured` on blanked."""
        offsets = self.factors.offsets
        rows, unknown = slice(offsets[start], offsets[stop]), offsets[max(matured, start)] - offsets[start]
        realized, label = self.realized[rows].copy(), self.label[rows].copy()
        realized[unknown:] = label[unknown:] = np.nan
        known = self.risk[rows], self.volatility[rows], self.unit[rows]
        return Dataset(self.factors.between(start, stop), *known, realized, label, self.shift[rows])

    def arrays(self) -> list[Array]:
        parts = [*vars(self.factors).values(), *vars(self).values()]
        return [part for part in parts if isinstance(part, np.ndarray)]


@kernel
def _shifts(volatility: Array, ranks: Array, offsets: Array) -> Array:
    """Names without a history share one volatility, so their factors break the tie."""
    shifts, keys = np.empty(len(volatility), np.int32), volatility.view(np.int32).astype(np.int64) << 32
    for row in range(len(keys)):
        for column in range(min(ranks.shape[1], 64)):
            keys[row] += (np.int64(ranks[row, column]) + 128) * (1 + 1021 * column)
    for t in range(len(offsets) - 1):
        order = np.argsort(keys[offsets[t] : offsets[t + 1]])
        for place in range(len(order)):
            shifts[offsets[t] + place] = order[place] - place
    return shifts
