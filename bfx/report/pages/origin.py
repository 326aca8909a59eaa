"""What a page says of its origin: the data, its warnings, and the settings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bfx.data.checks import summarise
from bfx.report.cells import day, flat_settings, setting
from bfx.report.pages.blocks import Notes, Section, Table
from bfx.report.wording import other_notes

_MOST_CHARACTERS = 400  # A grid can list a hundred thousand values.


def data_line(manifest: Mapping[str, Any], dates: "pd.Series[pd.Timestamp] | None" = None) -> str:
    data = manifest["data"]
    parts = [data["name"], f"{data['assets']:,} assets", f"{data['bar']} bars"]
    if dates is not None and len(dates):
        parts.append(f"{day(dates.iloc[0])} to {day(dates.iloc[-1])}")
    return " · ".join(parts)


def subtitle_of(manifest: Mapping[str, Any], book: str, dates: "pd.Series[pd.Timestamp]") -> str:
    note = [f"Note: {manifest['note']}"] if manifest.get("note") else []
    return "\n".join([data_line(manifest, dates), book, *note])


def footer_of(manifest: Mapping[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in manifest["versions"].items())
    return f"Simulated results. Run on {manifest['created'][:10]} with {versions}."


def problem_table(problems: pd.DataFrame) -> Table:
    rows = [
        (row["problem"], row["action"], f"{row['count']:,}", row["example"])
        for row in summarise(problems).to_dict("records")
    ]
    hint = "What the checks found in the data, and what was done about it. problems.parquet lists each one."
    return Table(
        "Data warnings",
        hint,
        ("Problem", "Action", "Count", "First example"),
        rows,
        left=(0, 1, 3),
        wide=True,
    )


def record_section(manifest: Mapping[str, Any], problems: pd.DataFrame | None = None) -> Section:
    settings = flat_settings(manifest) | {"data hash": manifest["data"]["hash"]}
    if "grid" in settings:
        del settings["grid"]
        settings |= {key: f"swept: {setting(values)}" for key, values in manifest["settings"]["grid"].items()}
    rows = [(key, _shortened(value)) for key, value in settings.items()]
    half, headers = (len(rows) + 1) // 2, ("Setting", "Value")
    return Section(
        "Data and settings",
        [
            Notes("Notes", other_notes(manifest)),
            None if problems is None else problem_table(problems),
            Table("Settings", "Those left unset are not listed.", headers, rows[:half], left=(0, 1)),
            Table(
                "Settings, continued",
                "--config manifest.json repeats the run.",
                headers,
                rows[half:],
                left=(0, 1),
            ),
        ],
    )


def _shortened(value: str) -> str:
    """Cut between two items, so that a path stays whole and can be recognised."""
    return value if len(value) <= _MOST_CHARACTERS else value[:_MOST_CHARACTERS].rsplit(",", 1)[0] + " …"
