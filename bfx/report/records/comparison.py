"""Runs side by side, each against the first."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bfx.report.cells import EXCESS, FIGURES, day, interval, measure_of, short_cells
from bfx.report.storage import manifest_of, read_table

BETTER, WORSE, NO_EVIDENCE = "better", "worse", "no evidence"
_CLAIMS = {BETTER: "did better than", WORSE: "did worse than", NO_EVIDENCE: "is not clearly different from"}
_HEADLINE = (
    *("sharpe", "sharpe_error", "gross_sharpe", "annual_return", "annual_volatility", "max_drawdown"),
    *("turnover", "break_even_bps", "rank_ic", "coverage_90", "crps"),
)
_Cells = list[tuple[Any, ...]]  # The first holds the headers.


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonRecord:
    """`summary` has a row for each run: its own summary, and its gain over the first on their shared dates.

    `settings` has a row for each run and setting that differs, and `returns` one for each run and date.
    """

    manifest: dict[str, Any]
    summary: pd.DataFrame
    settings: pd.DataFrame
    returns: pd.DataFrame

    @property
    def warnings(self) -> list[str]:
        """Why the runs' figures may not be comparable, or may not be believed."""
        return list(self.manifest["warnings"])

    @property
    def synthetic(self) -> bool:
        return bool(self.summary["synthetic"].any())

    @property
    def long_only(self) -> "pd.Series[bool]":
        """Which runs were judged on their excess return. Format 1 judged none so."""
        return self.summary.get("long_only", pd.Series(False, self.summary.index))

    @property
    def measure(self) -> str:
        """What the gains are in."""
        return measure_of(self.long_only)

    def sentences(self) -> list[str]:
        first, *others = self.summary.to_dict("records")
        return [_sentence(row, first["run"], self.measure) for row in others]

    def run_rows(self) -> _Cells:
        rows = [
            (
                row["run"],
                row.get("book", row["label"]) + (f". Note: {row['note']}" if row.get("note") else ""),
                row["data"],
                f"{day(row['start'])} to {day(row['end'])}",
                Path(row["folder"]).name or "-",
            )
            for row in self.summary.to_dict("records")
        ]
        return [("Run", "Book", "Data", "Dates", "Folder"), *rows]

    def figure_rows(self) -> _Cells:
        names = (*EXCESS, *_HEADLINE) if self.long_only.any() else _HEADLINE
        columns = [short_cells(row, names) for row in self.summary.to_dict("records")]
        rows = zip((FIGURES[name][0] for name in names), *columns, strict=True)
        return [("Figure", *self.summary["run"]), *rows, ("Did sigma help?", *self.summary["sigma_verdict"])]

    def setting_rows(self) -> _Cells:
        rows = [(key, *values) for key, values in self.settings.groupby("setting", sort=False)["value"]]
        return [("Setting", *self.summary["run"]), *rows]

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = manifest_of(folder, "comparison")
        return cls(manifest, *(read_table(folder, name) for name in ("summary", "settings", "returns")))


def _sentence(row: dict[Any, Any], first: str, measure: str) -> str:
    shared = f"{row['shared_bars']:,} shared bars"
    if pd.isna(row["ci_low"]):
        return f"{row['run']} cannot be tested against {first}: too few bars or trades to tell, in {shared}."
    return (
        f"{row['run']} {_CLAIMS[row['verdict']]} {first}: a difference in {measure} of "
        f"{row['sharpe_gain']:+.2f} over {shared}, 95% interval {interval(row['ci_low'], row['ci_high'])}."
    )
