"""A backtest's report.html, and its summary in a notebook."""

from collections.abc import Sequence
from typing import Any

from bfx.report.pages.answers import run_answers
from bfx.report.pages.blocks import Notes
from bfx.report.pages.controls_section import controls_section
from bfx.report.pages.forecast_sections import calibration_section, skill_section
from bfx.report.pages.importance_section import importance_section
from bfx.report.pages.names_section import names_section
from bfx.report.pages.origin import footer_of, record_section, subtitle_of
from bfx.report.pages.page import render_page, render_snippet
from bfx.report.pages.returns_sections import returns_section
from bfx.report.pages.sources_section import sources_section
from bfx.report.pages.trading_section import trading_section
from bfx.report.records.run import RunRecord
from bfx.report.terminal import problem_lines
from bfx.report.wording import other_notes


def run_page(result: RunRecord, assets: Sequence[str] = ()) -> str:
    manifest, whole = result.manifest, result.explain() if len(result.attribution) else None
    sections = [
        returns_section(result),
        sources_section(result, whole),
        names_section(result, whole, assets),
        controls_section(result),
        calibration_section(result),
        skill_section(result),
        importance_section(result),
        trading_section(result),
        record_section(manifest, result.problems),
    ]
    return render_page(
        manifest["label"], sections, footer=footer_of(manifest), private=manifest, **_opening(result)
    )


def run_snippet(result: RunRecord) -> str:
    notes = Notes("Notes", [*other_notes(result.manifest), *problem_lines(result.problems)])
    return render_snippet(result.manifest["label"], [notes], **_opening(result))


def _opening(result: RunRecord) -> dict[str, Any]:
    manifest = result.manifest
    return {
        "subtitle": subtitle_of(manifest, result.book, result.returns["date"]),
        "answers": run_answers(result),
        "warnings": result.warnings,
        "synthetic": manifest["data"]["synthetic"],
    }
