"""One column of rows into one date x asset array, with its bad values accounted for."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from bfx.data.readers.cells import Cells, as_array, as_text, coded, is_numeric
from bfx.data.readers.layouts import Column
from bfx.data.readers.numbers import Numbers, parse_flags, parse_numbers, sample
from bfx.data.readers.placement import Slots
from bfx.data.readers.problems import Problems
from bfx.data.readers.vendors import RETURN_ROLES, WORKING_DOWNLOADS, Vendor, unit_of
from bfx.errors import BfxError
from bfx.kernels import Array

_CRSP_MISSING = (-44, -55, -66, -77, -88, -99)
_LARGEST_TYPICAL_RETURN = 0.5


class ColumnReader(NamedTuple):
    slots: Slots
    problems: Problems
    vendor: Vendor

    def numbers(self, column: Column, dtype: DTypeLike, unit: float = 1.0) -> Array:
        return self._scatter(column, self._parse(column, unit), dtype)

    def positive(self, column: Column, values: Array, excused: Array | bool) -> Array:
        """Prices, positive or NaN. Any number of zeros may stand where they are `excused`."""
        if self.vendor.coded:
            return np.where(values == 0, np.nan, np.abs(values))
        if not (bad := values <= 0).any():
            return values
        why = "If zero stands for no price, leave those cells empty."
        if (values < 0).any():
            name = "'return=*'" if column.header == "close" else f"return={column.header}"
            small = np.nanmedian(np.abs(values)) < _LARGEST_TYPICAL_RETURN
            additive = f"The usual cause is subtractive forward adjustment (qfq). {WORKING_DOWNLOADS}"
            why = f"If these are returns, pass --column {name}." if small else additive
        many = self.problems.are_many(np.sum(bad & ~((values == 0) & excused)), np.isfinite(values).sum())
        refusal = f"{{count}} prices in {column.header!r} are at or below zero, such as {{examples}}. {why}"
        return self._blank("price at or below zero", column, values, bad, refusal * many)

    def returns(self, role: str, column: Column) -> Array:
        """Simple returns as fractions, -1 or more."""
        unit = 0.01 if role == "return_percent" else unit_of(column.header) or 1.0
        values = self.numbers(column, np.float64, unit)
        if self.vendor.coded:
            values[np.isin(values, _CRSP_MISSING)] = np.nan
        values = np.expm1(values) if role == "log_return" else values
        fix = f" If they are in percent, pass --column return_percent={column.header}." * (role == "return")
        refusal = f"{{count}} returns in {column.header!r} are below -100%, such as {{examples}}.{fix}"
        self._blank("return below -100%", column, values, values < -1, refusal)
        typical = np.nanmedian(np.abs(values)) if role in RETURN_ROLES and np.isfinite(values).any() else 0
        if typical > _LARGEST_TYPICAL_RETURN and self.problems.strict:
            raise BfxError(f"The typical return in {column.header!r} is {typical:.0%}: too large.{fix}")
        return values

    def volume(self, column: Column, lot: float) -> Array | None:
        """Shares traded, or None for a ruined column: prices are usable without it."""
        numbers, header, cells = self._parse(column, lot), column.header, column.cells
        suspect = numbers.unreadable[self.slots.cells[numbers.unreadable] >= 0]
        # A spreadsheet that took volumes for money has moved their digits too.
        if not is_numeric(cells) and len(_matching(sample(cells), "[$€£¥]")):
            suspect = np.union1d(suspect, _matching(cells, "[$€£¥]"))
        if self.problems.are_many(len(suspect), len(cells) - cells.null_count):
            found = f"{len(suspect):,} of its values are not share counts ({column.quote(suspect[:1])[0]})"
            fix = "A spreadsheet may have ruined it; export it again."
            self.problems.notes.append(f"The volume column {header!r} is left out: {found}. {fix}")
            self.problems.add("unreadable column", [found])
            return None
        values = self._scatter(column, numbers, np.float32)
        if self.vendor.coded:
            values[values < 0] = np.nan
        return self._blank("negative volume", column, values, values < 0, "")

    def flags(self, column: Column, blank: float = False) -> Array:
        """bool, or float32 if `blank` is NaN."""
        values, unreadable = parse_flags(column.cells)
        self._report_unreadable(column, unreadable, "yes or no", "Use 1 and 0, or true and false.")
        values = values if values.dtype == bool else np.nan_to_num(values, copy=False, nan=blank)
        return self.slots.scatter(values, np.float32 if np.isnan(blank) else bool, blank)

    def labels(self, column: Column) -> tuple[Array, tuple[str, ...]]:
        """Positions in the sorted labels, -1 where unknown."""
        codes, labels = coded(column.cells)
        texts = as_array(as_text(labels))
        names = sorted(set(texts[np.bincount(codes[self.slots.cells >= 0]).nonzero()]) - {""})
        if len(names) > np.iinfo(np.int16).max:
            raise BfxError(f"{column.header!r} has {len(names):,} sectors. Ignore it with --column sector=.")
        positions = np.where(texts == "", -1, np.searchsorted(np.array(names, object), texts))
        return self.slots.scatter(positions[codes], np.int16, -1), tuple(names)

    def holds_groups(self, column: Column, groups: Collection[str]) -> bool:
        """Whether one of `groups` is text, and so is read as labels."""
        if column.header.lower() not in groups:
            return False
        values, unreadable = self._parse(column)
        return len(unreadable) > int(np.isfinite(values).sum())

    def values(self, column: Column, dtype: DTypeLike, required: bool) -> Array | None:
        """Any numbers. None for a column of text that only a wildcard asked for."""
        some = Column(column.header, column.cells[:0] if is_numeric(column.cells) else sample(column.cells))
        if len((found := self._parse(some)).unreadable) > np.isfinite(found.values).sum():
            if required:
                raise BfxError(f"Column {some.header!r} is not numeric: {some.quote(found.unreadable)[0]}.")
            return None
        numbers, lenient = self._parse(column), self.problems.lenient
        unreadable = np.count_nonzero(self.slots.cells[numbers.unreadable] >= 0)
        if not required and lenient and self.problems.are_many(unreadable, len(column.cells)):
            self.problems.notes.append(f"Left out {some.header!r}: {unreadable:,} values are not numbers.")
            return None
        return self._scatter(column, numbers, dtype, ratios=lenient)

    def _parse(self, column: Column, unit: float = 1.0) -> Numbers:
        values, rows = parse_numbers(column.cells, self.slots.decimal, unit)
        codes = _matching(column.cells.take(rows), "^[.]?[A-Za-z]$") if self.vendor.coded else rows[:0]
        return Numbers(values, np.delete(rows, codes))

    def _scatter(self, column: Column, numbers: Numbers, dtype: DTypeLike, ratios: bool = False) -> Array:
        """`ratios` may well be infinite in many rows, where they divide by zero."""
        fix = f"Correct them, or pass --decimal if the decimal mark is not {self.slots.decimal!r}."
        self._report_unreadable(column, numbers.unreadable, "numbers", fix)
        values = self.slots.scatter(numbers.values, dtype)
        refusal = f"{{count}} values in {column.header!r} are infinite, such as {{examples}}. Correct them."
        return self._blank("infinite value", column, values, np.isinf(values), "" if ratios else refusal)

    def _report_unreadable(self, column: Column, rows: Array, expected: str, fix: str) -> None:
        if len(rows := rows[self.slots.cells[rows] >= 0]):
            many = self.problems.are_many(len(rows), len(column.cells) - column.cells.null_count)
            refusal = f"{{count}} values in {column.header!r} are not {expected}, such as {{examples}}. {fix}"
            keys = self.slots.keys(self.slots.cells[rows])
            self.problems.add("unreadable value", column.quote(rows), *keys, refusal * many)

    def _blank(self, problem: str, column: Column, values: Array, bad: Array, refusal: str) -> Array:
        if len(cells := np.flatnonzero(bad)):
            many = self.problems.are_many(len(cells), int(np.sum(~np.isnan(values))))
            details = [f"{column.header} is {value:g}" for value in values[bad]]
            self.problems.add(problem, details, *self.slots.keys(cells), refusal * many)
            values[bad] = np.nan
        return values


def _matching(cells: Cells, pattern: str) -> Array:
    return np.flatnonzero(as_array(pc.match_substring_regex(as_text(cells), pattern)))
