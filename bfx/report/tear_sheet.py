"""What `bfx factor` gives."""

from rich.console import RenderableType

from bfx.report.output import PagedOutput
from bfx.report.pages.tear_sheet_page import tear_sheet_page, tear_sheet_snippet
from bfx.report.records.tear_sheet import TearSheetRecord
from bfx.report.summaries.tear_sheet import tear_sheet_summary


class TearSheet(TearSheetRecord, PagedOutput):
    """Each factor's record, with no model trained. docs/tear-sheets.md lists the tables."""

    def to_html(self) -> str:
        """The self-contained page."""
        return tear_sheet_page(self)

    def terminal(self) -> RenderableType:
        return tear_sheet_summary(self)

    def _repr_html_(self) -> str:
        return tear_sheet_snippet(self)
