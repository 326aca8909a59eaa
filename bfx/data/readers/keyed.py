"""Tables keyed on date and asset that are not prices: forecasts, weights and a second file of factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bfx.data.readers.columns import ColumnReader
from bfx.data.readers.files import bare_name, errors_naming
from bfx.data.readers.options import DEFAULT_OPTIONS, ReadOptions, Source
from bfx.data.readers.placement import place
from bfx.data.readers.problems import Problems
from bfx.data.readers.roles import Request
from bfx.data.readers.sources import name_of, read_rows
from bfx.errors import BfxError
from bfx.kernels import Array

UNDATED = "2000-01-03"
_EMPTY_FLAGS = {"is_st": False, "shortable": np.nan}  # What an empty cell means


@dataclass(frozen=True, eq=False)
class Keyed:
    """float64 (date, asset) arrays, NaN where the table has no value. Dates and assets are sorted."""

    dates: pd.DatetimeIndex
    assets: "pd.Index[str]"
    columns: dict[str, Array]
    set_aside: pd.DataFrame | None = None
    utc_offsets: "pd.Series[pd.Timedelta] | None" = None  # By day, if it has times that name a zone
    sectors: tuple[str, ...] = ()  # What the numbers of a `sector` column stand for
    labelled: tuple[str, ...] = ()  # The columns whose numbers only tell groups apart


def read_weights(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Keyed:
    """With `weight`, which a wide table holds."""
    return read_keyed(source, Request(("weight",), wide="weight"), options)


def read_holdings(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Keyed:
    """A table of assets with their `shares` or `weight`. It needs no date column."""
    try:
        return read_keyed(source, Request(("shares", "weight"), wide=None, date=UNDATED), options)
    except BfxError as error:
        raise BfxError(str(error).replace(f" on {UNDATED}", "")) from None


def read_columns(
    source: Source, roles: Sequence[str], patterns: Sequence[str], options: ReadOptions = DEFAULT_OPTIONS
) -> Keyed:
    """Whichever of the canonical `roles` a table has, and the columns that match `patterns`."""
    request = Request(tuple(roles), tuple(patterns), wide=None, optional=True)
    stem = bare_name(Path(name_of(source)))
    if request.matches(stem) or stem in roles:  # A wide table is one column, named after its file.
        request = replace(request, wide=stem)
    return read_keyed(source, request, options)


def read_keyed(source: Source, request: Request, options: ReadOptions) -> Keyed:
    with errors_naming(name_of(source)):
        rows = read_rows(source, request, options)
        wanted = {**rows.columns, **rows.extras}
        problems = Problems(lenient=False)
        slots = place(rows, options, problems, 8 * len(wanted) + 2, keep_times=request.date is None)
        reader = ColumnReader(slots, problems, rows.vendor)
        columns, sectors, labelled = {}, tuple[str, ...](), list[str]()
        for name, column in wanted.items():
            values: Array | None
            if name == "sector" or reader.holds_groups(column, options.groups):
                codes, names = reader.labels(column)
                values, sectors = np.where(codes < 0, np.nan, codes), names if name == "sector" else sectors
                labelled += [name, column.header]
            elif name in _EMPTY_FLAGS:
                listed = slots.scatter(np.array(True), bool, False)
                values = np.where(listed, reader.flags(column, blank=_EMPTY_FLAGS[name]), np.nan)
            else:
                values = reader.values(column, np.float64, name in rows.columns or request.asks_for(name))
            if values is not None:
                columns[name] = values
                if request.asks_for(column.header):  # A factor under the user's own header, too
                    columns[column.header] = values
        offsets = None if slots.times is None else slots.utc_offsets
        return Keyed(
            slots.dates, slots.assets, columns, problems.set_aside(), offsets, sectors, tuple(labelled)
        )
