"""One column of rows into one date x asset array, with its bad values accounted for."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from bfx.data.readers.cells import Cells, Coded, as_text, is_text, quote
from bfx.data.readers.grid import Grid
from bfx.data.readers.layouts import Column
from bfx.data.readers.numbers import Numbers, holds_numbers, parse_flags, parse_numbers
from bfx.data.readers.problems import Problems
from bfx.data.readers.vendors import RETURN_ROLES, Vendor, unit_of
from bfx.errors import BfxError
from bfx.kernels import Array

_CRSP_MISSING = (-44, -55, -66, -77, -88, -99)
_LARGEST_TYPICAL_RETURN = 0.5


@dataclass(frozen=True)
class ColumnReader:
    grid: Grid
    problems: Problems
    vendor: Vendor

    def prices(self, column: Column, dtype: DTypeLike, essential: bool, idle: Array | None = None) -> Array:
        """Positive or NaN. Vendors write 0 for an open that never traded, or on `idle` (suspended) bars."""
        cells = column.cells()
        values = self._scatter(column, cells, self._numbers(cells), dtype)
        if self.vendor.coded:
            np.abs(values, out=values)
            values[values == 0] = np.nan
        bad = np.flatnonzero(values <= 0)
        if len(bad):
            excused = values.flat[bad] == 0
            if essential:
                excused &= False if idle is None else idle.flat[bad]
            many = self.problems.are_many(int(np.sum(~excused)), _count(values))
            refusal = _why_not_positive(column.header, values) if many else None
            self._blank("price at or below zero", column, values, bad, refusal)
        return values

    def returns(self, role: str, column: Column) -> Array:
        """Simple returns as fractions, -1 or more."""
        cells = column.cells()
        unit = 0.01 if role == "return_percent" else unit_of(column.header) or 1.0
        values = self._scatter(column, cells, self._numbers(cells, unit), np.float64)
        if self.vendor.coded:
            values[np.isin(values, _CRSP_MISSING)] = np.nan
        if role == "log_return":
            with np.errstate(over="ignore"):
                values = np.expm1(values)
        fix = f" If they are in percent, pass --column return_percent={column.header}." * (role == "return")
        bad = np.flatnonzero(values < -1)
        many = self.problems.are_many(len(bad), _count(values))
        refusal = f"{{count}} returns in {column.header!r} are below -100%, such as {{examples}}.{fix}"
        self._blank("return below -100%", column, values, bad, refusal if many else None)
        typical = np.nanmedian(np.abs(values)) if role in RETURN_ROLES and _count(values) else 0
        if typical > _LARGEST_TYPICAL_RETURN and self.problems.strict:
            raise BfxError(
                f"The typical return in {column.header!r} is {typical:.0%}, too large to be one.{fix}"
            )
        return values

    def volume(self, column: Column, lot: float) -> Array | None:
        """Shares traded, or None for a ruined column: prices are usable without it."""
        cells = column.cells()
        numbers = self._numbers(cells, lot)
        suspect = numbers.unreadable
        if is_text(cells):  # A spreadsheet that took volumes for money has moved their digits too.
            money = pc.match_substring_regex(cells.cast(pa.string()), "[$€£¥]").fill_null(False)
            suspect = np.union1d(suspect, np.flatnonzero(money.to_numpy(zero_copy_only=False)))
        suspect = self.grid.placed(suspect)
        if self.problems.are_many(len(suspect), len(cells) - cells.null_count):
            example = quote(column.header, cells, suspect[:1])[0]
            self.problems.notes.append(
                f"The volume column {column.header!r} is left out: {len(suspect):,} of its values are not "
                f"share counts ({example}). A spreadsheet may have ruined it; export it again."
            )
            self.problems.add("unreadable column", [f"{len(suspect):,} values like this: {example}"])
            return None
        values = self._scatter(column, cells, numbers, np.float32)
        if self.vendor.coded:
            values[values < 0] = np.nan
        self._blank("negative volume", column, values, np.flatnonzero(values < 0), None)
        return values

    def flags(self, column: Column, blank: float = False) -> Array:
        """bool, or float32 if `blank` is NaN."""
        cells = column.cells()
        flags = parse_flags(cells)
        self._report_unreadable(
            column, cells, flags.unreadable, "yes or no", "Use 1 and 0, or true and false."
        )
        if np.isnan(blank):
            return self.grid.scatter(flags.values, np.float32)
        values = flags.values if flags.values.dtype == bool else np.nan_to_num(flags.values, nan=blank) != 0
        return self.grid.scatter(values, bool, blank)

    def labels(self, column: Column) -> tuple[Array, tuple[str, ...]]:
        """Positions in the sorted labels, -1 where unknown."""
        coded = Coded.of(column.cells())
        texts = as_text(coded.labels).fill_null("").to_pylist()
        names = sorted({texts[code] for code in np.unique(coded.codes[self.grid.cells >= 0])} - {""})
        if len(names) > np.iinfo(np.int16).max:
            raise BfxError(
                f"{column.header!r} has {len(names):,} sectors. Pass --column sector= to ignore it."
            )
        positions = {name: position for position, name in enumerate(names)}
        codes = np.array([positions.get(text, -1) for text in texts], np.int16)
        return self.grid.scatter(codes[coded.codes], np.int16, -1), tuple(names)

    def values(self, column: Column, dtype: DTypeLike, required: bool) -> Array | None:
        """Any numbers. None for a column of text that only a wildcard asked for."""
        cells = column.cells()
        if not holds_numbers(cells):
            if not required:
                return None
            example = quote(
                column.header, cells.drop_null(), np.arange(min(1, len(cells) - cells.null_count))
            )
            raise BfxError(f"Column {column.header!r} is not numeric: {''.join(example)}.")
        numbers = self._numbers(cells)
        unreadable = len(self.grid.placed(numbers.unreadable))
        if not required and self.problems.lenient and self.problems.are_many(unreadable, len(cells)):
            self.problems.notes.append(f"Left out {column.header!r}: {unreadable:,} values are not numbers.")
            return None
        return self._scatter(column, cells, numbers, dtype, ratios=self.problems.lenient)

    def _numbers(self, cells: Cells, unit: float = 1.0) -> Numbers:
        numbers = parse_numbers(cells, self.grid.decimal, unit)
        if not self.vendor.coded or not len(numbers.unreadable):
            return numbers
        letters = pc.match_substring_regex(as_text(cells.take(numbers.unreadable)), "^[.]?[A-Za-z]$")
        return Numbers(numbers.values, numbers.unreadable[~letters.to_numpy(zero_copy_only=False)])

    def _scatter(
        self, column: Column, cells: Cells, numbers: Numbers, dtype: DTypeLike, ratios: bool = False
    ) -> Array:
        """`ratios` may well be infinite in many rows, where they divide by zero."""
        fix = f"Correct them, or pass --decimal if the decimal mark is not {self.grid.decimal!r}."
        self._report_unreadable(column, cells, numbers.unreadable, "numbers", fix)
        values = self.grid.scatter(numbers.values, dtype)
        infinite = np.flatnonzero(np.isinf(values))
        many = len(infinite) > 0 and not ratios and self.problems.are_many(len(infinite), _count(values))
        refusal = f"{{count}} values in {column.header!r} are infinite, such as {{examples}}. Correct them."
        self._blank("infinite value", column, values, infinite, refusal if many else None)
        return values

    def _report_unreadable(self, column: Column, cells: Cells, rows: Array, expected: str, fix: str) -> None:
        rows = self.grid.placed(rows)
        if len(rows):
            many = self.problems.are_many(len(rows), len(cells) - cells.null_count)
            refusal = f"{{count}} values in {column.header!r} are not {expected}, such as {{examples}}. {fix}"
            details, keys = quote(column.header, cells, rows), self.grid.keys(self.grid.cells[rows])
            self.problems.add("unreadable value", details, *keys, refusal if many else None)

    def _blank(self, problem: str, column: Column, values: Array, bad: Array, refusal: str | None) -> None:
        if len(bad):
            details = [f"{column.header} is {value:g}" for value in values.flat[bad]]
            self.problems.add(problem, details, *self.grid.keys(bad), refusal)
            values.flat[bad] = np.nan


def _count(values: Array) -> int:
    return int(values.size - np.count_nonzero(np.isnan(values)))


def _why_not_positive(header: str, values: Array) -> str:
    start = f"{{count}} prices in {header!r} are at or below zero, such as {{examples}}. "
    if not (values < 0).any():
        return start + "If zero stands for no price, leave those cells empty."
    if np.nanmedian(np.abs(values)) < _LARGEST_TYPICAL_RETURN:
        name = "'return=*'" if header == "close" else f"return={header}"
        return start + f"If these are returns, pass --column {name}."
    return start + (
        "The usual cause is subtractive forward adjustment (qfq), which takes dividends off earlier prices "
        "and so distorts every return. Export backward-adjusted (hfq) prices, or raw ones with a factor."
    )
