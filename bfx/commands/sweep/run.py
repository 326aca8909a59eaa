"""Many runs: points that share forecasts train once, and results stream to a folder that can resume."""

import atexit
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any

import xxhash

from bfx.commands.sweep.folder import SweepFolder, is_sweep
from bfx.commands.sweep.grid import Grid
from bfx.commands.sweep.leader import Leader
from bfx.commands.sweep.points import Outcome, Point, Shared, run_points
from bfx.configuration import changed, fingerprint, input_digests, recorded, takes
from bfx.engine.forecast.trainer import trainers_of
from bfx.errors import BfxError, UnknownNameError, unknown
from bfx.folders import require_free
from bfx.parameters import fields_of
from bfx.pipeline.defaults import suited_to
from bfx.pipeline.findings import Findings
from bfx.pipeline.forecast import Forecasts, signals
from bfx.pipeline.load import Market, describe, load
from bfx.pipeline.process import Process
from bfx.pipeline.recording import NO_FORECAST
from bfx.pipeline.rerun import changes_since_manifest
from bfx.pipeline.trade import basis_of, costs_of, desk_of
from bfx.report.storage import new_manifest
from bfx.report.sweep_result import SweepResult
from bfx.report.terminal import problem_lines
from bfx.settings import ForecastSettings, LoadSettings, SweepSettings, belongs_to
from bfx.strategies.naming import portable, settable
from bfx.strategies.strategy import Strategy

_BATCH = 25
_DESK_KEYS = ("market", "benchmark")
_MOST_TRAININGS = 2000
_READING = fields_of(LoadSettings)


