"""Many runs: points that share forecasts train once, and results stream to a folder that can resume."""

import atexit
import json
import shutil
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import xxhash

from bfx.commands.sweep.folder import SweepFolder, is_sweep
from bfx.commands.sweep.grid import Grid
from bfx.commands.sweep.groups import parameters_of, run_group
from bfx.commands.sweep.leader import Leader
from bfx.commands.sweep.points import Outcome
from bfx.configuration import changed, fingerprint, input_digests, recorded, takes
from bfx.errors import BfxError, UnknownNameError, unknown
from bfx.folders import require_free
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import describe, load
from bfx.pipeline.process import Process
from bfx.pipeline.rerun import changes_since_manifest
from bfx.report.storage import new_manifest
from bfx.report.sweep_result import SweepResult
from bfx.report.terminal import problem_lines
from bfx.settings import LoadSettings, SweepSettings, belongs_to

_MOST_TRAININGS = 2000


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

    process, leader = Process.of(settings), Leader(grid)
    notes: list[str] = []
    first = {key: values[0] for key, values in grid.axes.items() if belongs_to(LoadSettings, key)}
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
            for outcomes in run_group(settings, grid, group, market, process, leader):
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
        if "." in key:
            continue
        for value in values:
            try:
                changed(settings, {key: value})
            except UnknownNameError:
                raise
            except BfxError:
                continue  # A value out of range fails its own points.
    for owner in ("model", "strategy"):
        choices = grid.axes.get(owner, [getattr(settings, owner)])
        given = [key.removeprefix(owner + ".") for key in (*grid.axes, *(settings.set or {}))]
        keys = {f"{owner}.{key}" for choice in choices for key in parameters_of(owner, choice, given)}
        for key in (*grid.axes, *(settings.set or {})):
            if key.startswith(owner + ".") and key not in keys:
                raise unknown("setting", key, sorted(keys))
