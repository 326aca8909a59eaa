"""One run, from the data to a Result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bfx.configuration import takes
from bfx.data.checks.problems import combine
from bfx.data.factors.operators import cs_mean
from bfx.data.panel import Panel, periods_per_year
from bfx.engine.evaluation import performance
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.targets import Targets
from bfx.engine.trading.ledger import Ledger
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array
from bfx.pipeline.benchmark import benchmark_returns
from bfx.pipeline.controls import Trial
from bfx.pipeline.findings import Findings
from bfx.pipeline.forecast import Forecasts, signals
from bfx.pipeline.process import Process
from bfx.pipeline.recording import NO_FORECAST, describe_run, summary_row, surprises
from bfx.pipeline.start import start
from bfx.pipeline.supplied import Weights
from bfx.pipeline.trade import costs_of, keep_books, strategy_of, venue_of
from bfx.report import tables
from bfx.report.result import Result
from bfx.report.storage import new_manifest
from bfx.settings import Settings
from bfx.strategies.known import Known
from bfx.strategies.step import Stage, Step
from bfx.strategies.strategy import Strategy, targets_of


@dataclass
class _Draft:
    """A Result in the making. The largest tables wait until the market's arrays have been let go."""

    manifest: dict[str, Any] = field(default_factory=dict)
    small: dict[str, pd.DataFrame] = field(default_factory=tables.empty_tables)
    large: dict[str, Callable[[], pd.DataFrame]] = field(default_factory=dict)
    series: dict[str, Array] = field(default_factory=dict)  # Further columns of `returns`

    def result(self, process: Process) -> Result:
        for name in list(self.large):
            with process.stage("tables"):
                self.small[name] = self.large.pop(name)()
        return Result(self.manifest, **self.small)


@takes(Settings)
def backtest(settings: Settings) -> Result:
    """Train, trade and score one strategy. `data` is a path, a DataFrame or a Panel, or None for the demo.

    The keywords are the command line's flags. Nothing is written unless `out` is given.
    """
    process = Process.of(settings)
    result = _run(settings, process).result(process)
    if settings.out is not None:
        result.save(settings.out, settings.overwrite)
    return result


def _run(settings: Settings, process: Process) -> _Draft:
    (settings, market), draft = start(settings, process), _Draft()
    strategy, panel = strategy_of(settings), market.panel
    source = signals(settings, market, process, rate_factors=True)
    forecasting, rows, findings = None, source.rows, market.findings + source.findings
    if isinstance(source, Weights):
        targets = source.targets
    else:
        forecasting = source
        with process.stage("strategy"):
            targets, draft.series["leverage"], sigma_steps, noted = _decide(strategy, forecasting.known)
            findings += noted

    with process.stage("simulation"):
        venue, costs, periods = (
            venue_of(settings, market, rows),
            costs_of(settings),
            periods_per_year(panel.dates, rows),
        )
        ledger = keep_books(settings.simulator, targets, venue, costs)
        benchmark, noted = benchmark_returns(settings, market, rows)
    draft.series |= {"benchmark_return": benchmark, "market_sigma": np.full(len(benchmark), np.nan)}
    draft.manifest |= {"verdict": None, "verdict_sentence": "The strategy does not use sigma."}

    headline, covered = NO_FORECAST, np.zeros(targets.weights.shape, bool)
    if forecasting:
        with process.stage("controls"):
            trial = Trial(strategy, sigma_steps, forecasting.known, venue, costs, ledger, periods)
            _add_controls(draft, trial, forecasting.forecast, settings)
        with process.stage("evaluation"):
            _add_evaluation(draft, forecasting, targets, panel)
            headline, covered = forecasting.evaluation.headline, np.isfinite(forecasting.forecast.mu)
    _add_ledger(draft, ledger, targets, covered, venue, periods)
    findings = (findings + noted).noting(*surprises(ledger, venue, headline))

    draft.small["summary"] = pd.DataFrame(
        [summary_row(ledger, benchmark, periods, headline, panel.synthetic)]
    )
    draft.small["problems"] = combine([market.inspection.problems, *findings.problems])
    described = describe_run(settings, panel, strategy, forecasting, findings, process)
    draft.manifest = new_manifest("backtest", **described, **draft.manifest)
    return draft


def _decide(strategy: Strategy, known: Known) -> tuple[Targets, Array, list[Step], Findings]:
    """The targets, the (date,) leverage in them, and the steps that read sigma."""
    strategy.refuse_look_ahead(known)
    books, findings = strategy.books(known), Findings()
    for step, before, after in zip(strategy.steps, books, books[1:], strict=False):
        if step.stage == Stage.GATE and np.isnan(after.values).sum() == np.isnan(before.values).sum():
            findings = findings.noting("The gate never abstained. With few names, lower strategy.keep.")
    sigma_steps = [step for step, after in zip(strategy.steps, books[1:], strict=True) if after.read_sigma]
    return (
        targets_of(books[-1]),
        np.broadcast_to(books[-1].leverage, (len(known.mu), 1))[:, 0],
        sigma_steps,
        findings,
    )


def _add_controls(draft: _Draft, trial: Trial, forecast: Forecast, settings: Settings) -> None:
    if trial.sigma_steps:
        verdict = trial.verdict(forecast, settings.seed, settings.jobs)
        draft.small["controls"] = verdict.controls
        draft.series |= {f"control_{name.replace('-', '_')}": own for name, own in verdict.returns.items()}
        draft.manifest |= {"verdict": verdict.word, "verdict_sentence": verdict.sentence}
    draft.small["steps"] = trial.attribution()


def _add_evaluation(draft: _Draft, forecasting: Forecasts, targets: Targets, panel: Panel) -> None:
    evaluation, forecast = forecasting.evaluation, forecasting.forecast
    draft.small |= {
        "calibration": evaluation.calibration(held=np.abs(targets.weights) > 0),
        "selective": evaluation.selective(),
        "diagnostics": evaluation.diagnostics(),
        "skill": evaluation.skill(),
        "pit": evaluation.pit(),
        "quantiles": evaluation.quantiles(),
    }
    if forecasting.factors is not None:
        draft.small["factors"] = forecasting.factors
    draft.series["market_sigma"] = cs_mean(forecast.sigma)[:, 0]
    draft.series["market_novelty"] = cs_mean(forecast.sigma_of("novelty"))[:, 0]
    axes = evaluation.dates, panel.assets
    draft.large["forecasts"] = partial(
        tables.forecast_table, evaluation.intervals, evaluation.realized, *axes
    )


def _add_ledger(
    draft: _Draft, ledger: Ledger, targets: Targets, covered: Array, venue: Venue, periods: float
) -> None:
    returns, dates = ledger.net_returns, venue.dates[: len(ledger.flows)]
    draft.small |= {
        "returns": tables.return_table(ledger, dates, draft.series),
        "years": performance.by_year(dates, returns, draft.series["benchmark_return"][: len(dates)], periods),
        "drawdowns": performance.worst_drawdowns(dates, returns),
    }
    axes = dates, venue.panel.assets
    draft.large["trades"] = partial(tables.trade_table, ledger, venue.fill_price, *axes)
    draft.large["positions"] = partial(
        tables.position_table, ledger, targets.weights, covered, venue.close, *axes
    )
