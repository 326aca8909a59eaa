"""What a page is made of. Every string is plain text, and is escaped when the page is rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal

Trace = dict[str, Any]  # In plotly.js's terms. Arrays may be numpy's or pandas's.
THINNED = "thinned"  # The `meta` of a trace that leaves points out
Tone = Literal["good", "bad", "unclear"]


@dataclass(frozen=True)
class Axis:
    """`format` is d3's, such as ".0%". A dotted line is drawn at `mark`."""

    title: str = ""
    format: str = ""
    _: KW_ONLY
    kind: Literal["linear", "log", "date", "category"] = "linear"
    mark: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # More of plotly.js's axis attributes


DATES = Axis(kind="date")


@dataclass(frozen=True)
class Chart:
    """`hint` is one line on how to read it. With a mapping of traces, the reader picks among its keys."""

    kind: ClassVar[str] = "chart"
    title: str
    hint: str
    traces: Sequence[Trace] | Mapping[str, Sequence[Trace]]
    x: Axis = Axis()
    y: Axis = Axis()
    _: KW_ONLY
    right: Axis | None = None  # For traces with yaxis="y2"
    below: Sequence[Axis] = ()  # Or smaller panels under this one, for yaxis="y2", "y3" and so on
    coarse: bool = False  # Whether series over time may be cut to four digits, which halves their size
    wide: bool = False
    height: int = 280
    layout: Mapping[str, Any] = field(default_factory=dict)

    @property
    def views(self) -> Mapping[str, Sequence[Trace]]:
        return self.traces if isinstance(self.traces, Mapping) else {"": self.traces}

    @property
    def thinned(self) -> bool:
        return any(trace.get("meta") == THINNED for traces in self.views.values() for trace in traces)


@dataclass(frozen=True)
class Table:
    """Cells are already formatted. Columns are aligned right, but for those in `left`."""

    kind: ClassVar[str] = "table"
    title: str
    hint: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    _: KW_ONLY
    left: Sequence[int] = (0,)
    tints: Sequence[Sequence[str]] = ()  # Each cell's colour
    sortable: bool = False  # And scrolling, if it is long
    wide: bool = False


@dataclass(frozen=True)
class Notes:
    kind: ClassVar[str] = "notes"
    title: str
    lines: Sequence[str]
    _: KW_ONLY
    wide: bool = True


Block = Chart | Table | Notes


@dataclass(frozen=True)
class Section:
    """A block that is None or has nothing to show is left out, and so is a section with no blocks."""

    title: str
    blocks: Sequence[Block | None]
    intro: str = ""


@dataclass(frozen=True)
class Answer:
    """A card on the first screen: a question, a word or two, a sentence, and (label, figure) pairs."""

    question: str
    word: str
    sentence: str
    figures: Sequence[tuple[str, str]] = ()
    tone: Tone = "unclear"
