"""Factor values for members only, one row per date and asset, computed once for every window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.formulas.graph import sharing
from bfx.data.factors.operators import cs_rank
from bfx.data.panel import Panel
from bfx.kernels import Array, in_threads, kernel
from bfx.plugins import blaming

RANK_STEPS = 127  # Ranks are kept as whole numbers from -127 to 127.
MISSING_RANK = -128


@dataclass(frozen=True)
class FactorTable:
    """Rows run by date, then asset. Those of date t are `offsets[t]` to `offsets[t + 1] - 1`.

    This is a run's largest object, so a value is kept as its date's median plus a gap in half precision.
    """

    names: tuple[str, ...]
    offsets: Array  # (date + 1,)
    medians: Array  # (date, factor) float32
    gaps: Array  # (row, factor) uint16: the upper half of a float32, NaN where missing
    ranks: Array  # (row, factor) int8, among the date's members

    def between(self, start: int, stop: int) -> "FactorTable":
        """Dates start to stop - 1, without a copy."""
        rows, offsets = slice(self.offsets[start], self.offsets[stop]), self.offsets[start : stop + 1]
        return FactorTable(
            self.names, offsets - offsets[0], self.medians[start:stop], self.gaps[rows], self.ranks[rows]
        )

    def dates(self) -> Array:
        """(row,) each row's date."""
        return np.repeat(np.arange(len(self.medians), dtype=np.int32), np.diff(self.offsets))

    def values(self, rows: Array) -> Array:
        """(row, factor) float32."""
        gaps = (self.gaps[rows].astype(np.uint32) << 16).view(np.float32)
        return np.asarray(gaps + self.medians[np.searchsorted(self.offsets, rows, "right") - 1])


def compute_factors(panel: Panel, factors: Sequence[Factor], jobs: int | None = None) -> FactorTable:
    counts, bars = panel.members.sum(axis=1), Bars(panel)
    offsets, medians = np.r_[0, np.cumsum(counts)], np.zeros((len(counts), len(factors)), np.float32)
    gaps, ranks = (np.empty((offsets[-1], len(factors)), kind) for kind in (np.uint16, np.int8))
    factors = sharing(factors, bars)

    def store(column: int) -> None:
        packed = _pack(factor_values(factors[column], bars), panel.members, int(counts.max()))
        _store(packed, cs_rank(packed), offsets, medians, gaps, ranks, column)

    in_threads(store, range(len(factors)), jobs)
    in_threads(lambda array: _transpose_dates(array, offsets), (gaps, ranks), jobs)
    return FactorTable(tuple(factor.name for factor in factors), offsets, medians, gaps, ranks)


def factor_values(factor: Factor, bars: Bars) -> Array:
    """One factor as a (date, asset) float32 array."""
    panel, name = bars.panel, f"Factor {factor.name!r}"
    with blaming(name), np.errstate(all="ignore"):
        values = panel.aligned(factor.compute(bars), name)
        return np.broadcast_to(np.asarray(values, np.float32), panel.shape)


@kernel
def _pack(values: Array, members: Array, width: int) -> Array:
    """Each date's members moved to the left, which makes ranking cheap when most assets are outside."""
    packed = np.full((len(values), width + 1), np.nan, np.float32)
    for t in range(len(values)):
        count = 0
        for i in range(values.shape[1]):
            packed[t, count] = values[t, i] if abs(values[t, i]) < np.inf else np.nan
            count += members[t, i]
        packed[t, count] = np.nan
    return packed


@kernel
def _store(
    packed: Array, ranked: Array, offsets: Array, medians: Array, gaps: Array, ranks: Array, column: int
) -> None:
    """Each date's block is filled factor by factor, which writes neighbouring bytes, and is turned later."""
    flat_gaps, flat_ranks, gap = gaps.reshape(-1), ranks.reshape(-1), np.empty(packed.shape[1], np.float32)
    bits = gap.view(np.uint32)
    for t in range(len(packed)):
        count = offsets[t + 1] - offsets[t]
        start = offsets[t] * gaps.shape[1] + column * count
        own_gaps, own_ranks = flat_gaps[start : start + count], flat_ranks[start : start + count]
        median, nearest = np.float32(0), np.float32(1)
        for k in range(count):
            distance = abs(ranked[t, k] - np.float32(0.5))
            if distance < nearest or (distance == nearest and packed[t, k] < median):  # In any order of names
                median, nearest = packed[t, k], distance
        medians[t, column] = median
        for k in range(count):
            rank = np.rint((np.float32(2) * ranked[t, k] - np.float32(1)) * np.float32(RANK_STEPS))
            own_ranks[k] = np.int32(rank if rank == rank else np.float32(MISSING_RANK))
            gap[k] = packed[t, k] - median
        for k in range(count):
            own_gaps[k] = (bits[k] + np.uint32(0x8000)) >> np.uint32(16)


@kernel
def _transpose_dates(array: Array, offsets: Array) -> None:
    for t in range(len(offsets) - 1):
        block = array[offsets[t] : offsets[t + 1]]
        by_factor = block.copy().reshape(block.shape[1], len(block))
        for k in range(len(block)):
            for j in range(block.shape[1]):
                block[k, j] = by_factor[j, k]
