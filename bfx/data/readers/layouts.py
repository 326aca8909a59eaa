"""Long, wide and layered tables, all turned into rows of date, asset and values."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bfx.data.readers.cells import Cells, as_text, coded, is_numeric, stacked
from bfx.data.readers.dates import week_ends
from bfx.data.readers.numbers import MISSING
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.roles import EVERY_COLUMN, KEY_ROLES, Request, Roles, assign_roles
from bfx.data.readers.tables import DATE, PREVIEW_ROWS, Stored
from bfx.data.readers.vendors import HEADERS, KNOWN_HEADERS, NO_VENDOR, PRICE_SOURCES, Vendor, spelling
from bfx.errors import BfxError

_FIELD = r"(?P<field>(adj[._ ]?)?[a-z]+)"
_FLATTENED = (rf"(?P<ticker>.+?)[._ ]{_FIELD}", rf"{_FIELD}[._ ](?P<ticker>.+)")  # AAPL.Close, Close_AAPL


@dataclass
class Column:
    header: str
    stored: Cells  # Or, for numbers in a large file, a function that loads them

    @cached_property
    def cells(self) -> Cells:
        return self.stored() if callable(self.stored) else self.stored

    def quote(self, rows: Cells) -> list[str]:
        return [f"{self.header} is {cell or 'empty'}" for cell in as_text(self.cells.take(rows)).to_pylist()]


@dataclass(frozen=True)
class Tidy:
    """A source in long form, with nothing parsed yet."""

    dates: Cells
    assets: Cells
    columns: dict[str, Column]  # By role.
    extras: dict[str, Column]  # By header.
    vendor: Vendor = NO_VENDOR
    notes: Sequence[str] = ()
    separator: str = ""
    ragged_lines: Sequence[str] = ()
    asset_header: str = ""  # Empty if the assets came from a file's name or a wide table's header.
    copies: int = 1  # How many of these rows one row of the source became.
    unread_files: Sequence[str] = ()


class Origin(NamedTuple):
    """What a file's path says, for a table that has no column for it."""

    asset: str
    date: str | None = None
    in_folder: bool = False


def lay_out(table: Stored, origin: Origin, request: Request, options: ReadOptions) -> Tidy:
    if table.tickers:
        return _layered(table, request, options)
    roles = assign_roles(table.headers, request, options)
    wide = next((role for role, header in options.columns.items() if header == EVERY_COLUMN), None)
    if request.fields is None:
        has_values = not wide and any(role in roles.columns for role in PRICE_SOURCES)
    else:
        has_values = any(role not in KEY_ROLES for role in roles.columns) or bool(roles.extras)
        # A wildcard matches tickers too, so only a folder of files per asset can do without an asset column.
        has_values &= "asset" in roles.columns or origin.in_folder or not request.wide or not roles.extras
    if has_values:
        return _long(table, roles, origin.asset, request.date or origin.date)
    for shape in _FLATTENED:
        found = [re.fullmatch(shape, header, re.IGNORECASE) for header in table.headers]
        parts = [match if match and spelling(match["field"]) in KNOWN_HEADERS else None for match in found]
        if 2 * sum(map(bool, parts)) >= len(parts):
            headers = [part["field"] if part else h for part, h in zip(parts, table.headers, strict=True)]
            tickers = [part["ticker"] if part else "" for part in parts]
            return _layered(replace(table, headers=headers, tickers=tickers), request, options)
    is_bar = len(roles.columns.keys() & {"open", "high", "low", "volume"}) > 1
    if "asset" in roles.columns or is_bar or not request.wide:
        raise missing_column(table.headers, request)
    role = wide if wide and request.fields is None else request.wide
    return _wide(table, _date_position(table, roles.columns), role)


