"""A group of a sweep's points: they share one set of forecasts, and run in batches."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from bfx.commands.sweep.grid import Grid
from bfx.commands.sweep.leader import Leader
from bfx.commands.sweep.points import Outcome, Point, Shared, run_points
from bfx.configuration import changed
from bfx.engine.forecast.trainer import trainers_of
from bfx.errors import BfxError
from bfx.parameters import fields_of
from bfx.pipeline.defaults import suited_to
from bfx.pipeline.findings import Findings
from bfx.pipeline.forecast import Forecasts, signals
from bfx.pipeline.load import Market, load
from bfx.pipeline.process import Process
from bfx.pipeline.recording import NO_FORECAST
from bfx.pipeline.trade import basis_of, costs_of, desk_of
from bfx.settings import ForecastSettings, LoadSettings, SweepSettings, belongs_to
from bfx.strategies.naming import portable, settable
from bfx.strategies.strategy import Strategy

_BATCH = 25
_DESK_KEYS = ("market", "benchmark")


def run_group(
    settings: SweepSettings,
    grid: Grid,
    group: Sequence[int],
    market: Market,
    process: Process,
    leader: Leader,
) -> Iterator[list[Outcome] | Findings]:
    """What the group's shared stages found, and then its outcomes in batches."""
    common = {key: value for key, value in grid.values(group[0]).items() if belongs_to(ForecastSettings, key)}
    try:
        settings = _at(settings, common, "model")
        if any(belongs_to(LoadSettings, key) for key in common):
            market = load(settings, process, grid.axes.get("strategy", [settings.strategy]))
        shared, findings = _shared(settings, grid, market, process)
    except BfxError as error:
        yield [Outcome.failed(number, error) for number in group]
        return
    yield findings
    failures = []
    size = min(_BATCH, math.ceil(len(group) / process.workers.cores))

    def batches() -> Iterator[list[Point]]:
        for start in range(0, len(group), size):
            points = []
            for number in group[start : start + size]:
                try:
                    points.append(_point(settings, grid, number))
                except BfxError as error:
                    failures.append(Outcome.failed(number, error))
            yield points

    with process.stage("points"):
        finished = process.workers.map(run_points, shared, batches(), math.ceil(len(group) / size))
        for outcomes in filter(None, finished):  # A batch is empty if all its points were refused.
            leader.consider(outcomes)
            yield outcomes
        if leader.outcome and leader.outcome.number in group:
            leader.examine(shared, _point(settings, grid, leader.outcome.number))
    if failures:
        yield failures


def _shared(settings: SweepSettings, grid: Grid, market: Market, process: Process) -> tuple[Shared, Findings]:
    suited, findings = suited_to(settings, market.panel)
    source, desks = signals(suited, market, process), {}
    axes = (enumerate(grid.axes.get(key, [getattr(settings, key)])) for key in _DESK_KEYS)
    for (rules, name), (place, benchmark) in product(*axes):
        own = suited_to(changed(settings, {"market": name, "benchmark": benchmark}), market.panel)[0]
        desks[rules, place] = desk = desk_of(own, market, source)
        findings += desk.findings
    headline = source.evaluation.headline if isinstance(source, Forecasts) else NO_FORECAST
    return Shared(basis_of(source), desks, headline), findings + source.findings


def _point(settings: SweepSettings, grid: Grid, number: int) -> Point:
    own = {key: value for key, value in grid.values(number).items() if not belongs_to(ForecastSettings, key)}
    settings, places = _at(settings, own, "strategy"), grid.places(number)
    request, changes = portable(settings.strategy), settings.changes("strategy")
    Strategy.named(request, changes)
    rules, benchmark = (places.get(key, 0) for key in _DESK_KEYS)
    return Point(number, request, changes, costs_of(settings), settings.simulator, (rules, benchmark))


def parameters_of(owner: str, choice: Any, given: Iterable[str]) -> set[str]:
    if owner == "model":
        return {key for own in trainers_of(choice, {}) for key in fields_of(own.model())}
    return settable(choice, given)


def _at(settings: SweepSettings, values: dict[str, Any], owner: str) -> SweepSettings:
    """The settings at a point, less the parameters that its own model or strategy does not have."""
    settings = changed(settings, values)
    own = {
        f"{owner}.{key}" for key in parameters_of(owner, getattr(settings, owner), settings.changes(owner))
    }
    kept = {
        key: value for key, value in (settings.set or {}).items() if key in own or not key.startswith(owner)
    }
    return replace(settings, set=kept)
