"""Scaling the whole book. It comes last, so that nothing undoes it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bfx.data.factors.operators import cs_sum, ewma, fill_forward, shift
from bfx.data.factors.window_operators import ts_quantile
from bfx.engine.forecast.forecast import SigmaKind
from bfx.kernels import Array
from bfx.parameters import parameter
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Stage, Step

_FEWEST_BARS = 6


@dataclass(frozen=True)
class VolatilityTarget(Step):
    """Scales the book so that its recent volatility on paper would have met a target.

    Under `optimize` the target is for the predicted volatility of the real holdings.
    """

    stage: ClassVar[Stage] = Stage.SCALE

    target_volatility: float = parameter(0.1, "Volatility a year", above=0)
    max_leverage: float = parameter(2.0, "Largest multiple of the unscaled book", above=0)

    def apply(self, book: Book, known: Known) -> Book:
        held = shift(fill_forward(book.values), known.timing.lag + 1)
        invested = cs_sum(np.abs(held)) > 0
        paper = np.where(invested, cs_sum(held * known.returns), np.nan)
        volatility = np.sqrt(ewma(paper * paper, max(known.year / 8, _FEWEST_BARS)) * known.bars_per_year)
        seen = np.cumsum(invested)[:, None] >= max(known.year // 12, _FEWEST_BARS)
        factor = np.where(seen, self.target_volatility / np.fmax(volatility, 1e-12), 1.0)
        return book.scaled(np.minimum(factor, self.max_leverage))


@dataclass(frozen=True)
class Delever(Step):
    """Cuts gross exposure when market-wide sigma is high against its own past.

    Above the trigger, exposure is (trigger level / market-wide sigma) ^ strength.
    """

    stage: ClassVar[Stage] = Stage.SCALE

    delever_sigma: SigmaKind = parameter("novelty", "Which sigma is averaged over the market")
    trigger: float = parameter(0.8, "Quantile of the past at which cutting starts", least=0, most=1)
    lookback: int | None = parameter(None, "Bars of the past (default: two years)", least=2, most=100_000)
    strength: float = parameter(2.0, "How hard exposure falls", least=0)
    floor: float = parameter(0.25, "Lowest exposure", least=0, most=1)

    def apply(self, book: Book, known: Known) -> Book:
        return book.scaled(self.factor(known))

    def factor(self, known: Known) -> Array:
        """(date, 1) the exposure that is kept."""
        sigma, lookback = known.market_sigma(self.delever_sigma), self.lookback or 2 * known.year
        least = min(max(known.year // 12, _FEWEST_BARS), lookback)
        level = shift(ts_quantile(sigma, lookback, self.trigger, least))
        with np.errstate(all="ignore"):
            factor = np.clip((level / sigma.astype(np.float32)) ** self.strength, self.floor, 1)
        return np.nan_to_num(factor, nan=1.0).astype(np.float64)
