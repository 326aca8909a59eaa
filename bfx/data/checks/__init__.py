"""Finds every problem in a Panel in one pass, and keeps what hindsight repairs away from decisions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bfx.data.checks.coverage import carry_over_absences, coverage_problems
from bfx.data.checks.dates import drop_false_dates
from bfx.data.checks.jumps import Jump, find_jumps
from bfx.data.checks.prices import range_problems, settle_prices
from bfx.data.checks.problems import combine, problem_rows, summarise
from bfx.data.checks.splits import without_suspect_jumps
from bfx.data.panel import Panel

__all__ = ["Inspection", "inspect", "summarise"]


@dataclass(frozen=True, eq=False)
class Inspection:
    """Three panels on the same dates. Each is worked out on first use, and shares what it can."""

    unrepaired: Panel  # The prices as they were read
    false_dates: pd.DataFrame  # Problems of the dates that were left out
    repair: bool = True

    @cached_property
    def panel(self) -> Panel:
        """For decisions: its rows up to t depend on no later row."""
        return without_suspect_jumps(self.unrepaired, self._jumps) if self.repair else self.unrepaired

    @property
    def settled(self) -> Panel:
        """Bad ticks removed and splits undone with hindsight: for the ledger and the final scoring only."""
        return self._settlement[0] if self.repair else self.unrepaired

    @property
    def repairs(self) -> pd.DataFrame:
        """The problems for which `settled` differs from `unrepaired`."""
        found = self._price_problems
        return found[found["action"] != "kept"]

    @cached_property
    def problems(self) -> pd.DataFrame:
        """Columns date, asset, problem, action ("set aside", "adjusted" or "kept") and detail."""
        found = [
            self.false_dates,
            self._price_problems,
            *range_problems(self.settled),
            *coverage_problems(self.unrepaired),
        ]
        return combine([*unread_problems(self.unrepaired.set_aside), *found])

    @property
    def _price_problems(self) -> pd.DataFrame:
        found = self._settlement[1]
        if self.repair:
            return found
        return found.assign(action="kept", detail=found["detail"].str.replace(";.*", "", regex=True))

    @cached_property
    def _jumps(self) -> list[Jump]:
        return find_jumps(self.unrepaired, "close")

    @cached_property
    def _settlement(self) -> tuple[Panel, pd.DataFrame]:
        return settle_prices(self.unrepaired, self._jumps)


def inspect(panel: Panel, repair: bool = True, trust_last: bool = False) -> Inspection:
    """Where nothing needs changing, the result's panels are the one that came in.

    `trust_last` keeps a last date that looks unfinished.
    """
    panel, false_dates = drop_false_dates(panel, trust_last)
    return Inspection(carry_over_absences(panel), false_dates, repair)


def unread_problems(rows: pd.DataFrame | None) -> Iterator[pd.DataFrame]:
    """What a reader set aside, as problems."""
    if rows is not None and len(rows):
        assets, details = (rows[name].astype(object).fillna("") for name in ("asset", "detail"))
        yield problem_rows(pd.to_datetime(rows["date"]), assets, rows["problem"], "set aside", details)
