"""Online conformal intervals: each width is nudged by the misses among labels that have just matured."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.operators import cs_rank, zero_filled
from bfx.engine.forecast.calibration.distributions import half_widths
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.timing import Timing
from bfx.kernels import Array, kernel

LEVELS = np.array([0.5, 0.7, 0.8, 0.9, 0.95])
GROUPS = 5
# Coverage gained per unit of log width at each level, for a fat-tailed error. It evens out the step sizes.
_SENSITIVITY = np.array([0.41, 0.43, 0.36, 0.23, 0.135])
_RATE = 0.3  # Share of an error in width that is removed in the time that a label takes to mature.
_TILT_RATE = 0.05  # Of that
_FEW_NAMES = 10.0  # With so few names in a group, the rate is halved.


@dataclass(frozen=True, eq=False)
class Intervals:
    """Intervals at each of LEVELS, which aim to miss as often below as above. Known at each date's close."""

    forecast: Forecast
    volatility: Array  # (date, asset), by which names are grouped
    fifths: Array  # (date, asset)
    widths: Array  # (date, fifth, level, side): the reach below and above mu, in sigmas

    def bounds(self, rows: Array, assets: Array) -> dict[str, Array]:
        """`lower_50` to `upper_95` at the given cells."""
        mu, sigma = self.forecast.mu[rows, assets], self.forecast.sigma[rows, assets]
        cell, bounds = rows * GROUPS + self.fifths[rows, assets], dict[str, Array]()
        for k, level in enumerate(LEVELS):
            below, above = (self.widths[:, :, k, side].astype(np.float32).ravel()[cell] for side in (0, 1))
            bounds[f"lower_{level * 100:.0f}"] = mu - below * sigma
            bounds[f"upper_{level * 100:.0f}"] = mu + above * sigma
        return bounds


def volatility_fifths(volatility: Array) -> Array:
    """(date, asset) int8: 0 for the date's calmest fifth to 4 for the most volatile. 0 where unknown."""
    fifths: Array = zero_filled(cs_rank(volatility) * GROUPS).astype(np.int8)
    return fifths


def conformal_widths(
    errors: Array, sigma: Array, degrees: Array, fifths: Array, timing: Timing, tilted: bool = True
) -> Array:
    """(date, fifth, level, side): reaches in sigmas, nested. Date t uses errors up to t - maturity only.

    This is quantile tracking on the log width and, more slowly, on its tilt to one side, kept apart for each
    volatility fifth. It starts from the quantiles of the forecast's own distribution.
    """
    return _track(errors, sigma, half_widths(degrees, LEVELS), fifths, timing.maturity, tilted)


@kernel
def _track(errors: Array, sigma: Array, raw: Array, fifths: Array, maturity: int, tilted: bool) -> Array:
    levels = len(LEVELS)
    widths = np.empty((len(errors), GROUPS, levels, 2))
    log_stretch, tilt = np.zeros((GROUPS, levels)), np.zeros((GROUPS, levels))
    counts, misses, seen = np.zeros(GROUPS), np.zeros((GROUPS, levels, 2)), np.zeros(GROUPS)
    for t in range(len(errors)):
        matured = t - maturity
        if matured >= 0:
            counts[:], misses[:] = 0.0, 0.0
            for i in range(errors.shape[1]):
                size, group = abs(errors[matured, i]) / sigma[matured, i], fifths[matured, i]
                if size < np.inf:
                    side = int(errors[matured, i] > 0)
                    counts[group] += 1
                    for k in range(levels):
                        misses[group, k, side] += size > widths[matured, group, k, side]
            for group in range(GROUPS):
                rate = _RATE / max(maturity, 3) / (counts[group] + _FEW_NAMES)
                seen[group] += rate * counts[group]
                # Skew changes little, so once it is learnt its steps are small.
                tilt_rate = tilted * rate * max(1 / (2 + seen[group]), _TILT_RATE)
                for k in range(levels):
                    below, above = misses[group, k]
                    surplus = below + above - (1 - LEVELS[k]) * counts[group]
                    log_stretch[group, k] += rate * surplus / _SENSITIVITY[k]
                    tilt[group, k] += tilt_rate * (above - below) / _SENSITIVITY[k]
        for group in range(GROUPS):
            below = above = 0.0
            for k in range(levels):
                log_stretch[group, k] = min(max(log_stretch[group, k], -12.0), 12.0)
                tilt[group, k] = min(max(tilt[group, k], -0.9), 0.9)
                half = raw[t, k] * np.exp(log_stretch[group, k])
                below, above = (
                    max(half * (1 - tilt[group, k]), below),
                    max(half * (1 + tilt[group, k]), above),
                )
                widths[t, group, k, 0], widths[t, group, k, 1] = below, above
    return widths
