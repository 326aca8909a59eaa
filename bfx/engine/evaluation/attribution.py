"""Where each bar's return came from: the market, styles, sectors, stock selection and costs.

On each bar the names' returns are regressed on their sectors and styles at the close before. A source's
return is the book's exposure at that close times the fitted return. Selection is what is left.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_demean, cs_mean, cs_sum, shift
from bfx.data.factors.styles import style_exposures
from bfx.engine.trading import codes
from bfx.engine.trading.ledger import Ledger
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array, kernel

OTHER_SECTORS = "(other)"
_FEWEST_FOR_STYLES = 20  # With fewer names, six styles would explain any return.
_FEWEST_IN_SECTOR = 3
_LARGEST_MOVE = 6.0  # In the bar's mean absolute moves: one name's collapse is not its sector's.

Origin = tuple[str, str]  # Kind and name


@dataclass(frozen=True, eq=False)
class Characteristics:
    """What names are described by, on a run's rows."""

    styles: Mapping[str, Array]  # (date, asset), standardised among members and 0 for others
    sectors: Array  # (date, asset) positions in `sector_names`
    sector_names: tuple[str, ...]
    members: Array

    @classmethod
    def of(cls, bars: Bars, rows: slice) -> "Characteristics":
        panel, members, styles = bars.panel, bars.panel.members[rows], style_exposures(bars, rows)
        for values in styles.values():
            np.copyto(values, 0, where=~members)
        sectors = np.where(panel.last_sector[rows] < 0, len(panel.sectors), panel.last_sector[rows])
        return cls(styles, sectors.astype(np.int16), (*panel.sectors, OTHER_SECTORS), members)

    def exposures(self, weights: Array) -> dict[Origin, Array]:
        """Each is (date,). For a style it is in deviations, and for the market and sectors in weights."""
        bars = len(weights)
        found = {("market", "market"): cs_sum(weights)[:, 0]}
        found |= {
            ("style", name): np.einsum("ij,ij->i", weights, own[:bars]) for name, own in self.styles.items()
        }
        if len(self.sector_names) > 1:
            sums = _by_sector(weights, self.sectors, len(self.sector_names))
            found |= {
                ("sector", name): own
                for name, own in zip(self.sector_names, sums.T, strict=True)
                if own.any()
            }
        return found

    def fitted_returns(self, returns: Array) -> dict[Origin, Array]:
        """Each is (date,): what an exposure of 1 at that close earned from `returns`, the next bar's."""
        returns = np.where(self.members, returns.astype(np.float32), np.float32("nan"))
        market, relative = np.nan_to_num(cs_mean(returns)[:, 0]), cs_demean(returns)
        reach = (_LARGEST_MOVE * cs_mean(np.abs(relative))).astype(np.float32)
        series = (*self.styles.values(), cs_demean(np.clip(relative, -reach, reach)))
        products, means, counts = _within_sectors(series, self.sectors, len(self.sector_names))
        ridge = np.eye(len(self.styles))  # As one name with no return: enough to keep a solution.
        slopes = np.linalg.solve(products[:, :-1, :-1] + ridge, products[:, :-1, -1:])[:, :, 0]
        slopes[counts < _FEWEST_FOR_STYLES] = 0.0
        sectors = means[:, :, -1] - np.einsum("tsk,tk->ts", means[:, :, :-1], slopes)
        return {
            ("market", "market"): market,
            **{("style", name): own for name, own in zip(self.styles, slopes.T, strict=True)},
            **{("sector", name): own for name, own in zip(self.sector_names, sectors.T, strict=True)},
        }


