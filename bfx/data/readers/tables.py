"""A table as stored, and where its header is among titles and other rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bfx.data.readers.cells import Cells
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.vendors import KNOWN_HEADERS, TICKERS_LIKE_HEADERS, names_role, spelling
from bfx.errors import BfxError

PREVIEW_ROWS = 40

# Shapes that tell data from headers and captions. They parse nothing.
NUMBER = re.compile(r"[-+(]?\W{0,2}\d[\d.,' \u00a0]*([eE][-+]?\d+)?\W{0,2}[KMB]?$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(?i)([a-z]+,? )?(\d{{1,4}}[-/.年]\d\d?[-/.月]\d{{1,4}}(?![\d,.])|\d{{1,4}}[- /]?{_MONTH}[- /,]*\d"
    rf"|{_MONTH}[- ]\d)|(19|20)\d\d([-/](0[1-9]|1[0-2])$|(0[1-9]|1[0-2])[0-3]\d($|[ t]|\.0$))"
)


class EmptyFileError(BfxError):
    """A file without rows, which in a folder need not stop the others."""


@dataclass(frozen=True)
class Stored:
    """Columns by position, not yet loaded. An index or a spacer has the header ""."""

    headers: Sequence[str]
    tickers: Sequence[str]  # Under a layered header, each column's asset.
    peek: Callable[[int], list[str]]  # A column's first cells, as text.
    load: Callable[[list[int]], Sequence[Cells]]
    separator: str = ""
    notes: Sequence[str] = ()
    ragged_lines: list[str] = field(default_factory=list)  # Filled by `load`.


def find_heading(rows: Sequence[list[str]], options: ReadOptions) -> tuple[list[str], list[str], int]:
    """The row above the data that names the most known columns, its tickers, and where the body starts."""
    named = KNOWN_HEADERS | {spelling(header) for header in options.columns.values()} - {""}
    filled = [sum(cell not in ("", "-") for cell in row) for row in rows]
    if not (wide := max(filled, default=0)):
        raise EmptyFileError("The file is empty.")
    data = next((at for at, row in enumerate(rows) if is_data(row) and 2 * filled[at] > min(wide, 6)), None)
    if not (above := [at for at, count in enumerate(filled[:data]) if count]):
        raise BfxError(
            "The first row holds dates and numbers, not a header. Add a row of column names such as "
            "date,asset,close, with dates running down the rows."
        )
    known = {at: sum(spelling(c) in named for c in rows[at] if c not in TICKERS_LIKE_HEADERS) for at in above}
    best = max(above, key=lambda at: (filled[at] > 1 or wide < 3, known[at], filled[at], -at))
    headers, body = list(rows[best]), best + 1
    tickers: list[str] = []
    beside = _ticker_row(rows, best, [at for at in (body, best - 1) if at in above], filled)
    if beside is not None:
        tickers, body = rows[beside] + [""] * (len(headers) - len(rows[beside])), max(best, beside) + 1
        body += body in above and filled[body] == 1  # pandas gives the index's name a row of its own.
        upper = headers if best < beside else tickers  # Merged cells are filled in only where each begins.
        for position in range(1, len(upper)):
            upper[position] = upper[position] or upper[position - 1]
    if not any(filled[body:]):
        raise EmptyFileError("There are no rows below the header.")
    return headers, tickers, body


def is_data(row: Sequence[str]) -> bool:
    """Whether a row holds a date and, beside it, a number."""
    return any(map(DATE.match, row)) and any(NUMBER.match(cell) and not DATE.match(cell) for cell in row)


def _ticker_row(rows: Sequence[list[str]], at: int, beside: list[int], filled: list[int]) -> int | None:
    header = rows[at]
    if not beside or names_role(header, "asset"):
        return None
    labelled = [row for row in beside if names_role(rows[row], "asset")]
    if labelled and not names_role(header, "date"):
        return labelled[0]
    repeats = Counter(name for name in map(spelling, header) if name in KNOWN_HEADERS)
    merged = header.count("") > len(header) / 2 - 1 and names_role(header) and filled[beside[0]] > filled[at]
    return max(beside, key=filled.__getitem__) if merged or max(repeats.values(), default=0) > 1 else None
