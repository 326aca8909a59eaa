"""The `optimize` step: it turns its own settings and those of the steps after it into one problem."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bfx.engine.costs import NOT_GIVEN
from bfx.engine.targets import Broker
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.parameters import parameter
from bfx.strategies.holding import Hold, NoTradeBand, Rebalance, decision_bars
from bfx.strategies.known import Known
from bfx.strategies.optimizer.policy import Appetite, new_optimizer
from bfx.strategies.optimizer.posing import LIMITS, Decided, Fees, Mandate
from bfx.strategies.optimizer.views import views_of
from bfx.strategies.scaling import Delever, VolatilityTarget
from bfx.strategies.shaping import Cap, Neutral
from bfx.strategies.step import Book, PolicyStep, Stage, Step, find
from bfx.strategies.stops import StopLoss, new_stops

_MOST_GROSS = 2.0
_TRACKING_ERROR = 0.03
_SHORTFALL = 0.75  # A book this far under its wanted size, on average, is remarked on.
_RESCALED = 1.5
_ORDERS_AFTER_A_JUMP = 3  # The first may be refused.


@dataclass(frozen=True)
class Optimize(PolicyStep):
    """Maximises mu less risk less the run's own costs, from the real holdings.

    The steps after it are not applied to its answer: they become its limits.
    """

    stage: ClassVar[Stage] = Stage.SIZE
    absorbs_later_steps: ClassVar[bool] = True

    long_only: bool = parameter(False, "Fully invested with no shorts, with risk taken against the benchmark")
    tracking_error: float | None = parameter(
        None,
        f"Risk a year against the benchmark; implies long_only (default: {_TRACKING_ERROR})",
        above=0,
        most=1,
    )
    max_turnover: float | None = parameter(None, "Purchases plus sales a year, over equity", above=0)
    learn_scale: bool = parameter(True, "Rescale mu once matured forecasts show that its size is wrong")

    @property
    def against_benchmark(self) -> bool:
        return self.long_only or self.tracking_error is not None

    def decide(self, book: Book, known: Known, broker: Broker, later: Sequence[Step]) -> Book:
        hold, band, stop, delever = (
            find(later, Hold),
            find(later, NoTradeBand),
            find(later, StopLoss),
            find(later, Delever),
        )
        views, scale = views_of(
            book, known, (hold.hold or known.timing.horizon) if hold else 1, self.learn_scale
        )
        leverage = delever.factor(known) if delever else np.ones((len(scale), 1))
        size = np.array((leverage * book.budget)[:, 0], np.float64)
        appetite = Appetite(size, float(self._volatility(later) or 0), float(self.max_turnover or 0))
        limits = _fees(known, broker), self._mandate(known, broker, later)
        decisions = decision_bars(known, find(later, Rebalance))
        policy = new_optimizer(known, views, scale, limits, appetite, decisions, new_stops(stop, known))
        decided = policy.decided
        book = replace(book, band=band.band) if band else book
        broker.follow(policy, np.arange(len(scale)) if stop else decisions, book.band)
        for date, asset, _ in known.panel.rescalings:
            # The account took this jump for a split. If it was none, only an order restores the weight.
            if date >= known.dates[0]:
                decided.untouched[decisions[known.dates[decisions] >= date][:_ORDERS_AFTER_A_JUMP], asset] = (
                    False
                )
        return replace(
            book,
            values=decided.weights,
            leverage=leverage,
            max_weight=limits[1].max_weight or np.inf,
            untouched=decided.untouched,
            remarks=(*book.remarks, *_remarks(decided, known, appetite, decisions, scale)),
        )

    def _volatility(self, later: Sequence[Step]) -> float | None:
        target = find(later, VolatilityTarget)
        if not self.against_benchmark:
            return target.target_volatility if target else None
        if target:
            raise BfxError(
                "A long-only book's risk is set against its benchmark: use strategy.tracking_error in place "
                "of strategy.target_volatility."
            )
        return self.tracking_error or _TRACKING_ERROR

    def _mandate(self, known: Known, broker: Broker, later: Sequence[Step]) -> Mandate:
        neutral, cap, target = (
            find(later, Neutral) or Neutral("none"),
            find(later, Cap),
            find(later, VolatilityTarget),
        )
        sectors = neutral.sectors(known)
        return Mandate(
            ~known.panel.traded[known.rows],
            broker.frictions.unshortable,
            known.benchmark if self.against_benchmark else NOT_GIVEN,
            np.empty((0, 0), np.int16) if sectors is None else np.array(sectors),
            neutral.styles(known),
            cap.max_weight if cap else 0.0,
            target.max_leverage if target else _MOST_GROSS,
        )


def _fees(known: Known, broker: Broker) -> Fees:
    costs, frictions = broker.costs, broker.frictions
    return Fees(
        costs.buy + costs.sell + frictions.stamp_duty.sum(axis=1),
        frictions.expected_half_spread,
        frictions.borrow,
        float(costs.borrow),
        known.timing.horizon / known.bars_per_year[:, 0],
        frictions.expected_traded_value if costs.capital else NOT_GIVEN,
        frictions.volatility if costs.capital else NOT_GIVEN,
        float(costs.capital or 0),
        float(costs.impact),
        float(costs.participation),
    )


def _remarks(
    decided: Decided, known: Known, appetite: Appetite, decisions: Array, scale: Array
) -> Iterator[str]:
    for limit, missed in zip(LIMITS, decided.gave_way.T, strict=True):
        if len(dates := known.dates[missed]):
            span = f"{dates[0]:%Y-%m-%d}" + f" to {dates[-1]:%Y-%m-%d}" * (len(dates) > 1)
            yield (
                f"The optimiser's limits could not all be met, so {limit} gave way on {len(dates):,} of "
                f"{len(decisions):,} decisions ({span})."
            )
    reached = decided.reached[np.isfinite(decided.reached)]
    what = "its risk target" if appetite.volatility else "a gross exposure of 1"
    if len(reached) and reached.mean() < _SHORTFALL:
        yield (
            f"The book averaged {reached.mean():.0%} of {what}: the limits left no room for more, or mu was "
            "too small to pay for the trades."
        )
    elif len(reached) and reached[-1] < _SHORTFALL / 2:
        yield f"The last book is only {reached[-1]:.0%} of {what}."
    elif appetite.volatility and (over := int((reached > 1.1).sum())):
        yield (
            f"The other limits kept the book's risk above its target on {over:,} "
            f"of {len(decisions):,} decisions."
        )
    if not 1 / _RESCALED < scale[-1] < _RESCALED:
        yield (
            f"Matured forecasts show that mu is too {'large' if scale[-1] < 1 else 'small'}, so by the end "
            f"the optimiser multiplied it by {scale[-1]:.2g}."
        )
