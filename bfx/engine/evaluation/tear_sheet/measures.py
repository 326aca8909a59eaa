"""Everything that a tear sheet says of one factor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bfx.engine.evaluation.tear_sheet.outcomes import Outcomes
from bfx.engine.evaluation.tear_sheet.overlap import Baseline
from bfx.engine.evaluation.tear_sheet.quantiles import quantiles_of
from bfx.engine.evaluation.tear_sheet.ranks import Ordered, correlations
from bfx.engine.evaluation.tear_sheet.significance import estimate
from bfx.engine.forecast.calibration.correlation import known_mean
from bfx.kernels import Array

SLICE_COLUMNS = ("factor", "by", "slice", "ic", "ic_error", "rank_ic", "rank_ic_error", "dates")
QUANTILE_COLUMNS = ("factor", "quantile", "return", "return_error", "turnover", "names")


@dataclass(frozen=True, eq=False)
class Measures:
    summary: dict[str, Any]
    daily: dict[str, Array]
    slices: list[tuple[Any, ...]]
    quantiles: list[tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class Bench:
    """What is the same for every factor."""

    outcomes: Outcomes
    baseline: Baseline
    years: Array  # (date,)
    periods: float  # Bars a year
    quantiles: int

    def measure(self, name: str, factor: Ordered, centred: Array) -> Measures:
        outcomes, horizon = self.outcomes, self.outcomes.horizon
        ranks, returns = factor.ranks(outcomes.fillable), outcomes.returns[horizon]
        return_ranks = returns.ranks(factor.values)
        ic, rank_ic = correlations(factor.values, returns.values)[0], correlations(ranks, return_ranks)[0]
        scale = np.maximum(factor.counts, 1)[:, None].astype(np.float32)
        added_ic = self.baseline.added_ic(name, centred, return_ranks / scale - 0.5)
        sorted_ = quantiles_of(factor, outcomes, self.quantiles)
        linear, ranked, added, spread = (
            estimate(series, horizon) for series in (ic, rank_ic, added_ic, sorted_.spread)
        )
        direction, yearly = -1 if ranked.mean < 0 else 1, self.periods / horizon
        borrow = ((sorted_.names > 0).sum(axis=0) > 1) * outcomes.borrow / yearly
        net_spread = direction * sorted_.spread - sorted_.cost - borrow
        members = outcomes.packing.used.sum(axis=1)
        summary = {
            "factor": name,
            "ic": linear.mean,
            "ic_error": linear.error,
            "rank_ic": ranked.mean,
            "rank_ic_error": ranked.error,
            "rank_ic_deviation": known_mean(np.square(rank_ic - ranked.mean)) ** 0.5,
            "dates": ranked.dates,
            "degrees": ranked.degrees,
            "added_degrees": added.degrees,  # A sparse factor has fewer dates with names enough.
            "added_ic": added.mean,
            "added_ic_error": added.error,
            "direction": direction,
            "spread": spread.mean * yearly,
            "spread_error": spread.error * yearly,
            "net_spread": known_mean(net_spread) * yearly,
            "turnover": known_mean(sorted_.turnover),
            "autocorrelation": known_mean(sorted_.autocorrelation),
            "coverage": factor.counts.sum() / max(members.sum(), 1),
        }
        daily = {"ic": ic, "rank_ic": rank_ic, "added_ic": added_ic, "spread": sorted_.spread}
        daily |= {"net_spread": net_spread, "coverage": factor.counts / np.where(members, members, np.nan)}
        quantiles = [
            (
                name,
                place + 1,
                own.mean * yearly,
                own.error * yearly,
                known_mean(entered),
                names[names > 0].mean(),
            )
            for place, (names, series, entered) in enumerate(zip(*sorted_[:3], strict=True))
            if (own := estimate(series, horizon)).dates
        ]
        slices = [
            (name, by, label, *estimate(pearson, span)[:2], *own[:2], own.dates)
            for by, label, pearson, spearman, span in self._slices(factor, ranks, ic, rank_ic)
            if (own := estimate(spearman, span)).dates
        ]
        return Measures(
            summary, {key: own.astype(np.float32) for key, own in daily.items()}, slices, quantiles
        )

    def _slices(
        self, factor: Ordered, ranks: Array, ic: Array, rank_ic: Array
    ) -> Iterator[tuple[str, str, Array, Array, int]]:
        """The kind of slice, its name, its IC and Rank IC by date, and the horizon of its returns."""
        outcomes, horizon = self.outcomes, self.outcomes.horizon
        for year in np.unique(self.years):
            yield "year", str(year), ic[self.years == year], rank_ic[self.years == year], horizon
        for span, returns in outcomes.returns.items():
            if span == horizon:
                yield "horizon", str(span), ic, rank_ic, span
            else:
                spearman = correlations(ranks, returns.ranks(factor.values))[0]
                yield "horizon", str(span), correlations(factor.values, returns.values)[0], spearman, span
        returns = outcomes.returns[horizon]
        for by, grouping in outcomes.groupings.items():
            codes, count = grouping.codes, len(grouping.names)
            within = factor.ranks(outcomes.fillable, codes), returns.ranks(factor.values, codes)
            pearson, spearman = (
                correlations(x, y, codes, count) for x, y in ((factor.values, returns.values), within)
            )
            for place, label in enumerate(grouping.names):
                yield by, label, pearson[place], spearman[place], horizon
