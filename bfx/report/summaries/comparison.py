"""Runs side by side."""

from rich.console import Group, RenderableType

from bfx.report.records.comparison import ComparisonRecord
from bfx.report.terminal import SYNTHETIC, grid, text, warning_lines


def comparison_summary(comparison: ComparisonRecord) -> RenderableType:
    parts: list[RenderableType] = [text(SYNTHETIC, "yellow")] if comparison.synthetic else []
    parts += [*warning_lines(comparison.warnings), ""] if comparison.warnings else []
    for (headers, *rows), is_text in (
        (comparison.run_rows(), True),
        (comparison.figure_rows(), False),
        (comparison.setting_rows(), True),
    ):
        parts += [
            grid(headers, rows, range(len(headers) if is_text else 1)) if rows else "No setting differs.",
            "",
        ]
    parts += [text(sentence, "bold") for sentence in comparison.sentences()]
    return Group(*parts)
