"""Flat Parquet tables, and the part of the manifest that every kind of run shares."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bfx.errors import BfxError
from bfx.folders import FORMAT_VERSION, checksum, read_manifest
from bfx.threads import in_threads

_LIBRARIES = ("numpy", "pandas", "pyarrow", "numba", "torch", "vectorbt")
_ROWS_AT_ONCE = 1 << 19


def new_manifest(kind: str, **content: Any) -> dict[str, Any]:
    versions = {"bfx": metadata.version("bfx-backtest"), "python": platform.python_version()}
    versions |= {library: metadata.version(library) for library in _LIBRARIES}
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "created": created,
        **content,
        "versions": versions,
    }


def write_table(table: pd.DataFrame, path: Path, synthetic: bool = False) -> None:
    """With no pandas index or metadata. A table from the synthetic market says so in its own metadata."""
    labels = [str(name) for name, kind in table.dtypes.items() if not pd.api.types.is_float_dtype(kind)]
    schema = pa.Schema.from_pandas(table.head(_ROWS_AT_ONCE), preserve_index=False)
    schema = schema.with_metadata({"data": "synthetic"} if synthetic else {})
    with pq.ParquetWriter(path, schema, use_dictionary=labels, write_statistics=labels) as writer:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part = table.iloc[start : start + _ROWS_AT_ONCE]
            writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False, nthreads=1))


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path, synthetic: bool = False) -> None:
    largest_first = sorted(tables, key=lambda name: -tables[name].size)
    in_threads(lambda name: write_table(tables[name], folder / f"{name}.parquet", synthetic), largest_first)


def manifest_of(folder: Path, kind: str) -> dict[str, Any]:
    manifest = read_manifest(folder)
    if manifest["kind"] != kind:
        raise BfxError(f"{folder} holds a {manifest['kind']}, not a {kind}.")
    return manifest


def read_table(folder: Path, name: str) -> pd.DataFrame:
    """Refuses a table that is not as it was written. Folders of format 1 have no checksums to go by."""
    path = folder / f"{name}.parquet"
    expected = read_manifest(folder).get("checksums", {}).get(path.name)
    with suppress(OSError, ValueError, pa.ArrowException):
        if expected is None or checksum(path) == expected:
            table: pd.DataFrame = pq.ParquetFile(path).read().to_pandas()
            return table
    raise BfxError(f"{path} is missing or damaged. Repeat the run with --config {folder}/manifest.json.")
