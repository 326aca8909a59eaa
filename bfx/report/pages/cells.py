"""Tables' figures as text."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bfx.report.terminal import number

# The summary's columns: a label and a format for each
FIGURES = {
    "sharpe": ("Net Sharpe", ".2f"),
    "sharpe_error": ("Its standard error", ".2f"),
    "gross_sharpe": ("Sharpe before costs", ".2f"),
    "deflated_sharpe": ("Beats luck", ".0%"),
    "annual_return": ("Return a year", "+.1%"),
    "annual_volatility": ("Volatility a year", ".1%"),
    "max_drawdown": ("Max drawdown", ".1%"),
    "sortino": ("Sortino ratio", ".2f"),
    "calmar": ("Calmar ratio", ".2f"),
    "value_at_risk_95": ("Value at risk, 95%, one bar", ".2%"),
    "expected_shortfall_95": ("Expected shortfall, 95%, one bar", ".2%"),
    "beta": ("Beta to the benchmark", ".2f"),
    "alpha": ("Alpha a year", "+.1%"),
    "information_ratio": ("Information ratio", ".2f"),
    "turnover": ("Turnover a year, times equity", ".1f"),
    "gross_exposure": ("Mean gross exposure", ".0%"),
    "long_return": ("Longs earned", "+.2%"),
    "short_return": ("Shorts earned", "+.2%"),
    "commission_cost": ("Commission", ".2%"),
    "spread_cost": ("Spread", ".2%"),
    "stamp_duty_cost": ("Stamp duty", ".2%"),
    "impact_cost": ("Market impact", ".2%"),
    "borrow_cost": ("Borrowing", ".2%"),
    "break_even_bps": ("Break-even commission, bp", ".1f"),
    "rank_ic": ("Rank IC", ".3f"),
    "coverage_90": ("90% interval held", ".1%"),
    "crps": ("CRPS", ".4f"),
}


def formatted(summary: "Mapping[Any, Any] | pd.Series[Any]", names: Iterable[str]) -> list[tuple[str, str]]:
    """(label, figure) for each of the summary's columns named."""
    return [(FIGURES[name][0], number(summary.get(name), FIGURES[name][1])) for name in names]


def interval(low: float, high: float) -> str:
    return "-" if pd.isna(low) or pd.isna(high) else f"{low:+.2f} to {high:+.2f}"


def day(date: Any) -> str:
    return "" if pd.isna(date) else f"{date:%Y-%m-%d}"


def setting(value: Any) -> str:
    """
    >>> [setting(value) for value in (None, 5.0, ["a", 0.25], {"close": "PX"})]
    ['-', '5', 'a, 0.25', 'close=PX']
    """
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={setting(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(setting, value))
    return "-" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def flat_settings(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Every setting that has a value, with the model's and the strategy's parameters under their own keys."""
    settings = dict(manifest["settings"])
    parameters = settings.pop("set", None) or {}
    return {key: setting(value) for key, value in (settings | parameters).items() if value is not None}
