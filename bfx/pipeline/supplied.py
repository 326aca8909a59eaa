"""A user's own forecasts or weights, laid on the panel's dates and assets."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from bfx.data.as_of import Placement, place
from bfx.data.calendar import LONGEST_ABSENCE, LONGEST_BREAK, in_days
from bfx.data.checks import unread_problems
from bfx.data.checks.problems import problem_rows
from bfx.data.forecast_file import read_forecasts
from bfx.data.panel import Panel
from bfx.data.readers import Keyed, read_weights
from bfx.engine.forecast.forecast import GAUSSIAN, Forecast
from bfx.engine.targets import Targets
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.defaults import requested_rows, timing_of
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import read_beside
from bfx.pipeline.scores import learnt_forecast, unit_findings
from bfx.settings import ForecastSettings

_MOST_GROSS = 10  # Times equity. Weights beyond it are in percent, or in shares.


@dataclass(frozen=True, eq=False)
class Weights:
    """The second hand-off, when the user has already decided the book."""

    targets: Targets
    rows: slice
    findings: Findings


def supplied_forecast(settings: ForecastSettings, panel: Panel, fillable: Array) -> tuple[Forecast, Findings]:
    """Each bar takes a name's latest forecast since the bar before."""
    source = settings.forecasts
    assert source is not None
    table = read_beside(settings, lambda how: read_forecasts(source, how))
    parts = _checked_parts(table)
    placed = place(table, panel)
    bars, positions = np.minimum(placed.bars, len(panel.dates) - 1), placed.assets
    given, whole = np.isfinite(parts[:2]).any(axis=0), np.isfinite(sum(parts))
    dated = placed.inside[:, None] & (positions >= 0)
    fresh = (in_days(panel.dates)[bars] - placed.known <= LONGEST_BREAK[panel.bar])[:, None]
    usable = whole & dated & fresh & panel.members[np.ix_(bars, positions)]
    findings = _on_dates(placed, "forecasts")
    for unused, why in (
        (given & ~whole, "mu or a sigma is missing"),
        (whole & ~dated, "the data has no such date or asset"),
        (whole & dated & ~fresh, "expired by the data's next bar"),
        (whole & dated & fresh & ~usable, "no price, or outside the universe, on that date"),
    ):
        findings += _set_aside(table, unused, "unused forecast", why)

    first, stop = requested_rows(settings, panel.dates)
    usable &= ((bars >= (first or 0)) & (bars < stop))[:, None]
    if not len(listed := np.unique(bars[usable.any(axis=1)])):
        raise BfxError(
            "No forecast falls on a date and asset that the data prices, between --start and --end."
        )
    first, stop = int(listed[0]), min(stop, int(listed[-1]) + timing_of(settings).maturity + 1)
    if len(steps := np.diff(in_days(panel.dates[listed]))) and steps.max() > 2 * np.median(steps) + 30:
        findings = findings.noting(
            f"The forecasts stop for {steps.max():,.0f} days after "
            f"{panel.dates[listed[steps.argmax()]]:%Y-%m-%d}, and that date's book is held throughout."
        )
    on_bars = replace(placed, known=np.where(placed.inside, in_days(panel.dates)[bars], placed.known))
    dtype = np.float64 if "score" in table.columns else np.float32  # Rounding would tie close scores.
    laid_out = [
        on_bars.standing(np.where(usable, part, np.nan), 0.0, 0, dtype)[first:stop].copy() for part in parts
    ]
    _keep_for_the_absent(laid_out, listed - first, panel, first)
    if "score" in table.columns:
        forecast, learnt = learnt_forecast(laid_out[0], first, panel, timing_of(settings), fillable)
        return forecast, findings + learnt
    mu, sigma, epistemic = (*laid_out, None)[:3]
    assert mu is not None and sigma is not None
    forecast = Forecast(first, mu, sigma, epistemic, None, np.full(stop - first, GAUSSIAN))
    return forecast, findings + unit_findings(forecast, panel, timing_of(settings))


