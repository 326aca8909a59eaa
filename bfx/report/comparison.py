"""What `bfx compare` gives."""

from rich.console import RenderableType

from bfx.report.output import PagedOutput
from bfx.report.pages.comparison_page import comparison_page, comparison_snippet
from bfx.report.records.comparison import ComparisonRecord
from bfx.report.summaries.comparison import comparison_summary


class Comparison(ComparisonRecord, PagedOutput):
    """Runs side by side, each against the first: `summary`, the `settings` that differ, and `returns`."""

    def to_html(self) -> str:
        """The self-contained page."""
        return comparison_page(self)

    def terminal(self) -> RenderableType:
        return comparison_summary(self)

    def _repr_html_(self) -> str:
        return comparison_snippet(self)
