"""The second stage: from a checked market to forecasts, and what strategies and scoring need beside them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bfx.data.checks import Inspection
from bfx.data.factors.factor import Bars
from bfx.data.factors.selection import Selection, select_factors
from bfx.data.factors.table import FactorTable, compute_factors
from bfx.data.memory import require_memory
from bfx.data.panel import Panel
from bfx.engine.evaluation.factor_skill import factor_table, missing_share
from bfx.engine.evaluation.leaks import refuse_implausible_ic, refuse_look_ahead
from bfx.engine.forecast.cache import Cache
from bfx.engine.forecast.calibration.evaluation import Evaluation
from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.trainer import Trainer
from bfx.engine.forecast.volatility import trailing_volatility
from bfx.engine.forecast.walk_forward import Schedule, walk_forward
from bfx.engine.workers import Workers
from bfx.errors import BfxError
from bfx.parameters import values_of
from bfx.pipeline.journal import Journal
from bfx.pipeline.load import factor_requests, requested_rows, timing_of
from bfx.pipeline.supplied import supplied_forecast
from bfx.settings import Settings
from bfx.strategies.known import Known

_BYTES_PER_CELL, _BYTES_PER_ROW = 120, 200  # Measured peaks of a whole run, beside the factors


@dataclass(frozen=True, eq=False)
class Forecasting:
    known: Known
    evaluation: Evaluation
    factors: pd.DataFrame | None
    record: dict[str, Any]  # For the manifest

    @property
    def forecast(self) -> Forecast:
        return self.evaluation.forecast


def trainer_of(settings: Settings) -> Trainer:
    trainer = Trainer.named(settings.model, settings.changes("model"), settings.device)
    trainer.model()  # A wrong parameter is refused before any work.
    return trainer


def make_forecasts(
    settings: Settings,
    market: Inspection,
    journal: Journal,
    cache: Cache | None = None,
    rate_factors: bool = False,
) -> Forecasting:
    """`settings` must be suited to the data. `cache` stands in for the user's own."""
    panel, timing = market.panel, timing_of(settings)
    factors, record = None, dict[str, Any]()
    if settings.forecasts is not None:
        with journal.stage("reading"):
            forecast = supplied_forecast(settings, panel, journal)
    else:
        schedule = schedule_of(settings, panel, journal)
        with journal.stage("factors"):
            table = _factor_values(settings, panel, journal)
        forecast, record = _train(settings, panel, table, schedule, journal, cache)
        if rate_factors:
            with journal.stage("evaluation"):
                factors = factor_table(market.settled, table, timing, forecast.rows, panel.members)
        del table
    with journal.stage("evaluation"):
        rows = forecast.rows
        volatility = trailing_volatility(Bars(panel), timing.horizon)[rows].copy()
        observed = timing.realized(panel)[rows].copy()
        clean = market.settled is panel
        realized = observed if clean else timing.realized(market.settled, panel.members)[rows].copy()
    evaluation = Evaluation(
        forecast, panel.dates[rows], observed, realized, volatility, timing, settings.conformal
    )
    return Forecasting(Known(forecast, Bars(panel), volatility, timing), evaluation, factors, record)


def selection_of(settings: Settings, panel: Panel) -> Selection:
    return select_factors(factor_requests(settings), panel)


def schedule_of(settings: Settings, panel: Panel, journal: Journal) -> Schedule:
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
    if first is not None and first < full:
        journal.note(
            f"The first window has {timing.matured_by(first):,} bars, short of --train {settings.train}."
        )
    return Schedule(
        full if first is None else first, stop, settings.train, settings.refit, settings.window == "expanding"
    )


def _train(
    settings: Settings,
    panel: Panel,
    table: FactorTable,
    schedule: Schedule,
    journal: Journal,
    cache: Cache | None,
) -> tuple[Forecast, dict[str, Any]]:
    timing, trainer = timing_of(settings), trainer_of(settings)
    cache = cache or (Cache() if settings.cache else None)
    with journal.stage("labels"):
        dataset = Dataset.build(panel, table, timing)
    with journal.stage("training"):
        workers = Workers(settings.jobs, settings.scheduler)
        forecast, training = walk_forward(
            panel, dataset, timing, schedule, trainer, settings.seed, workers, cache, journal.progress
        )
    if training.cache_failed and cache:
        journal.note(f"The cache in {cache.folder} could not be written, so the next run will train again.")
    counts = {"windows": training.windows, "windows_trained": training.trained}
    return forecast, {"factors": list(table.names), **counts, "parameters": values_of(trainer.model())}


def _factor_values(settings: Settings, panel: Panel, journal: Journal) -> FactorTable:
    selection = selection_of(settings, panel)
    journal.note(*selection.notes)
    count, rows = len(selection.factors), int(panel.members.sum())
    if rows == 0:
        raise BfxError("No asset is ever in the universe with a price. Check the in_universe column.")
    needed = max(
        rows * (3 * count + 50) + panel.close.size * 60,
        panel.close.size * _BYTES_PER_CELL + rows * _BYTES_PER_ROW,
    )
    require_memory(needed, f"A run with {count:,} factors on {rows:,} rows")
    refuse_look_ahead(panel, selection.coded)
    table = compute_factors(panel, selection.factors, settings.jobs)
    refuse_implausible_ic(panel, table, selection.supplied, timing_of(settings), settings.leak_ic)
    shares = dict(zip(table.names, missing_share(table.ranks) if selection.supplied else (), strict=False))
    if empty := [name for name in selection.supplied if shares[name] == 1]:
        journal.note(f"These factors have no values for any member: {', '.join(empty[:20])}.")
    return table