def supplied_weights(settings: ForecastSettings, panel: Panel) -> Weights:
    """A listed date is a whole book. On other dates the targets are NaN, and holdings drift."""
    source = settings.weights
    assert source is not None
    table = read_beside(settings, lambda how: read_weights(source, how))
    table = table if panel.bar == "intraday" else _one_book_a_day(table)
    weights, placed = table.columns["weight"], place(table, panel)
    bars, positions = placed.bars, placed.assets
    _refuse(table, (np.abs(weights) > 0) & (positions < 0), "Every weighted asset must be in the data")
    require_fractions(weights, "--weights")
    findings = _on_dates(placed, "weights") + _set_aside(
        table, np.isfinite(weights) & ~placed.inside[:, None], "unused weight", "outside the data's dates"
    )
    first, stop = requested_rows(settings, panel.dates)
    blank = np.isnan(weights).all(axis=1)
    listed = np.flatnonzero(placed.inside & (bars >= (first or 0)) & (bars < stop) & ~blank)
    if blank.any():
        findings = findings.noting(
            f"{blank.sum():,} dates of the weights have no value at all. Holdings drift on them; 0 sells."
        )
    if not len(listed):
        raise BfxError("No weight falls on the data's dates, between --start and --end.")
    listed = listed[np.argsort(placed.known[listed], kind="stable")]
    listed = listed[np.diff(bars[listed], append=stop) > 0]  # The latest book of each bar
    first = int(bars[listed[0]])
    targets = np.full((stop - first, len(panel.assets)), np.nan)
    targets[bars[listed] - first] = 0.0
    known = np.flatnonzero(positions >= 0)
    targets[np.ix_(bars[listed] - first, positions[known])] = np.nan_to_num(weights[np.ix_(listed, known)])
    return Weights(Targets(targets), slice(first, stop), findings)


def require_fractions(weights: Array, flag: str) -> None:
    """`weights` is (date, asset)."""
    if (gross := np.nansum(np.abs(weights), axis=1).max()) > _MOST_GROSS:
        raise BfxError(
            f"The weights in {flag} add up to {gross:,.4g} times the equity, longs and shorts together, so "
            f"they look like percent. Give fractions, such as 0.25, or write 25%. The limit is {_MOST_GROSS}."
        )


def _one_book_a_day(table: Keyed) -> Keyed:
    """Names that were stamped one after another are one book, known when the last of them was."""
    days = table.dates.normalize()
    if days.is_unique:
        return table
    weights = pd.DataFrame(table.columns["weight"])
    several = weights.groupby(days).count().max(axis=1).reindex(days).to_numpy() > 1  # A name comes twice.
    known = np.where(several, table.dates, table.dates[days.searchsorted(days, "right") - 1])
    books = weights.groupby(known).first()
    return replace(table, dates=pd.DatetimeIndex(books.index), columns={"weight": books.to_numpy()})


def _checked_parts(table: Keyed) -> list[Array]:
    """mu, sigma, and the epistemic part if there is one. Or the scores."""
    if "score" in table.columns:
        return [table.columns["score"]]
    mu, sigma, epistemic = table.columns["mu"], table.columns["sigma"], table.columns.get("sigma_epistemic")
    _refuse(table, ~(np.isnan(sigma) | (sigma.astype(np.float32) > 0)), "sigma must be above zero")
    if epistemic is None or np.isnan(epistemic).all():
        return [mu, sigma]
    _refuse(
        table, (epistemic < 0) | (epistemic > sigma * 1.0001), "sigma_epistemic must lie between 0 and sigma"
    )
    return [mu, sigma, epistemic]


def _keep_for_the_absent(parts: list[Array], listed: Array, panel: Panel, first: int) -> None:
    """A member that did not trade, and that the file leaves out, keeps its last forecast for a while."""
    days, mu = in_days(panel.dates[first:]), parts[0]
    missed_since = np.full(mu.shape[1], np.nan)
    for before, row in pairwise(listed):
        missed = np.isnan(mu[row])
        missed_since = np.where(missed, np.fmin(missed_since, days[row]), np.nan)
        away = panel.members[first + row] & ~panel.traded[first + row]
        kept = away & (days[row] - missed_since <= LONGEST_ABSENCE)
        for part in parts:
            part[row, kept] = part[before, kept]


def _on_dates(placed: Placement, what: str) -> Findings:
    findings = Findings(problems=tuple(unread_problems(placed.table.set_aside)))
    if moved := int(placed.moved.sum()):
        findings = findings.noting(
            f"{moved:,} dates of the {what} are not bars of the data, or have a time that may be after "
            "the close, and count from the next bar."
        )
    bars = placed.bars[placed.inside]
    if shared := len(bars) - len(np.unique(bars)):
        findings = findings.noting(
            f"{shared:,} dates of the {what} fall on the same bar as a later one, which takes their place."
        )
    return findings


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
