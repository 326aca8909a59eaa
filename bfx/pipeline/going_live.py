"""What to expect of the newest book: its risk and exposures, and how the forecasts have lately done."""

import numpy as np
import pandas as pd

from bfx.engine.evaluation.attribution import Characteristics, by_source
from bfx.engine.forecast.calibration.correlation import known_mean, overlap_error
from bfx.engine.trading.ledger import Ledger
from bfx.kernels import Array
from bfx.pipeline.forecast import Forecasts
from bfx.pipeline.trade import Desk

_ALARM_ERRORS = 2.5
_WORDS = {"rank_ic": ("Rank IC", ".3f"), "coverage_90": ("90% coverage", ".1%")}


def described_today(desk: Desk) -> Characteristics:
    stop = desk.visible.rows.stop
    return Characteristics.of(desk.risk.bars, slice(stop - 1, stop))


def risk_and_exposures(
    book: Array, today: Characteristics, desk: Desk, ledger: Ledger, long_only: bool
) -> tuple[float, pd.DataFrame]:
    """Of (asset,) weights at the last close: volatility a year, and the exposures. `ledger` is its past.

    For a long-only book both are relative to the benchmark.
    """
    assert ledger.weights is not None
    volatility = desk.predicted_volatility(np.vstack([ledger.weights[:-1], book]), ledger, long_only)[-1]
    active = book - desk.benchmark_weights[-1:] if long_only else book[None]
    return float(volatility), by_source(desk.visible.dates[-1:], today.exposures(active), "exposure")


def recent_skill(forecasts: Forecasts) -> pd.DataFrame:
    """The last quarter's matured forecasts against those before. `error` is what chance does to a quarter."""
    known, skill = forecasts.known, forecasts.evaluation.skill()
    matured, bars = skill[: known.timing.matured_by(len(skill) - 1)], max(known.year // 4, 6)
    rows = []
    for name in _WORDS:
        earlier, recent = matured[name].to_numpy()[:-bars], matured[name].to_numpy()[-bars:]
        counts = np.isfinite(earlier).sum(), np.isfinite(recent).sum()
        error = (
            overlap_error(earlier, known.timing.horizon) * (counts[0] / counts[1]) ** 0.5
            if min(counts) > 1
            else np.nan
        )
        rows.append((name, known_mean(recent), known_mean(earlier), error, len(recent)))
    return pd.DataFrame(rows, columns=["metric", "recent", "history", "error", "bars"])


def skill_alarms(skill: pd.DataFrame) -> list[str]:
    return [
        f"{_WORDS[name][0]} over the last {bars:,} matured bars is {recent:{_WORDS[name][1]}}, against "
        f"{history:{_WORDS[name][1]}} before, which is further below than chance explains."
        for name, recent, history, error, bars in skill.to_numpy()
        if recent < history - _ALARM_ERRORS * error
    ]
