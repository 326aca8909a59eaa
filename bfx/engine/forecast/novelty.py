"""Novelty: the epistemic part, against what is usual for a name as volatile and a signal as strong.

Strong signals and volatile names both have unusual inputs, so a gate on unusualness alone would drop the
best forecasts first, and be a bet on low volatility.
"""

from typing import NamedTuple

import numpy as np

from bfx.engine.forecast.asking import date_means
from bfx.engine.forecast.models.model import Prediction
from bfx.kernels import Array

_FEW_NAMES = 10.0  # With so few, slopes are halved.


class Answered(NamedTuple):
    """Rows in date order, and what the model said of them."""

    prediction: Prediction
    dates: Array
    volatility: Array


def novelty(reference: Answered, asked: Answered) -> Array:
    """(asked row,) 1 on average on the reference rows. Each date's own level is kept."""
    typical = float(reference.prediction.epistemic.mean())
    if not typical > 0:
        return np.ones(len(asked.dates))
    seen, now = (_unexplained(rows, 1e-3 * typical) for rows in (reference, asked))
    return np.asarray(now / seen.mean())


def _unexplained(rows: Answered, floor: float) -> Array:
    """A regression across each date's names, since what goes with volatility changes from year to year."""
    mean, dates = rows.prediction.mean, rows.dates
    if not len(dates):
        return np.empty(0)
    logs = np.log(rows.prediction.epistemic + floor)
    strength = np.minimum(np.abs(mean) / (date_means(np.abs(mean), dates) + 1e-12), 4)
    wildness = _standardised(np.log(rows.volatility.astype(np.float64)), dates).clip(-2.5, 2.5)
    causes = np.stack([_standardised(cause, dates) for cause in (strength, wildness, wildness**2)], axis=1)
    starts = np.flatnonzero(np.diff(dates, prepend=-1))
    counts = np.diff(starts, append=len(dates))
    gram = np.add.reduceat(causes[:, :, None] * causes[:, None], starts)
    # With few names, the regression would explain away a name that really is novel.
    gram += (_FEW_NAMES**2 / counts)[:, None, None] * np.eye(causes.shape[1])
    slopes = np.linalg.solve(gram, np.add.reduceat(causes * logs[:, None], starts)[..., None])[..., 0]
    return np.asarray(np.exp(logs - (causes * np.repeat(slopes, counts, axis=0)).sum(axis=1)))


def _standardised(values: Array, dates: Array) -> Array:
    centred = values - date_means(values, dates)
    return np.asarray(centred / np.sqrt(date_means(centred**2, dates) + 1e-6))