def missing_column(headers: Sequence[str], request: Request) -> BfxError:
    if _mostly_dates(headers):
        return BfxError("The dates run across the header. Transpose the table, so they run down the rows.")
    if request.optional:
        return BfxError(f"No column matches {', '.join(request.patterns)}. {_listing(headers)}")
    what, name = (request.fields[0],) * 2 if request.fields else ("prices or returns", "close")
    fix = f"Name it with --column {name}=HEADER."
    return BfxError(f"No column holds {request.needed or what}. {_listing(headers)} {fix}")


def end_to_end(parts: Sequence[Mapping[str, Column]], lengths: Sequence[int]) -> dict[str, Column]:
    """Each column through all the parts, blank in those that lack it."""
    headers = {name: column.header for part in parts for name, column in part.items()}
    blanks = [Column("", pa.nulls(length)) for length in lengths]
    cells = {n: [part.get(n, no).cells for part, no in zip(parts, blanks, strict=True)] for n in headers}
    return {name: Column(header, stacked(cells[name])) for name, header in headers.items()}


def _long(table: Stored, roles: Roles, asset: str, date: str | None) -> Tidy:
    positions = dict(roles.columns)
    if not (date and "asset" in positions):
        positions["date"] = _date_position(table, positions)
    if "asset" not in positions:  # An unnamed index of text, as a stacked DataFrame has.
        unnamed = [at for at, header in enumerate(table.headers) if not header and at != positions["date"]]
        if named := [at for at in unnamed[:2] if _holds_names(table.peek(at))]:
            positions["asset"] = named[0]
    wanted = {header: at for header, at in roles.extras.items() if at != positions.get("date")}
    loaded = _load(table, [*positions.values(), *wanted.values()])
    columns, extras = ({name: loaded[at] for name, at in own.items()} for own in (positions, wanted))
    days, time, names = (columns.pop(role, None) for role in KEY_ROLES)
    count = len(loaded[positions["date" if days else "asset"]].cells)
    dates = days.cells if days else pa.repeat(date, count)
    dates = week_ends(dates) if days and spelling(days.header) == "trdwnt" else dates
    dates = _with_time(dates, time.cells) if time else dates
    assets, header = (names.cells, names.header or "index") if names else (pa.repeat(asset, count), "")
    notes, ragged = [*table.notes, *roles.notes], table.ragged_lines
    return Tidy(dates, assets, columns, extras, roles.vendor, notes, table.separator, ragged, header)


def _wide(table: Stored, date: int, role: str) -> Tidy:
    loaded = _load(table, [date, *(at for at, header in enumerate(table.headers) if header)])
    dates, days = loaded.pop(date).cells, list(filter(None, table.peek(date)))
    _refuse_repeats(column.header for column in loaded.values())
    texts = [column for column in loaded.values() if not is_numeric(column.cells)]
    remarks = [own.header for own in texts if _holds_names(as_text(own.cells[:PREVIEW_ROWS]).to_pylist())]
    assets = {c.header: {role: Column(role, c.cells)} for c in loaded.values() if c.header not in remarks}
    if not assets or 2 * len(set(days)) <= len(days) > 1:
        raise BfxError(
            f"Cannot tell which columns hold the asset and its {role}. {_listing(table.headers)} "
            f"Name them with --column asset=HEADER --column {role}=HEADER."
        )
    left_out = [f"Left out columns of text: {', '.join(remarks[:5])}."] if remarks else []
    return _melt(table, dates, assets, [f"Each column is one asset's {role}.", *left_out])


