"""A backtest's report.html, and its summary in a notebook."""

from typing import Any

from bfx.report.pages.answers import run_answers
from bfx.report.pages.blocks import Notes
from bfx.report.pages.forecast_sections import calibration_section, skill_section
from bfx.report.pages.importance_section import importance_section
from bfx.report.pages.origin import data_line, footer_of, record_section
from bfx.report.pages.page import render_page, render_snippet
from bfx.report.pages.returns_sections import controls_section, returns_section
from bfx.report.pages.trading_section import trading_section
from bfx.report.records.run import RunRecord
from bfx.report.terminal import problem_lines

_GRAVE_NOTES = ("Look for a leak", "Shorts are assumed")


def run_page(result: RunRecord) -> str:
    manifest = result.manifest
    sections = [
        returns_section(result),
        controls_section(result),
        calibration_section(result),
        skill_section(result),
        importance_section(result),
        trading_section(result),
        record_section(manifest, result.problems),
    ]
    return render_page(manifest["label"], sections, footer=footer_of(manifest), **_opening(result))


def run_snippet(result: RunRecord) -> str:
    notes = Notes("Notes", [*result.manifest["notes"], *problem_lines(result.problems)])
    return render_snippet(result.manifest["label"], [notes], **_opening(result))


def _doubts(result: RunRecord) -> list[str]:
    """Whatever may overturn the answers belongs above them."""
    doubts = [note for note in result.manifest["notes"] if any(mark in note for mark in _GRAVE_NOTES)]
    if (result.problems["problem"] == "survivorship").any():
        doubts.append("Almost no asset in the data ever stops trading, so it may hold survivors only.")
    return [" ".join(doubts)] if doubts else []


def _opening(result: RunRecord) -> dict[str, Any]:
    manifest = result.manifest
    return {
        "subtitle": data_line(manifest, result.returns["date"]),
        "answers": run_answers(result),
        "warnings": _doubts(result),
        "synthetic": manifest["data"]["synthetic"],
    }
