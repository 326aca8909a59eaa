"""What models are trained to forecast: a tamed return, less most of what like names shared."""

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_rank, cs_zscore
from bfx.engine.isolation import one_thread
from bfx.engine.risk.loadings import fit_loadings
from bfx.kernels import Array, kernel

# Bars from which loadings are found, and bars for which they are kept.
_SPANS = {"intraday": (504, 168), "daily": (378, 126), "weekly": (156, 26), "monthly": (72, 12)}
_REMOVED = 0.6  # Of the shared part. Factors earn something too, so the rest stays.
_OWN_VARIANCE = 0.7  # The share of a typical name's variance that no factor explains
_CLIP = 4.0


def labels(bars: Bars, returns: Array, volatility: Array) -> Array:
    """(date, asset) with mean 0 and variance 1 on each date. NaN where `returns` is."""
    own = _less_shared(bars, returns, volatility)
    # Ranks are steady, and sizes are what is earned: the label is half of each.
    return cs_zscore(cs_zscore(cs_rank(own)) + cs_zscore(np.clip(cs_zscore(own), -_CLIP, _CLIP)))


def _less_shared(bars: Bars, returns: Array, volatility: Array) -> Array:
    """A sector's good week is one draw, yet it enters every one of its names' labels as if it were many."""
    span, step = _SPANS[bars.panel.bar]
    own = returns.copy()
    with one_thread():
        for date in range(step, len(returns), step):
            past, ahead = slice(max(date + 1 - span, 0), date + 1), slice(date, date + step)
            names = np.flatnonzero(bars.panel.members[date])
            # By volatility, so that rounding owes nothing to tickers' names.
            names = names[np.argsort(volatility[date, names], kind="stable")]
            excess = np.clip(bars.returns[past][:, names] - bars.market[past], -1, 1)
            unknown = np.full(len(names), np.nan)
            loadings = fit_loadings(excess, np.isnan(unknown), np.full(len(names), -1), unknown, span / 3)
            gram = loadings.T @ loadings + _OWN_VARIANCE * np.eye(loadings.shape[1])
            _remove(own[ahead], volatility[ahead], names, loadings, loadings @ np.linalg.inv(gram))
    return own


@kernel
def _remove(returns: Array, volatility: Array, names: Array, loadings: Array, readers: Array) -> None:
    """`readers` is (name, factor): from each name's return in volatilities to the factors' returns."""
    factors = np.empty(loadings.shape[1])
    for t in range(len(returns)):
        factors[:] = 0.0
        for j, i in enumerate(names):
            score = returns[t, i] / volatility[t, i]
            if score == score:
                for k in range(len(factors)):
                    factors[k] += min(max(score, -_CLIP), _CLIP) * readers[j, k]
        for j, i in enumerate(names):
            shared = 0.0
            for k in range(len(factors)):
                shared += factors[k] * loadings[j, k]
            returns[t, i] -= _REMOVED * shared * volatility[t, i]
