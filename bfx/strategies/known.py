"""All that a strategy may see. Nothing here says what will be tradable at the fill."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bfx.data.calendar import periods_so_far
from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_mean, cs_rank, cs_zscore, fill_forward, shift, ts_beta, zero_filled
from bfx.data.panel import Panel
from bfx.engine.forecast.forecast import Forecast, SigmaKind
from bfx.engine.forecast.timing import Timing
from bfx.engine.risk.benchmark import benchmark_weights
from bfx.engine.risk.model import RiskModel
from bfx.errors import BfxError
from bfx.kernels import Array

_BARS_IN_YEAR = {"intraday": 504, "daily": 252, "weekly": 52, "monthly": 12}
_OWING_NOTHING_TO_SIGMA = (
    "returns",
    "market_returns",
    "beta",
    "size",
    "benchmark",
    "matured",
    "bars_per_year",
    "idle",
)


@dataclass(frozen=True, eq=False)
class Known:
    """(date, asset) arrays on the forecast's dates. Row t of each was known at the close of t."""

    _forecast: Forecast
    bars: Bars  # From the start of the data
    volatility: Array  # Trailing, over the horizon
    timing: Timing
    _correlated: bool = True
    _steady: bool = False  # Whether market-wide sigma is held constant, as a control asks
    _ranks: dict[SigmaKind, Array] = field(default_factory=dict)

    @property
    def mu(self) -> Array:
        return self._forecast.mu

    @property
    def rows(self) -> slice:
        """The rows of `panel` and `bars` that the forecasts cover."""
        return self._forecast.rows

    @property
    def panel(self) -> Panel:
        return self.bars.panel

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.dates[self.rows]

    def frame(self, values: Array) -> pd.DataFrame:
        """One of these arrays, labelled for pandas."""
        return pd.DataFrame(values, self.dates, self.panel.assets)

    def sigma(self, kind: SigmaKind = "total") -> Array:
        """Read sigma through this, so that the controls can put something else in its place."""
        return self._forecast.sigma_of(kind)

    def sigma_rank(self, kind: SigmaKind) -> Array:
        """Rank among the date's forecasts, inside (0, 1)."""
        sigma = self.sigma(kind)
        if kind not in self._ranks:
            self._ranks[kind] = cs_rank(sigma)
        return self._ranks[kind]

    def market_sigma(self, kind: SigmaKind = "total") -> Array:
        """(date, 1): the mean over the date's forecasts."""
        mean = cs_mean(self.sigma(kind))
        return np.where(np.isnan(mean), np.nan, np.nanmedian(mean)) if self._steady else mean

    @property
    def has_epistemic(self) -> bool:
        return self._forecast.sigma_epistemic is not None

    @property
    def year(self) -> int:
        """The default length of a look-back: a year, or 504 intraday bars."""
        return _BARS_IN_YEAR[self.panel.bar]

    @cached_property
    def returns(self) -> Array:
        """Close to close, and 0 without a trade."""
        return zero_filled(self.bars.returns[self.rows])

    @cached_property
    def market_returns(self) -> Array:
        return np.asarray(np.nan_to_num(self.bars.market[self.rows]))

    @cached_property
    def beta(self) -> Array:
        """Against the universe's mean return, and 1 until there is enough history."""
        slopes = ts_beta(self.bars.returns, self.bars.market, max(self.year, 36))[self.rows]
        return np.asarray(np.nan_to_num(slopes, nan=1.0))

    @property
    def sector(self) -> Array:
        if "sector" not in self.panel:
            raise BfxError("Sector neutrality needs a `sector` column. Name it with --column sector=HEADER.")
        return self.panel.last_sector[self.rows]

    @cached_property
    def size(self) -> Array:
        """Log market cap, standardised among the date's members. 0 where it is unknown."""
        caps = self.bars.in_universe(np.log(self._carried_caps))[self.rows]
        return np.nan_to_num(cs_zscore(caps))

    @property
    def market_cap(self) -> Array:
        return self._carried_caps[self.rows]

    @cached_property
    def benchmark(self) -> Array:
        """The weights that a long-only book is measured against."""
        return benchmark_weights(self.panel)[self.rows].copy()

    @cached_property
    def risk(self) -> RiskModel:
        return RiskModel(self.bars, self.rows, self._correlated)

    @cached_property
    def matured(self) -> Array:
        """Row t holds `realized` for the forecasts of row t - maturity, which has just become known."""
        return shift(self.timing.realized(self.panel)[self.rows], self.timing.maturity)

    @cached_property
    def bars_per_year(self) -> Array:
        """(date, 1), counted on the calendar up to each date, without holes."""
        return periods_so_far(self.panel.dates, self.panel.bar, self.year)[self.rows, None]

    @cached_property
    def idle(self) -> Array:
        """(date,) True where there are members but no forecast at all, as between a user's weekly ones."""
        members = self.panel.members[self.rows]
        return np.asarray(np.isnan(self.mu).all(axis=1) & members.any(axis=1))

    @property
    def _carried_caps(self) -> Array:
        if "market_cap" not in self.panel:
            raise BfxError(
                "Size neutrality and value weights need a `market_cap` column, in --data or --factor-data. "
                "Name it with --column market_cap=HEADER."
            )
        return fill_forward(np.where(self.panel["market_cap"] > 0, self.panel["market_cap"], np.nan))

    def with_sigma_of(self, forecast: Forecast, correlated: bool = True, steady: bool = False) -> "Known":
        """For a control: the same mu and market, with other sigmas."""
        other = replace(self, _forecast=forecast, _correlated=correlated, _steady=steady, _ranks={})
        shared = (*_OWING_NOTHING_TO_SIGMA, *["risk"] * correlated)
        vars(other).update({name: value for name, value in vars(self).items() if name in shared})
        return other

    def until(self, rows: int) -> "Known":
        """The same with only the first `rows` forecast dates."""
        bars = Bars(self.panel.between(0, self._forecast.first + rows))
        return Known(self._forecast.until(rows), bars, self.volatility[:rows], self.timing)
