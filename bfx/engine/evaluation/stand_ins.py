"""Forecasts with the same mu and another sigma, on which the controls are traded."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xxhash

from bfx.engine.forecast.forecast import Forecast
from bfx.kernels import Array, kernel

_NAN = np.float32("nan")


def flattened(forecast: Forecast) -> Forecast:
    """One sigma for every name and date."""
    return _shaped_like(np.where(np.isnan(forecast.mu), _NAN, np.float32(1)), forecast)


def from_volatility(forecast: Forecast, volatility: Array) -> Forecast:
    """Trailing volatility as sigma, and its pattern in each other part."""
    volatility = np.where(np.isnan(forecast.mu), _NAN, volatility)
    return replace(_shaped_like(volatility, forecast), sigma=volatility)


def shuffled(forecast: Forecast, assets: "pd.Index[str]", seed: int) -> Forecast:
    """Each name with another's sigma series."""
    ring = np.argsort([xxhash.xxh3_64_intdigest(name.encode(), seed) >> 1 for name in assets])
    return forecast.with_sigmas(lambda sigma: from_next(sigma, ring))


def _shaped_like(pattern: Array, forecast: Forecast) -> Forecast:
    """Every part keeps its own size, or a step that compares it with mu would hold no book at all.

    The epistemic part keeps it date by date, since it changes with mu's own size at each refit.
    """

    def resized(part: Array | None, by_date: bool = False) -> Array | None:
        if part is None:
            return None
        own, theirs = _medians(part), _medians(pattern)
        ratio = (own / theirs)[:, None] if by_date else np.nanmedian(own) / np.nanmedian(theirs)
        return np.asarray(pattern * ratio)

    novelty = resized(forecast.sigma_of("novelty"))
    epistemic = resized(forecast.sigma_epistemic, by_date=True)
    sigma = resized(forecast.sigma)
    assert sigma is not None
    return replace(forecast, sigma=sigma, sigma_epistemic=epistemic, novelty=novelty)


def _medians(values: Array) -> Array:
    """(date,) the middle value of those known. Unlike a mean, it gives a constant back exactly."""
    middle = np.count_nonzero(~np.isnan(values), axis=1) // 2
    return np.asarray(np.sort(values, axis=1)[np.arange(len(values)), middle])


@kernel
def from_next(sigma: Array, ring: Array) -> Array:
    """Each name takes the sigma of the next in `ring` that has one: the same one for as long as both last."""
    out = np.full(sigma.shape, np.nan, np.float32)
    for t in range(len(sigma)):
        names = ring[~np.isnan(sigma[t][ring])]
        for k in range(len(names)):
            out[t, names[k - 1]] = sigma[t, names[k]]
    return out
