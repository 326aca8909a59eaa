"""Guards against a factor that gives away the future."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.table import FactorTable, factor_values
from bfx.data.panel import Panel
from bfx.engine.evaluation.factor_skill import daily_rank_ic
from bfx.engine.forecast.calibration.correlation import known_mean, overlap_error
from bfx.engine.forecast.timing import Timing, marks
from bfx.errors import LookAheadError
from bfx.kernels import Array

_LEAK_DATES = 120
_LEAK_SPANS = (1, 2, 3, 5, 10, 21, 63, 126, 252)
_LONG_SPAN = 21  # Honest factors reach higher ICs over longer spans, and few independent spans fit the data.
_LEAK_ERRORS = 5
_ENOUGH_DATES, _PLAIN_LEAK = 10, 0.9  # On fewer dates the error itself is chance, and noise passes the bar.


def refuse_implausible_ic(
    panel: Panel, table: FactorTable, names: Sequence[str], timing: Timing, limit: float
) -> None:
    """Stop if a supplied factor tracks later returns far better than any honest one does."""
    if not names or limit >= 1:
        return
    prices = marks(panel)
    dates = np.arange(0, len(prices), len(prices) // _LEAK_DATES + 1)
    spans = [Timing(span, 0) for span in _LEAK_SPANS] + [Timing(1, 1), replace(timing, at_open=False)]
    places = {name: place for place, name in enumerate(table.names)}
    for span in spans:
        daily = daily_rank_ic(panel.members, table, prices, dates, span)
        bar = (
            limit
            if span.horizon <= _LONG_SPAN and (span.horizon <= 3 or panel.bar != "monthly")
            else limit**0.35
        )
        for name in names:
            series = daily[:, places[name]]
            # On few dates, chance autocovariances can cancel most of the error. Overlap never does.
            overlaps = (1, span.horizon * len(dates) // len(prices) + 1)
            ic, error = known_mean(series), max(overlap_error(series, overlap) for overlap in overlaps)
            least = bar if np.isfinite(series).sum() >= _ENOUGH_DATES else max(bar, _PLAIN_LEAK)
            if abs(ic) > least and abs(ic) > _LEAK_ERRORS * error:
                raise LookAheadError(
                    f"Factor {name!r} gives away the future: its Rank IC with the return from bar "
                    f"t+{span.lag} to t+{span.maturity} is {ic:.2f}, where real factors stay near 0.1. "
                    "Remove it from --factors, or date each value when it became known. "
                    "--leak-ic 1 skips this test."
                )


def refuse_look_ahead(panel: Panel, factors: Sequence[Factor]) -> None:
    """Stop if a user's function gives other values once later dates are cut off."""
    whole = Bars(panel)
    for factor in factors:
        values = factor_values(factor, whole)
        for cut in telling_cuts(values):
            earlier = factor_values(factor, Bars(panel.between(0, cut)))
            if (row := first_difference(values[:cut], earlier)) is not None:
                raise LookAheadError(
                    f"Factor {factor.name!r} looks ahead: its value on {panel.dates[row]:%Y-%m-%d} changes "
                    f"when the data after {panel.dates[cut - 1]:%Y-%m-%d} is removed. Use earlier rows only: "
                    "no backward shift or fill, no statistic of the whole sample, and no unseeded randomness."
                )


def telling_cuts(values: Array) -> list[int]:
    """Lengths to cut (date, asset) values to, in search of a leak.

    Most leaks show at any cut. One through a sparse column, such as earnings, shows only at an event, so
    two of the cuts are around the date on which the most values change.
    """
    later = np.nan_to_num(values[len(values) // 2 :])
    busiest = (
        len(values) // 2 + 1 + int((later[1:] != later[:-1]).sum(axis=1).argmax()) if len(later) > 1 else 0
    )
    cuts = {len(values) // 2 + 1, len(values) * 7 // 8, busiest, busiest + 1}
    return sorted(cut for cut in cuts if 0 < cut < len(values))


def first_difference(one: Array, other: Array) -> int | None:
    """The first row on which two (date, ...) arrays differ by more than rounding."""
    if np.array_equal(one, other, equal_nan=True):
        return None
    sizes = np.abs(one[np.isfinite(one)])
    floor = 1e-6 * float(np.median(sizes)) if len(sizes) else 0.0
    same = np.isclose(one, other, rtol=1e-5, atol=floor, equal_nan=True).reshape(len(one), -1).all(axis=1)
    return None if same.all() else int(same.argmin())
