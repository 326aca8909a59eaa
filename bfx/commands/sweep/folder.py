"""A sweep's folder while it runs: finished batches on disk, from which it resumes and is assembled."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bfx.commands.sweep.grid import Grid
from bfx.commands.sweep.parts import is_whole, points_of, read_results, series_of, write_part
from bfx.commands.sweep.points import Outcome
from bfx.commands.sweep.scenarios import (
    deflated_within,
    for_manifest,
    headline_of,
    scenario_rows,
    scenario_table,
)
from bfx.configuration import plain
from bfx.engine.evaluation import overfitting
from bfx.errors import BfxError
from bfx.folders import (
    MANIFEST,
    PARTS,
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

_FILES = [
    "sweep.parquet",
    "returns.parquet",
    "selection.parquet",
    "scenarios.parquet",
    "report.html",
    PARTS,
    ".lock",
]
_RETURNS = pa.schema(
    {
        "point": pa.int64(),
        "date": pa.timestamp("ns"),
        "net_return": pa.float64(),
        "excess_return": pa.float64(),
    }
)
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
        for part in part_files(self.path):
            if is_whole(part):
                points |= points_of(part)
            else:
                part.unlink()
        return points

    def add(self, outcomes: Sequence[Outcome]) -> None:
        write_part(self._parts, outcomes)
        if (began := time.monotonic()) >= self._next_refresh:
            self.refresh()
            self._next_refresh = time.monotonic() + max(_REFRESH_SECONDS, 20 * (time.monotonic() - began))

    def refresh(self) -> pd.DataFrame:
        """Rewrite sweep.parquet from the points so far."""
        results, moments = read_results(part_files(self.path))
        errors = results.pop("error").astype("str").where(lambda errors: errors != "None")
        places = pd.DataFrame([self.grid.places(point) for point in results["point"]])
        keys = {key: _axis_column(values)[places[key].to_numpy()] for key, values in self.grid.axes.items()}
        table: pd.DataFrame = pd.concat([results.pop("point"), pd.DataFrame(keys), results], axis=1)
        scenarios = scenario_rows(table, self.grid.scenario_keys)
        confidence = np.where(table["ruined"].eq(True), 0, deflated_within(scenarios, moments))
        table = table.assign(deflated_sharpe=confidence, error=errors)
        self._write(table, "sweep")
        return table

    def finish(self) -> SweepResult:
        """Gather the returns, work out the overfitting statistics, and mark the sweep complete."""
        table, keys = self.refresh(), self.grid.scenario_keys
        members = scenario_rows(table, keys)
        calendars, moments = self._gather_returns(members)
        scenarios = scenario_table(table, keys, moments)
        place = headline_of(scenarios)
        statistics, rivals = for_manifest(scenarios[place : place + 1], keys), members[place]
        selection = self._selection(calendars[place], rivals, moments[rivals], statistics["best_point"])
        self._write(selection, "selection")
        self._write(scenarios, "scenarios")
        manifest = {**self.manifest, "complete": True, "overfitting": statistics}
        result = SweepResult(manifest, table, selection, scenarios, self.path)
        with replacing(self.path / "report.html") as draft:
            draft.write_text(result.to_html(), encoding="utf-8")
        write_manifest(self.path, result.manifest, _FILES)
        for part in part_files(self.path):
            part.unlink()
        with suppress(OSError):  # The user may have put something there.
            self._parts.rmdir()
        return result

    def _gather_returns(self, scenarios: Sequence[Array]) -> tuple[list[Array], Array]:
        """Write returns.parquet. Gives each scenario's dates, and each point's moments on blocks of them."""
        scenario_of = {int(point): place for place, points in enumerate(scenarios) for point in points}
        calendars, latest = [np.empty(0, "datetime64[ns]")] * len(scenarios), np.empty(0, "datetime64[ns]")
        for part in part_files(self.path):
            for point, dates, _, _ in series_of(part):
                if not np.array_equal(dates, known := calendars[scenario_of[point]]):
                    # Most scenarios have the same dates, which are then held once.
                    united = np.union1d(known, dates)
                    latest = latest if np.array_equal(united, latest) else united
                    calendars[scenario_of[point]] = latest
        moments = np.zeros((len(self.grid), overfitting.BLOCKS, 3))
        with (
            replacing(self.path / "returns.parquet") as draft,
            pq.ParquetWriter(draft, _RETURNS, use_dictionary=["point", "date"]) as writer,
        ):
            for part in part_files(self.path):
                flat = []
                for point, dates, net, excess in series_of(part):
                    judged = _on(calendars[scenario_of[point]], dates, excess if len(excess) else net)
                    moments[point] = overfitting.block_moments(judged)
                    filled = excess if len(excess) else np.full(len(net), np.nan)
                    flat.append((np.full(len(dates), point), dates, net, filled))
                columns = [
                    pa.array(np.concatenate(column), from_pandas=True) for column in zip(*flat, strict=True)
                ]
                writer.write_table(pa.table(columns, _RETURNS))
        return calendars, moments

    def _selection(self, calendar: Array, points: Array, moments: Array, best: int) -> pd.DataFrame:
        """What following the best of `points` so far would have earned, beside the best with hindsight."""

        @cache
        def returns_of(point: int) -> dict[str, Array]:
            rows = pq.read_table(self.path / "returns.parquet", filters=[("point", "==", point)]).to_pandas()
            series = {"net": rows["net_return"], "judged": rows["excess_return"].fillna(rows["net_return"])}
            return {
                name: _on(calendar, rows["date"].to_numpy(), own.to_numpy()) for name, own in series.items()
            }

        def earned(name: str) -> Array:
            return overfitting.past_only_returns(choice, len(calendar), lambda point: returns_of(point)[name])

        places = overfitting.past_only_choice(moments)
        choice = np.where(places >= 0, points[places], -1)
        selection = {
            "date": calendar,
            "point": np.repeat(choice, np.diff(overfitting.block_edges(len(calendar)))),
        }
        for name in ("net", "judged"):
            selection |= {f"{name}_return": earned(name), f"best_{name}_return": returns_of(best)[name]}
        return pd.DataFrame(selection)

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


def is_sweep(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and read_manifest(folder)["kind"] == "sweep"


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
