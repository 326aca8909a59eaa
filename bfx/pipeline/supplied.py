"""A user's own forecasts or weights, laid on the panel's dates and assets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bfx.data.as_of import asset_positions, require_same_clock
from bfx.data.checks.problems import problem_rows
from bfx.data.panel import Panel
from bfx.data.readers import Keyed, read_keyed
from bfx.engine.forecast.forecast import GAUSSIAN, Forecast
from bfx.engine.targets import Targets
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.defaults import requested_rows, timing_of
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import side_options
from bfx.settings import ForecastSettings

_LATE_DAY = 20


@dataclass(frozen=True, eq=False)
class Weights:
    """The second hand-off, when the user has already decided the book."""

    targets: Targets
    rows: slice
    findings: Findings


def supplied_forecast(settings: ForecastSettings, panel: Panel) -> tuple[Forecast, Findings]:
    assert settings.forecasts is not None
    table = read_keyed(
        settings.forecasts,
        ("mu", "sigma"),
        ("sigma_epistemic",),
        side_options(settings),
        keep_times=panel.bar == "intraday",
    )
    mu, sigma, epistemic = (table.columns.get(name) for name in ("mu", "sigma", "sigma_epistemic"))
    assert mu is not None and sigma is not None
    _refuse(table, ~(np.isnan(sigma) | (sigma.astype(np.float32) > 0)), "sigma must be above zero")
    if epistemic is not None and np.isnan(epistemic).all():
        epistemic = None
    if epistemic is not None:
        _refuse(
            table,
            (epistemic < 0) | (epistemic > sigma * 1.0001),
            "sigma_epistemic must lie between 0 and sigma",
        )
    (bars, findings), positions = _bars(table, panel, "forecasts"), asset_positions(panel, table)
    given = np.isfinite(mu) | np.isfinite(sigma)
    whole = np.isfinite(mu * sigma * (1 if epistemic is None else epistemic))
    placed = (bars >= 0)[:, None] & (positions >= 0)
    usable = whole & placed & panel.members[np.ix_(bars, positions)]
    for unused, why in (
        (given & ~whole, "mu or a sigma is missing"),
        (whole & ~placed, "the data has no such date or asset"),
        (whole & placed & ~usable, "no price, or outside the universe, on that date"),
    ):
        findings += _set_aside(table, unused, "unused forecast", why)

    first, stop = requested_rows(settings, panel.dates)
    rows, columns = np.nonzero(usable & ((bars >= (first or 0)) & (bars < stop))[:, None])
    if not len(rows):
        raise BfxError(
            "No forecast falls on a date and asset that the data prices, between --start and --end."
        )
    first = int(bars[rows[0]])
    stop = min(stop, int(bars[rows[-1]]) + timing_of(settings).maturity + 1)

    def laid_out(values: Array) -> Array:
        out = np.full((stop - first, len(panel.assets)), np.nan, np.float32)
        out[bars[rows] - first, positions[columns]] = values[rows, columns]
        return out

    part = None if epistemic is None else laid_out(epistemic)
    return Forecast(
        first, laid_out(mu), laid_out(sigma), part, None, np.full(stop - first, GAUSSIAN)
    ), findings


def supplied_weights(settings: ForecastSettings, panel: Panel) -> Weights:
    """A listed date is a whole book. On other dates the targets are NaN, and holdings drift."""
    assert settings.weights is not None
    table = read_keyed(
        settings.weights, ("weight",), (), side_options(settings), keep_times=panel.bar == "intraday"
    )
    weights = table.columns["weight"]
    (bars, findings), positions = _bars(table, panel, "weights"), asset_positions(panel, table)
    _refuse(table, (np.abs(weights) > 0) & (positions < 0), "Every weighted asset must be in the data")
    findings += _set_aside(
        table, np.isfinite(weights) & (bars < 0)[:, None], "unused weight", "outside the data's dates"
    )
    first, stop = requested_rows(settings, panel.dates)
    listed = np.flatnonzero((bars >= (first or 0)) & (bars < stop) & np.isfinite(weights).any(axis=1))
    if blank := int(np.isnan(weights).all(axis=1).sum()):
        findings = findings.noting(
            f"{blank:,} dates of the weights have no value at all. Holdings drift on them; 0 sells."
        )
    if not len(listed):
        raise BfxError("No weight falls on the data's dates, between --start and --end.")
    first = int(bars[listed[0]])
    targets = np.full((stop - first, len(panel.assets)), np.nan)
    targets[bars[listed] - first] = 0.0
    known = np.flatnonzero(positions >= 0)
    targets[np.ix_(bars[listed] - first, positions[known])] = np.nan_to_num(weights[np.ix_(listed, known)])
    return Weights(Targets(targets), slice(first, stop), findings)


def _bars(table: Keyed, panel: Panel, what: str) -> tuple[Array, Findings]:
    """For each of the table's dates, the first bar on or after it, or -1 outside the data."""
    require_same_clock(table, panel)
    findings = Findings()
    if table.set_aside is not None:
        rows = table.set_aside
        findings = Findings(
            problems=(
                problem_rows(rows["date"], rows["asset"], rows["problem"], "set aside", rows["detail"]),
            )
        )
    dates, bars_known = table.dates.as_unit("ns"), panel.dates.as_unit("ns")
    if panel.bar == "intraday" and (dates == dates.normalize()).all():
        dates = dates + pd.Timedelta(days=1)  # A date without a time is known once that day has ended.
    if panel.bar == "monthly":  # A month's last day stands for its last trading day.
        latest = bars_known[np.maximum(bars_known.searchsorted(dates, side="right") - 1, 0)]
        month_end = (
            (latest <= dates) & (latest.to_period("M") == dates.to_period("M")) & (latest.day >= _LATE_DAY)
        )
        dates = dates.where(~month_end, latest)
    bars = np.asarray(bars_known.searchsorted(dates))
    bars = np.where((bars < len(bars_known)) & (dates >= bars_known[0]), bars, -1)
    inside = np.flatnonzero(bars >= 0)
    if len(clashes := np.flatnonzero(np.diff(bars[inside]) == 0)):
        one, other = table.dates[inside[clashes[0] : clashes[0] + 2]]
        raise BfxError(
            f"The {what} of {one:%Y-%m-%d} and {other:%Y-%m-%d} fall on the same bar. "
            "Date them as the prices are dated."
        )
    if moved := int((bars_known[bars[inside]] != dates[inside]).sum()):
        findings = findings.noting(
            f"{moved:,} dates of the {what} are not bars of the data, and count from the next bar."
        )
    return bars, findings


def _refuse(table: Keyed, broken: Array, rule: str) -> None:
    if broken.any():
        row, column = np.argwhere(broken)[0]
        raise BfxError(
            f"{rule}. Rows that break this: {broken.sum():,}, "
            f"such as {table.assets[column]} on {table.dates[row]:%Y-%m-%d}."
        )


def _set_aside(table: Keyed, unused: Array, problem: str, why: str) -> Findings:
    rows, columns = np.nonzero(unused)
    found = problem_rows(table.dates[rows], table.assets[columns], problem, "set aside", [why] * len(rows))
    return Findings(problems=(found,))
