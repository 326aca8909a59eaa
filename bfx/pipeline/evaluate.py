"""The last stage: from a ledger and its forecasts to the tables of a Result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bfx.data.checks.problems import combine
from bfx.data.factors.operators import cs_mean
from bfx.engine.evaluation import performance
from bfx.kernels import Array
from bfx.pipeline.controls import NOT_USED, Controls, Verdict
from bfx.pipeline.diagnosis import diagnose
from bfx.pipeline.forecast import Forecasts
from bfx.pipeline.load import Market
from bfx.pipeline.process import Process
from bfx.pipeline.recording import NO_FORECAST, describe_run, summary_row, surprises
from bfx.pipeline.repairs import effect_of_repairs
from bfx.pipeline.supplied import Weights
from bfx.pipeline.trade import Trading, basis_of
from bfx.report import tables
from bfx.report.result import Result
from bfx.report.storage import new_manifest
from bfx.settings import Settings
from bfx.threads import in_threads, side_by_side


@dataclass(frozen=True, eq=False)
class Evaluated:
    """The last hand-off. The largest tables wait, so that the market's arrays can be let go first."""

    manifest: dict[str, Any]
    tables: Mapping[str, pd.DataFrame]
    deferred: Mapping[str, Callable[[], pd.DataFrame]]

    def result(self, jobs: int | None) -> Result:
        large = dict(
            zip(self.deferred, in_threads(lambda build: build(), self.deferred.values(), jobs), strict=True)
        )
        result = Result(self.manifest, **{**self.tables, **large})
        spells = result.drawdowns[["start", "trough"]].to_numpy()
        explanations = pd.array([result.explain(*spell).sentence for spell in spells], "str")
        return replace(result, drawdowns=result.drawdowns.assign(explanation=explanations))


def evaluate(
    settings: Settings,
    market: Market,
    source: Forecasts | Weights,
    scores: Mapping[str, pd.DataFrame],
    trading: Trading,
    process: Process,
) -> Evaluated:
    desk, ledger, decisions = trading.desk, trading.ledger, trading.decisions
    forecasts = source if isinstance(source, Forecasts) else None
    headline = forecasts.evaluation.headline if forecasts else NO_FORECAST
    assert ledger.weights is not None
    volatility = desk.predicted_volatility(ledger.weights, ledger, ledger.long_only)
    summary = summary_row(ledger, desk, volatility, headline)

    def of_sigma() -> tuple[Verdict, dict[str, pd.DataFrame]]:
        if not forecasts:
            return NOT_USED, {}
        controls, held = Controls(forecasts, trading, settings.jobs), np.abs(decisions.targets.weights) > 0
        with process.stage("controls"):
            verdict, steps, calibration = side_by_side(
                lambda: controls.verdict(settings.seed),
                controls.step_by_step,
                lambda: forecasts.evaluation.calibration(held),
                jobs=settings.jobs,
            )
        found = {"steps": steps, "calibration": calibration}
        return verdict, found | ({"controls": verdict.controls} if verdict.word else {})

    controlled, diagnosis, repaired = side_by_side(
        of_sigma,
        lambda: diagnose(trading, basis_of(source), summary, process),
        lambda: effect_of_repairs(market, trading),
        jobs=settings.jobs,
    )
    (verdict, of_controls), (repairs, of_repairs) = controlled, repaired
    series = {"benchmark_return": desk.benchmark, "market_sigma": np.full(len(desk.benchmark), np.nan)}
    if forecasts:
        series |= _forecast_series(forecasts) | {"leverage": decisions.leverage}
        series |= {f"control_{name.replace('-', '_')}": own for name, own in verdict.returns.items()}
    returns, dates = ledger.net_returns, desk.venue.dates[: len(ledger.flows)]
    findings = market.findings + of_repairs + source.findings + decisions.findings + desk.findings
    findings = findings.noting(*surprises(ledger, desk.venue, headline))
    small = {
        **tables.empty_tables(),
        **scores,
        **of_controls,
        "summary": pd.DataFrame([summary]),
        "returns": tables.return_table(ledger, dates, series | {"predicted_volatility": volatility}),
        "years": performance.by_year(dates, returns, desk.benchmark[: len(dates)], desk.periods),
        "drawdowns": performance.worst_drawdowns(dates, returns),
        "problems": combine([market.inspection.problems, *findings.problems]),
    }
    manifest = new_manifest(
        "backtest",
        **describe_run(
            settings, market.panel, decisions.strategy, forecasts, findings.noting(*diagnosis.doubts), process
        ),
        verdict=verdict.word,
        verdict_sentence=verdict.sentence,
        doubts=diagnosis.doubts,
        repairs=repairs,
    )
    return Evaluated(
        manifest, {**small, **diagnosis.tables}, _large_tables(trading, forecasts, diagnosis.contributions)
    )


def forecast_scores(forecasts: Forecasts | Weights) -> dict[str, pd.DataFrame]:
    """The tables that do not depend on what was traded."""
    if isinstance(forecasts, Weights):
        return {}
    of_model = {"factors": forecasts.factors, "importance": forecasts.importance}
    return forecasts.evaluation.tables() | {name: own for name, own in of_model.items() if own is not None}


def _forecast_series(forecasts: Forecasts) -> dict[str, Array]:
    return {
        "market_sigma": cs_mean(forecasts.forecast.sigma)[:, 0],
        "market_novelty": cs_mean(forecasts.forecast.sigma_of("novelty"))[:, 0],
    }


def _large_tables(
    trading: Trading, forecasts: Forecasts | None, contributions: Array
) -> dict[str, Callable[[], pd.DataFrame]]:
    """The tables with a row for each date and asset."""
    ledger, venue, targets = trading.ledger, trading.desk.venue, trading.decisions.targets.weights
    axes = venue.dates, venue.panel.assets
    covered = np.isfinite(forecasts.forecast.mu) if forecasts else np.zeros(targets.shape, bool)
    large: dict[str, Callable[[], pd.DataFrame]] = {
        "trades": partial(tables.trade_table, ledger, venue.fill_price, *axes),
        "positions": partial(
            tables.position_table, ledger, targets, contributions, covered, venue.close, *axes
        ),
    }
    if forecasts:
        evaluation = forecasts.evaluation
        large["forecasts"] = partial(
            tables.forecast_table,
            evaluation.intervals,
            evaluation.realized,
            *axes,
            fillable=evaluation.fillable,
        )
    return large
