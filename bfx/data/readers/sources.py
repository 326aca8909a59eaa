"""From whatever the user points at to rows: a DataFrame, a file, a folder or a wildcard."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bfx.data.readers.cells import stacked
from bfx.data.readers.files import bare_name, errors_naming, is_data_file, open_frame, open_table
from bfx.data.readers.layouts import Origin, Tidy, end_to_end, lay_out
from bfx.data.readers.options import ReadOptions, Source
from bfx.data.readers.qlib import read_qlib
from bfx.data.readers.roles import Request
from bfx.data.readers.tables import EmptyFileError
from bfx.data.readers.vendors import HEADERS, spelling, unit_of
from bfx.errors import BfxError

_DATE_IN_NAME = re.compile(r"(?<!\d)(\d{4}([-_.]?\d\d){2}|\d\d?-?[A-Za-z]{3}-?\d{4}|\d\d-\d\d-\d{4})(?!\d)")
_HIDDEN = (".", "~$", "__", "_SUCCESS")


def name_of(source: Source) -> str:
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise BfxError(f"Expected a path or a pandas DataFrame, not a {type(source).__name__}.")
    return "DataFrame" if isinstance(source, pd.DataFrame) else Path(source).absolute().name


def read_rows(source: Source, request: Request, options: ReadOptions, strict: bool = True) -> Tidy:
    options.check()
    path = None if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    if path and (path / "calendars").is_dir() and (path / "features").is_dir():
        return read_qlib(path, request, options)
    if options.universe is not None and request.fields is None:
        raise BfxError("--universe needs a Qlib folder. In a table, use a column called in_universe.")
    if path is None:
        return lay_out(open_frame(source), Origin("asset"), request, options)  # type: ignore[arg-type]
    if path.is_file():
        return lay_out(open_table(path, options), _origin(Path(path.name), False), request, options)
    folder = next(parent for parent in (path, *path.parents) if parent.is_dir())
    pattern = "**/*" if folder == path else re.sub(r"\*\*+(?!/)", "*", path.relative_to(folder).as_posix())
    names = sorted(path.relative_to(folder) for path in folder.glob(pattern))
    if not names and folder != path:
        raise BfxError(f"There is no file or folder at {path}.")
    names = [n for n in names if (folder / n).is_file() and not any(p.startswith(_HIDDEN) for p in n.parts)]
    return _read_all(folder, names, request, options, strict)


def _origin(relative: Path, in_folder: bool) -> Origin:
    # Partitioned datasets keep a column in their folders' names, as in date=2020-01-02/.
    partitions = {spelling(key): value for key, _, value in (p.partition("=") for p in relative.parts[:-1])}
    asset, date = (next(filter(None, map(partitions.get, HEADERS[role])), None) for role in ("asset", "date"))
    if date is None and (found := _DATE_IN_NAME.search(relative.name)):
        date = found[1].replace("_", "-")
    return Origin(asset or bare_name(relative), date, in_folder)


def _read_all(folder: Path, names: list[Path], request: Request, options: ReadOptions, strict: bool) -> Tidy:
    files, unread = {}, []
    for name in filter(is_data_file, names):
        try:
            with errors_naming(name.as_posix()):
                table = open_table(folder / name, options)
                files[name] = lay_out(table, _origin(name, True), request, options)
        except BfxError as error:
            if strict and not isinstance(error, EmptyFileError):
                raise
            unread.append(str(error))
    if not (parts := list(files.values())):
        raise BfxError(unread[0] if unread else "The folder holds no CSV, Parquet, Feather or Excel files.")
    units: dict[str, float | None] = {}
    for name, part in files.items():
        own = {role: unit_of(column.header) for role, column in part.columns.items()}
        if part.vendor != parts[0].vendor or any(units.setdefault(r, own[r]) != own[r] for r in own):
            raise BfxError(
                f"{next(iter(files))} and {name} follow different vendors' conventions. Keep one kind of "
                "export in the folder, or run `bfx data convert` on each kind first."
            )
    notes = [f"Read {len(parts):,} file{'s' * (len(parts) > 1)}."]
    if others := [name for name in names if not is_data_file(name)]:
        notes.append(f"Passed over files that are not tables: {len(others):,}, such as {others[0].name}.")
    lengths = [len(part.dates) for part in parts]
    return replace(
        parts[0],
        dates=stacked([part.dates for part in parts]),
        assets=stacked([part.assets for part in parts]),
        columns=end_to_end([part.columns for part in parts], lengths),
        extras=end_to_end([part.extras for part in parts], lengths),
        copies=max(part.copies for part in parts),
        notes=[*notes, *dict.fromkeys(note for part in parts for note in part.notes)],
        ragged_lines=[line for part in parts for line in part.ragged_lines],
        unread_files=unread,
    )
