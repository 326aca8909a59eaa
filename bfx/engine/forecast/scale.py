"""How much of a model's signal to believe, by how much of it has come true."""

from dataclasses import dataclass

import numpy as np

from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.timing import Timing
from bfx.kernels import Array, kernel

# Belief about the share of a fitted signal that survives out of sample: mean, deviation and floor.
SURVIVAL, _SPREAD, _FLOOR = 0.6, 0.25, 0.05
_HALFLIFE = {"intraday": 2016, "daily": 1008, "weekly": 208, "monthly": 48}
_LEAST_KEPT = 0.25  # Of the first belief, so that a bad spell shrinks mu but never turns it over
_PRIOR_DATES = 20.0


def held_out_survival(signal: Array, returns: Array, dates: Array, horizon: int) -> float:
    """The held-out slope of returns on the signal. So few dates say little, so it leans on a prior."""
    joint, square = np.bincount(dates, signal * returns), np.bincount(dates, signal * signal)
    if np.count_nonzero(square) < 3:
        return SURVIVAL
    slope = joint.sum() / square.sum()
    variance = horizon * np.square(joint - slope * square).sum() / square.sum() ** 2
    weight = _SPREAD**2 / (_SPREAD**2 + variance)
    return float(max(weight * slope + (1 - weight) * SURVIVAL, _FLOOR))


@dataclass(frozen=True)
class Record:
    """The outcomes of the forecast dates, against which a signal is held as they mature."""

    places: Array  # (label,) among the forecast rows
    dates: Array  # (label,) from the first forecast date
    unit: Array
    returns: Array  # (label,) in units
    length: int
    timing: Timing
    halflife: int

    @classmethod
    def of(cls, data: Dataset, first: int, stop: int, timing: Timing, bar: str) -> "Record":
        labels = slice(data.labels_before(first), data.labels_before(stop))
        rows = data.labelled[labels]
        where = rows - np.int32(data.factors.offsets[first]), data.label_dates[labels] - first
        return cls(*where, data.unit[rows], data.in_units(rows), stop - first, timing, _HALFLIFE[bar])

    def survival(self, signal: Array, prior: float) -> tuple[Array, Array]:
        """(date,) the slope of matured returns on `signal`, and the size of the signal that it leaves.

        Both move a little on each date, and not at all because of a refit.
        """
        joint, square, least = _daily_means(
            signal, self.places, self.dates, self.unit, self.returns, self.length
        )
        timing, decay = self.timing, 0.5 ** (1 / self.halflife)
        return _believe(joint, square, least, prior, timing.maturity, timing.horizon, decay)


@kernel
def _daily_means(
    signal: Array, places: Array, dates: Array, unit: Array, returns: Array, length: int
) -> tuple[Array, Array, Array]:
    """(date,) of signal x return and of signal squared, and the first's variance if names were unrelated."""
    means, start = np.zeros((3, length)), 0
    for stop in range(1, len(dates) + 1):
        if stop == len(dates) or dates[stop] != dates[start]:
            joint = square = spread = 0.0
            for k in range(start, stop):
                own = np.float64(signal[places[k]] / unit[k])
                joint = joint + own * returns[k]
                square = square + own * own
                spread = spread + (own * returns[k]) ** 2
            date, count, start = dates[start], stop - start, stop
            means[0, date], means[1, date], means[2, date] = joint / count, square / count, spread / count**2
    return means[0], means[1], means[2]


@kernel
def _believe(
    joint: Array, square: Array, least: Array, prior: float, maturity: int, horizon: int, decay: float
) -> tuple[Array, Array]:
    """A normal prior on the slope."""
    slopes, sizes = np.full(len(joint), prior), np.zeros(len(joint))
    count = xy = xx = xy_xy = xy_xx = xx_xx = independent = 0.0
    for t in range(maturity, len(joint)):
        a, b = joint[t - maturity], square[t - maturity]
        if b > 0:
            count, xy, xx = decay * count + 1, decay * xy + a, decay * xx + b
            xy_xy, xy_xx, xx_xx = decay * xy_xy + a * a, decay * xy_xx + a * b, decay * xx_xx + b * b
            independent = decay * independent + least[t - maturity]
        if xx > 0:
            slope = xy / xx
            scatter = max(xy_xy - 2 * slope * xy_xx + slope * slope * xx_xx, independent)
            variance = horizon * scatter / xx**2 * (1 + _PRIOR_DATES * horizon / count)
            weight = _SPREAD**2 / (_SPREAD**2 + variance)
            believed, floor = weight * slope + (1 - weight) * prior, _LEAST_KEPT * prior
            slopes[t] = max(believed, floor)
            # The floor is no skill, or the loudest of useless signals would lead a blend.
            sizes[t] = max(believed, min(floor, np.sqrt(variance))) * np.sqrt(xx / count)
    return slopes, sizes
