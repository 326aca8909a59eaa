"""Qlib's binary folder: a calendar, lists of instruments, and a float32 file for each asset and field."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from bfx.data.readers.cells import Cells, as_array
from bfx.data.readers.layouts import Column, Tidy, missing_column
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.roles import KEY_ROLES, Request, assign_roles
from bfx.data.readers.vendors import Vendor
from bfx.errors import BfxError, unknown
from bfx.kernels import Array

_INDEX = re.compile(r"SH000\d{3}|SZ399\d{3}|BJ899\d{3}|\^.*")


def read_qlib(folder: Path, request: Request, options: ReadOptions) -> Tidy:
    calendars = sorted(p for p in (folder / "calendars").glob("*.txt") if not p.stem.endswith("_future"))
    if not calendars:
        raise BfxError("calendars/ holds no calendar such as day.txt.")
    chosen = min(calendars, key=lambda path: path.stem != "day")
    calendar, suffix = chosen.read_text("utf-8").strip().splitlines(), f".{chosen.stem}.bin"
    spells, notes = _universe(folder, options.universe)
    homes = {p.parent.name.upper(): p.parent for p in sorted(folder.glob(f"features/*/close{suffix}"))}
    if absent := sorted(spells.keys() - homes.keys()):
        notes.append(f"Listed instruments without prices: {len(absent):,}, such as {absent[0]}.")
    homes = {name: home for name, home in homes.items() if name in spells or not spells}
    if not homes:
        raise BfxError(f"No instrument has a close{suffix} file under features/.")
    if 0 < len(indices := list(filter(_INDEX.fullmatch, homes))) < len(homes):
        homes = {name: home for name, home in homes.items() if name not in indices}
        notes.append(f"Left out indices: {len(indices):,}, such as {indices[0]}.")
    spans = {n: np.arange(*_stored(home / f"close{suffix}", len(calendar))[0]) for n, home in homes.items()}
    fields = sorted({p.name.removesuffix(suffix) for home in homes.values() for p in home.glob(f"*{suffix}")})

    def cells(field: str) -> Cells:
        parts = [_stored(homes[n] / f"{field}{suffix}", len(calendar))[1][days] for n, days in spans.items()]
        return pa.array(np.concatenate(parts), from_pandas=True)

    # Qlib stores adjusted prices. Naming a raw close tells the roles not to adjust them again.
    roles = assign_roles([*fields, "raw_close"], request, options)
    named = {r: fields[at] for r, at in roles.columns.items() if at < len(fields) and r not in KEY_ROLES}
    columns = {role: Column(field, cells(field)) for role, field in named.items()}
    extras = {field: Column(field, cells(field)) for field in roles.extras if field in fields}
    if not columns and not extras:
        raise missing_column(fields, request)
    if request.fields is None and "factor" in fields:
        close, factor = as_array(cells("close")), as_array(cells("factor"))
        columns["raw_close"] = Column("factor", pa.array(close / np.where(factor > 0, factor, np.nan)))
    if request.fields is None and spells:
        days = np.array([day[:10] for day in calendar])
        members = [_membership(spells[name], days)[span] for name, span in spans.items()]
        columns["in_universe"] = Column("instruments", pa.array(np.concatenate(members)))
    dates = pa.DictionaryArray.from_arrays(np.concatenate(list(spans.values())), calendar)
    owners = np.repeat(np.arange(len(homes), dtype=np.int32), list(map(len, spans.values())))
    assets = pa.DictionaryArray.from_arrays(owners, list(homes))
    return Tidy(dates, assets, columns, extras, Vendor("Qlib"), notes)


def _universe(folder: Path, chosen: str | None) -> tuple[dict[str, list[list[str]]], list[str]]:
    """Each instrument's spells of membership, and what to tell the user about the choice."""
    paths = {path.stem: path for path in sorted((folder / "instruments").glob("*.txt"))}
    indices = [name for name in paths if name != "all"]
    name = chosen.removesuffix(".txt") if chosen else indices[0] if len(indices) == 1 else "all"
    if chosen and name not in paths:
        raise unknown("--universe", chosen, paths)
    if name not in paths:
        return {}, []
    spells: dict[str, list[list[str]]] = {}
    for line in filter(str.strip, paths[name].read_text("utf-8").splitlines()):
        if len(days := re.findall(r"\d{4}-\d\d-\d\d", line)) < 2:
            raise BfxError(f"Each line of instruments/{name}.txt needs an instrument, a start and an end.")
        spells.setdefault(re.split("[,\t]", line)[0].strip().upper(), []).append(days)
    others = ", ".join(other for other in paths if other != name)
    hint = f"; --universe chooses another ({others})" if others and not chosen else ""
    return spells, [f"The universe is instruments/{name}.txt{hint}."]


def _membership(spells: list[list[str]], days: Array) -> Array:
    members = np.zeros(len(days), bool)
    for start, end, *_ in spells:
        members[days.searchsorted(start) : days.searchsorted(end, "right")] = True
    return members


def _stored(path: Path, calendar_length: int) -> tuple[tuple[int, int], Array]:
    """The span of the calendar that a file covers, and its values over the whole calendar."""
    stored = np.fromfile(path, "<f4") if path.is_file() else np.empty(0)
    start, values = float(stored[0]) if len(stored) > 1 else 0.0, np.full(calendar_length, np.nan, np.float32)
    if not start.is_integer() or start < 0 or start + len(stored[1:]) > calendar_length:
        raise BfxError(f"{path.parent.name}/{path.name} does not fit the calendar. Dump the folder again.")
    span = int(start), int(start) + len(stored[1:])
    values[slice(*span)] = stored[1:]
    return span, values
