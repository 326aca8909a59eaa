"""A run's return and risk over any period, by source and by name."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType

from bfx.errors import BfxError
from bfx.report.terminal import as_text, grid, number, text

_SHOWN_NAMES, _SHOWN_SECTORS, _SAID = 5, 6, 3
_SHOWS = 0.0005  # Less would be printed as 0.0%.


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`sources` adds up to the period's return and to its volatility, and `names` to its return before costs.

    Each bar counts by the equity that it began with, which is what makes the parts add up to the whole.
    """

    start: pd.Timestamp
    end: pd.Timestamp
    sources: pd.DataFrame  # kind, source, return, volatility, and for a long-only book tracking_error
    names: pd.DataFrame  # asset, return: from the worst to the best

    @classmethod
    def of(
        cls,
        returns: pd.DataFrame,
        attribution: pd.DataFrame,
        positions: pd.DataFrame,
        periods: float,
        start: Any,
        end: Any,
    ) -> "Explanation":
        if not len(attribution):
            raise BfxError("This run was saved before attribution existed. Repeat it with --config.")
        net = _between(returns, start, end).set_index("date")["net_return"]
        growth = (1 + net).cumprod().shift(fill_value=1.0)
        span = net.index[0], net.index[-1]
        rows = _dated(attribution, *span)
        sources = rows[rows["date"] == span[0]][["kind", "source"]].reset_index(drop=True)
        parts = rows["return"].to_numpy().reshape(len(net), len(sources))
        sources["return"], sources["volatility"] = growth.to_numpy() @ parts, _risk_shares(parts, periods)
        benchmark = ((sources["kind"] == "market") & (sources["source"] == "benchmark")).to_numpy()
        if benchmark.any():
            sources["tracking_error"] = _risk_shares(parts * ~benchmark, periods)
        held = _dated(positions, *span)
        gains = held["contribution"] * growth.reindex(held["date"]).to_numpy()
        names = gains.groupby(held["asset"]).sum().sort_values().rename("return").reset_index()
        return cls(*span, sources, names[names["return"] != 0].reset_index(drop=True))

    @property
    def sentence(self) -> str:
        """The sources and names that moved the return most in the direction that it went."""
        total = self.sources["return"].sum()
        sign = -1 if total < 0 else 1

        def largest(labels: "pd.Series[Any]", values: "pd.Series[Any]") -> str:
            places = (values * sign)[values * sign >= _SHOWS].nlargest(_SAID).index
            return ", ".join(f"{labels[place]} {values[place]:+.1%}" for place in places) or "none"

        return (
            f"Of {total:+.1%} from {self.start:%Y-%m-%d} to {self.end:%Y-%m-%d}, the largest parts were "
            f"{largest(self._labels, self.sources['return'])}. The names that "
            f"{'lost' if total < 0 else 'made'} most were "
            f"{largest(self.names['asset'], self.names['return'])}."
        )

    def terminal(self) -> RenderableType:
        sources = self.sources.assign(source=self._labels).set_index("source")
        sectors = sources["kind"] == "sector"
        minor = sectors & ~sources.index.isin(sources["return"][sectors].abs().nlargest(_SHOWN_SECTORS).index)
        figures = sources.drop(columns="kind")
        shown = figures.groupby(figures.index.where(~minor, "other sectors"), sort=False).sum()
        rows = [
            (label, *(number(value, "+.2%") for value in row))
            for label, row in zip([*shown.index, "Total"], [*shown.to_numpy(), figures.sum()], strict=True)
        ]
        headers = ["Source", *(str(name).replace("_", " ").capitalize() for name in figures)]
        names = self.names.drop(self.names.index[_SHOWN_NAMES:-_SHOWN_NAMES])[::-1]
        by_name = grid(
            ("Name", "Return"), [(asset, number(value, "+.2%")) for asset, value in names.to_numpy()]
        )
        return Group(text(self.sentence, "bold"), "", grid(headers, rows), "", by_name)

    def __repr__(self) -> str:
        return as_text(self.terminal())

    @property
    def _labels(self) -> "pd.Series[str]":
        words = {
            "style": "{} style",
            "sector": "sector {}",
            "selection": "stock selection",
            "cost": "{} cost",
        }
        pairs = zip(self.sources["kind"], self.sources["source"], strict=True)
        return pd.Series(
            [
                words.get(kind, "{}").format(str(name).replace("_", " ") if kind == "cost" else name)
                for kind, name in pairs
            ],
            dtype="str",
        )


def _between(returns: pd.DataFrame, start: Any, end: Any) -> pd.DataFrame:
    """As pandas slices by label: "2020" is that whole year, and "2020-03" that month."""
    dates = pd.DatetimeIndex(returns["date"])
    try:
        bounds = [None if day is None else str(day) for day in (start, end)]
        for day in filter(None, bounds):
            pd.to_datetime(day, format="ISO8601")
        rows = returns.iloc[dates.slice_indexer(bounds[0], bounds[1])]
    except (ValueError, TypeError, KeyError):
        raise BfxError(
            f"A period's start and end must be dates such as 2020-12-31, not {start!r} and {end!r}."
        ) from None
    if not len(rows):
        raise BfxError(
            f"The run has no bar from {start} to {end}. "
            f"It covers {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}."
        )
    return rows


def _dated(table: pd.DataFrame, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
    return table.iloc[table["date"].searchsorted(first) : table["date"].searchsorted(last, "right")]


def _risk_shares(parts: Any, periods: float) -> Any:
    """Each column's covariance with their sum, over its deviation: the shares add up to that deviation."""
    centred = parts - parts.mean(axis=0)
    total = centred.sum(axis=1)
    with np.errstate(all="ignore"):
        return total @ centred / np.sqrt(total @ total * (len(total) - 1) / periods)
