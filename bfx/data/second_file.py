"""--factor-data: factors and facts about the market from a second table, each for as long as it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.data.as_of import BY_CADENCE, LONGEST_LIFE, Placement, place
from bfx.data.memory import require_memory
from bfx.data.panel import CANONICAL_DTYPES, Panel
from bfx.data.readers import ReadOptions, Source, read_columns
from bfx.data.readers.files import errors_naming
from bfx.data.readers.options import DEFAULT_OPTIONS
from bfx.data.readers.sources import name_of
from bfx.errors import BfxError
from bfx.kernels import Array

# Columns that are taken without being named, and the days for which a value holds.
_LIVES = {
    **dict.fromkeys(("sector", "is_st", "shortable", "borrow_bps"), np.inf),  # States, until they change
    **dict.fromkeys(("market_cap", "benchmark_weight"), LONGEST_LIFE),
    **dict.fromkeys(("amount", "bid", "ask"), 0.0),  # Facts of one bar
    "spread": BY_CADENCE,
}


def join_as_of(
    panel: Panel,
    source: Source,
    patterns: Sequence[str],
    delay: int = 0,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Panel:
    """Add the table's matching and canonical columns, each value from `delay` bars after it became known."""
    if delay < 0:
        raise BfxError(
            f"A publication delay of {delay} bars would use values before they exist. Use 0 or more."
        )
    name, table = name_of(source), read_columns(source, tuple(_LIVES), patterns, options)
    named = {pattern.casefold() for pattern in patterns}
    with errors_naming(name):
        headers = _new_headers(panel, list(table.columns), named)
        placed = place(table, panel)
        if placed.bars.min() + delay >= len(panel.dates):
            raise BfxError(
                f"Its first date, {table.dates[0]:%Y-%m-%d}, with a delay of {delay} bars, comes after "
                f"{panel.name} ends on {panel.dates[-1]:%Y-%m-%d}."
            )
        require_memory(panel.close.size * (4 * len(headers) + 8), "Joining its columns")
    # A bar's own quotes and turnover are public at its close.
    columns = {
        header: _joined(placed, header, 0 if _LIVES.get(header) == 0 and header not in named else delay)
        for header in headers
    }
    frames = [frame for frame in (panel.set_aside, table.set_aside) if frame is not None]
    return replace(
        panel.with_columns(**columns),
        sectors=table.sectors if "sector" in columns else panel.sectors,
        notes=(*panel.notes, *_notes(name, placed, columns, delay)),
        set_aside=pd.concat(frames, ignore_index=True) if frames else None,
    )


def _new_headers(panel: Panel, offered: Sequence[str], named: set[str]) -> list[str]:
    headers = []
    for header in offered:
        # A second file never supplies prices or the universe.
        if header not in panel and (header in _LIVES or header not in CANONICAL_DTYPES):
            headers.append(header)
        elif header.casefold() in named and header not in CANONICAL_DTYPES:
            raise BfxError(f"Column {header!r} is also in {panel.name}. Rename one of them.")
    if not headers:
        raise BfxError(f"No new numeric column matches {', '.join(sorted(named))}.")
    return headers


def _joined(placed: Placement, header: str, delay: int) -> Array:
    values = placed.table.columns[header]
    if header == "benchmark_weight":  # A date lists the whole index, so a name that has left weighs nothing.
        values = np.where(np.isnan(values).all(axis=1, keepdims=True), np.nan, np.nan_to_num(values))
    if header == "amount":  # Finer rows add up to their bar.
        by_bar = pd.DataFrame(values).groupby(np.where(placed.inside, placed.bars, -1))
        values = np.array(by_bar.transform("sum", min_count=1), order="C")
    like = "sector" if header in placed.table.labelled else header
    joined = placed.standing(values, _LIVES.get(like, BY_CADENCE), delay)
    if like in ("sector", "is_st"):
        unstated = -1 if like == "sector" else 0
        return np.asarray(np.nan_to_num(joined, nan=unstated).astype(CANONICAL_DTYPES[like]))
    return joined


def _notes(name: str, placed: Placement, columns: dict[str, Array], delay: int) -> Iterator[str]:
    table, panel, headers = placed.table, placed.panel, list(columns)
    filled = np.logical_or.reduce([~np.isnan(table.columns[header]) for header in headers])
    more = " and more" if len(headers) > 5 else ""
    yield f"Joined {', '.join(headers[:5])}{more} from {name}, delay {delay}."
    if (strangers := placed.assets < 0).any():
        yield (
            f"Assets of {name} that are not in the data: {strangers.sum():,}, such as "
            f"{table.assets[strangers][0]}, with {filled[:, strangers].sum():,} rows."
        )
    if uncovered := len(panel.assets) - int(np.sum(~strangers)):
        yield f"Assets that {name} does not cover: {uncovered:,}."
    if late := int(filled[placed.bars + delay >= len(panel.dates)][:, ~strangers].sum()):
        yield f"Rows of {name} that come too late for the last bar: {late:,}."
    if skipped := [header for header in table.columns if header not in headers]:
        yield f"Not taken from {name}, as the name belongs to the data: {', '.join(skipped[:5])}."
    if panel.bar == "monthly" and 2 * placed.moved.sum() > len(table.dates) <= 2 * len(set(placed.bars)):
        yield f"The dates of {name} fall between the monthly bars, so each value waits for the next bar."
    if expired := [header for header, values in columns.items() if np.isnan(values[-1]).all()]:
        yield (
            f"By the last bar, every value of {', '.join(expired[:5])} has expired and counts as missing. "
            f"{name} ends on {table.dates[-1]:%Y-%m-%d}."
        )
    elif (behind := (panel.dates[-1] - table.dates[-1]).days) > 45:
        yield f"{name} ends {behind:,} days before the data, and its last values stand."
