"""A sweep's folder while it runs: finished batches on disk, from which it resumes and is assembled."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from bfx.commands.sweep.grid import Grid
from bfx.commands.sweep.points import Outcome
from bfx.configuration import plain
from bfx.engine.evaluation import overfitting
from bfx.engine.evaluation.performance import sharpe
from bfx.errors import BfxError
from bfx.folders import (
    MANIFEST,
    PARTS,
    checksum,
    part_files,
    read_manifest,
    remove_drafts,
    replacing,
    whole_folder,
    write_manifest,
)
from bfx.kernels import Array
from bfx.report.storage import write_table
from bfx.report.sweep_result import SweepResult

_FILES = ["sweep.parquet", "returns.parquet", "selection.parquet", "report.html", PARTS, ".lock"]
_SERIES = ("date", "net_return")
_MOMENTS = ("_sharpe", "_skew", "_kurtosis", "_bars")
_REFRESH_SECONDS = 2.0


class SweepFolder:
    def __init__(self, path: Path, grid: Grid, manifest: dict[str, Any]) -> None:
        self.path, self.grid, self.manifest = path, grid, manifest
        self._parts = path / PARTS
        self._next_refresh = 0.0

    def create(self, overwrite: bool) -> None:
        if (self.path / ".lock").exists():
            with self._locked():  # Not from under a running sweep
                pass
        with whole_folder(self.path, overwrite) as draft:
            write_manifest(draft, {**self.manifest, "complete": False}, _FILES)

    def opened(self) -> AbstractContextManager[None]:
        """Keeps other processes out."""
        if read_manifest(self.path).get("identity") != self.manifest["identity"]:
            raise BfxError(
                f"{self.path} holds a sweep with other settings, data or code. Choose another --out, "
                "or pass --overwrite."
            )
        return self._locked()

    @property
    def complete(self) -> bool:
        return bool(read_manifest(self.path)["complete"])

    def finished(self) -> set[int]:
        """The points on disk. A damaged part is dropped, and so run again."""
        points: set[int] = set()
        for part in self._part_files():
            if _is_whole(part):
                points |= set(pq.ParquetFile(part).read(["point"])["point"].to_pylist())
            else:
                part.unlink()
        return points

    def add(self, outcomes: Sequence[Outcome]) -> None:
        rows = [
            {
                "point": outcome.number,
                **outcome.summary,
                **dict(zip(_MOMENTS, overfitting.sharpe_moments(outcome.returns), strict=True)),
            }
            for outcome in outcomes
        ]
        blank = dict.fromkeys(name for row in rows for name in row)
        table = pa.Table.from_pylist([blank | row for row in rows])
        for name, values in (
            ("error", pa.array([outcome.error for outcome in outcomes], pa.string())),
            ("date", pa.array([outcome.dates for outcome in outcomes], pa.list_(pa.timestamp("ns")))),
            ("net_return", pa.array([outcome.returns for outcome in outcomes], pa.list_(pa.float64()))),
        ):
            table = table.append_column(name, values)
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
        content = memoryview(sink.getvalue())
        name = f"{outcomes[0].number:06d}-{xxhash.xxh3_64_hexdigest(content)}.parquet"
        with replacing(self._parts / name) as draft:
            self._parts.mkdir(exist_ok=True)
            draft.write_bytes(content)
        if (began := time.monotonic()) >= self._next_refresh:
            self.refresh()
            self._next_refresh = time.monotonic() + max(_REFRESH_SECONDS, 20 * (time.monotonic() - began))

    def refresh(self) -> pd.DataFrame:
        """Rewrite sweep.parquet from the points so far."""
        parts = []
        for path in self._part_files():
            file = _open_part(path)
            parts.append(file.read([name for name in file.schema_arrow.names if name not in _SERIES]))
        parts.sort(key=lambda part: -part.num_columns)  # A batch of failures has no summary.
        results = pa.concat_tables(parts, promote_options="permissive").sort_by("point").to_pandas()
        results["deflated_sharpe"] = overfitting.deflated_sharpe(*(results.pop(name) for name in _MOMENTS))
        results["error"] = results.pop("error").astype("str").where(lambda errors: errors != "None")
        places = pd.DataFrame([self.grid.places(point) for point in results["point"]])
        keys = {key: _axis_column(values)[places[key].to_numpy()] for key, values in self.grid.axes.items()}
        table: pd.DataFrame = pd.concat([results.pop("point"), pd.DataFrame(keys), results], axis=1)
        self._write(table, "sweep")
        return table

    def finish(self) -> SweepResult:
        """Gather the returns, work out the overfitting statistics, and mark the sweep complete."""
        table = self.refresh()
        calendar = np.empty(0, "datetime64[ns]")
        for _, dates, _ in self._series():
            if not np.array_equal(dates, calendar):
                calendar = np.union1d(calendar, dates)
        moments = np.zeros((len(self.grid), overfitting.BLOCKS, 3))
        schema = pa.schema(
            [("point", pa.int64()), ("date", pa.timestamp("ns")), ("net_return", pa.float64())]
        )
        with (
            replacing(self.path / "returns.parquet") as draft,
            pq.ParquetWriter(draft, schema, use_dictionary=["point", "date"]) as writer,
        ):
            for part in self._part_files():
                series = list(_series_of(part))
                for point, dates, returns in series:
                    moments[point] = overfitting.block_moments(_on(calendar, dates, returns))
                flat = [(np.full(len(dates), point), dates, returns) for point, dates, returns in series]
                writer.write_table(
                    pa.table([np.concatenate(column) for column in zip(*flat, strict=True)], schema)
                )

        def returns_of(point: int) -> Array:
            rows = pq.read_table(self.path / "returns.parquet", filters=[("point", "==", point)])
            return _on(calendar, rows["date"].to_numpy(), rows["net_return"].to_numpy())

        selection, statistics = _selection(table, calendar, moments, returns_of)
        self._write(selection, "selection")
        result = SweepResult(
            {**self.manifest, "complete": True, "overfitting": statistics}, table, selection, self.path
        )
        with replacing(self.path / "report.html") as draft:
            draft.write_text(result.to_html(), encoding="utf-8")
        write_manifest(self.path, result.manifest, _FILES)
        for part in self._part_files():
            part.unlink()
        with suppress(OSError):  # The user may have put something there.
            self._parts.rmdir()
        return result

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise BfxError(f"Another process is running the sweep in {self.path}.") from None
        try:
            remove_drafts(self.path)
            remove_drafts(self._parts)
            yield
        finally:
            lock.release()

    def _write(self, table: pd.DataFrame, name: str) -> None:
        with replacing(self.path / f"{name}.parquet") as draft:
            write_table(table, draft, self.manifest["data"]["synthetic"])

    def _part_files(self) -> list[Path]:
        return part_files(self.path)

    def _series(self) -> Iterator[tuple[int, Array, Array]]:
        return (series for part in self._part_files() for series in _series_of(part))


def is_sweep(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and read_manifest(folder)["kind"] == "sweep"


def _is_whole(part: Path) -> bool:
    return part.stem.endswith(checksum(part))


def _open_part(part: Path) -> pq.ParquetFile:
    if not _is_whole(part):
        raise BfxError(f"{part} is damaged. Run the same command again, which repeats its points.")
    return pq.ParquetFile(part)


def _series_of(part: Path) -> Iterator[tuple[int, Array, Array]]:
    table = _open_part(part).read(["point", *_SERIES])
    return zip(*(table[name].to_numpy() for name in table.column_names), strict=True)


def _on(calendar: Array, dates: Array, returns: Array) -> Array:
    aligned = np.full(len(calendar), np.nan)
    aligned[np.searchsorted(calendar, dates)] = returns
    return aligned


def _axis_column(values: Sequence[Any]) -> Array:
    """Numbers stay numbers. Anything else is named in text."""
    if all(isinstance(value, int | float) for value in values):
        return np.array(values)
    names = [
        value if isinstance(value, str) else getattr(value, "__name__", None) or plain(value)
        for value in values
    ]
    texts = [",".join(map(str, name)) if isinstance(name, list) else str(name) for name in names]
    if len(set(texts)) < len(texts):
        texts = [f"{text} {place}" for place, text in enumerate(texts)]
    return np.array(texts, object)


def _selection(
    table: pd.DataFrame, calendar: Array, moments: Array, returns_of: Callable[[int], Array]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """What following the best point so far would have earned, beside the best point with hindsight."""
    choice = overfitting.past_only_choice(moments)
    earned = overfitting.past_only_returns(choice, len(calendar), returns_of)
    best = table.iloc[int(table["sharpe"].fillna(-np.inf).argmax())]
    hindsight, chosen = returns_of(int(best["point"])), np.isfinite(earned)
    selection = pd.DataFrame({
        "date": calendar,
        "point": np.repeat(choice, np.diff(overfitting.block_edges(len(calendar)))),
        "net_return": earned,
        "best_net_return": hindsight,
    })  # fmt: skip

    def sharpe_when_chosen(returns: Array) -> float:
        return sharpe(np.nan_to_num(returns[chosen]), best["periods_per_year"]) if chosen.any() else np.nan

    figures = {
        "best_sharpe": best["sharpe"],
        "best_deflated_sharpe": best["deflated_sharpe"],
        "probability": overfitting.overfitting_probability(moments),
        "past_only_sharpe": sharpe_when_chosen(earned),
        "best_sharpe_same_dates": sharpe_when_chosen(hindsight),
    }
    counts = {
        "trials": len(table),
        "failed": int(table["error"].notna().sum()),
        "best_point": int(best["point"]),
    }
    return selection, counts | {
        name: float(value) if np.isfinite(value) else None for name, value in figures.items()
    }
