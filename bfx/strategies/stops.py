"""Stop losses, measured from the fills that really happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from bfx.data.factors.operators import fill_forward
from bfx.engine.costs import NOT_GIVEN
from bfx.engine.forecast.forecast import SigmaKind
from bfx.engine.targets import Broker, Holdings
from bfx.kernels import Array, part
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
        policy = _Stopped(np.array(book.values, np.float64), new_stops(self, known))
        broker.follow(policy, np.arange(len(policy.weights)), book.band)
        return replace(book, values=policy.weights, untouched=None)


class Stops(NamedTuple):
    """One account's open stops. Without a rule, the arrays are empty."""

    excess: Array  # (date, asset) returns less the market's
    widths: Array
    lag: int
    cooldown: int
    state: Array


class _Stopped(NamedTuple):
    weights: Array
    stops: Stops

    @staticmethod
    def decide(policy: "_Stopped", t: int, holdings: Holdings) -> Array:
        weights: Array = policy.weights[t]
        weights[barred_names(policy.stops, t, holdings.weights)] = 0.0
        return weights


def new_stops(rule: StopLoss | None, known: Known) -> Stops:
    state, timing = np.zeros((4, known.mu.shape[1])), known.timing
    if rule is None:
        return Stops(NOT_GIVEN, NOT_GIVEN, 0, 0, state)
    widths = fill_forward(known.sigma(rule.stop_sigma)) * np.float32(rule.stop)
    return Stops(
        known.returns - known.market_returns, widths, timing.lag, rule.cooldown or timing.horizon, state
    )


@part
def barred_names(stops: Stops, t: int, held: Array) -> Array:
    """(asset,) True for a name that must not be held. It must be shown every bar, in order."""
    excess, widths, lag, cooldown, state = stops
    side, growth, width, barred_until = state[_SIDE], state[_GROWTH], state[_WIDTH], state[_BARRED_UNTIL]
    for i in range(widths.shape[1]):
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
