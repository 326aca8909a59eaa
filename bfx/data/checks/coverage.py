"""Which rows exist: holes in the calendar, gaps in one asset, and survivorship."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bfx.data.calendar import DAYS_PER_YEAR, holes, in_days
from bfx.data.checks.problems import counted, problem_rows
from bfx.data.panel import CANONICAL_DTYPES, Panel
from bfx.kernels import Array

_LASTING = ("market_cap", "shortable", "borrow_bps")
_RECENT_DAYS = 31  # A name missing for less than this at the end may only be suspended.


def carry_over_absences(panel: Panel) -> Panel:
    """A member that is away keeps what describes it: its factors, size and terms, but no price or quote."""
    rows, assets = np.nonzero(panel.members & ~panel.priced_members)
    names = [name for name in panel.columns if name in _LASTING or name not in (*CANONICAL_DTYPES, "vwap")]
    if not len(rows) or not names:
        return panel
    # Each absence follows the one above it, or a priced bar.
    order = np.lexsort((rows, assets))
    rows, assets = rows[order], assets[order]
    starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (np.diff(assets, prepend=-1) != 0))
    last_priced = np.repeat(rows[starts] - 1, np.diff(starts, append=len(rows)))
    carried = {}
    for name in names:
        own = panel[name][rows, assets]
        carried[name] = panel[name].copy()
        carried[name][rows, assets] = np.where(np.isnan(own), panel[name][last_priced, assets], own)
    return panel.with_columns(**carried)


def coverage_problems(panel: Panel) -> Iterator[pd.DataFrame]:
    """Findings that change nothing."""
    if len(panel.dates) < 2:
        return
    priced = np.isfinite(panel.close)
    yield from _calendar_holes(panel, priced)
    yield _gaps(panel, priced)
    yield from _survivorship(panel, priced)


def _calendar_holes(panel: Panel, priced: Array) -> Iterator[pd.DataFrame]:
    days, starts = np.diff(in_days(panel.dates)), np.flatnonzero(holes(panel.dates))
    details = (
        f"no rows for {days[t]:.0f} days, until {panel.dates[t + 1]:%Y-%m-%d}" for t in starts.tolist()
    )
    yield problem_rows(panel.dates[starts], "", "calendar hole", "kept", details)
    # Only later rows show that a first date is stray, so dropping it would let decisions see them.
    if days[0] > DAYS_PER_YEAR and 0 in starts and 3 * priced[0].sum() <= priced[1].sum():
        assets = panel.assets[priced[0]]
        detail = f"{days[0]:.0f} days before the other rows"
        yield problem_rows(panel.dates[:1], assets, "stray date", "kept", [detail] * len(assets))


def _gaps(panel: Panel, priced: Array) -> pd.DataFrame:
    rows, positions = np.divmod(np.flatnonzero(priced[1:] != priced[:-1]), priced.shape[1])
    order = np.argsort(positions, kind="stable")
    rows, positions = rows[order] + 1, positions[order]
    starts = np.flatnonzero(~priced[rows[:-1], positions[:-1]] & (positions[:-1] == positions[1:]))
    details = (f"no price for {counted(bars, 'bar')}" for bars in np.diff(rows)[starts].tolist())
    return problem_rows(panel.dates[rows[starts]], panel.assets[positions[starts]], "gap", "kept", details)


def _survivorship(panel: Panel, priced: Array) -> Iterator[pd.DataFrame]:
    years = (panel.dates[-1] - panel.dates[0]).days / DAYS_PER_YEAR
    names = int(priced.any(axis=0).sum())
    if names < 10 or years < 2:
        return
    recent = panel.dates.searchsorted(panel.dates[-1] - pd.Timedelta(days=_RECENT_DAYS))
    # Real markets lose several names in a hundred each year. Long suspensions explain a few in a thousand.
    allowance = 0.002 * names * years
    ended = int((priced.any(axis=0) & ~priced[recent:].any(axis=0)).sum())
    if ended > allowance:
        return
    detail = f"{ended} of {names} assets stop trading in {years:.0f} years, so failures are probably missing"
    dropped = "in_universe" in panel and (panel.members[:-1] & priced[1:] & ~panel.members[1:]).any()
    yield problem_rows(None, "", "no delistings" if dropped else "survivorship", "kept", [detail])
