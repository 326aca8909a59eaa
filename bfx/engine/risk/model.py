"""The risk model: correlations refitted as time passes, to be scaled by any forecast's sigma."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bfx.data.calendar import Bar
from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import ewma, fill_forward
from bfx.engine.isolation import one_thread
from bfx.engine.products import padded, product
from bfx.engine.risk.loadings import fit_loadings
from bfx.kernels import Array, kernel, part
from bfx.threads import in_threads


class _Spans(NamedTuple):
    window: int
    halflife: int
    refit: int


_SPANS: Mapping[Bar, _Spans] = {
    "intraday": _Spans(504, 168, 63),
    "daily": _Spans(378, 126, 21),
    "weekly": _Spans(156, 52, 4),
    "monthly": _Spans(72, 24, 3),
}


class Correlations(NamedTuple):
    """On date t, the correlation of two names is the product of their rows of loadings[t // refit]."""

    loadings: Array  # (fit, asset, factor) float32
    specific: Array  # (fit, asset) the share of variance that no factor explains
    factors: Array  # (fit,) how many of the columns are in use
    refit: int


@dataclass(frozen=True, eq=False)
class RiskModel:
    """Of returns relative to the market, on `rows`. Each date rests on that bar and earlier ones."""

    bars: Bars
    rows: slice
    correlated: bool = True

    @cached_property
    def correlations(self) -> Correlations:
        return self._fitted(1)

    def fit(self, jobs: int | None) -> None:
        """Work out `correlations` now, on several cores."""
        if "correlations" not in vars(self):
            vars(self)["correlations"] = self._fitted(jobs)

    def _fitted(self, jobs: int | None) -> Correlations:
        panel, spans = self.bars.panel, _SPANS[self.bars.panel.bar]
        dates = range(self.rows.start, self.rows.stop, spans.refit)
        caps = fill_forward(panel["market_cap"]) if "market_cap" in panel else None
        with one_thread():
            fits = in_threads(lambda date: self._fit(date, spans, caps), dates, jobs)
        factors = np.array([fit.shape[1] for fit in fits])
        loadings = np.zeros((len(fits), len(panel.assets), factors.max()), np.float32)
        for place, fit in enumerate(fits):
            loadings[place, :, : factors[place]] = fit
        specific = np.stack([1 - np.square(fit, dtype=np.float64).sum(axis=1) for fit in fits])
        return Correlations(loadings, specific, factors, spans.refit)

    @property
    def halflife(self) -> int:
        """Bars after which a return counts for half."""
        return _SPANS[self.bars.panel.bar].halflife

    @cached_property
    def market_variance(self) -> Array:
        """(date,) of one bar's return of the members' mean."""
        return np.nan_to_num(ewma(np.square(self.bars.market), self.halflife / 4)[self.rows, 0])

    def variance(self, weights: Array, sigma: Array, horizon: int) -> Array:
        """(date,) of one bar's return on each date's weights. `sigma` covers `horizon` bars."""
        relative, net = _variances(weights, sigma, self.correlations)
        return np.asarray(relative / horizon + net**2 * self.market_variance[: len(net)])

    def _fit(self, date: int, spans: _Spans, caps: Array | None) -> Array:
        panel, window = self.bars.panel, slice(max(date + 1 - spans.window, 0), date + 1)
        no_factors = np.empty((len(panel.assets), 0), np.float32)
        if not self.correlated:
            return no_factors
        # Only names that have traded, so that one which is listed later changes no digit.
        names = np.flatnonzero(np.isfinite(self.bars.returns[window]).any(axis=0))
        members = panel.members[date, names]
        if not members.any():
            return no_factors
        sectors = panel.last_sector[date, names] if "sector" in panel else np.full(len(names), -1)
        with np.errstate(all="ignore"):
            size = np.full(len(names), np.nan) if caps is None else np.log(caps[date, names])
        returns = self.bars.returns[window].take(names, axis=1)
        returns -= self.bars.market[window]
        own = fit_loadings(np.clip(returns, -1, 1, out=returns), members, sectors, size, spans.halflife)
        loadings = np.zeros((len(panel.assets), own.shape[1]), np.float32)
        loadings[names] = own
        return loadings


@part
def usual_sigma(sigma: Array) -> float:
    """The mean of one date's, which stands in for a name that has none."""
    total = count = 0.0
    for value in sigma:
        total, count = total + (value if value > 0 else 0.0), count + (value > 0)
    return total / count


@kernel
def _variances(weights: Array, sigma: Array, correlations: Correlations) -> tuple[Array, Array]:
    """(date,) the variance relative to the market over sigma's horizon, and the net exposure."""
    _, assets, factors = correlations.loadings.shape
    relative, net = np.zeros(len(weights)), np.zeros(len(weights))
    loadings = np.zeros((assets, padded(factors)), np.float32)
    risks = np.empty((correlations.refit, assets), np.float32)
    zeros = np.zeros((1, loadings.shape[1]), np.float32)
    exposures = np.empty((len(risks), loadings.shape[1]), np.float32)
    for fit, first in enumerate(range(0, len(weights), len(risks))):
        dates = min(len(risks), len(weights) - first)
        for t in range(first, first + dates):
            usual, specific, total = usual_sigma(sigma[t]), 0.0, 0.0
            for i in range(assets):
                held = abs(weights[t, i]) > 0
                risk = weights[t, i] * (sigma[t, i] if sigma[t, i] > 0 else usual) if held else 0.0
                risks[t - first, i], total = risk, total + (weights[t, i] if held else 0.0)
                specific += risk * risk * correlations.specific[fit, i]
            relative[t], net[t] = specific, total
        for i in range(assets):
            for k in range(factors):
                loadings[i, k] = correlations.loadings[fit, i, k]
        product(risks[:dates], loadings, zeros, exposures[:dates])
        for t in range(dates):
            for k in range(factors):
                relative[first + t] += np.float64(exposures[t, k]) ** 2
    return relative, net
