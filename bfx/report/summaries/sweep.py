"""A sweep's best points, and how much of them is luck."""

from rich.console import Group, RenderableType

from bfx.report.cells import point_columns
from bfx.report.records.sweep import SweepRecord
from bfx.report.terminal import grid, heading, text, warning_lines
from bfx.report.wording import other_notes

_SHOWN = 10


def sweep_summary(sweep: SweepRecord) -> RenderableType:
    keys, failed = sweep.manifest["keys"], sweep.sweep[sweep.sweep["error"].notna()]
    columns = point_columns(sweep.sweep)
    rows = sweep.point_rows(sweep.headline_points.head(_SHOWN), columns)
    parts = [*heading(sweep.manifest, "Sweep"), text(sweep.book), *warning_lines(sweep.warnings)]
    parts += ["", grid(["Point", *keys, *columns.values()], rows), ""]
    if len(sweep.scenarios) > 1:
        parts += [grid(*sweep.scenario_table(_SHOWN), left=()), "", text(sweep.scenario_sentence(), "bold")]
    parts += map(text, sweep.sentences())
    if len(failed):
        first = failed.iloc[0]
        parts.append(text(f"Point {first['point']} failed: {first['error']}", "red"))
    return Group(*parts, *(text(f"- {note}", "dim") for note in other_notes(sweep.manifest)))
