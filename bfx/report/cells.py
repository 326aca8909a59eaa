"""Tables' figures as text."""

from collections.abc import Iterable, Mapping, Sequence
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
    "excess_return": ("Excess return a year", "+.1%"),
    "tracking_error": ("Tracking error", ".1%"),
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
EXCESS = ("excess_return", "tracking_error", "information_ratio")  # What leads for a long-only book
# Shorter labels, for the columns of a table with a row for each book
HEADERS = {
    "excess_return": "Excess",
    "tracking_error": "Tracking error",
    "information_ratio": "Info. ratio",
    "sharpe": "Sharpe",
    "deflated_sharpe": "Beats luck",
    "annual_return": "Return",
    "max_drawdown": "Drawdown",
    "turnover": "Turnover",
}
_TRAINING = ("factors", "leak_ic", "model", "train", "refit", "window", "device")
_REPLACED_BY = {"forecasts": _TRAINING, "weights": (*_TRAINING, "conformal", "strategy")}


def point_columns(summaries: pd.DataFrame) -> dict[str, str]:
    """The columns that tell these books apart, with their headers."""
    long_only = "long_only" in summaries and summaries["long_only"].eq(True).any()
    return {name: header for name, header in HEADERS.items() if long_only or name not in EXCESS}


def short_cells(summary: Mapping[Any, Any], names: Iterable[str]) -> list[str]:
    """A long-short book has no benchmark to answer to, so its excess is left out."""
    shown = {**summary, **dict.fromkeys(() if summary.get("long_only") is True else EXCESS)}
    return [figure for _, figure in formatted(shown, names)]


def measure_of(long_only: "pd.Series[bool]") -> str:
    """What these books are judged on, in words."""
    if long_only.any() and not long_only.all():
        return "net Sharpe (information ratio if long-only)"
    return "information ratio" if long_only.any() else "net Sharpe"


def formatted(summary: "Mapping[Any, Any] | pd.Series[Any]", names: Iterable[str]) -> list[tuple[str, str]]:
    """(label, figure) for each of the summary's columns named."""
    return [(FIGURES[name][0], number(summary.get(name), FIGURES[name][1])) for name in names]


def interval(low: float, high: float) -> str:
    return "-" if pd.isna(low) or pd.isna(high) else f"{low:+z.2f} to {high:+z.2f}"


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
    """Every setting that counted, with the model's and the strategy's parameters under their own keys."""
    settings = dict(manifest["settings"])
    for supplied, unused in _REPLACED_BY.items():
        settings |= dict.fromkeys(unused if settings.get(supplied) else ())
    parameters = settings.pop("set", None) or {}
    return {key: setting(value) for key, value in (settings | parameters).items() if value is not None}


def differing_settings(manifests: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each run, and a column of text for each setting on which they do not all agree."""
    rows = pd.DataFrame([flat_settings(manifest) for manifest in manifests], dtype="str")
    steps = pd.Series([" + ".join(manifest.get("steps", ())) or None for manifest in manifests], dtype="str")
    if len({manifest["format_version"] for manifest in manifests}) > 1:
        rows["steps"] = steps  # A strategy's name may have meant others in an earlier release.
    replaced = rows.columns.isin(_REPLACED_BY["weights"])  # Lacking one of these is no difference.
    return rows.loc[:, rows.nunique().where(replaced, rows.nunique(dropna=False)) > 1]
