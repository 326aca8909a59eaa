"""The one as-of join: where each row of a second table falls among a panel's bars and assets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.data.factors.operators import fill_forward
from bfx.data.memory import require_memory
from bfx.data.panel import CANONICAL_DTYPES, Panel
from bfx.data.readers import Keyed, ReadOptions, Source, read_columns
from bfx.data.readers.files import errors_naming
from bfx.data.readers.options import DEFAULT_OPTIONS
from bfx.data.readers.placement import loose_name
from bfx.data.readers.roles import Request
from bfx.data.readers.sources import name_of
from bfx.errors import BfxError
from bfx.kernels import Array


def require_same_clock(table: Keyed, panel: Panel) -> None:
    """Times stay on the clock that they were written in, so two clocks would shift one table."""
    if table.utc_offsets is None or panel.utc_offsets is None:
        return
    gaps = (table.utc_offsets - panel.utc_offsets).dropna()
    if len(gaps := gaps[gaps != pd.Timedelta(0)]):
        raise BfxError(
            f"A second table is in another time zone than {panel.name}: their clocks are "
            f"{abs(gaps.iloc[0]) / pd.Timedelta(hours=1):g} hours apart on {gaps.index[0]:%Y-%m-%d}. "
            "Convert it to the prices' zone, as with tz_convert."
        )


def join_as_of(
    panel: Panel,
    source: Source,
    patterns: Sequence[str],
    delay: int = 0,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Panel:
    """Add a second table's matching columns, each value from `delay` bars after it became known.

    A value is known at the first bar on or after its date, and stands until the next one.
    """
    if delay < 0:
        raise BfxError(
            f"A publication delay of {delay} bars would use values before they exist. Use 0 or more."
        )
    name = name_of(source)
    request = Request((), tuple(patterns), wide=None)
    table = read_columns(source, (), patterns, options)
    with errors_naming(name):
        require_same_clock(table, panel)
        headers = _new_headers(panel, table, request)
        positions = asset_positions(panel, table)
        latest = _latest_rows(panel, table.dates, delay)
        require_memory(panel.close.size * (4 * len(headers) + 8), "Joining its columns")
    matched, known = np.flatnonzero(positions >= 0), np.flatnonzero(latest >= 0)
    columns = {}
    for header in headers:
        values = fill_forward(table.columns[header][:, matched])
        columns[header] = np.full(panel.shape, np.nan, np.float32)
        columns[header][np.ix_(known, positions[matched])] = values[latest[known]]
    notes = _join_notes(name, panel, table, headers, positions, latest[-1], delay)
    frames = [frame for frame in (panel.set_aside, table.set_aside) if frame is not None]
    set_aside = pd.concat(frames, ignore_index=True) if frames else None
    return replace(panel.with_columns(**columns), notes=(*panel.notes, *notes), set_aside=set_aside)


def _new_headers(panel: Panel, table: Keyed, request: Request) -> list[str]:
    headers = []
    for header in table.columns:
        # A second file never supplies prices or trading rules.
        if header not in panel and header not in CANONICAL_DTYPES:
            headers.append(header)
        elif request.asks_for(header) and header not in CANONICAL_DTYPES:
            raise BfxError(f"Column {header!r} is also in {panel.name}. Rename one of them.")
    if not headers:
        raise BfxError(f"No new numeric column matches {', '.join(request.patterns)}.")
    return headers


def asset_positions(panel: Panel, table: Keyed) -> Array:
    """Each of the table's assets in the panel, or -1. Letter case and leading zeros need not agree."""
    positions = np.array(panel.assets.get_indexer(table.assets))
    free = panel.assets.difference(table.assets)
    loose = pd.Series(panel.assets.get_indexer(free), free.map(loose_name))
    loose = loose[~loose.index.duplicated(keep=False)]
    names = table.assets.map(loose_name)
    retry = (positions < 0) & ~names.duplicated(keep=False)
    positions[retry] = loose.reindex(names[retry], fill_value=-1)
    if (positions < 0).all():
        raise BfxError(
            f"None of its assets ({', '.join(table.assets[:3])}) is in {panel.name} "
            f"({', '.join(panel.assets[:3])}). Spell them alike, or pass --column asset=HEADER."
        )
    return positions


def _latest_rows(panel: Panel, dates: pd.DatetimeIndex, delay: int) -> Array:
    """For each bar, the table's last usable row, or -1."""
    known = dates.to_numpy()
    if panel.bar == "intraday":
        known = np.where(dates == dates.normalize(), known + np.timedelta64(1, "D"), known)
        # Rows are carried forward in date order, so none may come into use before an earlier one.
        known = np.maximum.accumulate(known)
    first_bars = np.searchsorted(panel.dates.as_unit("ns").to_numpy(), known) + delay
    latest = np.searchsorted(first_bars, np.arange(len(panel.dates)), side="right") - 1
    if latest[-1] < 0:
        raise BfxError(
            f"Its first date, {dates[0]:%Y-%m-%d}, with a delay of {delay} bars, comes after {panel.name} "
            f"ends on {panel.dates[-1]:%Y-%m-%d}."
        )
    return np.asarray(latest)


def _join_notes(
    name: str, panel: Panel, table: Keyed, headers: Sequence[str], positions: Array, last_row: int, delay: int
) -> list[str]:
    filled = np.logical_or.reduce([~np.isnan(table.columns[header]) for header in headers])
    notes = [f"Joined {', '.join(headers[:5])}{' and more' * (len(headers) > 5)} from {name}, delay {delay}."]
    if (strangers := positions < 0).any():
        notes.append(
            f"Assets of {name} that are not in the data: {strangers.sum():,}, such as "
            f"{table.assets[strangers][0]}, with {filled[:, strangers].sum():,} rows."
        )
    if uncovered := len(panel.assets) - int(np.sum(~strangers)):
        notes.append(f"Assets that {name} does not cover: {uncovered:,}.")
    if late := int(filled[last_row + 1 :, ~strangers].sum()):
        notes.append(f"Rows of {name} that come too late for the last bar: {late:,}.")
    if skipped := [header for header in table.columns if header not in headers]:
        notes.append(f"Not taken from {name}, as the name belongs to the data: {', '.join(skipped[:5])}.")
    return notes
