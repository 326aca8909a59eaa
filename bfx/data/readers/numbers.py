"""Numbers as people write them: $1,234.50, 1.234,5, (3.2), 13.88M, 0.65%, N/A. Arrow's cast reads them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bfx.data.readers.cells import Cells, as_array, as_text, coded, is_numeric, is_text
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.threads import in_threads

MISSING = ("", "-", "--", "\u2013", "\u2014", ".", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "\\n")

_MULTIPLES = {"%": 0.01, "k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12, "万": 1e4, "亿": 1e8}
_YES = "1 1.0 1,0 true t yes y 是 st *st 交易 正常交易 xd xr dr"
_NO = "0 0.0 0,0 false f no n 否 停牌 停牌一天"
_FLAGS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
_PLAINER = {" ?(us|hk|r|a|c)?[$€£¥₹₩元] ?|^\\+": "", r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)": r"-\1\2\3"}
_PLAINER |= {"^true$": "1", "^false$": "0", r"'(\d+e)": r".\1"}  # The last is a stored number's point.
_SLICE_ROWS, _SAMPLE_ROWS = 1 << 17, 500
_NO_ROWS = np.empty(0, np.int64)


class Numbers(NamedTuple):
    values: Array  # NaN where a cell is blank, and at the rows listed in `unreadable`
    unreadable: Array


def parse_numbers(cells: Cells, decimal: str, unit: float = 1.0) -> Numbers:
    """Cells as floats. `unit` multiplies every cell that does not carry its own percent sign."""
    if is_numeric(cells):
        return Numbers(_floats(cells) if unit == 1 else _floats(cells) * unit, _NO_ROWS)
    if not is_text(cells):  # Dates, lists and the like
        return Numbers(np.full(len(cells), np.nan), np.flatnonzero(as_array(cells.is_valid())))
    if len(cells) <= _SLICE_ROWS:
        return _parse_text(cells.cast(pa.string()), decimal, unit)
    values = np.empty(len(cells))

    def parse(start: int) -> Array:  # In slices, so that one odd cell slows down only its neighbours.
        rows = slice(start, start + _SLICE_ROWS)
        values[rows], unreadable = _parse_text(cells[rows].cast(pa.string()), decimal, unit)
        return unreadable + start

    return Numbers(values, np.concatenate(in_threads(parse, range(0, len(cells), _SLICE_ROWS))))


def parse_flags(cells: Cells) -> Numbers:
    """Yes and no, however they are spelled, as 1 and 0."""
    if cells.type == pa.bool_() and not cells.null_count:
        return Numbers(as_array(cells), _NO_ROWS)
    codes, labels = coded(cells)
    words = pc.utf8_lower(as_text(labels)).to_pylist()
    flags = np.array([_FLAGS.get(word, np.nan) for word in words], np.float32)
    return Numbers(flags[codes], np.flatnonzero((np.isnan(flags) & ~np.isin(words, MISSING))[codes]))


def sample(cells: Cells) -> Cells:
    """Filled cells from all over a column."""
    filled = cells.drop_null()
    return filled.take(np.linspace(0, len(filled) - 1, min(len(filled), _SAMPLE_ROWS)).astype(np.int64))


def decimal_mark(columns: Iterable[tuple[str, Cells]], separator: str) -> str:
    """The mark with which more of a column can be read. 1,234 alone shows nothing."""
    doubts = []
    for header, cells in ((header, sample(cells)) for header, cells in columns if not is_numeric(cells)):
        point, comma = (parse_numbers(cells, mark) for mark in ".,")
        if len(point.unreadable) != len(comma.unreadable):
            return "." if len(point.unreadable) < len(comma.unreadable) else ","
        for cell in cells.filter(np.nan_to_num(point.values) != np.nan_to_num(comma.values)).to_pylist():
            if separator == ";" or (separator != "," and "," in cell):
                doubts.append(f"{cell} in column {header!r} could have a decimal mark or a thousands mark.")
    if doubts:
        raise BfxError(f"{doubts[0]} Pass --decimal . or --decimal ,")
    return "."


def _parse_text(text: Cells, decimal: str, unit: float) -> Numbers:
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return Numbers(_floats(text) * unit, _NO_ROWS)
    text = text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFKC")
    text = pc.utf8_lower(as_text(text))
    text = pc.if_else(pc.or_(pc.is_in(text, pa.array(MISSING)), pc.starts_with(text, "#n/a")), None, text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return Numbers(_floats(text) * unit, _NO_ROWS)
    for pattern, plainer in _PLAINER.items():
        text = pc.replace_substring_regex(text, pattern, plainer)
    suffixes = pc.index_in(pc.utf8_slice_codeunits(text, -1), pa.array(_MULTIPLES)).fill_null(-1)
    factors = [size if suffix == "%" else size * unit for suffix, size in _MULTIPLES.items()]
    text = pc.replace_substring_regex(text, f" ?[{''.join(_MULTIPLES)}]$", "")
    group = "[,' \u2019]"  # Only between thousands, or in the Indian 12,34,567: else 1,5 would be 15.
    whole = rf"\d+|[1-9]\d?\d?({group}\d\d\d?)*{group}\d\d\d"
    sound = pc.match_substring_regex(text, rf"^-?((({whole})(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf)$")
    values = _floats(pc.if_else(sound, pc.replace_substring_regex(text, group, ""), None))
    values = values * np.array([*factors, unit])[as_array(suffixes)]
    return Numbers(values, np.flatnonzero(~as_array(sound.fill_null(True))))


def _floats(cells: Cells) -> Array:
    return as_array(cells if cells.type == pa.float32() else cells.cast(pa.float64(), safe=False))
