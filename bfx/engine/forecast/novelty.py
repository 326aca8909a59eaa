"""Novelty: the epistemic part, against what is usual for a name as volatile and a signal as strong.

Strong signals and volatile names both have unusual inputs, so a gate on unusualness alone would drop the
best forecasts first, and be a bet on low volatility.
"""

from typing import NamedTuple

import numpy as np

from bfx.engine.forecast.asking import ByDate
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
    by_date = ByDate(dates)
    counts = by_date.counts

    def standardised(values: Array) -> Array:
        gaps = values - by_date.means(values)
        return np.asarray(gaps / np.sqrt(by_date.means(gaps * gaps) + 1e-6))

    strength = np.minimum(np.abs(mean) / (by_date.means(np.abs(mean)) + 1e-12), 4)
    wildness = standardised(np.log(rows.volatility).astype(np.float64)).clip(-2.5, 2.5)
    causes = [standardised(cause) for cause in (strength, wildness, wildness**2)]
    sums = np.array([[by_date.sums(one * other) for other in (*causes, logs)] for one in causes])
    sums = sums.transpose(2, 0, 1)
    # With few names, the regression would explain away a name that really is novel.
    gram = sums[..., :-1] + (_FEW_NAMES**2 / counts)[:, None, None] * np.eye(len(causes))
    slopes = np.linalg.solve(gram, sums[..., -1:])[..., 0].T
    return np.asarray(
        np.exp(logs - sum(own * np.repeat(slope, counts) for own, slope in zip(causes, slopes, strict=True)))
    )
