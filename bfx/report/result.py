"""What `bfx backtest` gives."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich.console import RenderableType

from bfx.engine.trading.vectorbt_bridge import replay
from bfx.report.output import PagedOutput
from bfx.report.pages.run_page import run_page, run_snippet
from bfx.report.records.run import RunRecord
from bfx.report.summaries.run import run_summary


class Result(RunRecord, PagedOutput):
    """A backtest's tables, each as the Parquet file of the same name, and the ways to show them."""

    def to_html(self, assets: Sequence[str] = ()) -> str:
        """The self-contained report page. It shows `assets` first, even if it has no room for every name."""
        return run_page(self, assets)

    def to_vectorbt(self) -> Any:
        """The run's trades and costs as a vectorbt Portfolio, annualised on the data's own calendar."""
        dates = pd.DatetimeIndex(self.returns["date"])
        close = self.positions.pivot(index="date", columns="asset", values="price").reindex(dates)
        borrow = self.returns["borrow"] * self.returns["equity"].shift(fill_value=1.0)
        return replay(close, self.trades, borrow.to_numpy(), self.summary["periods_per_year"].iloc[0])

    def terminal(self) -> RenderableType:
        return run_summary(self)

    def _repr_html_(self) -> str:
        return run_snippet(self)
