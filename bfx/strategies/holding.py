"""How long a book is held, and when it is traded."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bfx.engine.forecast.forecast import SigmaKind
from bfx.kernels import Array, kernel
from bfx.parameters import parameter
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Stage, Step


@dataclass(frozen=True)
class Hold(Step):
    """Holds each date's book for several bars, as equal overlapping slices of the capital."""

    stage: ClassVar[Stage] = Stage.HOLD

    hold: int | None = parameter(
        None, "Bars that a slice is held (default: the horizon)", least=1, most=10_000
    )

    def apply(self, book: Book, known: Known) -> Book:
        weights = np.require(book.values, np.float64, ["C", "W"])
        return book.with_values(_overlap(weights, self.hold or known.timing.horizon, known.idle))


@dataclass(frozen=True)
class Rebalance(Step):
    """Trades only every so many bars, counted from the first forecast. Holdings drift in between."""

    stage: ClassVar[Stage] = Stage.HOLD

    rebalance: int = parameter(5, "Bars between rebalances", least=1)

    def apply(self, book: Book, known: Known) -> Book:
        # With sparse forecasts, the first one in each interval is traded.
        dates = np.flatnonzero(~known.idle)
        dates = dates[np.diff(dates // self.rebalance, prepend=-1) > 0]
        weights = np.full_like(book.values, np.nan)
        weights[dates] = book.values[dates]
        return book.with_values(weights)


@dataclass(frozen=True)
class NoTradeBand(Step):
    """Leaves a holding alone while it is near its target. A target of zero is always traded."""

    stage: ClassVar[Stage] = Stage.HOLD

    band: float = parameter(0.0005, "Gap to the target, as a fraction of equity", least=0, most=1)

    def apply(self, book: Book, known: Known) -> Book:
        return replace(book, band=self.band)


@dataclass(frozen=True)
class StopLoss(Step):
    """Closes a position whose loss against the market, since its fill, passes a multiple of its sigma then.

    The loss is seen at a close, and the exit fills after the usual lag. The weight stays in cash.
    """

    stage: ClassVar[Stage] = Stage.STOP

    stop: float = parameter(2.0, "Width of the stop, in sigmas", above=0)
    stop_sigma: SigmaKind = parameter("total", "Which sigma the stop uses")
    cooldown: int | None = parameter(None, "Bars out of the name (default: the horizon)", least=1)

    def apply(self, book: Book, known: Known) -> Book:
        return book.with_values(
            _stop(
                np.array(book.values, np.float64),
                known.returns - known.market_returns,
                known.sigma(self.stop_sigma) * np.float32(self.stop),
                known.timing.lag,
                self.cooldown or known.timing.horizon,
            )
        )


@kernel
def _overlap(weights: Array, bars: int, idle: Array) -> Array:
    """The mean of the last `bars` books, summed afresh so that a name that has left is exactly 0."""
    out = np.zeros(weights.shape)
    for t in range(len(weights)):
        count, row = 0, out[t]
        for past in range(max(t - bars + 1, 0), t + 1):
            if not idle[past]:
                count += 1
                for i in range(len(row)):
                    row[i] += weights[past, i]
        row *= np.nan if idle[t] else 1 / count
    return out


@kernel
def _stop(weights: Array, excess: Array, widths: Array, lag: int, cooldown: int) -> Array:
    assets = weights.shape[1]
    side, growth, width = np.zeros(assets), np.ones(assets), np.zeros(assets)
    filled_at, barred_until = np.zeros(assets, np.int64), np.zeros(assets, np.int64)
    for t in range(len(weights)):
        for i in range(assets):
            if side[i] and t > filled_at[i]:
                growth[i] *= 1 + excess[t, i]
                if side[i] * (growth[i] - 1) < -width[i]:
                    side[i], barred_until[i] = 0.0, t + cooldown
            if t < barred_until[i]:
                weights[t, i] = 0.0
            elif not np.isnan(weights[t, i]) and np.sign(weights[t, i]) != side[i]:
                side[i], growth[i], filled_at[i] = np.sign(weights[t, i]), 1.0, t + lag
                width[i] = width[i] if np.isnan(widths[t, i]) and width[i] else widths[t, i]
    return weights
