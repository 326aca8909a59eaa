"""Runs side by side."""

from rich.console import Group, RenderableType

from bfx.report.records.comparison import ComparisonRecord
from bfx.report.terminal import SYNTHETIC, grid, text, warning_lines


def comparison_summary(comparison: ComparisonRecord) -> RenderableType:
    parts: list[RenderableType] = [text(SYNTHETIC, "yellow")] if comparison.synthetic else []
    parts += [*warning_lines(comparison.warnings), ""] if comparison.warnings else []
    runs, figures, settings = comparison.run_rows(), comparison.figure_rows(), comparison.setting_rows()
    parts += [grid(runs[0], runs[1:], left=range(len(runs[0]))), "", grid(figures[0], figures[1:]), ""]
    if len(settings) > 1:
        parts += [grid(settings[0], settings[1:], left=range(len(settings[0]))), ""]
    else:
        parts += ["No setting differs.", ""]
    parts += [text(sentence, "bold") for sentence in comparison.sentences()]
    return Group(*parts)
