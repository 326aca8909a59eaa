"""What `bfx predict` gives: the newest date's forecasts, target book and orders."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.console import Group, RenderableType

from bfx.report.output import Output
from bfx.report.pages.target_book_snippet import target_book_snippet
from bfx.report.terminal import grid, heading, notices, number, text

_SHOWN, _SECTORS = 8, 3


@dataclass(frozen=True, eq=False, repr=False)
class TargetBook(Output):
    """`positions` holds the targets, the reason for each abstention and the market-wide leverage."""

    manifest: dict[str, Any]
    forecasts: pd.DataFrame
    positions: pd.DataFrame
    orders: pd.DataFrame
    exposures: pd.DataFrame
    skill: pd.DataFrame  # Recent Rank IC and coverage against their history
    problems: pd.DataFrame

    @property
    def book(self) -> pd.DataFrame:
        """Targets and forecasts side by side, from the largest long to the largest short."""
        book = self.positions.merge(self.forecasts, how="left", on=["date", "asset"])
        return book.sort_values(["target", "mu"], ascending=False, ignore_index=True)

    def sentences(self) -> list[str]:
        """The book's risk and exposures, and how the forecasts have lately done."""
        manifest, exposures, skill = self.manifest, self.exposures, self.skill.set_index("metric")
        risk = f"tracking error to {manifest['benchmark']}" if manifest["long_only"] else "volatility"
        sectors = exposures[exposures["kind"] == "sector"]
        minor = sectors["exposure"].abs().nsmallest(max(len(sectors) - _SECTORS, 0)).index
        listed = ", ".join(
            f"{'net' if kind == 'market' else source} {number(value, '+.2f' if kind == 'style' else '+.1%')}"
            for kind, source, value in exposures.drop(minor)[["kind", "source", "exposure"]].to_numpy()
        )
        lately = ", ".join(
            f"{label} {number(skill.loc[name, 'recent'], spec)} "
            f"(before: {number(skill.loc[name, 'history'], spec)})"
            for name, label, spec in (("rank_ic", "Rank IC", ".3f"), ("coverage_90", "90% coverage", ".1%"))
        )
        return [
            f"Predicted {risk}: {number(manifest['predicted_volatility'], '.1%')} a year",
            f"Exposures{' against the benchmark' if manifest['long_only'] else ''}: {listed}",
            f"Last {skill['bars'].iloc[0]:,} matured bars: {lately}",
        ]

    def terminal(self) -> RenderableType:
        book, manifest = self.book, self.manifest
        reasons = ", ".join(
            f"{count:,} {reason}"
            for reason, count in book["reason"][book["reason"] != ""].value_counts().items()
        )
        facts = (
            f"{(book['target'] > 0).sum():,} longs and {(book['target'] < 0).sum():,} shorts, gross exposure "
            f"{book['target'].abs().sum():.2f}, market-wide leverage {number(manifest['leverage'])}\n"
            f"Abstentions: {reasons or 'none'}"
        )
        shown = book if len(book) <= 2 * _SHOWN else pd.concat([book.head(_SHOWN), book.tail(_SHOWN)])
        figures = ("target", "mu", "sigma", "lower_90", "upper_90")
        rows = [
            [row["asset"], *(number(row[name], ".2%") for name in figures), row["reason"]]
            for row in shown.to_dict("records")
        ]
        parts = [*heading(manifest, f"Book for {manifest['date']}: {manifest['label']}")]
        parts += [*(text(warning, "bold yellow") for warning in manifest["warnings"]), text(facts)]
        parts += [*map(text, self.sentences()), ""]
        parts += [grid(["Asset", *figures, "reason"], rows, left=(0, 6)), ""]
        if len(self.orders):
            largest = self.orders.loc[self.orders["value"].abs().nlargest(2 * _SHOWN).index]
            rows = [
                [
                    row["asset"],
                    row["side"],
                    *(number(row[name], spec) for name, spec in (("shares", ",.12g"), ("price", ",.6g"))),
                    number(row["value"], ",.0f"),
                    row["note"],
                ]
                for row in largest.to_dict("records")
            ]
            title = f"Largest of {len(self.orders):,} orders"
            parts += [grid([title, "side", "shares", "price", "value", "note"], rows, left=(0, 1, 5)), ""]
        return Group(*parts, *notices(manifest["notes"][len(manifest["warnings"]) :], self.problems))

    def _repr_html_(self) -> str:
        return target_book_snippet(self.manifest, self.sentences(), self.book, self.orders, self.problems)
