"""One HTML file that needs no network, from sections of charts and tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bfx.errors import BfxError
from bfx.report.pages.blocks import Answer, Block, Chart, Section, Table
from bfx.report.pages.figures import Calendars, figure_of, has_figures
from bfx.report.pages.privacy import without_folders
from bfx.report.terminal import SYNTHETIC

_TEMPLATES = Path(__file__).with_name("templates")


def render_page(
    title: str,
    sections: Sequence[Section],
    *,
    subtitle: str = "",
    answers: Sequence[Answer] = (),
    warnings: Sequence[str] = (),
    synthetic: bool = False,
    footer: str = "",
    private: Any = (),
) -> str:
    """A page with a banner for each warning, a card for each answer, and then the sections.

    The paths in `private`, such as a manifest, lose their folders wherever they stand.
    """
    sections = _without_empty(sections)
    first_day, last_day = _days_covered(sections)
    markup = _template("page.html").render(
        title=title,
        subtitle=subtitle,
        answers=answers,
        synthetic=SYNTHETIC if synthetic else "",
        warnings=warnings,
        sections=sections,
        first_day=first_day,
        last_day=last_day,
        calendars=Calendars(),
        footer=footer,
        figure_of=figure_of,
        style=(_TEMPLATES / "page.css").read_text(encoding="utf-8"),
    )
    markup = without_folders(markup, private)
    # Last, so that the text shows before they load, and outside the template, which would copy megabytes.
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    return f"{markup}\n<script>{_plotly_script()}</script>\n<script>{script}</script>\n</body>\n</html>\n"


def render_snippet(
    title: str,
    blocks: Sequence[Block | None],
    *,
    subtitle: str = "",
    answers: Sequence[Answer] = (),
    warnings: Sequence[str] = (),
    synthetic: bool = False,
) -> str:
    """The same for a notebook's cell: tables and notes alone, in the notebook's own colours."""
    return _template("snippet.html").render(
        title=title,
        subtitle=subtitle,
        answers=answers,
        warnings=[SYNTHETIC, *warnings] if synthetic else warnings,
        blocks=[block for block in blocks if _has_content(block)],
    )


def _without_empty(sections: Sequence[Section]) -> list[Section]:
    kept = [replace(section, blocks=list(filter(_has_content, section.blocks))) for section in sections]
    return [section for section in kept if section.blocks]


def _days_covered(sections: Sequence[Section]) -> tuple[str, str]:
    """The first and last day of the charts over time, or nothing if there are none."""
    charts = [block for section in sections for block in section.blocks if isinstance(block, Chart)]
    series = [
        np.asarray(trace["x"])
        for chart in charts
        if chart.x.kind == "date"
        for traces in chart.views.values()
        for trace in traces
    ]
    ends = [str(date)[:10] for dates in series if len(dates) for date in dates[[0, -1]]]
    return min(ends, default=""), max(ends, default="")


def _has_content(block: Block | None) -> bool:
    if block is None:
        return False
    if isinstance(block, Chart):
        return any(has_figures(trace) for traces in block.views.values() for trace in traces)
    return bool(block.rows if isinstance(block, Table) else block.lines)


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(name)


def _plotly_script() -> str:
    """Found without importing plotly."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise BfxError("Pages need the plotly package: pip install plotly.")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes().decode()
