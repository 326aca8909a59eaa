"""Text and tables for a terminal. Users' text is never read as markup."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from bfx.data.checks import summarise

SYNTHETIC = "SYNTHETIC DATA: a demo market, which says nothing of real ones"
UNWRAPPED = 1000  # Columns, where there is no terminal to fit


def number(value: Any, spec: str = ".2f") -> str:
    if value is None or not math.isfinite(value):
        return "-"
    return format(value, re.sub(r"^\+?", r"\g<0>z", spec))  # z: no minus sign on a zero


def text(content: object, style: str = "") -> Text:
    """Control characters in a ticker must not reach the terminal."""
    return Text("".join(c if c.isprintable() or c == "\n" else "?" for c in str(content)), style)


def grid(headers: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        table.add_column(text(header), justify="left" if position in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    return table


def as_text(content: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=UNWRAPPED, force_jupyter=False, color_system=None).print(content)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def heading(manifest: dict[str, Any], title: str) -> list[RenderableType]:
    data = manifest["data"]
    lines: list[RenderableType] = [text(f"{title} | {data['name']}, {data['assets']:,} assets", "bold")]
    return [*lines, text(SYNTHETIC, "yellow")] if data["synthetic"] else lines


def warning_lines(warnings: Iterable[str]) -> list[RenderableType]:
    return [text(f"Warning: {warning}", "bold yellow") for warning in warnings]


def problem_lines(problems: pd.DataFrame) -> list[str]:
    lines = []
    for action, found in summarise(problems).groupby("action", sort=False):
        counts = zip(found["problem"], found["count"], strict=True)
        lines.append(f"Data checks, {action}: {', '.join(f'{kind} x {count:,}' for kind, count in counts)}.")
    return lines


def notices(notes: Iterable[str], problems: pd.DataFrame) -> list[RenderableType]:
    listed = ["problems.parquet lists each of these."] if len(problems) else []
    return [text(f"- {line}", "dim") for line in (*notes, *problem_lines(problems), *listed)]