@takes(SweepSettings)
def sweep(settings: SweepSettings) -> SweepResult:
    """Run every point of `grid`, such as `{"strategy.keep": [0.7, 0.9], "cost_bps": [0, 5]}`.

    With `out`, the same call resumes after an interruption. Without, results last as long as the process.
    """
    scratch = tempfile.mkdtemp(prefix="bfx-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return run_sweep(settings, Path(scratch))


def run_sweep(settings: SweepSettings, parent: Path) -> SweepResult:
    """Without `out`, the folder in `parent` is named after the sweep, so that the same command finds it."""
    grid = Grid.of(settings.grid, settings.sample, settings.seed)
    if len(groups := grid.groups(range(len(grid)))) > _MOST_TRAININGS:
        raise BfxError(
            f"The grid needs {len(groups):,} walk-forward trainings, and the limit is {_MOST_TRAININGS:,}. "
            "Use fewer values, or --sample N."
        )
    _refuse_unknown_names(settings, grid)
    out = None if settings.out is None else Path(settings.out).expanduser()
    if out and not is_sweep(out):
        require_free(out, settings.overwrite)

    process, notes = Process.of(settings), list[str]()
    leader = Leader(grid)
    first = {key: values[0] for key, values in grid.axes.items() if key in _READING}
    market = load(changed(settings, first), process, grid.axes.get("strategy", [settings.strategy]))
    manifest = new_manifest(
        "sweep",
        settings=recorded(settings),
        note=settings.note,
        keys=list(grid.axes),
        data=describe(market.panel),
        inputs=input_digests(settings, grid.axes),
        notes=list((market.findings + changes_since_manifest(settings, market, grid.axes)).notes),
        seconds=process.seconds,
    )
    identity = [
        manifest["settings"],
        manifest["data"],
        manifest["versions"],
        fingerprint(settings, grid.axes),
    ]
    manifest["identity"] = xxhash.xxh3_64_hexdigest(json.dumps(identity).encode())
    folder = SweepFolder(out or parent / f"sweep-{manifest['identity'][:8]}", grid, manifest)

    def batches(done: set[int]) -> Iterator[list[Outcome]]:
        count = len(done)
        for group in grid.groups(point for point in range(len(grid)) if point not in done):
            for outcomes in _run_group(settings, grid, group, market, process, leader):
                if isinstance(outcomes, Findings):
                    notes.extend(outcomes.notes)
                    continue
                count += len(outcomes)
                process.progress("Sweeping", count, len(grid))
                yield outcomes

    resuming = is_sweep(folder.path) and not settings.overwrite
    if not resuming:
        require_free(folder.path, settings.overwrite)
        pending = _after_a_success(batches(set()))
        folder.create(settings.overwrite)
    with folder.opened():
        if folder.complete:
            result = SweepResult.load(folder.path)
            result.manifest["notes"].append("This sweep had already finished; --overwrite runs it again.")
            return result
        if resuming:
            pending = batches(done := folder.finished())
            manifest["notes"].append(f"Resumed after {len(done):,} points.")
        for outcomes in pending:
            folder.add(outcomes)
        manifest["notes"] += [
            *dict.fromkeys(notes),
            *leader.warnings,
            *problem_lines(market.inspection.problems),
        ]
        manifest["doubts"] = list(leader.doubts)
        return folder.finish()


def _after_a_success(batches: Iterator[list[Outcome]]) -> Iterator[list[Outcome]]:
    """The same batches, once a point is known to work. Until then, nothing on disk is touched."""
    failed: list[list[Outcome]] = []
    for outcomes in batches:
        if any(outcome.error is None for outcome in outcomes):
            return chain([outcomes], failed, batches)
        failed.append(outcomes)
    raise BfxError(f"Every point of the sweep failed. The first: {failed[0][0].error}")


def _refuse_unknown_names(settings: SweepSettings, grid: Grid) -> None:
    """A misspelling stops the sweep at once. A key need suit only one of the grid's models or strategies."""
    for key, values in grid.axes.items():
        for value in values if "." not in key else ():
            try:
                changed(settings, {key: value})
            except UnknownNameError:
                raise
            except BfxError:
                continue  # A value out of range fails its own points.
    for owner in ("model", "strategy"):
        choices = grid.axes.get(owner, [getattr(settings, owner)])
        given = [key.removeprefix(owner + ".") for key in (*grid.axes, *(settings.set or {}))]
        keys = {f"{owner}.{key}" for choice in choices for key in _parameters(owner, choice, given)}
        for key in (*grid.axes, *(settings.set or {})):
            if key.startswith(owner + ".") and key not in keys:
                raise unknown("setting", key, sorted(keys))


def _parameters(owner: str, choice: Any, given: Iterable[str]) -> set[str]:
    if owner == "model":
        return {key for own in trainers_of(choice, {}) for key in fields_of(own.model())}
    return settable(choice, given)


def _at(settings: SweepSettings, values: dict[str, Any], owner: str) -> SweepSettings:
    """The settings at a point, less the parameters that its own model or strategy does not have."""
    settings = changed(settings, values)
    own = {f"{owner}.{key}" for key in _parameters(owner, getattr(settings, owner), settings.changes(owner))}
    kept = {
        key: value for key, value in (settings.set or {}).items() if key in own or not key.startswith(owner)
    }
    return replace(settings, set=kept)


def _run_group(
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
        if common.keys() & set(_READING):
            market = load(settings, process, grid.axes.get("strategy", [settings.strategy]))
        shared, findings = _shared(settings, grid, market, process)
    except BfxError as error:
        yield [Outcome.failed(number, error) for number in group]
        return
    yield findings
    failures = []
    size = min(_BATCH, -(-len(group) // process.workers.cores))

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
        for outcomes in filter(
            None, process.workers.map(run_points, shared, batches(), -(-len(group) // size))
        ):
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
    _ = desk.risk.correlations  # Once, before workers share it
    headline = source.evaluation.headline if isinstance(source, Forecasts) else NO_FORECAST
    return Shared(basis_of(source), desks, headline), findings + source.findings


def _point(settings: SweepSettings, grid: Grid, number: int) -> Point:
    own = {key: value for key, value in grid.values(number).items() if not belongs_to(ForecastSettings, key)}
    settings, places = _at(settings, own, "strategy"), grid.places(number)
    request, changes = portable(settings.strategy), settings.changes("strategy")
    Strategy.named(request, changes)
    rules, benchmark = (places.get(key, 0) for key in _DESK_KEYS)
    return Point(number, request, changes, costs_of(settings), settings.simulator, (rules, benchmark))
