"""A backtest's tables and manifest."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bfx.engine.evaluation.performance import excess_returns
from bfx.kernels import Array
from bfx.report.explanation import Explanation
from bfx.report.records.earlier_formats import upgraded
from bfx.report.storage import manifest_of, read_table
from bfx.report.tables import empty_tables
from bfx.report.wording import benchmark_of, describe_book, warnings_of

DECIDING_CONTROLS = ("mu", "shuffled")  # The others are there for context.


@dataclass(frozen=True, eq=False, repr=False)
class RunRecord:
    """Each table is the Parquet file of the same name; docs/outputs.md lists their columns.

    A table that does not apply to a run, such as `forecasts` with --weights, has no rows.
    """

    manifest: dict[str, Any]
    summary: pd.DataFrame
    returns: pd.DataFrame
    positions: pd.DataFrame
    trades: pd.DataFrame
    years: pd.DataFrame
    drawdowns: pd.DataFrame
    controls: pd.DataFrame
    steps: pd.DataFrame
    forecasts: pd.DataFrame
    calibration: pd.DataFrame
    diagnostics: pd.DataFrame
    skill: pd.DataFrame
    pit: pd.DataFrame
    quantiles: pd.DataFrame
    selective: pd.DataFrame
    factors: pd.DataFrame
    attribution: pd.DataFrame
    exposures: pd.DataFrame
    capacity: pd.DataFrame
    liquidity: pd.DataFrame
    importance: pd.DataFrame
    problems: pd.DataFrame

    @property
    def verdict(self) -> str | None:
        """`helps`, `hurts` or `no evidence`. None if the strategy does not use sigma."""
        verdict: str | None = self.manifest["verdict"]
        return verdict

    @property
    def long_only(self) -> bool:
        """Such a book is judged on its return over the benchmark's."""
        return bool(self.summary["long_only"].iloc[0])

    @property
    def benchmark(self) -> str:
        """Its name."""
        return benchmark_of(self.manifest)

    @property
    def book(self) -> str:
        """What was traded, in a line."""
        return describe_book(self.manifest, [self.long_only])

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.manifest, self.problems)

    @property
    def gains_in(self) -> str:
        """The column of `controls` and `steps` that their gains are in. Format 1 has only `sharpe`."""
        return "information_ratio" if self.long_only and "information_ratio" in self.steps else "sharpe"

    def explain(self, start: Any = None, end: Any = None) -> Explanation:
        """Return and risk by source, and by name, from `start` to `end`: dates, months or years."""
        periods = self.summary["periods_per_year"].iloc[0]
        return Explanation.of(self.returns, self.attribution, self.positions, periods, start, end)

    def judged(self, column: str) -> Array:
        """A column of `returns`, less the benchmark's if the book is long-only."""
        return judged_series(self.returns, column, self.long_only)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A table that came after the run was saved has no rows."""
        manifest, absent = manifest_of(folder, "backtest"), empty_tables()
        stored = [name for name in TABLES if f"{name}.parquet" in manifest["files"] or name not in absent]
        tables = {name: read_table(folder, name) if name in stored else absent[name] for name in TABLES}
        tables["summary"], tables["returns"] = upgraded(tables["summary"], tables["returns"])
        return cls(manifest, **tables)


def judged_series(returns: pd.DataFrame, column: str, long_only: bool) -> Array:
    own = returns[column].to_numpy()
    return excess_returns(own, returns["benchmark_return"].to_numpy()) if long_only else own


TABLES = tuple(field.name for field in fields(RunRecord) if field.name != "manifest")
