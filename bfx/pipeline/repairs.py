"""What the repairs changed in a run's result."""

from dataclasses import replace
from math import isnan
from typing import Any

from bfx.data.checks.problems import counted
from bfx.engine.evaluation.performance import sharpe
from bfx.engine.trading.simulator import simulate
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import Market
from bfx.pipeline.trade import Trading


def effect_of_repairs(market: Market, trading: Trading) -> tuple[dict[str, Any], Findings]:
    """The manifest's record and the notes, from booking the same targets at the prices as they were read."""
    desk, repaired, findings = trading.desk, trading.ledger, Findings()
    first, last = desk.venue.dates[[0, -1]]
    repairs = market.inspection.repairs
    kinds = repairs.loc[repairs["date"].between(first, last), "problem"].value_counts()
    unrepaired = repaired
    if len(kinds):
        venue = replace(desk.venue, panel=market.inspection.unrepaired)
        unrepaired = simulate(trading.decisions.targets, venue, trading.costs, "totals")
    (total, ratio), (raw_total, raw_ratio) = (
        (float(ledger.equity[-1] - 1), sharpe(ledger.net_returns, desk.periods))
        for ledger in (repaired, unrepaired)
    )
    if len(kinds):
        listing = ", ".join(counted(count, str(kind)) for kind, count in kinds.items())
        change = (
            f"With the same targets at the prices as read, the total return would be {raw_total:+.1%}, not "
            f"{total:+.1%}, and the Sharpe ratio {raw_ratio:.2f}, not {ratio:.2f}."
        )
        findings = findings.noting(
            f"Repaired in this run: {listing}. "
            + ("That did not change its result." if abs(raw_total - total) < 1e-9 else change)
        )
    ignored = sum(jump.date <= last for jump in market.panel.rescalings) if trading.decisions.books else 0
    if ignored:
        findings = findings.noting(
            f"Decisions ignore {counted(ignored, 'jump')} that looked like splits; see --no-repair."
        )
    record = {
        "count": int(kinds.sum()),
        "ignored_jumps": ignored,
        "unrepaired_total_return": raw_total,
        "unrepaired_sharpe": None if isnan(raw_ratio) else raw_ratio,
    }
    return record, findings
