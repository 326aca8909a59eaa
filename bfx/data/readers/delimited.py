"""CSV and its relatives, plain or compressed."""

import csv
import io
import lzma
import zipfile
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.csv as arrow

from bfx.data.memory import require_memory
from bfx.data.readers.cells import Cells, cell_text
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.tables import PREVIEW_ROWS, Stored, find_heading, is_data
from bfx.errors import BfxError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]
_SEPARATORS = "\t;|,"  # The comma comes last because it may be a decimal mark.
_BLOCK_BYTES = 1 << 22


def open_delimited(path: Path, options: ReadOptions) -> Stored:
    encoding = options.encoding or _encoding(path)
    with io.TextIOWrapper(_open(path), encoding, errors="replace", newline="") as stream:
        lines = list(islice(iter(lambda: stream.readline(4 * _BLOCK_BYTES), ""), PREVIEW_ROWS))
    separator = options.delimiter or _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    parsed = [(list(map(cell_text, row)), reader.line_num) for row in reader]
    rows, ends = [row for row, _ in parsed], [end for _, end in parsed]
    headers, tickers, start = find_heading(rows, options)
    body = [row for row in rows[start:] if any(row)]
    width = _width(headers, [row for row in body if is_data(row)] or body)
    names, ragged = list(map(str, range(width))), list[str]()

    def skip(row: Any) -> str:
        ragged.append(row.text)
        return "skip"

    def load(positions: list[int]) -> list[Cells]:
        if large := (size := path.stat().st_size) > _BLOCK_BYTES:
            require_memory(2 * size * len(positions) // width, "Reading the file")
        reading = arrow.ReadOptions(skip_rows=ends[start - 1], column_names=names, encoding=encoding)
        reading.use_threads, reading.block_size = large, max(_BLOCK_BYTES, 64 * max(map(len, lines)))
        parsing = arrow.ParseOptions(delimiter=separator, invalid_row_handler=skip)
        parsing.newlines_in_values = '"' in "".join(lines)
        # All as text: type inference is what turns 000001 into 1 and 1.234,5 into nonsense.
        types = {names[at]: pa.string() for at in positions}
        converting = arrow.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
        converting.include_columns = list(types)
        with _open(path) as stream:
            return list(arrow.read_csv(stream, reading, parsing, converting).columns)

    headers, tickers = ((row + [""] * width)[:width] if row else [] for row in (headers, tickers))
    body = [row for row in body if len(row) == width]
    notes = [] if encoding.startswith("utf") or options.encoding else [f"Read as {encoding} text."]
    return Stored(headers, tickers, lambda at: [row[at] for row in body], load, separator, notes, ragged)


def _open(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__") and name[-1] != "/"]
            if len(names) != 1:
                raise BfxError(f"The archive holds {len(names)} files. Unzip it and pass the folder.")
            return archive.open(names[0])
    codec = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}.get(suffix)
    return lzma.open(path) if suffix == ".xz" else pa.input_stream(path, compression=codec)


def _encoding(path: Path) -> str:
    with _open(path) as stream:
        head = stream.read(1 << 15)
    if (end := head.rfind(b"\n")) > 1 << 14:  # Whole characters only, which in UTF-16 is an even length.
        head = head[: end + end % 2]
    matches = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0)
    if not matches:
        raise BfxError("This is not text in a common encoding. Pass --encoding, such as --encoding cp932.")
    # Accents in UTF-8 can score better as GBK, but no other text is valid UTF-8 by chance.
    best = max(matches, key=lambda match: match.encoding == "utf_8" and b"\0" not in head)
    return best.encoding.replace("utf_8", "utf8")


def _separator(lines: list[str]) -> str:
    # A typical line: a title or a footer would mislead the sniffer.
    ranked = sorted((count, line) for line in lines if (count := sum(map(line.count, _SEPARATORS))))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    if not ranked and any(map(str.strip, lines)):
        raise BfxError("Cannot tell what separates the columns. Pass --separator, such as ';' or space.")
    return sniffer.sniff(ranked[len(ranked) // 2][1][:1000], _SEPARATORS).delimiter if ranked else ","


def _width(headers: list[str], rows: list[list[str]]) -> int:
    """Fields in a row. Header and rows may differ only by separators at the end of the line."""
    widths = Counter(map(len, rows))
    width = len(headers) if len(headers) in widths else widths.most_common(1)[0][0]
    if any(headers[width:]) or any(any(r[len(headers) :]) for r in rows if len(r) == width):
        raise BfxError(
            f"The header has {len(headers)} fields and the rows have {width}. Give every column a header, "
            "quote numbers that hold commas, or pass --separator."
        )
    return width
