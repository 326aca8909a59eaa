"""Running a batch of a sweep's points over one set of forecasts. This is what a worker does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bfx.engine.targets import Targets
from bfx.engine.trading.ledger import Costs
from bfx.engine.trading.venue import Venue
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.recording import summary_row
from bfx.pipeline.trade import keep_books
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Step
from bfx.strategies.strategy import Strategy, targets_of


@dataclass(frozen=True)
class Shared:
    """What the points of one group share. It holds either what is known, or a user's own targets."""

    source: Known | Targets
    venues: dict[str, Venue]  # By market
    benchmarks: dict[int, Array]  # By place on the grid's benchmark axis
    headline: dict[str, float]
    periods: float
    synthetic: bool


@dataclass(frozen=True)
class Point:
    number: int
    strategy: Any  # A portable request
    changes: dict[str, Any]
    costs: Costs
    market: str
    simulator: str
    benchmark: int


@dataclass(frozen=True)
class Outcome:
    number: int
    summary: dict[str, Any]
    dates: Array
    returns: Array
    error: str | None = None

    @classmethod
    def failed(cls, number: int, error: Exception) -> "Outcome":
        return cls(number, {}, np.empty(0, "datetime64[ns]"), np.empty(0), str(error))


def run_points(stage: Shared, points: Sequence[Point]) -> list[Outcome]:
    """Each point starts from the last one's books, as far as their steps agree."""
    outcomes = []
    steps: Sequence[Step] = ()
    books: list[Book] = []
    for point in points:
        try:
            if isinstance(stage.source, Known):
                strategy = Strategy.named(point.strategy, point.changes)
                if strategy.steps != steps:
                    strategy.refuse_look_ahead(stage.source)
                    books = strategy.books(stage.source, books[: _shared_steps(steps, strategy.steps) + 1])
                    steps = strategy.steps
            targets = stage.source if isinstance(stage.source, Targets) else targets_of(books[-1])
            venue = stage.venues[point.market]
            ledger = keep_books(point.simulator, targets, venue, point.costs, detail=False)
        except BfxError as error:
            outcomes.append(Outcome.failed(point.number, error))
            continue
        benchmark = stage.benchmarks[point.benchmark]
        summary = summary_row(ledger, benchmark, stage.periods, stage.headline, stage.synthetic)
        dates = venue.dates.to_numpy("datetime64[ns]")[: len(ledger.flows)]
        outcomes.append(Outcome(point.number, summary, dates, ledger.net_returns))
    return outcomes


def _shared_steps(one: Sequence[Step], other: Sequence[Step]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
