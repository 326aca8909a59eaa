"""The first stage: read the data and check it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations, product
from typing import Any, TypeVar

import numpy as np

from bfx.data.checks import Inspection, inspect
from bfx.data.liquidity import DEFAULT_FLOOR, LARGE_PANEL, has_traded_value, liquid_names
from bfx.data.panel import Panel
from bfx.data.readers import ReadOptions, read_panel
from bfx.data.second_file import join_as_of
from bfx.data.synthetic import synthetic_market
from bfx.errors import BfxError
from bfx.pipeline.defaults import requested_end, requested_rows
from bfx.pipeline.findings import Findings
from bfx.pipeline.process import Process
from bfx.pipeline.requests import formula_columns, formula_groups, named_factors
from bfx.settings import DataSettings, ForecastSettings, LoadSettings

_Table = TypeVar("_Table")
_WIDEST_TYPICAL_SPREAD = 0.1
_ENOUGH_BARS = 20  # To tell their kind


@dataclass(frozen=True, eq=False)
class Market:
    """The first hand-off."""

    inspection: Inspection
    findings: Findings

    @property
    def panel(self) -> Panel:
        """For decisions: its rows up to t depend on no later row."""
        return self.inspection.panel

    @property
    def settled(self) -> Panel:
        """Repaired with hindsight: for the ledger and the final scoring only."""
        return self.inspection.settled


def describe(panel: Panel) -> dict[str, Any]:
    """The manifest's record of the data."""
    facts = {"name": panel.name, "synthetic": panel.synthetic, "hash": panel.digest(), "bar": panel.bar}
    facts["price_hash"] = replace(panel, columns={"close": panel.close}, sectors=()).digest()
    return facts | {"assets": len(panel.assets), "bars": len(panel.dates)}


def read_options(settings: DataSettings) -> ReadOptions:
    return ReadOptions(
        settings.column or {},
        settings.date_format,
        settings.encoding,
        settings.separator,
        settings.decimal,
        settings.sheet,
        settings.universe,
    )


def read_beside(
    settings: DataSettings, read: Callable[[ReadOptions], _Table], also: Sequence[str] = ()
) -> _Table:
    """Read one of a run's other files, which need not be saved as the prices were.

    A date format applies wherever it fits. The other options apply where the file cannot be read without
    them, since `--decimal ,` would make thousands of a 0.250. `also` names more options of the first kind.
    """
    given = read_options(settings)
    preferred = [name for name in ("date_format", *also) if getattr(given, name)]
    optional = [name for name in ("decimal", "encoding", "separator", "sheet") if getattr(given, name)]
    errors: list[BfxError] = []
    for added, dropped in product(_subsets(optional), _subsets(preferred)):
        unused = {*dropped, *optional} - set(added)
        try:
            return read(replace(given, **{name: getattr(ReadOptions(), name) for name in unused}))
        except BfxError as error:
            errors.append(error)
    flags = [f"--{name.replace('_', '-')}" for name in (*preferred, *optional)]
    raise min(errors, key=lambda error: any(flag in str(error) for flag in flags))


def _subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The smallest first."""
    return chain.from_iterable(combinations(names, size) for size in range(len(names) + 1))


def load(settings: LoadSettings, process: Process, strategies: Sequence[Any] = ()) -> Market:
    """`strategies` are those that will trade on the data: a user's own code may read any column."""
    requests = [*named_factors(settings), *formula_columns(settings)]
    own_code = any(not isinstance(item, str) or ".py:" in item for item in (*requests, *strategies))
    patterns = ["*"] if own_code else requests
    grouped = partial(replace, groups=formula_groups(settings))
    with process.stage("reading"):
        if settings.data is None:
            panel = synthetic_market().panel
        else:
            panel = read_panel(settings.data, grouped(read_options(settings)), extra=patterns)
        inspection = _inspected(settings, panel)
        if (source := settings.factor_data) is not None:
            bars, delay = inspection.unrepaired, settings.factor_delay
            joined = read_beside(
                settings, lambda how: join_as_of(bars, source, patterns, delay, grouped(how))
            )
            inspection = replace(inspection, unrepaired=joined)
        _require_fractional_spread(inspection.unrepaired)
        liquid, said = _without_illiquid_tail(inspection.unrepaired, settings.liquidity_floor)
        inspection = replace(inspection, unrepaired=liquid)
        return Market(inspection, Findings((*said, *inspection.panel.notes, *_date_notes(inspection))))


def _require_fractional_spread(panel: Panel) -> None:
    spreads = panel["spread"][panel["spread"] > 0] if "spread" in panel else ()
    if len(spreads) and (typical := np.median(spreads)) > _WIDEST_TYPICAL_SPREAD:
        raise BfxError(
            f"The typical spread is {typical:.3g}, or {typical:.0%} of the price, so it looks like basis "
            "points, percent or money. Give fractions, such as 0.001, or ignore it with --column spread=."
        )


def _without_illiquid_tail(panel: Panel, floor: float | None) -> tuple[Panel, list[str]]:
    if floor and not has_traded_value(panel):
        raise BfxError("--liquidity-floor ranks names by traded value, but the data has no volume or amount.")
    an_index = "in_universe" in panel or "benchmark_weight" in panel
    short_list = len(panel.assets) <= LARGE_PANEL
    if floor == 0 or (floor is None and (an_index or short_list or not has_traded_value(panel))):
        return panel, []
    liquid = liquid_names(panel, floor)
    before, after = panel.members.sum(axis=1).mean(), (panel.members & liquid).sum(axis=1).mean()
    if after == before:
        return panel, []
    note = (
        f"The illiquid tail is left out: on average {before - after:,.1f} of {before:,.0f} names a date, "
        f"which make up at most about {floor or DEFAULT_FLOOR:.0%} of traded value. --liquidity-floor 0 "
        "keeps them."
    )
    return panel.with_columns(in_universe=liquid & panel.columns.get("in_universe", True)), [note]


def _inspected(settings: LoadSettings, panel: Panel) -> Inspection:
    """The kind of bar is that of the run's own rows. An --end on the last date vouches for that bar."""
    own, vouched = panel, False
    if isinstance(settings, ForecastSettings):
        first, stop = requested_rows(settings, panel.dates)
        own = panel.between(max(min(first or 0, stop - _ENOUGH_BARS), 0), stop)
        vouched = requested_end(settings) in (panel.dates[-1], panel.dates[-1].normalize())
    return inspect(replace(panel, fixed_bar=own.bar), settings.repair, vouched)


def _date_notes(inspection: Inspection) -> Iterator[str]:
    for problem, found in inspection.false_dates.groupby("problem"):
        dates = found["date"].drop_duplicates()
        yield f"Dates left out as a {problem}: {len(dates):,}, such as {dates.iloc[-1]:%Y-%m-%d}."
