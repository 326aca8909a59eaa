"""What a study found: its table, its figures, and the folder that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.console import Group, RenderableType

from bfx.report.output import PagedOutput
from bfx.report.pages.blocks import Section, Table
from bfx.report.pages.page import render_page
from bfx.report.terminal import SYNTHETIC, grid, number, text
from bfx.studies import STUDIES


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    format: str
    article: float | None = None  # What the article behind the study reports


@dataclass(frozen=True)
class StudyScores:
    """`scores` maps a model, then a metric's name, to its value."""

    metrics: Sequence[Metric]
    scores: Mapping[str, Mapping[str, float]]
    figures: Sequence[Section]
    notes: Sequence[str]  # What the scores do not show

    def table(self) -> pd.DataFrame:
        rows = [
            (model, metric.name, float(scores[metric.name]))
            for model, scores in self.scores.items()
            for metric in self.metrics
            if metric.name in scores
        ]
        return pd.DataFrame(rows, columns=["model", "metric", "value"])

    def headers(self) -> list[str]:
        return ["Metric", *self.scores, "Article"]

    def cells(self, metric: Metric) -> list[str]:
        values = [*(scores.get(metric.name) for scores in self.scores.values()), metric.article]
        return [metric.name, *(number(value, metric.format) for value in values)]


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(PagedOutput):
    """`study` is study.parquet: one row per model and metric."""

    manifest: dict[str, Any]
    study: pd.DataFrame
    findings: StudyScores

    @property
    def synthetic(self) -> bool:
        return True

    def to_html(self) -> str:
        """The self-contained page of figures."""
        found = self.findings
        headers = [*found.headers(), "Meaning"]
        rows = [[*found.cells(metric), metric.meaning] for metric in found.metrics]
        table = Table("Scores", "", headers, rows, left=(0, len(headers) - 1), wide=True)
        sections = [Section("Results", [table], " ".join(found.notes)), *found.figures]
        return render_page(self._title, sections, subtitle=STUDIES[self.manifest["study"]], synthetic=True)

    def terminal(self) -> RenderableType:
        found = self.findings
        return Group(
            text(self._title, "bold"),
            text(SYNTHETIC, "yellow"),
            "",
            grid(found.headers(), map(found.cells, found.metrics)),
            "",
            *(text(f"- {metric.name}: {metric.meaning}", "dim") for metric in found.metrics),
            *(text(f"- {note}") for note in found.notes),
        )

    @property
    def _title(self) -> str:
        return f"Study {self.manifest['study']}, seed {self.manifest['seed']}"
