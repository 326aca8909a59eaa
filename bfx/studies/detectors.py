"""Ways to say how unfamiliar a row is, and how well each tells shifted rows from the rest."""

from collections.abc import Callable
from typing import cast

import numpy as np
from scipy.stats import rankdata

from bfx.engine.forecast.models.model import RowWise
from bfx.engine.forecast.models.perceptrons import McDropout
from bfx.engine.forecast.models.remoteness import Remoteness
from bfx.kernels import Array
from bfx.studies.factors import Draw

Alarm = Callable[[Draw], Array]  # (row,) larger for stranger rows
Detector = Callable[[Draw], Alarm]  # From the training rows


def sigma_of(model: McDropout, seed: int, raw: bool = False) -> Detector:
    """The model's epistemic sigma."""

    def detector(training: Draw) -> Alarm:
        def inputs(rows: Draw) -> Draw:
            return rows if raw else rows.ranked_and_clipped(training)

        predictor = cast(RowWise, model.fit(inputs(training).samples(seed)))
        return lambda rows: predictor.function(inputs(rows).x).epistemic

    return detector


def norm(training: Draw) -> Alarm:
    """The raw factors' length."""
    return lambda rows: np.linalg.norm(rows.x, axis=1)


def distance(training: Draw) -> Alarm:
    """The raw factors' Mahalanobis distance from the training rows."""
    remoteness = Remoteness.fit(training.x)
    return lambda rows: np.sqrt(remoteness.of(rows.x))


def separation(alarm: Alarm, familiar: Draw, shifted: Draw) -> dict[str, float]:
    return set_apart(alarm(familiar), alarm(shifted))


def set_apart(familiar: Array, shifted: Array) -> dict[str, float]:
    """The chance that a shifted row's value is the larger, and the ratio of the means.

    >>> set_apart(np.array([1.0, 3.0]), np.array([2.0, 4.0]))
    {'ood_auc': 0.75, 'ood_sigma_ratio': 1.5}
    """
    rank = rankdata(np.concatenate([shifted, familiar]))[: len(shifted)].mean()
    return {
        "ood_auc": float((rank - (len(shifted) + 1) / 2) / len(familiar)),
        "ood_sigma_ratio": float(shifted.mean() / familiar.mean()),
    }
