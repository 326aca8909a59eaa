"""A finished batch of a sweep's points as a file, with a row for each and its checksum in its name."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from bfx.commands.sweep.points import Outcome
from bfx.engine.evaluation import performance
from bfx.errors import BfxError
from bfx.folders import (
    checksum,
    replacing,
)
from bfx.kernels import Array

_SERIES = ("date", "net_return", "excess")
_MOMENTS = ("_sharpe", "_skew", "_kurtosis", "_bars")


def write_part(folder: Path, outcomes: Sequence[Outcome]) -> None:
    rows = [
        {
            "point": outcome.number,
            **outcome.summary,
            **dict(zip(_MOMENTS, performance.sharpe_moments(outcome.judged), strict=True)),
        }
        for outcome in outcomes
    ]
    blank = dict.fromkeys(name for row in rows for name in row)
    table = pa.Table.from_pylist([blank | row for row in rows])
    for name, values in (
        ("error", pa.array([outcome.error for outcome in outcomes], pa.string())),
        ("date", pa.array([outcome.dates for outcome in outcomes], pa.list_(pa.timestamp("ns")))),
        ("net_return", pa.array([outcome.returns for outcome in outcomes], pa.list_(pa.float64()))),
        ("excess", pa.array([outcome.excess for outcome in outcomes], pa.list_(pa.float64()))),
    ):
        table = table.append_column(name, values)
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
    content = memoryview(sink.getvalue())
    name = f"{outcomes[0].number:06d}-{xxhash.xxh3_64_hexdigest(content)}.parquet"
    with replacing(folder / name) as draft:
        folder.mkdir(exist_ok=True)
        draft.write_bytes(content)


def is_whole(part: Path) -> bool:
    return part.stem.endswith(checksum(part))


def points_of(part: Path) -> set[int]:
    return set(pq.ParquetFile(part).read(["point"])["point"].to_pylist())


def read_results(parts: Sequence[Path]) -> tuple[pd.DataFrame, Array]:
    """In the points' order: each one's number, summary and error, and its (point, 4) Sharpe moments."""
    tables = []
    for part in parts:
        file = _open(part)
        tables.append(file.read([name for name in file.schema_arrow.names if name not in _SERIES]))
    tables.sort(key=lambda table: -table.num_columns)  # A batch of failures has no summary.
    results = pa.concat_tables(tables, promote_options="permissive").sort_by("point").to_pandas()
    moments = np.column_stack([results.pop(name) for name in _MOMENTS])
    return results, moments


def series_of(part: Path) -> Iterator[tuple[int, Array, Array, Array]]:
    """Each point's number, dates, net returns and excess returns."""
    table = _open(part).read(["point", *_SERIES])
    return zip(*(table[name].to_numpy() for name in table.column_names), strict=True)


def _open(part: Path) -> pq.ParquetFile:
    if not is_whole(part):
        raise BfxError(f"{part} is damaged. Run the same command again, which repeats its points.")
    return pq.ParquetFile(part)
