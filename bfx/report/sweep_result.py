"""What `bfx sweep` gives."""

import pandas as pd
from rich.console import RenderableType

from bfx.report.output import PagedOutput
from bfx.report.pages.sweep_page import sweep_page, sweep_snippet
from bfx.report.records.sweep import SweepRecord
from bfx.report.summaries.sweep import sweep_summary


class SweepResult(SweepRecord, PagedOutput):
    """`sweep` has a row for each point, and `scenarios` one for each set of assumptions in the grid."""

    def terminal(self) -> RenderableType:
        return sweep_summary(self)

    def to_html(self) -> str:
        """The self-contained page."""
        return sweep_page(self)

    def _repr_html_(self) -> str:
        return sweep_snippet(self)

    def _saved_tables(self) -> dict[str, pd.DataFrame]:
        return super()._saved_tables() | {"returns": self.returns}
