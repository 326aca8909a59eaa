"""The audit: scramble the data after several dates, show that nothing earlier moved, and check the ledger."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType

from bfx.configuration import recorded, takes
from bfx.data.checks import inspect
from bfx.data.factors.factor import Bars
from bfx.data.factors.table import factor_values
from bfx.data.panel import Panel
from bfx.engine.evaluation.leaks import first_difference
from bfx.engine.forecast.cache import Cache
from bfx.errors import LookAheadError
from bfx.kernels import Array
from bfx.pipeline.forecast import Forecasts, make_forecasts, schedule_of, signals
from bfx.pipeline.load import Market, describe
from bfx.pipeline.process import Process
from bfx.pipeline.reconcile import Check, check_ledger
from bfx.pipeline.selection import selection_of
from bfx.pipeline.start import start
from bfx.pipeline.trade import Decisions, decide, desk_of, trade
from bfx.report.output import Output
from bfx.report.storage import new_manifest
from bfx.report.terminal import grid, heading, text
from bfx.settings import Settings
from bfx.strategies.naming import name_of

_CUTS = (0.3, 0.6, 0.9)  # Shares of the forecast dates


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Output):
    """`audit` has a row for each check: stage, passed, detail. Checking stops at the first leak."""

    manifest: dict[str, Any]
    audit: pd.DataFrame

    @property
    def passed(self) -> bool:
        return bool(self.audit["passed"].all())

    @property
    def sentence(self) -> str:
        if self.passed:
            return "Audit passed: no check found a look-ahead, and the ledger and its costs hold up."
        first = self.audit[~self.audit["passed"]].iloc[0]
        return f"Audit failed at the {first['stage']} stage. {first['detail']}"

    def terminal(self) -> RenderableType:
        rows = [
            (stage, "ok" if passed else "FAILED", detail) for stage, passed, detail in self.audit.to_numpy()
        ]
        table = grid(("Stage", "Result", "Detail"), rows, left=(0, 1, 2))
        closing = text(self.sentence, "bold green" if self.passed else "bold red")
        return Group(*heading(self.manifest, "Audit"), "", table, "", closing)


@takes(Settings)
def audit(settings: Settings) -> Audit:
    """Test a backtest with these keywords, plug-ins included, for look-ahead and for its accounting."""
    process = Process.of(settings)
    settings, market = start(settings, process)
    checks: list[Check] = []
    # A cache of its own: only a window whose every input is unchanged escapes training again.
    with tempfile.TemporaryDirectory(prefix="bfx-") as scratch:
        try:
            checks.extend(_checks(settings, market, replace(process, cache=Cache(Path(scratch)))))
        except LookAheadError as error:
            checks.append((error.stage, False, str(error)))
    manifest = new_manifest(
        "audit", settings=recorded(settings), data=describe(market.panel), notes=list(market.findings.notes)
    )
    result = Audit(manifest, pd.DataFrame(checks, columns=["stage", "passed", "detail"]))
    if settings.out is not None:
        result.save(settings.out, settings.overwrite)
    return result


def scrambled(panel: Panel, last_kept: int, seed: int) -> Panel:
    """After that row, each asset gets another's rows, in reverse order and with noise on every price."""
    rng, later = np.random.default_rng([seed, last_kept]), slice(last_kept + 1, None)
    order = rng.permutation(len(panel.assets))
    noise = np.exp(0.05 * rng.standard_normal(panel.close[later].shape))
    columns = {name: values.copy() for name, values in panel.columns.items()}
    for name, values in columns.items():
        values[later] = values[later][::-1, order]
        if values.dtype.kind == "f" and name != "delisting_return":
            values[later] *= noise
    return replace(panel, columns=columns)


def _checks(settings: Settings, market: Market, process: Process) -> Iterator[Check]:
    panel = market.panel
    if settings.weights is None and settings.forecasts is None:
        yield _check_factors(settings, panel)
    source = signals(settings, market, process)
    trading = trade(replace(settings, simulator="native"), market, source)
    if isinstance(source, Forecasts):
        rows, expected = source.rows, _stages(source, trading.decisions)
        for cut in _cuts(rows):
            prices = scrambled(market.inspection.unrepaired, cut, settings.seed)
            altered = replace(market, inspection=inspect(prices, settings.repair, trust_last=True))
            other = make_forecasts(settings, altered, process)
            broker = desk_of(settings, altered, other).broker(trading.costs)
            found = _stages(other, decide(trading.decisions.strategy, other.known, broker))
            for (stage, name), values in expected.items():
                _compare(stage, name, values, found[stage, name], panel, rows.start, cut)
        for stage in ("forecasts", "intervals", "strategy"):
            if stage == "forecasts" and settings.forecasts is not None:
                yield stage, True, "Not tested: --forecasts were made elsewhere."
            else:
                yield stage, True, _unmoved(panel, rows)
    else:
        yield "strategy", True, "Not tested: --weights were decided elsewhere."
    yield from check_ledger(trading)


def _cuts(rows: slice) -> list[int]:
    return sorted({rows.start + int(share * (rows.stop - 1 - rows.start)) for share in _CUTS})


def _unmoved(panel: Panel, rows: slice) -> str:
    return f"Unmoved by scrambling after {', '.join(f'{panel.dates[cut]:%Y-%m-%d}' for cut in _cuts(rows))}."


def _check_factors(settings: Settings, panel: Panel) -> Check:
    schedule, _ = schedule_of(settings, panel)
    rows, original = slice(schedule.first, schedule.stop), Bars(panel)
    for cut in _cuts(rows):
        altered = Bars(scrambled(panel, cut, settings.seed))
        for factor in selection_of(settings, panel).factors:
            values, other = factor_values(factor, original), factor_values(factor, altered)
            _compare("factors", f"Factor {factor.name!r}", values, other, panel, 0, cut)
    return "factors", True, _unmoved(panel, rows)


def _stages(forecasting: Forecasts, decisions: Decisions) -> dict[tuple[str, str], Array]:
    """Everything that a run decides, in the order in which a leak would spread."""
    forecast = forecasting.forecast
    stages = {
        ("forecasts", "mu"): forecast.mu,
        ("forecasts", "sigma"): forecast.sigma,
        ("forecasts", "The epistemic part"): forecast.sigma_of("epistemic"),
        ("forecasts", "Novelty"): forecast.sigma_of("novelty"),
        ("intervals", "The intervals' width"): forecasting.evaluation.intervals.widths,
    }
    books = zip(decisions.strategy.steps, decisions.books[1:], strict=True)
    return stages | {
        ("strategy", f"Step {place} ({name_of(step)})"): after.values
        for place, (step, after) in enumerate(books, 1)
    }


def _compare(stage: str, name: str, values: Array, other: Array, panel: Panel, first: int, cut: int) -> None:
    kept = min(cut + 1 - first, len(other))
    if (row := first_difference(values[:kept], other[:kept])) is not None:
        raise LookAheadError(
            f"{name} changed on {panel.dates[first + row]:%Y-%m-%d} when the data after "
            f"{panel.dates[cut]:%Y-%m-%d} was scrambled.",
            stage,
        )
