"""Columns of cells, as Arrow holds them before they mean anything."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bfx.kernels import Array

Cells: TypeAlias = Any  # A pyarrow Array or ChunkedArray; pyarrow ships no types.

_PADDING = "\0 \t\r\n\u00a0\u3000\ufeff\"'"


def coded(cells: Cells) -> tuple[Array, Cells]:
    """Each row's position among a column's distinct labels, and the labels, so that each is parsed once."""
    cells = pc.dictionary_encode(cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    labels = pa.concat_arrays([cells.dictionary, pa.nulls(min(cells.null_count, 1), cells.dictionary.type)])
    codes = cells.indices.cast(pa.int32())
    return as_array(codes.fill_null(len(labels) - 1) if codes.null_count else codes), labels


def is_numeric(cells: Cells) -> bool:
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return pa.types.is_null(cells.type) or any(is_kind(cells.type) for is_kind in kinds)


def is_text(cells: Cells) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_text(cells: Cells) -> Cells:
    """Any column as trimmed text, in which a whole number has no decimal point and no cell is null."""
    if pa.types.is_floating(cells.type) or pa.types.is_nested(cells.type):
        return pa.array(map(cell_text, cells.to_pylist()), pa.string())
    return pc.utf8_trim(cells.cast(pa.string()), _PADDING).fill_null("")


def as_array(cells: Cells) -> Array:
    return np.asarray(cells.to_numpy(zero_copy_only=False))


def cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else str(int(cell)) if cell.is_integer() else str(cell)
    return "" if cell is None else str(cell).strip(_PADDING)


def from_objects(cells: Sequence[object]) -> Cells:
    """Python values of mixed kinds, as a spreadsheet or an object column holds them."""
    if all(cell is None or cell == "" or isinstance(cell, int | float) for cell in cells):
        return pa.array([float(c) if isinstance(c, int | float) else None for c in cells], pa.float64())
    # An exponent keeps a stored number from being read with the decimal mark of the text around it.
    texts = (f"{own:.17e}" if isinstance(own, float) and own % 1 > 0 else cell_text(own) for own in cells)
    return pa.array([text or None for text in texts], pa.string())


def stacked(parts: Sequence[Cells]) -> Cells:
    """Columns end to end. They may have been stored as different types."""
    filled = [part for part in parts if part.null_count < len(part)]
    kind = filled[0].type if filled else pa.float64()
    if any(part.type != kind for part in filled):
        kind = pa.float64() if all(map(is_numeric, filled)) else pa.string()
        if kind == pa.string() and any(pa.types.is_floating(part.type) for part in filled):
            return from_objects([cell for part in parts for cell in part.to_pylist()])
    parts = [pa.nulls(len(p), kind) if p.null_count == len(p) else p for p in parts]
    parts = [part if part.type == kind else part.cast(kind, safe=False) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in getattr(part, "chunks", [part])], kind)
