"""Qlib's binary folder: a calendar, lists of instruments, and a float32 file for each asset and field."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bfx.data.readers.cells import Cells, Coded
from bfx.data.readers.dates import parse_dates
from bfx.data.readers.layouts import Column, Rows, missing_column
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.roles import KEY_ROLES, Request, assign_roles
from bfx.errors import BfxError, unknown
from bfx.kernels import Array

_EVERYTHING = "all"
_FLOAT = np.dtype("<f4")


def is_qlib_folder(path: Path) -> bool:
    return (path / "calendars").is_dir() and (path / "features").is_dir()


def read_qlib(folder: Path, request: Request, options: ReadOptions) -> Rows:
    frequency = _frequency(folder)
    calendar = pa.array((folder / "calendars" / f"{frequency}.txt").read_text("utf-8").strip().splitlines())
    spells, notes = _universe(folder, options.universe)
    suffix = f".{frequency}.bin"
    listed = None if spells is None else set(spells["asset"])
    homes = [
        home
        for home in sorted((folder / "features").iterdir())
        if (home / f"close{suffix}").is_file() and (listed is None or home.name.upper() in listed)
    ]
    if not homes:
        raise BfxError(f"No instrument has a close{suffix} file under features/.")
    names = [home.name.upper() for home in homes]
    if listed and (absent := sorted(listed - set(names))):
        notes.append(f"Listed instruments without prices: {len(absent):,}, such as {absent[0]}.")
    spans = [_span(home / f"close{suffix}", len(calendar)) for home in homes]
    fields = sorted({path.name.removesuffix(suffix) for home in homes for path in home.glob(f"*{suffix}")})

    def cells(field: str) -> Cells:
        parts = [_values(home / f"{field}{suffix}", span) for home, span in zip(homes, spans, strict=True)]
        return pa.array(np.concatenate(parts), from_pandas=True)

    def quoted() -> Cells:
        close, factor = (cells(field).to_numpy(zero_copy_only=False) for field in ("close", "factor"))
        return pa.array(close / np.where(factor > 0, factor, np.nan), from_pandas=True)

    # Qlib stores adjusted prices. Naming a raw close tells the roles not to adjust them again.
    roles = assign_roles([*fields, "raw_close"], request, options)
    columns = {
        role: Column(fields[at], partial(cells, fields[at]))
        for role, at in roles.columns.items()
        if at < len(fields) and role not in KEY_ROLES
    }
    extras = {field: Column(field, partial(cells, field)) for field in roles.extras if field in fields}
    if not columns and not extras:
        raise missing_column(fields, request)
    if request.fields is None and "factor" in fields:
        columns["raw_close"] = Column("close / factor", quoted)
    if request.fields is None and spells is not None:
        columns["in_universe"] = Column("instruments", partial(_membership, spells, calendar, names, spans))
    return Rows(
        Coded(np.concatenate([np.arange(span.start, span.stop, dtype=np.int32) for span in spans]), calendar),
        Coded(np.repeat(np.arange(len(names), dtype=np.int32), list(map(len, spans))), pa.array(names)),
        columns,
        extras,
        asset_header="instrument",
        notes=notes,
        adjusted=True,
    )


def _frequency(folder: Path) -> str:
    names = sorted(p.stem for p in (folder / "calendars").glob("*.txt") if not p.stem.endswith("_future"))
    if not names:
        raise BfxError("calendars/ holds no calendar such as day.txt.")
    return "day" if "day" in names else names[0]


def _universe(folder: Path, chosen: str | None) -> tuple[pd.DataFrame | None, list[str]]:
    """Each spell of membership, and what to tell the user about the choice."""
    paths = {path.stem: path for path in sorted((folder / "instruments").glob("*.txt"))}
    indices = [name for name in paths if name != _EVERYTHING]
    name = chosen.removesuffix(".txt") if chosen else indices[0] if len(indices) == 1 else _EVERYTHING
    if name not in paths:
        if chosen:
            raise unknown("--universe", chosen, paths)
        return None, []
    lines = [
        line.replace(",", "\t").split("\t")
        for line in paths[name].read_text("utf-8").splitlines()
        if line.strip()
    ]
    if not lines or any(len(line) < 3 for line in lines):
        raise BfxError(f"Each line of instruments/{name}.txt must hold an instrument, a start and an end.")
    assets, starts, ends = zip(*(line[:3] for line in lines), strict=True)
    spells = pd.DataFrame({"asset": [asset.strip().upper() for asset in assets]})
    spells["start"], spells["end"] = (parse_dates(pa.array(days), None)[0] for days in (starts, ends))
    others = ", ".join(other for other in paths if other != name)
    hint = f"; --universe chooses another ({others})" if others and not chosen else ""
    return spells, [f"The universe is instruments/{name}.txt{hint}."]


def _membership(spells: pd.DataFrame, calendar: Cells, names: Sequence[str], spans: Sequence[range]) -> Cells:
    days = parse_dates(calendar, None)[0].astype("M8[D]")
    # An open end such as 9999-12-31 reads as NaT, which sorts after every day.
    starts = np.searchsorted(days, spells["start"].to_numpy().astype("M8[D]"))
    stops = np.searchsorted(days, spells["end"].to_numpy().astype("M8[D]"), side="right")
    members = {name: np.zeros(len(days), bool) for name in names}
    for name, start, stop in zip(spells["asset"], starts, stops, strict=True):
        if name in members:
            members[name][start:stop] = True
    return pa.array(np.concatenate([members[n][s.start : s.stop] for n, s in zip(names, spans, strict=True)]))


def _span(path: Path, calendar_length: int) -> range:
    """The calendar positions that a file covers. Its first number is the first of them."""
    count = path.stat().st_size // _FLOAT.itemsize - 1
    if count < 1:
        return range(0)
    start = float(np.fromfile(path, _FLOAT, count=1)[0])
    if not start.is_integer() or start < 0 or start + count > calendar_length:
        raise BfxError(f"{path.parent.name}/{path.name} does not fit the calendar. Dump the folder again.")
    return range(int(start), int(start) + count)


def _values(path: Path, span: range) -> Array:
    values = np.full(len(span), np.nan, np.float32)
    stored = np.fromfile(path, _FLOAT) if path.is_file() else np.empty(0)
    if len(stored) > 1 and np.isfinite(stored[0]):
        positions = np.arange(len(stored) - 1) + int(stored[0]) - span.start
        inside = (positions >= 0) & (positions < len(span))
        values[positions[inside]] = stored[1:][inside]
    return values
