"""The newest date's forecasts and target book, by the backtest's own code path."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.configuration import takes
from bfx.data.checks.problems import combine
from bfx.data.liquidity import has_traded_value
from bfx.data.panel import Panel
from bfx.engine.trading.ledger import is_long_only
from bfx.engine.trading.simulator import simulate
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.defaults import requested_rows
from bfx.pipeline.forecast import make_forecasts
from bfx.pipeline.going_live import described_today, recent_skill, risk_and_exposures, skill_alarms
from bfx.pipeline.orders import held_weights, list_orders
from bfx.pipeline.process import Process
from bfx.pipeline.recording import describe_run
from bfx.pipeline.start import start
from bfx.pipeline.today import check_today
from bfx.pipeline.trade import Decisions, costs_of, decide, desk_of, strategy_of
from bfx.report.storage import new_manifest
from bfx.report.tables import forecast_table, keyed_table
from bfx.report.target_book import TargetBook
from bfx.settings import PredictSettings
from bfx.strategies.naming import name_of
from bfx.strategies.step import Book, Stage
from bfx.strategies.strategy import Strategy
from bfx.threads import side_by_side


@takes(PredictSettings)
def predict(settings: PredictSettings) -> TargetBook:
    """The book that a backtest with the same keywords decides on the last date, or on `end`.

    With `capital`, also the orders that lead there from `holdings`.
    """
    if settings.weights is not None:
        raise BfxError("--weights is already a book, so there is nothing to predict.")
    if settings.holdings is not None and settings.capital is None:
        raise BfxError("--holdings needs --capital, the account's equity, to size the orders.")
    process = Process.of(settings)
    settings, market = start(settings, process)
    strategy, panel = strategy_of(settings), market.panel
    row = requested_rows(settings, panel.dates)[1] - 1
    today = check_today(settings, market, row)
    forecasting = make_forecasts(settings, market, process)
    findings = today + market.findings + forecasting.findings
    if forecasting.forecast.rows.stop <= row or forecasting.known.idle[-1]:
        raise BfxError(
            f"--forecasts has nothing for {panel.dates[row]:%Y-%m-%d}. Add that date, or use --end."
        )
    costs, held = costs_of(settings), held_weights(settings, panel, row)
    costs = costs if has_traded_value(panel) else replace(costs, capital=None)
    with process.stage("trading"):
        desk = desk_of(settings, market, forecasting)
        decisions, skill, described = side_by_side(
            lambda: decide(strategy, forecasting.known, desk.broker(costs, held)),
            lambda: recent_skill(forecasting),
            lambda: described_today(desk),
            jobs=settings.jobs,
        )
    target, evaluation = decisions.targets.weights[-1], forecasting.evaluation
    orders, noted = list_orders(settings, panel, row, target, decisions.targets.band)
    findings += decisions.findings + noted
    if np.isnan(target).all():
        findings = findings.noting("This is not a rebalance date: holdings are left alone.")

    ledger = simulate(decisions.targets, desk.visible, costs, "weights")
    assert ledger.weights is not None
    if ledger.ruined:
        raise BfxError(
            f"The backtest that leads up to this book lost everything on "
            f"{desk.visible.dates[len(ledger.flows) - 1]:%Y-%m-%d}. Take less risk, or use a later --start."
        )
    book = np.where(np.isnan(target), ledger.weights[-1] if held is None else held, target)
    long_only = is_long_only(book[book > 0].sum(), -book[book < 0].sum())
    volatility, exposures = risk_and_exposures(book, described, desk, ledger, long_only)
    warnings = today.noting(*skill_alarms(skill))
    manifest = new_manifest(
        "prediction",
        **describe_run(settings, panel, strategy, forecasting, warnings + findings, process),
        warnings=list(warnings.notes),
        date=str(panel.dates[row]).removesuffix(" 00:00:00"),
        leverage=float(decisions.leverage[-1]),
        long_only=long_only,
        predicted_volatility=volatility if np.isfinite(volatility) else None,
    )
    last = len(evaluation.dates) - 1
    forecasts = forecast_table(
        evaluation.intervals, evaluation.realized, evaluation.dates, panel.assets, last
    )
    result = TargetBook(
        manifest,
        forecasts.drop(columns="realized"),
        _positions(decisions, panel, row),
        orders,
        exposures,
        skill,
        combine([market.inspection.problems, *findings.problems]),
    )
    if settings.out is not None:
        result.save(settings.out, settings.overwrite)
    return result


def _positions(decisions: Decisions, panel: Panel, row: int) -> pd.DataFrame:
    target, books = decisions.targets.weights[-1], decisions.books
    listed = np.flatnonzero(np.isfinite(books[0].values[-1]) | (np.abs(target) > 0))
    reasons = pd.array(_abstentions(decisions.strategy, books)[listed], "str")
    columns = {"target": target[listed], "reason": reasons, "leverage": decisions.leverage[-1]}
    return keyed_table(panel.dates, panel.assets, np.full(len(listed), row), listed, columns)


def _abstentions(strategy: Strategy, books: Sequence[Book]) -> Array:
    """(asset,) why the last date adds nothing to a name, or "". Earlier slices may still hold it."""
    reasons = np.where(np.isnan(books[0].values[-1]), "no forecast", "").astype(object)
    for step, before, after in zip(strategy.steps, books, books[1:], strict=False):
        now, name = after.values[-1], name_of(step)
        dropped = np.isnan(now) if step.stage < Stage.SIZE else (now == 0) & (before.values[-1] != 0)
        words = f"gate: high {getattr(step, 'gate_sigma', '')}" if name == "gate" else name
        reasons[dropped & (reasons == "")] = f"not picked by {name}" if step.stage == Stage.SIZE else words
    return reasons
