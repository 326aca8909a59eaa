"""The second stage: from a checked market to forecasts, and what strategies and scoring need beside them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bfx.data.factors.factor import Bars
from bfx.data.factors.table import FactorTable, compute_factors
from bfx.data.memory import require_memory
from bfx.data.panel import Panel
from bfx.engine.evaluation.factor_skill import factor_table, missing_share
from bfx.engine.evaluation.leaks import refuse_implausible_ic, refuse_look_ahead
from bfx.engine.forecast.calibration.evaluation import Evaluation
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.volatility import trailing_volatility
from bfx.engine.forecast.walk_forward import Schedule
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.defaults import requested_rows, timing_of
from bfx.pipeline.fills import fillable_of
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import Market
from bfx.pipeline.process import Process
from bfx.pipeline.selection import selection_of
from bfx.pipeline.supplied import Weights, supplied_forecast, supplied_weights
from bfx.pipeline.training import train
from bfx.settings import ForecastSettings
from bfx.strategies.known import Known
from bfx.threads import side_by_side

_BYTES_PER_CELL, _BYTES_PER_ROW = 120, 200  # Measured peaks of a whole run, beside the factors


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The second hand-off."""

    known: Known
    evaluation: Evaluation
    factors: pd.DataFrame | None
    importance: pd.DataFrame | None
    record: dict[str, Any]  # For the manifest
    findings: Findings

    @property
    def forecast(self) -> Forecast:
        return self.evaluation.forecast

    @property
    def rows(self) -> slice:
        return self.forecast.rows


def signals(
    settings: ForecastSettings, market: Market, process: Process, rate_factors: bool = False
) -> Forecasts | Weights:
    """What the run trades on. `settings` must be suited to the data."""
    if settings.weights is not None:
        return supplied_weights(settings, market.panel)
    return make_forecasts(settings, market, process, rate_factors)


def make_forecasts(
    settings: ForecastSettings, market: Market, process: Process, rate_factors: bool = False
) -> Forecasts:
    panel, timing = market.panel, timing_of(settings)
    table, importance, record = None, None, dict[str, Any]()
    fillable = fillable_of(settings, panel)
    if settings.forecasts is not None:
        with process.stage("reading"):
            forecast, findings = supplied_forecast(settings, panel, fillable)
    else:
        schedule, findings = schedule_of(settings, panel)
        with process.stage("factors"):
            table, of_factors = _factor_values(settings, panel, process)
        training = train(settings, panel, table, fillable, schedule, process)
        forecast, importance, record = training.forecast, training.importance, training.record
        findings += of_factors + training.findings
    rows, bars = forecast.rows, Bars(panel)

    def rated() -> pd.DataFrame | None:
        if table is None or not rate_factors:
            return None
        return factor_table(market.settled, table, timing, rows, panel.members, fillable)

    def outcomes() -> tuple[Array, Array, Array]:
        observed = realized = timing.realized(panel)[rows].copy()
        if market.settled is not panel:
            realized = timing.realized(market.settled, panel.priced_members)[rows].copy()
        return observed, realized, trailing_volatility(bars, timing.horizon)[rows].copy()

    with process.stage("evaluation"):
        factors, arrays = side_by_side(rated, outcomes, jobs=process.workers.jobs)
    observed, realized, volatility = arrays
    evaluation = Evaluation(
        forecast,
        panel.dates[rows],
        observed,
        realized,
        volatility,
        timing,
        settings.conformal,
        fillable[rows],
    )
    return Forecasts(
        Known(forecast, bars, volatility, timing), evaluation, factors, importance, record, findings
    )


def schedule_of(settings: ForecastSettings, panel: Panel) -> tuple[Schedule, Findings]:
    assert settings.train is not None and settings.refit is not None
    timing, dates = timing_of(settings), panel.dates
    first, stop = requested_rows(settings, dates)
    full = settings.train + timing.maturity - 1
    if first is None and full >= stop:
        shorter = f"--train {stop // 2} or " if stop // 2 >= 4 * timing.maturity else ""
        raise BfxError(
            f"Too little history: the first forecast needs {full + 1:,} bars (--train {settings.train}, and "
            f"{timing.maturity} for labels to mature), and the data has {stop:,}. Use {shorter}more data."
        )
    least = min(max(settings.train // 10, 3 * timing.horizon), settings.train) + timing.maturity - 1
    if first is not None and first < least:
        earliest = f"Use --start {dates[least]:%Y-%m-%d} or later" if least < stop else "Use more data"
        raise BfxError(
            f"Too little history before --start {settings.start}: {first:,} bars, where training needs at "
            f"least {least:,}. {earliest}."
        )
    findings = Findings()
    if first is not None and first < full:
        findings = findings.noting(
            f"The first window has {timing.matured_by(first):,} bars, short of --train {settings.train}."
        )
    first = full if first is None else first
    return Schedule(first, stop, settings.train, settings.refit, settings.window == "expanding"), findings


def _factor_values(
    settings: ForecastSettings, panel: Panel, process: Process
) -> tuple[FactorTable, Findings]:
    selection = selection_of(settings, panel)
    findings = Findings(tuple(selection.notes))
    count, rows = len(selection.factors), int(panel.members.sum())
    if rows == 0:
        raise BfxError("No asset is ever in the universe with a price. Check the in_universe column.")
    needed = max(
        rows * (2 * count + 50) + panel.close.size * 60,
        panel.close.size * _BYTES_PER_CELL + rows * _BYTES_PER_ROW,
    )
    require_memory(needed, f"A run with {count:,} factors on {rows:,} rows")
    refuse_look_ahead(panel, selection.coded)
    table = compute_factors(Bars(panel), selection.factors, process.workers.jobs)
    refuse_implausible_ic(panel, table, selection.supplied, timing_of(settings), settings.leak_ic)
    shares = dict(zip(table.names, missing_share(table.ranks) if selection.supplied else (), strict=False))
    if empty := [name for name in selection.supplied if shares[name] == 1]:
        if len(empty) == count:
            raise BfxError(
                f"The members have no factor values at all: {', '.join(empty[:20])}. Check --factors."
            )
        findings = findings.noting(f"These factors have no values for any member: {', '.join(empty[:20])}.")
    return table, findings
