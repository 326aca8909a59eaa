"""Within the second stage: from factor values to the forecasts of a model, or of a blend."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bfx.data.factors.factor import Bars
from bfx.data.factors.table import FactorTable
from bfx.data.panel import Panel
from bfx.engine.forecast.blending import Blend, blend
from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.models.model import bars_read_by
from bfx.engine.forecast.scale import Record
from bfx.engine.forecast.trainer import Trainer, trainers_of
from bfx.engine.forecast.walk_forward import Schedule, walk_forward
from bfx.engine.isolation import one_thread
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.parameters import values_of
from bfx.pipeline.defaults import timing_of
from bfx.pipeline.findings import Findings
from bfx.pipeline.process import Process
from bfx.settings import ForecastSettings

RECENT_BARS = "(recent bars)"


@dataclass(frozen=True, eq=False)
class Training:
    forecast: Forecast
    importance: pd.DataFrame
    record: dict[str, Any]  # For the manifest
    findings: Findings


def trainers(settings: ForecastSettings) -> list[Trainer]:
    found = trainers_of(settings.model, settings.changes("model"), settings.device)
    for trainer in found:
        trainer.model()  # A wrong parameter is refused before any work.
    return found


def train(
    settings: ForecastSettings,
    panel: Panel,
    table: FactorTable,
    fillable: Array,
    schedule: Schedule,
    process: Process,
) -> Training:
    timing, chosen, cache = timing_of(settings), trainers(settings), process.cache
    models = [trainer.model() for trainer in chosen]
    if not panel.traded.any():
        raise BfxError(
            "The volume is 0 on every bar, which means that nothing could be traded. If the data has no real "
            "volume, ignore the column with --column volume=."
        )
    with process.stage("labels"), one_thread():
        data = Dataset.build(
            Bars(panel), table, timing, fillable, any(map(bars_read_by, models)), process.workers.jobs
        )
    with process.stage("training"):
        windows = schedule.windows(panel.dates, timing, settings.seed)
        fits = [walk_forward(data, windows, own, process.workers, cache, process.progress) for own in chosen]
        outcomes = Record.of(data, schedule.first, schedule.stop, timing, panel.bar)
        del data
        blended = blend(fits, outcomes, schedule, panel.members)
    findings = Findings()
    if cache and any(fit.cache_failed for fit in fits):
        findings = findings.noting(
            f"The cache in {cache.folder} could not be written, so the next run will train again."
        )
    record: dict[str, Any] = {
        "factors": list(table.names),
        "windows": len(windows) * len(fits),
        "windows_trained": sum(fit.trained for fit in fits),
        # A blend's models have defaults of their own, which one value under `set` would replace.
        "parameters": values_of(models[0]) if len(models) == 1 else {},
    }
    if len(models) > 1:
        record["blend_weights"] = blended.weights[:, -1].round(4).tolist()
        shares = ", ".join(f"{weight:.0%}" for weight in record["blend_weights"])
        findings = findings.noting(f"On the last date, the blend's weights are {shares}.")
    return Training(blended.forecast, _importance(blended, table, schedule, panel), record, findings)


def _importance(blended: Blend, table: FactorTable, schedule: Schedule, panel: Panel) -> pd.DataFrame:
    """A blend's is the mean of its models', under their weights on the day of the fit."""
    names = [*table.names, RECENT_BARS][: max(own.shape[1] for own in blended.importance)]
    shares = np.zeros((len(schedule.refits), len(names)))
    for weights, own in zip(blended.weights[:, :: schedule.refit], blended.importance, strict=True):
        shares[:, : own.shape[1]] += weights[:, None] * own
    dates = panel.dates.as_unit("ns")[list(schedule.refits)].repeat(len(names))
    return pd.DataFrame({"date": dates, "factor": names * len(shares), "importance": shares.ravel()})