def _layered(table: Stored, request: Request, options: ReadOptions) -> Tidy:
    dated = [at for at, header in enumerate(table.headers) if spelling(header) in HEADERS["date"]]
    if len(dated) > 1:
        raise BfxError("Each asset has its own date column. Export them against a single column of dates.")
    date = dated[0] if dated else _date_position(table, {}, anywhere=True)
    pairs = {at: (h, table.tickers[at]) for at, h in enumerate(table.headers) if h and table.tickers[at]}
    pairs.pop(date, None)
    first = {pair: at for at, pair in reversed(pairs.items())}  # Merged cells spill over after the last one.
    _refuse_repeats(" ".join(pair) for at, pair in pairs.items() if first[pair] == at or any(table.peek(at)))
    headers = list(dict.fromkeys(header for header, _ in pairs.values()))
    roles = assign_roles(headers, request, options)
    named = {role: headers[at] for role, at in roles.columns.items() if role not in KEY_ROLES}
    if not named.keys() & set(request.fields or PRICE_SOURCES) and not (request.optional and roles.extras):
        raise missing_column(headers, request)
    held = {ticker for header, ticker in first if header in named.values() or not named}  # Not "Remarks"
    first = {p: at for p, at in first.items() if p[1] in held and p[0] in (*named.values(), *roles.extras)}
    loaded, assets = _load(table, [date, *first.values()]), dict[str, dict[str, Column]]()
    for (header, ticker), at in first.items():
        assets.setdefault(ticker, {})[header] = loaded[at]
    rows = _melt(table, loaded[date].cells, assets, roles.notes)
    columns = {role: rows.columns[header] for role, header in named.items()}
    extras = {header: column for header, column in rows.columns.items() if header in roles.extras}
    return replace(rows, columns=columns, extras=extras, vendor=roles.vendor)


def _melt(table: Stored, dates: Cells, assets: Mapping[str, Mapping[str, Column]], notes: list[str]) -> Tidy:
    (codes, labels), count = coded(dates), len(assets)
    days = pa.DictionaryArray.from_arrays(np.tile(codes, count), labels)
    names = pa.DictionaryArray.from_arrays(np.arange(count, dtype=np.int32).repeat(len(codes)), [*assets])
    columns, notes = end_to_end(list(assets.values()), [len(codes)] * count), [*table.notes, *notes]
    return Tidy(days, names, columns, {}, NO_VENDOR, notes, table.separator, table.ragged_lines, "", count)


def _load(table: Stored, positions: list[int]) -> dict[int, Column]:
    wanted = sorted(set(positions))
    return {at: Column(table.headers[at], own) for at, own in zip(wanted, table.load(wanted), strict=True)}


def _date_position(table: Stored, roles: Mapping[str, int], anywhere: bool = False) -> int:
    if "date" in roles:
        return roles["date"]
    for at, header in enumerate(table.headers):
        if (anywhere or at == 0 or not header) and at not in roles.values() and _mostly_dates(table.peek(at)):
            return at
    fix = "Name it with --column date=HEADER; dates must run down the rows."
    raise BfxError(f"No column holds dates. {_listing(table.headers)} {fix}")


def _listing(headers: Sequence[str]) -> str:
    return f"The columns are {', '.join(filter(None, headers[:20]))}{' and more' * (len(headers) > 20)}."


def _mostly_dates(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(DATE.match(cell)) for cell in cells) > sum(map(bool, cells))


def _holds_names(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING and not cell.startswith("#")]
    return 2 * sum(re.search(r"^[^\W\d]|[^\W\d]{2}", cell) is not None for cell in filled) > len(filled)


def _refuse_repeats(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BfxError(f"Several columns are called {repeated[0]!r}. Remove or rename all but one.")


def _with_time(days: Cells, times: Cells) -> Cells:
    """Dates with the time of day from a second column, which holds 09:30, 093000 or whole timestamps."""
    days, times = pc.replace_substring_regex(as_text(days), r" 00:00:00[.0]*$", ""), as_text(times)
    times = pc.replace_substring_regex(times, r"^(?:\d{8}(\d{6})\d{3}|\d{4}-\d\d-\d\d[ T](.*))$", r"\1\2")
    times = pc.replace_substring_regex(times, r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
    times = pc.replace_substring_regex(times, r"^(\d\d?)(\d\d)$", r"\1:\2")
    timed = pc.and_not(pc.match_substring(times, ":"), pc.match_substring(days, ":"))
    return pc.if_else(timed, pc.binary_join_element_wise(days, times, " "), days)
