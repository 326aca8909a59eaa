"""A sweep's leading point gets the scrutiny of a single run, which is too slow for every point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bfx.commands.sweep.grid import Grid
from bfx.commands.sweep.points import Outcome, Point, Shared
from bfx.commands.sweep.scenarios import harshness
from bfx.pipeline.diagnosis import doubts_about
from bfx.pipeline.recording import surprises
from bfx.pipeline.trade import Trading, decide, ledger_of
from bfx.report.wording import warnings_of
from bfx.strategies.strategy import Strategy


@dataclass
class Leader:
    """The best point so far under the dearest assumptions, and what a single run would warn of."""

    grid: Grid
    outcome: Outcome | None = None
    warnings: Sequence[str] = ()
    doubts: Sequence[str] = ()

    def consider(self, outcomes: Sequence[Outcome]) -> None:
        rivals = [outcome for outcome in (self.outcome, *outcomes) if outcome and outcome.error is None]
        self.outcome = max(rivals, key=self._standing, default=None)

    def examine(self, shared: Shared, point: Point) -> None:
        assert self.outcome is not None
        desk = shared.desks[point.desk]
        decisions = decide(
            Strategy.named(point.strategy, point.changes), shared.basis, desk.broker(point.costs)
        )
        ledger = ledger_of(point.simulator, decisions.targets, desk.venue, point.costs)
        doubts = doubts_about(Trading(desk, point.costs, decisions, ledger), self.outcome.summary)
        self.doubts = [f"At point {point.number}: {doubt}" for doubt in doubts]
        self.warnings = warnings_of({"notes": list(surprises(ledger, desk.venue, shared.headline))})

    def _standing(self, outcome: Outcome) -> tuple[float, ...]:
        ratio = outcome.summary["information_ratio" if outcome.summary["long_only"] else "sharpe"]
        known = ratio if math.isfinite(ratio) else -math.inf
        solvent = math.isfinite(ratio) and not outcome.summary["ruined"]
        return (*harshness(self.grid.values(outcome.number)), solvent, known, -outcome.number)
