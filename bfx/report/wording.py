"""What the terminal and the pages both say of a run: what its book is, and what to beware of."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bfx.report.cells import setting
from bfx.report.terminal import problem_lines

_LEAK, _SHORTS = "Look for a leak", "Shorts are assumed"
_SURVIVORS = "Almost no asset in the data ever stops trading, so it may hold survivors only."


def doubts_of(manifest: Mapping[str, Any]) -> list[str]:
    """Reasons not to believe a profit."""
    leaks = [note for note in manifest["notes"] if _LEAK in note]
    return list(dict.fromkeys([*manifest.get("doubts", ()), *leaks]))


def warnings_of(manifest: Mapping[str, Any], problems: pd.DataFrame | None = None) -> list[str]:
    """Whatever may overturn the answers, and so belongs above them. A sweep's notes hold its problems."""
    notes = [*manifest["notes"], *(() if problems is None else problem_lines(problems))]
    warnings = [*doubts_of(manifest), *(note for note in notes if _SHORTS in note)]
    if any("survivorship x" in note for note in notes):
        warnings.append(_SURVIVORS)
    return warnings


def other_notes(manifest: Mapping[str, Any]) -> list[str]:
    said = warnings_of(manifest)
    return [note for note in manifest["notes"] if note not in said]


def benchmark_of(manifest: Mapping[str, Any]) -> str:
    supplied = manifest["settings"]["benchmark"] or "benchmark" in manifest.get("keys", ())
    return str(manifest.get("benchmark") or ("the given benchmark" if supplied else "the universe"))


def describe_book(manifest: Mapping[str, Any], long_only: Iterable[bool]) -> str:
    """One line on a run's book, or on what a sweep's books share."""
    swept, sides = manifest.get("keys", ()), set(long_only)
    settings = {key: value for key, value in manifest["settings"].items() if key not in swept}
    parts = [f"Long-only against {benchmark_of(manifest)}" if sides == {True} else "Long-short"]
    if len(sides) > 1:
        parts = ["Long-short and long-only books"]
    if settings.get("weights"):
        parts.append("your own weights")
    else:
        steps = " + ".join(manifest.get("steps", ())) or settings.get("strategy")
        parts += [setting(steps)] if steps else []
        model = "your own" if settings.get("forecasts") else settings.get("model")
        horizon = f" of {settings['horizon']} bars" if settings.get("horizon") else ""
        parts += [f"{setting(model)} forecasts{horizon}"] if model else []
    rates = [settings.get(key) for key in ("buy_bps", "sell_bps")]
    if {"cost_bps", "buy_bps", "sell_bps"} <= settings.keys():
        buy, sell = (setting(settings["cost_bps"] if rate is None else rate) for rate in rates)
        parts.append(f"{buy} bp a trade" if buy == sell else f"{buy} bp to buy and {sell} bp to sell")
    if settings.get("capital"):
        parts.append(f"capital {settings['capital']:,.0f}")
    return "; ".join(parts)
