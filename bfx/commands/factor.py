"""A tear sheet: factors judged one by one, with no model trained."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bfx.configuration import input_digests, recorded, takes
from bfx.data.calendar import Bar
from bfx.data.checks.problems import combine
from bfx.data.factors.factor import Bars
from bfx.data.factors.selection import Selection, select_factors
from bfx.data.factors.table import compute_factors
from bfx.data.panel import Panel
from bfx.engine.evaluation.leaks import refuse_implausible_ic, refuse_look_ahead
from bfx.engine.evaluation.tear_sheet.tables import Question, tear_sheet_tables
from bfx.engine.trading.venue import Venue
from bfx.errors import BfxError
from bfx.folders import require_free
from bfx.parameters import fields_of
from bfx.pipeline.defaults import requested_rows, rules_of, suited_to, timing_of
from bfx.pipeline.load import describe, load
from bfx.pipeline.process import Process
from bfx.pipeline.requests import formulas_of, listed, named_factors
from bfx.pipeline.rerun import changes_since_manifest
from bfx.pipeline.selection import selection_of
from bfx.pipeline.trade import costs_of
from bfx.report.storage import new_manifest
from bfx.report.tear_sheet import TearSheet
from bfx.settings import UNUSED_BY_TEAR_SHEETS, TearSheetSettings

_HORIZONS: Mapping[Bar, tuple[int, ...]] = {
    "intraday": (1, 5, 10, 21, 63),
    "daily": (1, 5, 10, 21, 63),
    "weekly": (1, 2, 4, 13),
    "monthly": (1, 3, 6, 12),
}
_MOST_HORIZONS, _MOST_BEYOND = 20, 300


@takes(TearSheetSettings)
def factor(settings: TearSheetSettings) -> TearSheet:
    """Judge factors one by one, with no training. `data` is a path, a DataFrame or a Panel.

    The keywords are the command line's flags. Nothing is written unless `out` is given.
    """
    _refuse_early(settings)
    process = Process.of(settings)
    market = load(replace(settings, factors=[*named_factors(settings), *listed(settings.beyond)]), process)
    panel = market.panel
    settings, chosen = suited_to(settings, panel)
    first, stop = requested_rows(settings, panel.dates)
    rows, timing = slice(first or 0, stop), timing_of(settings)
    if rows.stop - rows.start <= timing.maturity or not panel.priced_members[rows].any():
        raise BfxError(f"A tear sheet needs members of the universe over more than {timing.maturity} bars.")
    with process.stage("factors"):
        selection, beyond = selection_of(settings, panel), _baseline(settings, panel)
        _refuse_leaks(selection, settings, panel)
        _refuse_leaks(beyond, settings, panel)
        trials = max(settings.trials or 0, len(selection.factors))
        horizons = _horizons(settings.horizons) or _HORIZONS[panel.bar]
        question = Question(selection.factors, beyond.factors, horizons, settings.quantiles, trials)
        venue = Venue(market.settled, rows, timing, rules_of(settings))
        tables = tear_sheet_tables(
            question, panel, venue, costs_of(settings), settings.jobs, process.progress
        )

    findings = market.findings + changes_since_manifest(settings, market) + chosen
    findings = findings.noting(*selection.notes)
    summary = tables["summary"]
    if len(blank := summary["factor"][summary["dates"] == 0]):
        findings = findings.noting(
            f"No IC, since no date has three names whose values vary: {', '.join(blank[:20])}."
        )
    manifest = new_manifest(
        "factor",
        settings={
            key: value for key, value in recorded(settings).items() if key not in UNUSED_BY_TEAR_SHEETS
        },
        data=describe(panel),
        inputs=input_digests(settings),
        trials=trials,
        beyond=[factor.name for factor in beyond.factors],
        notes=list(findings.notes),
        seconds=process.seconds,
    )
    sheet = TearSheet(manifest, **tables, problems=combine([market.inspection.problems]))
    if settings.out is not None:
        sheet.save(settings.out, settings.overwrite)
    return sheet


def _refuse_early(settings: TearSheetSettings) -> None:
    """A config file may be a backtest's, but a keyword that would do nothing is a mistake."""
    if settings.config is None:
        for name in UNUSED_BY_TEAR_SHEETS:
            value, default = getattr(settings, name), fields_of(settings)[name].default
            if not isinstance(value, str | int | float | None) or value != default:
                raise BfxError(f"A tear sheet trains and trades nothing, so it takes no {name}.")
    if settings.out is not None:
        require_free(Path(settings.out).expanduser(), settings.overwrite)
    _horizons(settings.horizons)


def _horizons(given: object) -> list[int]:
    items = [str(item) for item in listed(given)]
    if len(items) > _MOST_HORIZONS or not all(re.fullmatch(r"[1-9][0-9]{0,5}", item) for item in items):
        raise BfxError(
            f"--horizons takes up to {_MOST_HORIZONS} numbers of bars, such as 1,5,21, not {given!r}."
        )
    return list(map(int, items))


def _baseline(settings: TearSheetSettings, panel: Panel) -> Selection:
    if not (requests := listed(settings.beyond)):
        return Selection((), (), (), ())
    chosen = select_factors(requests, panel, formulas_of(settings))
    if len(chosen.factors) > _MOST_BEYOND:
        raise BfxError(f"--beyond names {len(chosen.factors):,} factors, and takes up to {_MOST_BEYOND}.")
    return chosen


def _refuse_leaks(selection: Selection, settings: TearSheetSettings, panel: Panel) -> None:
    refuse_look_ahead(panel, selection.coded)
    supplied = set(selection.supplied)
    suspects = [factor for factor in selection.factors if factor.name in supplied and settings.leak_ic < 1]
    if suspects:
        table = compute_factors(Bars(panel), suspects, settings.jobs)
        refuse_implausible_ic(panel, table, table.names, timing_of(settings), settings.leak_ic)
