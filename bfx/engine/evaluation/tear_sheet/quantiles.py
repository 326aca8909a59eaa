"""A factor's quantiles, and the book that is long the highest and short the lowest."""

from typing import NamedTuple

import numpy as np

from bfx.data.factors.operators import cs_mean
from bfx.engine.evaluation.tear_sheet.outcomes import Outcomes
from bfx.engine.evaluation.tear_sheet.ranks import Ordered, correlations
from bfx.kernels import Array, kernel


class QuantileReturns(NamedTuple):
    """Returns and costs are over one horizon, and turnover is since a horizon before."""

    names: Array  # (quantile, date)
    returns: Array  # (quantile, date), less the universe's mean
    entered: Array  # (quantile, date), the share of names that are new to it
    spread: Array  # (date,)
    turnover: Array  # (date,) the share of the book's two sides that is replaced
    cost: Array  # (date,)
    autocorrelation: Array  # (date,) of the ranks


def quantiles_of(factor: Ordered, outcomes: Outcomes, count: int) -> QuantileReturns:
    """Names are sorted on what was known at the decision, so one that cannot be filled keeps its place.

    Equal values stay together, which can leave a quantile empty. The book takes the outermost that are not.
    """
    ranks, returns = factor.ranks(), outcomes.returns[outcomes.horizon].values
    bins, names, filled, totals = _sort(ranks, factor.counts, returns, count)
    occupied, dates = names > 0, np.arange(len(ranks))
    sides = np.stack([occupied.argmax(axis=0), count - 1 - occupied[::-1].argmax(axis=0)])
    sides[:, occupied.sum(axis=0) < 2] = -2
    entered, bought, cost, before = _trade(
        bins, names, sides, ranks, outcomes.earlier, outcomes.round_trip, outcomes.horizon
    )
    had_values = np.r_[np.zeros(min(outcomes.horizon, len(ranks))), factor.counts][: len(ranks)] > 0
    with np.errstate(all="ignore"):
        means = totals / filled - cs_mean(returns)[:, 0]
        entered = np.where(had_values, entered / names, np.nan)
    spread = means[sides[1], dates] - means[sides[0], dates]
    # An empty quantile earns nothing. Left out, a rare event would earn its return all year.
    in_cash = np.where(filled.any(axis=0), 0, np.nan)
    means = np.where(occupied | ~occupied.any(axis=1, keepdims=True), means, in_cash)
    spread, turnover, cost = np.where(sides[0] >= 0, [spread, bought / 2, cost], in_cash)
    return QuantileReturns(names, means, entered, spread, turnover, cost, correlations(ranks, before)[0])


@kernel
def _sort(ranks: Array, counts: Array, returns: Array, count: int) -> tuple[Array, Array, Array, Array]:
    """With distinct values, the bins are those of pandas's qcut."""
    bins = np.full(ranks.shape, -1, np.int16)
    names, filled, totals = np.zeros((3, count, len(ranks)))
    for t in range(len(ranks)):
        for i in range(ranks.shape[1]):
            if np.isnan(ranks[t, i]):
                continue
            place = (ranks[t, i] - 0.5) * count / (counts[t] - 1) if counts[t] > 1 else count / 2
            own = bins[t, i] = max(int(np.ceil(place)) - 1, 0)
            names[own, t] += 1
            if not np.isnan(returns[t, i]):
                filled[own, t] += 1
                totals[own, t] += returns[t, i]
    return bins, names, filled, totals


@kernel
def _trade(
    bins: Array, names: Array, sides: Array, ranks: Array, earlier: Array, round_trip: Array, horizon: int
) -> tuple[Array, Array, Array, Array]:
    """A position pays for its way in and its way out when it is opened."""
    entered, bought, cost = np.zeros(names.shape), np.zeros(len(bins)), np.zeros(len(bins))
    ranks_before = np.full(ranks.shape, np.nan, np.float32)
    for t in range(len(bins)):
        then = max(t - horizon, 0)
        for i in range(bins.shape[1]):
            own, place = bins[t, i], earlier[t, i]
            if own < 0:
                continue
            before = bins[then, place] if place >= 0 else -1
            ranks_before[t, i] = ranks[then, place] if place >= 0 else np.nan
            entered[own, t] += before != own
            for side in range(2):
                if own == sides[side, t]:
                    held = 1 / names[before, then] if before == sides[side, then] else 0.0
                    added = max(1 / names[own, t] - held, 0.0)
                    bought[t] += added
                    cost[t] += added * round_trip[t, i]
    return entered, bought, cost, ranks_before
