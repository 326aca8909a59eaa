"""Which column plays which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from bfx.data.panel import CANONICAL_DTYPES
from bfx.data.readers import vendors
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.vendors import HEADERS, NO_VENDOR, RETURN_ROLES, TICKERS_LIKE_HEADERS, Vendor, spelling
from bfx.errors import BfxError, unknown

Headers = Sequence[str]

KEY_ROLES = ("date", "time", "asset")
EVERY_COLUMN = "*"  # As in --column return=*, for a wide table of returns.

_KEYED_ROLES = ("mu", "sigma", "sigma_epistemic", "score", "weight")
_MEANINGFUL = frozenset(name for role, names in HEADERS.items() if role != "date" for name in names)
_RESERVED = frozenset({*CANONICAL_DTYPES, "date", "asset", "vwap"})


@dataclass(frozen=True)
class Request:
    """What the caller wants from a source. `fields` is None for prices, with all their roles."""

    fields: Sequence[str] | None = None
    patterns: Sequence[str] = ()
    wide: str | None = "close"  # What the cells of a wide table are. None if a wide table will not do.
    date: str | None = None  # The date of every row, for a table that has no date column.
    optional: bool = False  # Whether a match of `patterns` will do in place of the fields.
    needed: str = ""  # Which of the fields will do, if not the first

    def asks_for(self, header: str) -> bool:
        """Whether a column is wanted by its exact name, not through a wildcard."""
        return any(header.casefold() == pattern.casefold() for pattern in self.patterns)

    def matches(self, header: str) -> bool:
        return self.asks_for(header) or any(fnmatchcase(header.lower(), own.lower()) for own in self.patterns)


class Roles(NamedTuple):
    columns: dict[str, int]  # Positions among the headers
    extras: dict[str, int]
    vendor: Vendor
    notes: list[str]


def assign_roles(headers: Headers, request: Request, options: ReadOptions) -> Roles:
    for role in options.columns:
        if role not in (*HEADERS, *_KEYED_ROLES, *(request.fields or ())):
            raise unknown("--column name", role, [*HEADERS, *_KEYED_ROLES])
    if request.fields is None:
        aliases = dict(HEADERS)
    else:
        aliases = {role: HEADERS.get(role, (spelling(role),)) for role in (*KEY_ROLES, *request.fields)}
    positions: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        positions.setdefault(spelling(header), []).append(position)
    vendor = vendors.vendor_of(positions) if request.fields is None else NO_VENDOR
    others = [header for header in headers if header not in TICKERS_LIKE_HEADERS]
    # Among tickers, a word such as LOW is one too.
    if not vendor.name and sum(map(str.isupper, others)) > 1 and not _MEANINGFUL & {*map(spelling, others)}:
        positions = {name: at for name, at in positions.items() if headers[at[0]] not in TICKERS_LIKE_HEADERS}
    if vendor.name == "RiceQuant":  # Elsewhere, a "prev close" is merely the row before's.
        aliases["pre_close"] += ("prevclose",)
    chosen = _chosen(headers, list(aliases), request, options)
    columns = dict(chosen)
    for role, names in aliases.items():
        if role in chosen or options.columns.get(role) == "":
            continue
        for name in names:
            if found := [at for at in positions.get(name, []) if at not in columns.values()]:
                columns[role] = _only(found, headers, role)
                break
    if "score" in aliases and "asset" in columns and "0" in positions:  # As pandas heads an unnamed Series
        columns.setdefault("score", positions["0"][0])
    notes = _drop_misleading(columns, set(chosen), headers, vendor) if request.fields is None else []
    return Roles(columns, _extras(headers, columns, request), vendor, notes)


def _chosen(headers: Headers, roles: list[str], request: Request, options: ReadOptions) -> dict[str, int]:
    chosen = {}
    for role, header in options.columns.items():
        if role not in roles or header in ("", EVERY_COLUMN):
            continue
        found, spelled = [at for at, name in enumerate(headers) if name == header.strip()], spelling(header)
        found = found or [at for at, name in enumerate(headers) if name and spelling(name) == spelled]
        if found:
            adjusted = role == "close" and spelled in HEADERS["adj_close"]
            chosen["adj_close" if adjusted else role] = _only(found, headers, role)
        elif request.fields is None:  # Elsewhere, the flag may be meant for the run's price file.
            raise unknown(f"header for --column {role}:", header, filter(None, headers))
    return chosen


def _only(found: Sequence[int], headers: Headers, role: str) -> int:
    exact = [position for position in found if headers[position] == role]
    if len(exact or found) > 1:
        names = " and ".join(repr(headers[position]) for position in found[:3])
        raise BfxError(f"Several columns could be {role}: {names}. Remove or rename all but one.")
    return (exact or found)[0]


def _drop_misleading(
    columns: dict[str, int], chosen: set[str], headers: Headers, vendor: Vendor
) -> list[str]:
    """Keep one source of adjustment, and only the roles that the other columns bear out."""

    def spelled(role: str) -> str:
        return spelling(headers[columns[role]]) if role in columns and role not in chosen else ""

    if spelled("volume") == "vol" and vendor is NO_VENDOR and "high" not in columns:
        del columns["volume"]  # Among factors, vol is a volatility.
    if spelled("series") and spelled("asset") not in ("symbol", "tckrsymb"):
        del columns["series"]
    present = [role for role in vendors.ADJUSTERS if role in columns]
    usable = [role for role in present if role in chosen]
    if not usable and "close" not in columns:
        usable = [role for role in present if role in vendors.PRICE_SOURCES]
    elif not usable and "close" not in chosen and "raw_close" not in columns:
        # Beside a close, a column called "return" may be anything, even the next bar's.
        usable = [r for r in present if r not in RETURN_ROLES or (r == "return" and vendor.returns_win)]
        usable.sort(key=lambda role: role == "adj_factor" and vendor.coded)  # CRSP's lacks dividends.
    elif not usable and "close" not in chosen and vendor.name == "Sharadar":
        usable = [role for role in present if role == "adj_close"]
    hints = [(role, headers[columns[role]]) for role in present if role not in RETURN_ROLES[1:]]
    for role in set(present) - set(usable[:1]):
        del columns[role]
    if usable or not hints or "close" not in columns or "raw_close" in columns:
        return []
    return ["Prices are as written; to adjust them with {1!r}, pass --column {0}={1}.".format(*hints[0])]


def _extras(headers: Headers, columns: Mapping[str, int], request: Request) -> dict[str, int]:
    keys = {columns.get(role) for role in KEY_ROLES}
    taken = set(columns.values())
    extras: dict[str, int] = {}
    for position, header in enumerate(headers):
        if not header or position in keys or not request.matches(header):
            continue
        # "close" asks for the canonical column, not for a second copy called "Close".
        canonical = header in _RESERVED or (header.lower() in _RESERVED and header not in request.patterns)
        if canonical and request.fields is None:
            continue
        if position in taken and (request.fields is not None or not request.asks_for(header)):
            continue
        if header in extras:
            raise BfxError(f"Two columns are called {header!r}. Remove or rename one.")
        extras[header] = position
    return extras
