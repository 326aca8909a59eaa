"""Running a batch of a sweep's points over one set of forecasts. This is what a worker does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bfx.engine.costs import Costs
from bfx.engine.evaluation.performance import judged_returns
from bfx.engine.targets import Targets
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.recording import summary_row
from bfx.pipeline.trade import Decisions, Desk, decide, ledger_of
from bfx.strategies.known import Known
from bfx.strategies.step import Step
from bfx.strategies.strategy import Strategy

DeskKey = tuple[int, int]  # Places on the grid's market and benchmark axes


@dataclass(frozen=True)
class Shared:
    """What the points of one group share."""

    basis: Known | Targets
    desks: dict[DeskKey, Desk]
    headline: dict[str, float]


@dataclass(frozen=True)
class Point:
    number: int
    strategy: Any  # A portable request
    changes: dict[str, Any]
    costs: Costs
    simulator: str
    desk: DeskKey


@dataclass(frozen=True)
class Outcome:
    number: int
    summary: dict[str, Any]
    dates: Array
    returns: Array
    excess: Array  # Over the benchmark. Empty unless the book is long-only.
    error: str | None = None

    @property
    def judged(self) -> Array:
        return self.excess if len(self.excess) else self.returns

    @classmethod
    def failed(cls, number: int, error: Exception) -> "Outcome":
        return cls(number, {}, np.empty(0, "datetime64[ns]"), np.empty(0), np.empty(0), str(error))


def run_points(shared: Shared, points: Sequence[Point]) -> list[Outcome]:
    """Each point starts from the last one's books, as far as their steps agree and ignore costs."""
    outcomes, last = [], None
    for point in points:
        desk = shared.desks[point.desk]
        try:
            last = _decisions(Strategy.named(point.strategy, point.changes), shared, point, last)
            ledger = ledger_of(point.simulator, last.targets, desk.venue, point.costs, "weights")
        except BfxError as error:
            outcomes.append(Outcome.failed(point.number, error))
            continue
        assert ledger.weights is not None
        summary = summary_row(
            ledger, desk, desk.predicted_volatility(ledger.weights, ledger, ledger.long_only), shared.headline
        )
        dates = desk.venue.dates.to_numpy("datetime64[ns]")[: len(ledger.flows)]
        excess = judged_returns(ledger, desk.benchmark) if ledger.long_only else np.empty(0)
        outcomes.append(Outcome(point.number, summary, dates, ledger.net_returns, excess))
    return outcomes


def _decisions(strategy: Strategy, shared: Shared, point: Point, last: Decisions | None) -> Decisions:
    reusable = (
        min(_shared_steps(last.strategy.steps, strategy.steps), strategy.whole_array_steps) if last else 0
    )
    if last and reusable == len(strategy.steps) == len(last.strategy.steps):
        return last
    broker = shared.desks[point.desk].broker(point.costs)
    return decide(strategy, shared.basis, broker, last.books[: reusable + 1] if last else ())


def _shared_steps(one: Sequence[Step], other: Sequence[Step]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