def attribute(
    ledger: Ledger, venue: Venue, seen: Bars, benchmark: Array | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `attribution` and `exposures` tables. A long-only book's are relative to `benchmark`'s weights.

    `seen` describes the names as they were at the time.
    """
    assert ledger.weights is not None
    bars, weights, described = len(ledger.flows), ledger.weights, Characteristics.of(seen, venue.rows)
    with np.errstate(all="ignore"):
        following = np.full(venue.close.shape, np.nan)
        np.divide(venue.close[1:], venue.close[:-1], out=following[:-1])
    following -= 1
    following[~np.isfinite(following)] = np.nan
    earned: dict[Origin, Array] = {}
    if benchmark is not None:
        benchmark = benchmark[:bars]
        weights, earned["market", "benchmark"] = (
            weights - benchmark,
            cs_sum(benchmark * following[:bars])[:, 0],
        )
    exposures, fitted = described.exposures(weights), described.fitted_returns(following)
    earned |= {source: exposure * fitted[source][:bars] for source, exposure in exposures.items()}
    earned = {source: np.nan_to_num(shift(own)) for source, own in earned.items()}
    earned["selection", "selection"] = ledger.net_returns + ledger.cost_returns - sum(earned.values())
    for name in codes.COSTS:
        if (cost := ledger.flows[:, codes.FLOWS.index(name)]).any() or name == "commission":
            earned["cost", name] = -ledger.share_of_equity(cost)
    dates = venue.dates[:bars]
    return by_source(dates, earned, "return"), by_source(dates, exposures, "exposure")


def contributions(ledger: Ledger, venue: Venue) -> Array:
    """(date, asset) each name's gain before costs, over the equity of the close before."""
    assert ledger.weights is not None and ledger.trades is not None
    trades, gains = ledger.trades, ledger.weights * ledger.equity[:, None]
    if ledger.ruined:  # Its last holdings were not recorded, since they are a share of nothing.
        last, bar = trades.date == len(gains) - 1, len(gains) - 1
        shares = np.bincount(trades.asset[~last], trades.shares[~last], gains.shape[1]).astype(float)
        shares[trades.asset[last]] += trades.shares[last]
        gains[bar] = shares * venue.close[bar]
    gains[1:] = np.diff(gains, axis=0)
    gains[trades.date, trades.asset] -= trades.shares * venue.fill_price[trades.date, trades.asset]
    gains /= ledger.opening_equity[:, None]
    return np.asarray(gains)


def by_source(dates: pd.DatetimeIndex, series: Mapping[Origin, Array], column: str) -> pd.DataFrame:
    """A row for each date and source."""
    kinds, names = (pd.array(part, "str") for part in zip(*series, strict=True))
    places = np.tile(np.arange(len(series)), len(dates))
    columns = {
        "date": dates.as_unit("ns").repeat(len(series)),
        "kind": kinds.take(places),
        "source": names.take(places),
    }
    return pd.DataFrame(columns | {column: np.column_stack(list(series.values())).ravel()})


@kernel
def _by_sector(weights: Array, sectors: Array, count: int) -> Array:
    sums = np.zeros((len(weights), count))
    for t in range(len(weights)):
        for i in range(weights.shape[1]):
            sums[t, sectors[t, i]] += weights[t, i]
    return sums


@kernel
def _within_sectors(series: tuple[Array, ...], sectors: Array, count: int) -> tuple[Array, Array, Array]:
    """By date: the series' products about their sectors' means, those means, and the number of names.

    Names count where the last series is known. A sector with too few names has means of 0.
    """
    dates, width = len(sectors), len(series)
    products, means = np.zeros((dates, width, width)), np.zeros((dates, count, width))
    counts, row = np.zeros(dates), np.empty(width)
    for t in range(dates):
        sizes, product, mean = np.zeros(count), products[t], means[t]
        for i in range(sectors.shape[1]):
            if not np.isnan(series[-1][t, i]):
                sizes[sectors[t, i]] += 1
                for k in range(width):
                    row[k] = series[k][t, i]
                    mean[sectors[t, i], k] += row[k]
                for k in range(width):
                    for m in range(width):
                        product[k, m] += row[k] * row[m]
        for sector in range(count):
            counts[t] += sizes[sector]
            for k in range(width):
                mean[sector, k] = (
                    mean[sector, k] / sizes[sector] if sizes[sector] >= _FEWEST_IN_SECTOR else 0.0
                )
            for k in range(width):
                for m in range(width):
                    product[k, m] -= sizes[sector] * mean[sector, k] * mean[sector, m]
    return products, means, counts
