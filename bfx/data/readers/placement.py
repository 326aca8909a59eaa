"""Giving each row its cell in a date x asset array."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from bfx.data.memory import require_memory
from bfx.data.readers.cells import Cells, as_text, coded
from bfx.data.readers.dates import parse_dates
from bfx.data.readers.layouts import Tidy
from bfx.data.readers.numbers import decimal_mark
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.problems import Problems
from bfx.data.readers.screening import Screen
from bfx.data.readers.vendors import PRICE_SOURCES, SIX_DIGIT_HEADERS, spelling
from bfx.errors import BfxError
from bfx.kernels import Array

MAX_ASSETS = 1_000_000
MAX_CELLS = 2_000_000_000


class Slots(NamedTuple):
    dates: pd.DatetimeIndex
    assets: "pd.Index[str]"
    cells: Array  # Each row's flat position, or -1 for a row that was set aside
    decimal: str
    utc_offsets: "pd.Series[pd.Timedelta] | None"  # By day, if the dates name a zone
    times: "pd.Series[pd.Timedelta] | None"  # Each day's earliest time, if the source gave times of day

    def scatter(self, values: Array, dtype: DTypeLike, fill: float = np.nan) -> Array:
        flat = np.full(len(self.dates) * len(self.assets) + 1, fill, dtype)  # The spare cell takes row -1.
        flat[self.cells] = values
        return flat[:-1].reshape(len(self.dates), -1)

    def keys(self, cells: Array) -> tuple[Array, Array]:
        """The date and the asset of each flat position."""
        dates, assets = np.divmod(cells, len(self.assets))
        return self.dates.to_numpy()[dates], self.assets.to_numpy()[assets]


def place(rows: Tidy, options: ReadOptions, problems: Problems, cell_bytes: int, keep_times: bool) -> Slots:
    """`cell_bytes` is what the caller will allocate for each date and asset."""
    problems.notes.extend(rows.notes)
    (on_date, spellings), (of_asset, tickers) = coded(rows.dates), coded(rows.assets)
    stamps, offsets = parse_dates(spellings, options.date_format)
    if np.isnat(stamps).all():
        raise BfxError(
            f"No date can be read, as in {', '.join(map(repr, as_text(spellings)[:3].to_pylist()))}. "
            "Give their own format with --date-format, or another column with --column date=HEADER."
        )
    # Prices first: they nearly always show their decimals, and a ruined volume column must not decide.
    roles = sorted(rows.columns.keys() - {"sector", "series"}, key=lambda r: (r not in PRICE_SOURCES, r))
    columns = [*(rows.columns[role] for role in roles), *rows.extras.values()][:12]
    witnesses = [(column.header, column.cells) for column in columns if not callable(column.stored)]
    decimal = options.decimal or decimal_mark(witnesses, rows.separator)
    names = _tickers(tickers, rows.asset_header)
    screen = Screen(rows, problems, decimal, lambda at: (stamps[on_date[at]], names[of_asset[at]]))
    keyless = np.isin(on_date, np.isnat(stamps).nonzero()) | np.isin(of_asset, (names == "").nonzero())
    usable = screen.usable(keyless)
    days, zoned = stamps.astype("M8[D]").astype("M8[ns]"), ~np.isnat(stamps) & ~np.isnat(offsets)
    by_day: Any = pd.Series(offsets[zoned]).groupby(days[zoned]).last() if zoned.any() else None
    times: Any = pd.Series(stamps - days).groupby(days).min() if (stamps > days).any() else None
    if times is not None and not keep_times and screen.keep_closing_rows(usable, stamps, on_date, of_asset):
        stamps = days
    (dates, rows_at), (assets, columns_at) = _axis(stamps, on_date, usable), _axis(names, of_asset, usable)
    what, size = f"A panel of {len(dates):,} dates x {len(assets):,} assets", len(dates) * len(assets)
    if len(assets) > MAX_ASSETS or size > MAX_CELLS:
        raise BfxError(
            f"{what} is over the limit of {MAX_ASSETS:,} assets and {MAX_CELLS:,} cells, and needs about "
            f"{size * cell_bytes / 1e9:,.0f} GB. Check --column asset and --column date, or use longer bars."
        )
    require_memory(size * cell_bytes + 24 * len(usable), what)  # Positions, and one column being parsed.
    cells = (rows_at * len(assets))[on_date]
    cells += columns_at.astype(np.int32)[of_asset]
    cells[~usable] = -1
    slots = Slots(pd.DatetimeIndex(dates), pd.Index(assets, dtype=str), cells, decimal, by_day, times)
    if np.count_nonzero(slots.scatter(np.array(True), bool, False)) < np.count_nonzero(usable):
        screen.drop_duplicates(cells)
    loose = slots.assets.str.casefold().str.lstrip("0").str.rstrip(".")
    if len(alike := np.flatnonzero(loose.duplicated())):
        apart = f"Assets that differ only in case, leading zeros or a period stay apart: {len(alike):,}"
        problems.notes.append(f"{apart}, such as {' and '.join(assets[loose == loose[alike[0]]][:2])}.")
    return slots


def _tickers(labels: Cells, header: str) -> Array:
    # ="000001" is how exports stop a spreadsheet from dropping the zeros.
    names = pc.replace_substring_regex(as_text(labels), r'^="|^(\d+)\.0$', r"\1")
    if spelling(header) in SIX_DIGIT_HEADERS:
        names = pc.if_else(pc.match_substring_regex(names, r"^[1-9]\d*$"), pc.utf8_lpad(names, 6, "0"), names)
    return np.array([unicodedata.normalize("NFKC", name) for name in names.to_pylist()], object)


def _axis(labels: Array, codes: Array, usable: Array) -> tuple[Array, Array]:
    """The sorted distinct labels of usable rows, and each label's position among them."""
    used, positions = np.zeros(len(labels), bool), np.zeros(len(labels), np.int64)
    used[codes if usable.all() else codes[usable]] = True
    axis, positions[used] = np.unique(labels[used], return_inverse=True)
    return axis, positions
