"""A sweep's tables and manifest."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bfx.errors import BfxError
from bfx.report.cells import measure_of, setting, short_cells
from bfx.report.storage import manifest_of, read_table
from bfx.report.terminal import number
from bfx.report.wording import describe_book, warnings_of

_STATISTICS = (
    ("best_point", "Best point", ".0f"),
    ("best_sharpe", "Its ratio", ".2f"),
    ("best_deflated_sharpe", "Beats luck", ".0%"),
    ("probability", "Overfitting", ".0%"),
    ("past_only_sharpe", "Picked on the past", ".2f"),
)


@dataclass(frozen=True, eq=False, repr=False)
class SweepRecord:
    """`sweep` has a row for each point, and `scenarios` the overfitting statistics of each scenario.

    `selection` is what picking the best point so far earned in the headline scenario.
    """

    manifest: dict[str, Any]
    sweep: pd.DataFrame
    selection: pd.DataFrame
    scenarios: pd.DataFrame
    folder: Path

    @property
    def returns(self) -> pd.DataFrame:
        """Each point's net returns. Read on demand, since they can be large."""
        return read_table(self.folder, "returns").sort_values(["point", "date"], ignore_index=True)

    @property
    def overfitting(self) -> dict[str, Any]:
        """The statistics of the headline scenario, which is the harshest."""
        return {"scenario": {}, "measure": "sharpe"} | dict(self.manifest["overfitting"])

    @property
    def scenario_keys(self) -> list[str]:
        return list(self.overfitting["scenario"])

    @property
    def points(self) -> pd.DataFrame:
        """The points that have a figure to be `judged` on, best first."""
        points = self.sweep.assign(judged=judged_ratios(self.sweep)).dropna(subset="judged")
        return best_first(points)

    @property
    def headline_points(self) -> pd.DataFrame:
        points = self.points
        for key, value in self.overfitting["scenario"].items():
            points = points[points[key] == value]
        return points

    @property
    def measure(self) -> str:
        """What the points are judged on, in words."""
        return measure_of(self.points.get("long_only", pd.Series([False])))

    @property
    def book(self) -> str:
        """What the points' books share, in a line."""
        sides = self.points.get(
            "long_only", self.points["gross_exposure"] <= self.points["net_exposure"] + 1e-9
        )
        return f"{describe_book(self.manifest, sides)}; swept over {', '.join(self.manifest['keys'])}"

    @property
    def warnings(self) -> list[str]:
        warnings = warnings_of(self.manifest)
        if failed := int(self.sweep["error"].notna().sum()):
            warnings.append(f"{failed:,} of {len(self.sweep):,} points failed, and have no figures.")
        if ruined := int(self.sweep["ruined"].eq(True).sum()):
            warnings.append(f"{ruined:,} of {len(self.sweep):,} points ended in ruin, and rank last.")
        if "scenario" not in self.manifest["overfitting"]:
            warnings.append(
                "bfx 0.1 counted costs in a grid as trials, and gave long-only books credit for the market. "
                "If this sweep has either, repeat it with --config."
            )
        return warnings

    def point_rows(self, points: pd.DataFrame, columns: Collection[str]) -> list[list[object]]:
        """Each point's number, its settings and its figures."""
        keys = self.manifest["keys"]
        return [
            [row["point"], *(setting(row[key]) for key in keys), *short_cells(row, columns)]
            for row in points.filter(["point", *keys, *columns, "long_only"]).to_dict("records")
        ]

    def scenario_table(self, most: int) -> tuple[list[str], list[list[str]]]:
        """Headers, and rows for at most so many scenarios, evenly spaced."""
        keys, step = self.scenario_keys, math.ceil(len(self.scenarios) / most)
        rows = [
            [
                *(setting(row[key]) for key in keys),
                *(number(row[name], spec) for name, _, spec in _STATISTICS),
            ]
            for row in self.scenarios.iloc[::step].to_dict("records")
        ]
        return [*keys, *(header for _, header, _ in _STATISTICS)], rows

    def scenario_sentence(self) -> str:
        if len(self.scenarios) < 2:
            return ""
        named = ", ".join(f"{key}={setting(value)}" for key, value in self.overfitting["scenario"].items())
        return (
            f"These answers are for {named}, the harshest of {len(self.scenarios):,} scenarios. "
            "Scenarios are assumptions rather than choices, so points compete only within one."
        )

    def sentences(self) -> list[str]:
        figures = self.overfitting
        best, past_only, hindsight = (
            number(figures[name]) for name in ("best_sharpe", "past_only_sharpe", "best_sharpe_same_dates")
        )
        confidence, overfit = (
            number(figures[name], ".0%") for name in ("best_deflated_sharpe", "probability")
        )
        ratio = "a net Sharpe" if figures["measure"] == "sharpe" else "an information ratio"
        if (count := figures["trials"] - figures["failed"]) == 1:
            return [
                f"The only point has {ratio} of {best}; the confidence that it beats luck is {confidence}.",
                "With one point there is nothing to overfit.",
                "With one point there is nothing to pick.",
            ]
        return [
            f"The best of {count:,} points has {ratio} of {best}; "
            f"allowing for that many trials, the confidence that it beats luck is {confidence}.",
            f"The probability of backtest overfitting is {overfit} (50% is no better than a random pick).",
            f"Picking the best point on past data alone earned {ratio} of {past_only}, "
            f"where the best with hindsight earned {hindsight}.",
        ]

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = manifest_of(folder, "sweep")
        if not manifest["complete"]:
            raise BfxError(f"The sweep in {folder} did not finish. Run the same command again to resume it.")
        pooled = "scenario" not in manifest["overfitting"]  # Format 1 counted every point as a trial.
        scenarios = pd.DataFrame([manifest["overfitting"]]) if pooled else read_table(folder, "scenarios")
        return cls(manifest, read_table(folder, "sweep"), read_table(folder, "selection"), scenarios, folder)


def judged_ratios(summaries: pd.DataFrame) -> "pd.Series[float]":
    """Each row's net Sharpe ratio, or its information ratio if it is long-only."""
    return _by_side(summaries, "sharpe", "information_ratio")


def best_first(summaries: pd.DataFrame) -> pd.DataFrame:
    """A ruined book comes after the others: its mean return, and so its ratio, can still be high."""
    keys = pd.DataFrame({"ruined": summaries["ruined"].eq(True), "ratio": -judged_ratios(summaries)})
    keys.insert(0, "unknown", keys["ratio"].isna())
    return summaries.loc[keys.sort_values(list(keys.columns)).index]


def judged_errors(summaries: pd.DataFrame) -> "pd.Series[float]":
    """The standard errors of `judged_ratios`."""
    return _by_side(summaries, "sharpe_error", "information_ratio_error")


def _by_side(summaries: pd.DataFrame, long_short: str, long_only: str) -> "pd.Series[float]":
    if "long_only" not in summaries:
        return summaries[long_short]
    return summaries[long_short].mask(summaries["long_only"].eq(True), summaries[long_only])
