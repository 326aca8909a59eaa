"""Stop losses, measured from the fills that really happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bfx.data.factors.operators import fill_forward
from bfx.engine.forecast.forecast import SigmaKind
from bfx.engine.targets import Broker, Holdings
from bfx.kernels import Array, kernel
from bfx.parameters import parameter
from bfx.strategies.known import Known
from bfx.strategies.step import Book, PolicyStep, Stage, Step

_SIDE, _GROWTH, _WIDTH, _BARRED_UNTIL = range(4)


@dataclass(frozen=True)
class StopLoss(PolicyStep):
    """Closes a position whose loss against the market, since its fill, passes a multiple of its sigma then.

    The loss is seen at a close, and the exit fills after the usual lag. The weight stays in cash.
    """

    stage: ClassVar[Stage] = Stage.STOP

    stop: float = parameter(2.0, "Width of the stop, in sigmas", above=0)
    stop_sigma: SigmaKind = parameter("total", "Which sigma the stop uses")
    cooldown: int | None = parameter(None, "Bars out of the name (default: the horizon)", least=1)

    def decide(self, book: Book, known: Known, broker: Broker, later: Sequence[Step]) -> Book:
        weights, stops = np.array(book.values, np.float64), Stops(self, known)

        def policy(t: int, holdings: Holdings) -> Array:
            weights[t, stops.barred(t, holdings.weights)] = 0.0
            return np.asarray(weights[t])

        broker.follow(policy, np.arange(len(weights)), book.band)
        return replace(book, values=weights, untouched=None)


class Stops:
    """One account's open stops. It must be shown every bar, in order."""

    def __init__(self, rule: StopLoss, known: Known) -> None:
        self._excess = known.returns - known.market_returns
        self._widths = fill_forward(known.sigma(rule.stop_sigma)) * np.float32(rule.stop)
        self._timing = known.timing.lag, rule.cooldown or known.timing.horizon
        self._state = np.zeros((4, known.mu.shape[1]))

    def barred(self, t: int, held: Array) -> Array:
        """(asset,) True for a name that must not be held."""
        return _barred(t, held, self._excess, self._widths, *self._timing, self._state)


@kernel
def _barred(
    t: int, held: Array, excess: Array, widths: Array, lag: int, cooldown: int, state: Array
) -> Array:
    side, growth, width, barred_until = state[_SIDE], state[_GROWTH], state[_WIDTH], state[_BARRED_UNTIL]
    for i in range(len(held)):
        if np.sign(held[i]) != side[i]:
            # With no lag a fill is first seen on the next bar, so that bar's return already counts.
            side[i], width[i] = np.sign(held[i]), widths[max(t - max(lag, 1), 0), i]
            growth[i] = 1.0 if lag else 1 + excess[t, i]
        else:
            growth[i] *= 1 + excess[t, i]
        if side[i] * (growth[i] - 1) < -width[i]:
            barred_until[i], width[i] = t + cooldown, np.inf
        elif side[i] and width[i] == np.inf:  # The exit was refused, so it is tried again.
            barred_until[i] = max(barred_until[i], t + 1)
    return np.asarray(t < barred_until)
