"""Opening a file by its suffix, and the sources that store their own types."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from bfx.data.readers.cells import Cells, as_text, cell_text, from_objects, is_numeric
from bfx.data.readers.delimited import open_delimited
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.tables import PREVIEW_ROWS, EmptyFileError, Stored, find_heading, is_data
from bfx.data.readers.vendors import names_role
from bfx.errors import BfxError, unknown

_PARQUET = (".parquet", ".pq", ".parq")
_FEATHER = (".feather", ".arrow", ".ipc", ".ftr")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_DATA = (".csv", ".tsv", ".txt", ".tab", ".dat", *_PARQUET, *_FEATHER, *_WORKBOOKS, *_COMPRESSED)
_UNSUPPORTED = ".pkl .pickle .h5 .hdf5 .json .jsonl .dta .sas7bdat .mat .npy .db"
_DAMAGE = (pa.ArrowException, OSError, EOFError, csv.Error, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_LONG_FILE_ROWS = 100_000  # Past this, numbers are loaded a column at a time, to save memory.
_UNNAMED = re.compile(r"^(__index_level_\d+__|Unnamed: \d+(_level_\d+)?)$")
_PAIR = re.compile(r"\('(.*)', '(.*)'\)")  # How pandas stores a layered header.


def open_table(path: Path, options: ReadOptions) -> Stored:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED.split():
        raise BfxError(f"bfx does not read {suffix} files. Save the table as Parquet or CSV.")
    if suffix in (*_PARQUET, *_FEATHER):
        return _open_parquet(path) if suffix in _PARQUET else _open_feather(path)
    return _open_workbook(path, options) if suffix in _WORKBOOKS else open_delimited(path, options)


def is_data_file(path: Path) -> bool:
    return path.suffix.lower() in _DATA and not path.name.lower().startswith(("readme", "license"))


def bare_name(path: Path) -> str:
    """600000.SH for prices/600000.SH.CSV.gz."""
    path = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    return path.stem if path.suffix.lower() in _DATA else path.name


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    """Start every message with the file's name, and turn the libraries' complaints into messages too."""
    try:
        yield
    except BfxError as error:
        raise type(error)(f"{name}: {error}") from None
    except CalamineError as error:
        raise BfxError(f"{name}: Not a readable workbook ({error}). If it is text, call it .csv.") from None
    except (UnicodeError, *_DAMAGE) as error:
        undecodable = isinstance(error, UnicodeError) or "UTF8" in str(error)
        fix = "Pass --encoding, such as gbk or cp1252." if undecodable else "Check that the file is complete."
        raise BfxError(f"{name}: Cannot be read ({str(error)[:200]}). {fix}") from error


def _open_parquet(path: Path) -> Stored:
    metadata = pq.read_metadata(path)
    schema = metadata.schema.to_arrow_schema()
    text = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]

    def read(fields: list[pa.Field]) -> list[Cells]:
        with pq.ParquetFile(path, metadata=metadata, read_dictionary=text, pre_buffer=False) as file:
            return _columns(file.read([field.name for field in fields], use_threads=False))

    def load(positions: list[int]) -> list[Cells]:
        fields = list(map(schema.field, positions))
        if metadata.num_rows < _LONG_FILE_ROWS or len(fields) == 1:
            return read(fields)
        return [partial(lambda own: read([own])[0], f) if is_numeric(f) else read([f])[0] for f in fields]

    return _table(schema.names, metadata.num_rows, load)


def _open_feather(path: Path) -> Stored:
    table = pyarrow.feather.read_table(path, memory_map=True)
    return _table(table.column_names, len(table), lambda positions: _columns(table.select(positions)))


def _open_workbook(path: Path, options: ReadOptions) -> Stored:
    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    names = [n for n in book.sheet_names if not options.sheet or n.casefold() == options.sheet.casefold()]
    if not names:
        raise unknown("--sheet", options.sheet or "", book.sheet_names)
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    heads = {n: [list(map(cell_text, r)) for r in s.to_python(nrows=PREVIEW_ROWS)] for n, s in sheets.items()}
    tables = [name for name in names if any(map(is_data, heads[name]))]
    name, *others = tables or [name for name in names if sheets[name].width > 1] or names[:1]
    if others:
        raise BfxError(f"Several sheets hold data: {', '.join([name, *others])}. Choose one with --sheet.")
    headers, tickers, start = find_heading(heads[name], options)
    body = sheets[name].to_python()[start:]
    return Stored(
        headers,
        tickers,
        lambda at: [row[at] for row in heads[name][start:]],
        lambda positions: [from_objects([row[at] for row in body]) for at in positions],
        notes=[f"Read the sheet {name!r}."] if len(names) > 1 else [],
    )


def open_frame(frame: pd.DataFrame) -> Stored:
    if (layers := frame.columns.nlevels) > 2:
        raise BfxError(f"The columns have {layers} levels. Use one, or two for field and asset.")
    names = [] if isinstance(frame.index, pd.RangeIndex) else frame.index.names
    levels = {at: name for at, name in enumerate(names) if name is None or name not in frame.columns}
    columns = [*map(frame.index.get_level_values, levels), *(values for _, values in frame.items())]

    def cells(values: "pd.Series[Any]") -> Cells:
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.end_time.dt.normalize()
        if values.dtype == object:
            return from_objects(values.where(values.notna(), None).tolist())
        return pa.array(np.asarray(values) if isinstance(values.dtype, pd.SparseDtype) else values)

    headers = [*levels.values(), *frame.columns]
    return _table(headers, len(frame), lambda positions: [cells(pd.Series(columns[at])) for at in positions])


def _table(names: Sequence[object], rows: int, load: Callable[[list[int]], Sequence[Cells]]) -> Stored:
    if not rows or not names:
        raise EmptyFileError("There are no rows.")
    upper, lower = zip(*map(_layers, names), strict=True)
    if names_role(lower) and not names_role(upper):  # Grouped by ticker. The index has no lower layer.
        upper, lower = tuple(field or name for name, field in zip(upper, lower, strict=True)), upper
    tickers = lower if any(lower) else ()
    return Stored(upper, tickers, lambda at: as_text(load([at])[0][:PREVIEW_ROWS]).to_pylist(), load)


def _layers(name: object) -> list[str]:
    name = pair.groups() if isinstance(name, str) and (pair := _PAIR.fullmatch(name)) else name
    layers = name if isinstance(name, tuple) and len(name) == 2 else (name, "")
    return [_UNNAMED.sub("", cell_text(layer)) for layer in layers]


def _columns(table: pa.Table) -> list[Cells]:
    for field in table.schema:  # pandas stores a Period as a bare count, which would pass for a number.
        if "pandas.period" in f"{field.type} {field.metadata}":
            raise BfxError(f"Column {field.name!r} holds Periods. Save it as dates, with .dt.to_timestamp().")
    return list(table.columns)
