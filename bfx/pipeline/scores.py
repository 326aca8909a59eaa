"""A user's scores as a forecast, and the check that a user's mu is no score."""

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_mean
from bfx.data.panel import Panel
from bfx.engine.forecast.calibration.correlation import known_mean
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.scores import FEWEST_BARS, from_scores
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.volatility import trailing_volatility
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.findings import Findings

_LARGEST_MU = 1.5  # Against volatility. Perfect foresight is near 1, and a good forecast 0.1.


def learnt_forecast(
    scores: Array, first: int, panel: Panel, timing: Timing, fillable: Array
) -> tuple[Forecast, Findings]:
    if first + len(scores) <= FEWEST_BARS:
        raise BfxError(f"Scores need {FEWEST_BARS} bars of prices before them, from which sigma starts.")
    if not (np.fmax.reduce(scores, axis=1) > np.fmin.reduce(scores, axis=1)).any():
        raise BfxError("Scores rank a date's names, but no date has two names whose scores differ.")
    forecast, ic = from_scores(scores, first, Bars(panel), timing, fillable)
    findings = Findings().noting(
        "The forecasts are scores, so mu's scale and sigma were learnt from matured outcomes. "
        f"The learnt IC ends at {ic[-1]:.3f}."
    )
    if (backwards := np.mean(ic < 0)) > 0:
        findings = findings.noting(
            f"On {backwards:.0%} of the dates high scores had so far done worse, and mu ranks the other way."
        )
    return forecast, findings


def unit_findings(forecast: Forecast, panel: Panel, timing: Timing) -> Findings:
    volatility = trailing_volatility(Bars(panel), timing.horizon)[forecast.rows]
    mu, moves = (known_mean(cs_mean(np.abs(own))) for own in (forecast.mu, volatility))
    if not mu > _LARGEST_MU * moves:
        return Findings()
    return Findings().noting(
        f"mu is not in return units: its typical size is {mu:.3g}, where returns over the horizon vary by "
        f"{moves:.3g}. Intervals and sizes are wrong unless 0.01 means 1%. For ranks, z-scores or "
        "probabilities, name the column score, and bfx learns the scale and sigma."
    )
