"""Rows that get no cell: captions, rows without a date or an asset, other series and duplicates."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bfx.data.readers.cells import as_array, as_text
from bfx.data.readers.layouts import Column, Tidy
from bfx.data.readers.numbers import parse_numbers
from bfx.data.readers.problems import CONFLICT_SHARE, Problems
from bfx.data.readers.tables import DATE, NUMBER, is_data
from bfx.data.readers.vendors import SHARE_SERIES
from bfx.errors import BfxError
from bfx.kernels import Array

_TOTAL = r"(?i)^(?:(?:(?:grand |sub)?totals?|sum|average|mean)\b|合计|总计)"
_REFUSALS = {
    "wrong number of fields": "{count} lines have more or fewer fields than the header, such as {examples}. "
    "Quote values that hold the separator, or pass --separator.",
    "unreadable date": "{count} rows have an unreadable date, such as {examples}. Try --date-format.",
    "no asset": "{count} rows have no asset, such as {examples}. Fill it in, or pass --column asset=HEADER.",
    "conflicting duplicate": "{count} rows share a date and an asset with another row but differ in their "
    "values, such as {examples}. Keep one row for each, or name the asset with --column asset=HEADER.",
    "duplicate row": "{count} rows are duplicates, such as {examples}. Keep one row for each.",
}


class Screen(NamedTuple):
    rows: Tidy
    problems: Problems
    decimal: str
    keys: Callable[[Array], tuple[Array, Array]]  # The dates and assets of some rows

    def usable(self, keyless: Array) -> Array:
        """True for shares' rows with a date and an asset. Of the rest, only empty ones go unreported."""
        self.problems.add("unreadable file", self.rows.unread_files)
        lines = [line for line in self.rows.ragged_lines if re.search(r"\w", line)]
        broken = [line for line in lines if _is_broken_data(line, self.rows.separator)]
        many = self.problems.are_many(len(broken), len(broken) + len(keyless) // self.rows.copies)
        self.problems.add(problem := "wrong number of fields", broken, refusal=_REFUSALS[problem] * many)
        self.problems.add("not a data row", list(pd.Index(lines).drop(broken)))
        if keyless.any():
            self._report_keyless(np.flatnonzero(keyless))
        usable = ~keyless & self._shares(~keyless) if "series" in self.rows.columns else ~keyless
        if not usable.any():
            raise BfxError("No row has both a date and an asset.")
        return usable

    def keep_closing_rows(self, usable: Array, stamps: Array, on_date: Array, of_asset: Array) -> bool:
        """Whether these are daily bars with a time. If so, a day's other quotes are no longer `usable`."""
        rows, days = np.flatnonzero(usable), stamps.astype("M8[D]")
        day, time = (np.unique(own, return_inverse=True)[1][on_date[rows]] for own in (days, stamps - days))
        keys = pd.factorize(of_asset[rows] * np.int64(len(days)) + day)[0]
        if len(pd.unique(keys * len(days) + time)) > (1.2 if self.problems.lenient else 1) * (keys.max() + 1):
            return False
        usual = pd.Series(np.bincount(time)[time] * len(days) + time)  # The commonest time, then the latest
        usable[others := rows[usual < usual.groupby(keys).transform("max")]] = False
        self._add("second quote", others, ["the day has a row at the usual time"] * len(others), False)
        return True

    def drop_duplicates(self, cells: Array) -> None:
        """Give repeated rows the cell -1. A column that plays no role is blanked where copies disagree."""
        shared = np.flatnonzero(pd.Series(cells).duplicated(keep=False).to_numpy() & (cells >= 0))
        shared = shared[np.argsort(cells[shared], kind="stable")]

        def disagrees(column: Column) -> Array:
            values, unreadable = parse_numbers(own := column.cells.take(shared), self.decimal)
            contents = pd.Series(values, dtype=object)
            contents[unreadable] = as_array(as_text(own.take(unreadable)))
            return np.asarray(contents.groupby(cells[shared]).transform("nunique", dropna=False) > 1)

        deciding = list(self.rows.columns.values() or self.rows.extras.values())
        conflicting = np.any([disagrees(column) for column in deciding], axis=0)
        repeated = pd.Series(cells[shared]).duplicated().to_numpy() & ~conflicting
        strict, conflicts = not self.problems.lenient, shared[conflicting]
        many = strict or len(conflicts) > CONFLICT_SHARE * len(cells)
        self._add("conflicting duplicate", conflicts, deciding[0].quote(conflicts), many)
        self._add("duplicate row", shared[repeated], ["repeats an earlier row"] * repeated.sum(), strict)
        for header, column in self.rows.extras.items():
            if len(doubtful := shared[disagrees(column) & ~conflicting]):
                self.problems.notes.append(f"{header!r} is left empty where repeated rows disagree on it.")
                kept = pa.array(every := np.arange(len(cells)), mask=np.isin(every, doubtful))
                self.rows.extras[header] = Column(header, column.cells.take(kept))
        cells[shared[repeated | conflicting]] = -1

    def _report_keyless(self, lost: Array) -> None:
        columns = [c.cells.take(lost) for c in (*self.rows.columns.values(), *self.rows.extras.values())]
        (dates, assets), days = self.keys(lost), as_array(as_text(self.rows.dates.take(lost)))
        labels = pd.Series(days + " " + assets if self.rows.asset_header else days, dtype=str).str.strip()
        is_row = np.any([np.isfinite(parse_numbers(cells, self.decimal).values) for cells in columns], axis=0)
        is_row &= ~labels.str.contains(_TOTAL).to_numpy()
        for cells in columns:
            labels = labels.where(labels != "", pd.Series(as_text(cells).to_pylist(), dtype=str))
        captions = labels[~is_row & (labels != "")]  # A wide table's row has become one for each asset.
        self.problems.add("not a data row", list(captions.unique() if self.rows.copies > 1 else captions))
        many = self.problems.are_many(int(is_row.sum()), len(self.rows.dates), self.rows.copies)
        undated = np.isnat(dates)
        for problem, bad in (("unreadable date", is_row & undated), ("no asset", is_row & ~undated)):
            self._add(problem, lost[bad], [f"the date is {day or 'empty'}" for day in days[bad]], many)

    def _shares(self, usable: Array) -> Array:
        """An NSE symbol also lists bonds and block deals. Keep one series of ordinary shares a day."""
        series = pc.utf8_upper(as_text(self.rows.columns.pop("series").cells))
        ranks = pd.Series(as_array(pc.index_in(series, pa.array(SHARE_SERIES))))
        best = ranks.groupby(list(self.keys(np.arange(len(ranks)))), dropna=False).transform("min")
        keep: Array = (ranks == best).to_numpy() | ranks.isna().all()
        others = np.flatnonzero(usable & ~keep)
        self._add("other series", others, [f"series {name}" for name in as_array(series)[others]], False)
        return keep

    def _add(self, problem: str, rows: Array, details: list[str], refused: bool) -> None:
        self.problems.add(problem, details, *self.keys(rows), _REFUSALS[problem] if refused else "")


def _is_broken_data(line: str, separator: str) -> bool:
    cells = [cell.strip(' "') for cell in line.split(separator)]
    return bool(DATE.match(cells[0])) or is_data(cells) or sum(bool(NUMBER.match(cell)) for cell in cells) > 1
