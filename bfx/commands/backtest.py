"""One run, from the data to a Result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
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
from bfx.engine.trading.ledger import Costs, Ledger
from bfx.engine.trading.simulator import simulate
from bfx.engine.trading.vectorbt_bridge import simulate_with_vectorbt
from bfx.engine.trading.venue import Venue
from bfx.errors import BfxError
from bfx.folders import require_free
from bfx.kernels import Array
from bfx.pipeline.controls import Trial
from bfx.pipeline.forecast import Forecasting, make_forecasts, trainer_of
from bfx.pipeline.journal import Journal
from bfx.pipeline.load import benchmark_returns, costs_of, read_market, suited_to, venue_of
from bfx.pipeline.recording import NO_FORECAST, describe_run, note_surprises, summary_row
from bfx.pipeline.supplied import supplied_targets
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

    def result(self, journal: Journal) -> Result:
        for name in list(self.large):
            with journal.stage("tables"):
                self.small[name] = self.large.pop(name)()
        return Result(self.manifest, **self.small)


@takes(Settings)
def backtest(settings: Settings) -> Result:
    """Train, trade and score one strategy. `data` is a path, a DataFrame or a Panel, or None for the demo.

    The keywords are the command line's flags. Nothing is written unless `out` is given.
    """
    strategy, journal = refuse_early(settings), Journal(settings.progress)
    result = _run(settings, strategy, journal).result(journal)
    if settings.out is not None:
        result.save(settings.out, settings.overwrite)
    return result


def refuse_early(settings: Settings) -> Strategy:
    """Raise for whatever is wrong that needs no data to see, and return the strategy."""
    if settings.forecasts is not None and settings.weights is not None:
        raise BfxError("--forecasts and --weights exclude each other: weights skip the strategy as well.")
    if settings.out is not None:
        require_free(Path(settings.out).expanduser(), settings.overwrite)
    trainer_of(settings)
    return Strategy.named(settings.strategy, settings.changes("strategy"))


def keep_books(simulator: str, targets: Targets, venue: Venue, costs: Costs, detail: bool = True) -> Ledger:
    if simulator == "vectorbt":
        return simulate_with_vectorbt(targets, venue, costs)
    return simulate(targets, venue, costs, detail)


def _run(settings: Settings, strategy: Strategy, journal: Journal) -> _Draft:
    market, draft = read_market(settings, journal), _Draft()
    settings, panel = suited_to(settings, market.panel, journal), market.panel
    forecasting = None
    if settings.weights is not None:
        targets, rows = supplied_targets(settings, panel, journal)
    else:
        forecasting = make_forecasts(settings, market, journal, rate_factors=True)
        with journal.stage("strategy"):
            targets, draft.series["leverage"], sigma_steps = _decide(strategy, forecasting.known, journal)
        rows = forecasting.forecast.rows

    with journal.stage("simulation"):
        venue, costs, periods = (
            venue_of(settings, market, rows),
            costs_of(settings),
            periods_per_year(panel.dates),
        )
        ledger = keep_books(settings.simulator, targets, venue, costs)
        benchmark = benchmark_returns(settings, market, rows, journal)
    draft.series |= {"benchmark_return": benchmark, "market_sigma": np.full(len(benchmark), np.nan)}
    draft.manifest |= {"verdict": None, "verdict_sentence": "The strategy does not use sigma."}

    headline, covered = NO_FORECAST, np.zeros(targets.weights.shape, bool)
    if forecasting:
        with journal.stage("controls"):
            trial = Trial(strategy, sigma_steps, forecasting.known, venue, costs, ledger, periods)
            _add_controls(draft, trial, forecasting.forecast, settings)
        with journal.stage("evaluation"):
            _add_evaluation(draft, forecasting, targets, panel)
            headline, covered = forecasting.evaluation.headline, np.isfinite(forecasting.forecast.mu)
    _add_ledger(draft, ledger, targets, covered, venue, periods)
    note_surprises(ledger, venue, headline, journal)

    draft.small["summary"] = pd.DataFrame(
        [summary_row(ledger, benchmark, periods, headline, panel.synthetic)]
    )
    draft.small["problems"] = combine([market.problems, *journal.problems])
    described = describe_run(settings, panel, strategy, forecasting, journal)
    draft.manifest = new_manifest("backtest", **described, **draft.manifest)
    return draft


def _decide(strategy: Strategy, known: Known, journal: Journal) -> tuple[Targets, Array, list[Step]]:
    """The targets, the (date,) leverage in them, and the steps that read sigma."""
    strategy.refuse_look_ahead(known)
    books = strategy.books(known)
    for step, before, after in zip(strategy.steps, books, books[1:], strict=False):
        if step.stage == Stage.GATE and np.isnan(after.values).sum() == np.isnan(before.values).sum():
            journal.note("The gate never abstained. With few names, lower strategy.keep.")
    sigma_steps = [step for step, after in zip(strategy.steps, books[1:], strict=True) if after.read_sigma]
    return targets_of(books[-1]), np.broadcast_to(books[-1].leverage, (len(known.mu), 1))[:, 0], sigma_steps


def _add_controls(draft: _Draft, trial: Trial, forecast: Forecast, settings: Settings) -> None:
    if trial.sigma_steps:
        verdict = trial.verdict(forecast, settings.seed, settings.jobs)
        draft.small["controls"] = verdict.controls
        draft.series |= {f"control_{name.replace('-', '_')}": own for name, own in verdict.returns.items()}
        draft.manifest |= {"verdict": verdict.word, "verdict_sentence": verdict.sentence}
    draft.small["steps"] = trial.attribution()


def _add_evaluation(draft: _Draft, forecasting: Forecasting, targets: Targets, panel: Panel) -> None:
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
