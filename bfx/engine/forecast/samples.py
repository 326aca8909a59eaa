"""What a model is handed: rows of inputs, with labels only where they have matured."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from bfx.data.factors.table import MISSING_RANK, RANK_STEPS, FactorTable
from bfx.intrinsics import prefetch
from bfx.kernels import Array, kernel

CLIP = 3.0  # Of z-scores
_RANK_UNIT = 3**0.5 / RANK_STEPS  # Gives ranks a variance of 1
_SCALING_ROWS = 4096
_BATCHES_AT_ONCE = 16
_RUN = 4
_AHEAD = 12


class Inputs(Protocol):
    @property
    def width(self) -> int: ...

    def take(self, rows: Array) -> Array: ...


@dataclass(frozen=True)
class ReadyInputs:
    """A (row, input) float32 array that needs no scaling."""

    x: Array

    @property
    def width(self) -> int:
        return int(self.x.shape[1])

    def take(self, rows: Array) -> Array:
        return np.asarray(self.x[rows])


@dataclass(frozen=True)
class FactorInputs:
    """Turns stored factors into inputs on demand, so that no window holds a copy of its rows.

    Each factor enters twice: as a rank among the date's members, and as a robust z-score scaled on the
    training rows. Ranks alone would hide a change of regime. A missing value enters as 0.
    """

    table: FactorTable
    dates: Array  # (row,)
    scales: Array  # (date, 2, factor): the z-score of the date's median, and of one step from it

    @classmethod
    def scaled_on(cls, table: FactorTable, dates: Array, training_rows: Array) -> "FactorInputs":
        centre, inverse_scale = robust_scale(
            table.values(training_rows[:: len(training_rows) // _SCALING_ROWS + 1])
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(table, dates, np.stack([table.medians - centre, table.steps], axis=1) * inverse_scale)

    @property
    def width(self) -> int:
        return 2 * len(self.table.names)

    def take(self, rows: Array) -> Array:
        # numpy asks for huge pages and Numba does not, which shows in a batch of thousands of factors.
        out, table = np.empty((len(rows), self.width), np.float32), self.table
        return _gather(table.gaps, table.ranks, rows, self.dates, self.scales, out)


def robust_scale(values: Array) -> tuple[Array, Array]:
    """Each column's median, and the inverse of its spread: 0 for a column that is constant or empty."""
    ordered = np.sort(values.T, axis=1)
    known = (~np.isnan(ordered)).sum(axis=1)
    lowest, low, centre, high, highest = (
        np.nan_to_num(ordered[np.arange(len(ordered)), (share * known).astype(np.intp)]).astype(np.float64)
        for share in (0.002, 0.16, 0.5, 0.84, 0.998)
    )
    scale = (
        np.where(high - low > 1e-6 * (highest - lowest), high - low, highest - lowest) / 2
    )  # A rare flag has no middle.
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 1e-30)
    return centre.astype(np.float32), inverse.astype(np.float32)


@dataclass(frozen=True)
class Rows:
    """Assets on dates, in date order. `x` is (row, input) float32 and was known on the row's date."""

    _inputs: Inputs = field(repr=False)
    _rows: Array = field(repr=False)
    date: Array  # (row,) bars from the start of the window

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def width(self) -> int:
        """Inputs per row: the factors' ranks, then their z-scores."""
        return self._inputs.width

    @cached_property
    def x(self) -> Array:
        return self._inputs.take(self._rows)


@dataclass(frozen=True)
class Samples(Rows):
    """Rows with their matured labels.

    `y` is as `labels` defines it, with mean 0 and variance 1 on each date. It is known `maturity` bars later.
    """

    y: Array
    maturity: int
    seed: int
    device: str = "cpu"

    def select(self, which: slice | Array) -> Self:
        return replace(self, _rows=self._rows[which], date=self.date[which], y=self.y[which])

    def between(self, start: int, stop: int) -> Self:
        """The rows of dates start to stop - 1."""
        return self.select(slice(*np.searchsorted(self.date, np.array((start, stop), self.date.dtype))))

    def spread(self, count: int) -> Self:
        """At most `count` rows, evenly spaced."""
        return self.select(np.linspace(0, len(self) - 1, min(count, len(self))).astype(np.intp))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Endless random (x, y) batches, in which no row comes again before the others have come.

        Rows are drawn in short runs of neighbours, since memory is slow to reach at random.
        """
        run = _RUN if len(self) > _BATCHES_AT_ONCE * size else 1
        runs = -(-len(self) // run)
        while True:
            order = np.concatenate([rng.permutation(runs) for _ in range(size // len(self) + 1)])
            whole, step = len(order) * run // size * size, _BATCHES_AT_ONCE * size
            for first in range(0, whole, step):
                rows, y = _in_runs(self._rows, self.y, order, run, first, min(step, whole - first))
                yield from zip(
                    map(self._inputs.take, rows.reshape(-1, size)), y.reshape(-1, size), strict=True
                )


@dataclass(frozen=True)
class Query(Rows):
    """Rows to forecast. `context` holds every label of the window that had matured by their date."""

    context: Samples


@kernel
def _in_runs(rows: Array, y: Array, order: Array, run: int, first: int, size: int) -> tuple[Array, Array]:
    """`size` rows and labels, from place `first` on, of the runs taken in `order`."""
    chosen, which, offset = np.empty(size, np.int64), first // run, first % run
    for k in range(size):
        place = order[which] * run + offset
        chosen[k] = place if place < len(rows) else place - len(rows)
        which, offset = (which, offset + 1) if offset + 1 < run else (which + 1, 0)
    return rows[chosen], y[chosen]


@kernel
def _gather(gaps: Array, ranks: Array, rows: Array, dates: Array, scales: Array, x: Array) -> Array:
    factors = gaps.shape[1]
    unit, clip, zero = np.float32(_RANK_UNIT), np.float32(CLIP), np.float32(0)
    for k in range(len(rows)):
        if k + 2 * _AHEAD < len(rows):  # Rows lie far apart, so they are sent for well before their turn.
            later, soon = rows[k + 2 * _AHEAD], dates[rows[k + _AHEAD]]
            prefetch(dates, later, 1)
            prefetch(ranks, later * factors, factors)
            prefetch(gaps, later * factors, factors)
            if soon != dates[rows[k + _AHEAD - 1]]:
                prefetch(scales, soon * 2 * factors, 2 * factors)
        row, date = np.uint64(rows[k]), np.uint64(dates[rows[k]])
        for j in range(factors):
            known, gap = ranks[row, j] != MISSING_RANK, np.float32(gaps[row, j])
            score = scales[date, 0, j] + scales[date, 1, j] * gap * abs(gap)
            score = clip if score > clip else score
            score = score if score > -clip else -clip
            x[k, j] = np.float32(ranks[row, j]) * unit if known else zero
            x[k, np.uint64(factors + j)] = score if known else zero
    return x
