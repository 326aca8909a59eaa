"""What a run says about itself: its summary row, its part of the manifest, and notes on surprises."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bfx.configuration import input_digests, recorded
from bfx.data.panel import Panel
from bfx.engine.evaluation import performance
from bfx.engine.risk.benchmark import benchmark_name
from bfx.engine.trading import codes
from bfx.engine.trading.ledger import Ledger
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array
from bfx.pipeline.findings import Findings
from bfx.pipeline.forecast import Forecasts
from bfx.pipeline.load import describe
from bfx.pipeline.process import Process
from bfx.pipeline.trade import Desk
from bfx.settings import Settings
from bfx.strategies.naming import name_of
from bfx.strategies.strategy import Strategy

NO_FORECAST = dict.fromkeys(("ic", "rank_ic", "rank_ic_error", "coverage_90", "crps"), float("nan"))
_SUSPICIOUS_IC = 0.2


def summary_row(
    ledger: Ledger, desk: Desk, predicted_volatility: Array, headline: dict[str, float]
) -> dict[str, Any]:
    known = predicted_volatility[:-1][np.isfinite(predicted_volatility[:-1])]
    facts = {
        "predicted_volatility": float(np.sqrt(np.mean(known * known))) if len(known) else float("nan"),
        "long_only": ledger.long_only,
        "periods_per_year": desk.periods,
        "bars": len(ledger.flows),
        "ruined": ledger.ruined,
        "synthetic": desk.venue.panel.synthetic,
    }
    return {**performance.performance(ledger, desk.benchmark, desk.periods), **headline, **facts}


def describe_run(
    settings: Settings,
    panel: Panel,
    strategy: Strategy,
    forecasting: Forecasts | None,
    findings: Findings,
    process: Process,
) -> dict[str, Any]:
    """The part of a manifest that a backtest and a prediction share."""
    record = dict(forecasting.record) if forecasting else {}
    parameters = {f"model.{key}": value for key, value in record.pop("parameters", {}).items()}
    if forecasting:
        parameters |= {f"strategy.{key}": value for key, value in strategy.settings().items()}
    simple = {key: value for key, value in parameters.items() if isinstance(value, str | int | float)}
    return {
        "settings": recorded(settings, set={**(settings.set or {}), **simple}),
        "label": _label(settings, strategy),
        "note": settings.note,
        "data": describe(panel),
        "benchmark": _benchmark(settings, panel),
        "inputs": input_digests(settings),
        "steps": [name_of(step) for step in strategy.steps] if forecasting else [],
        **record,
        "notes": list(findings.notes),
        "seconds": process.seconds,
    }


def _benchmark(settings: Settings, panel: Panel) -> str:
    if settings.benchmark is None:
        return benchmark_name(panel)
    if isinstance(settings.benchmark, str | os.PathLike):
        return Path(settings.benchmark).stem
    return str(getattr(settings.benchmark, "name", None) or "the given benchmark")


def _label(settings: Settings, strategy: Strategy) -> str:
    if settings.weights is not None:
        return "own weights"
    named = (
        settings.strategy if isinstance(settings.strategy, str) else "+".join(map(name_of, strategy.steps))
    )
    model = settings.model
    source = model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)
    return f"{Path(named).name} on {'own forecasts' if settings.forecasts is not None else Path(source).name}"


def surprises(ledger: Ledger, venue: Venue, headline: dict[str, float]) -> Iterator[str]:
    assert ledger.trades is not None
    if ledger.ruined:
        yield (
            f"Ruin: the run ends on {venue.dates[len(ledger.flows) - 1]:%Y-%m-%d}, when equity reached zero."
        )
    counts = np.bincount(ledger.trades.reason, minlength=len(codes.REASONS))
    refusals = [
        f"{counts[code]:,} {codes.REASONS[code]}"
        for code in range(codes.UNPRICED, len(counts))
        if counts[code] and code != codes.DELISTED
    ]
    if refusals:
        yield (f"Of {counts.sum():,} orders, these were refused or cut: {', '.join(refusals)}.")
    if not ledger.flows[:, codes.TURNOVER].any():
        yield ("Nothing was ever traded.")
    if venue.market == "cn" and "shortable" not in venue.panel and ledger.flows[:, codes.SHORT].max() > 1e-9:
        yield (
            "Shorts are assumed to be available, which few A-shares are. Give a `shortable` column, "
            "or set strategy.long_only."
        )
    if abs(headline["rank_ic"]) - 3 * headline["rank_ic_error"] > _SUSPICIOUS_IC:
        yield (
            f"A Rank IC of {headline['rank_ic']:.2f} is far above what real signals reach. Look for a leak."
        )
