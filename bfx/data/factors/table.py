"""Factor values for members only, one row per date and asset, computed once for every window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.formulas.graph import sharing
from bfx.data.factors.ranking import PLACE, date_blocks, set_ranks, sorted_keys
from bfx.kernels import Array, kernel, part, read_only
from bfx.plugins import blaming
from bfx.threads import in_threads

RANK_STEPS = 127  # Ranks are kept as whole numbers from -127 to 127.
MISSING_RANK = -128
_WIDEST = 24.0  # A gap is cut at this many of its date's usual gaps: 16 deviations, for a normal factor.
_SAMPLED = 32  # Gaps from which the usual one is found


@dataclass(frozen=True)
class FactorTable:
    """Rows run by date, then asset. Those of date t are `offsets[t]` to `offsets[t + 1] - 1`.

    This is a run's largest object, so a value takes one byte g, and stands for median + step x g x |g|.
    That is within a few percent of its distance from the median, short of outliers. The rank keeps the order.
    """

    names: tuple[str, ...]
    offsets: Array  # (date + 1,)
    medians: Array  # (date, factor) float32
    steps: Array  # (date, factor) float32
    gaps: Array  # (row, factor) int8
    ranks: Array  # (row, factor) int8, among the date's members

    def dates(self) -> Array:
        """(row,) each row's date."""
        return np.repeat(np.arange(len(self.medians), dtype=np.int32), np.diff(self.offsets))

    def values(self, rows: Array) -> Array:
        """(row, factor) float32."""
        gaps, dates = self.gaps[rows].astype(np.float32), np.searchsorted(self.offsets, rows, "right") - 1
        with np.errstate(over="ignore"):
            values = self.medians[dates] + self.steps[dates] * gaps * np.abs(gaps)
        return np.where(self.ranks[rows] == MISSING_RANK, np.float32("nan"), values)


def compute_factors(bars: Bars, factors: Sequence[Factor], jobs: int | None = None) -> FactorTable:
    members = bars.panel.members
    counts, factors = members.sum(axis=1), sharing(factors, bars)
    offsets = np.r_[0, np.cumsum(counts)]
    places = np.broadcast_to(np.arange(members.shape[1], dtype=np.uint32), members.shape)[members]
    medians, steps = np.zeros((2, len(counts), len(factors)), np.float32)
    gaps, ranks = (np.empty((offsets[-1], len(factors)), np.int8) for _ in range(2))

    def store(column: int) -> None:
        values = factor_values(factors[column], bars)
        for rows in date_blocks(len(counts), int(counts.max())):
            starts = offsets[rows.start : rows.stop + 1]
            packed = _pack(read_only(values[rows]), places, starts, int(counts[rows].max()))
            _store(packed, *sorted_keys(packed), starts, medians[rows], steps[rows], gaps, ranks, column)

    in_threads(store, range(len(factors)), jobs)
    in_threads(lambda array: _transpose_dates(array, offsets), (gaps, ranks), jobs)
    return FactorTable(tuple(factor.name for factor in factors), offsets, medians, steps, gaps, ranks)


def factor_values(factor: Factor, bars: Bars) -> Array:
    """One factor as a (date, asset) float32 array."""
    panel, name = bars.panel, f"Factor {factor.name!r}"
    with blaming(name), np.errstate(all="ignore"):
        values = panel.aligned(factor.compute(bars), name)
        return np.broadcast_to(np.asarray(values, np.float32), panel.shape)


@kernel
def _pack(values: Array, places: Array, offsets: Array, width: int) -> Array:
    """Each date's members moved to the left, which makes ranking cheap when most assets are outside."""
    packed = np.full((len(values), width), np.nan, np.float32)
    for t in range(len(values)):
        for k, place in enumerate(places[offsets[t] : offsets[t + 1]]):
            packed[t, k] = values[t, place]
    return packed


@kernel
def _store(
    packed: Array,
    keys: Array,
    known: Array,
    offsets: Array,
    medians: Array,
    steps: Array,
    gaps: Array,
    ranks: Array,
    column: int,
) -> None:
    """Each date's block is filled factor by factor, which writes neighbouring bytes, and is turned later."""
    flat_gaps, flat_ranks, ranked = gaps.reshape(-1), ranks.reshape(-1), np.empty(packed.shape, np.float32)
    set_ranks(keys, known, 0, ranked)
    most, zero = np.float32(RANK_STEPS), np.float32(0)
    for t in range(len(packed)):
        count = offsets[t + 1] - offsets[t]
        start = offsets[t] * gaps.shape[1] + column * count
        own_gaps, own_ranks = flat_gaps[start : start + count], flat_ranks[start : start + count]
        median, reach = _middle_and_reach(packed[t], keys[t, : known[t]]) if known[t] else (0.0, 0.0)
        medians[t, column], steps[t, column] = median, reach / RANK_STEPS**2
        middle, scale = np.float32(median), np.float32(RANK_STEPS / np.sqrt(reach) if reach else 0.0)
        for k in range(count):
            rank = np.rint((np.float32(2) * ranked[t, k] - np.float32(1)) * most)
            own_ranks[k] = np.int32(rank if rank == rank else np.float32(MISSING_RANK))
        for k in range(count):
            gap = packed[t, k] - middle
            size = np.rint(np.sqrt(abs(gap)) * scale)
            size = most if size > most else size if size == size else zero
            own_gaps[k] = np.int32(-size if gap < 0 else size)


@part
def _middle_and_reach(values: Array, keys: Array) -> tuple[float, float]:
    """The median of one date, and the largest gap from it that is kept.

    The usual gap is the median of those above 0, so neither a crowd at one value nor outliers decide it.
    """
    middle = below = above = (len(keys) - 1) // 2
    median = np.float64(values[keys[middle] & PLACE])

    def gap(place: int) -> float:
        return float(abs(values[keys[place] & PLACE] - median)) if 0 <= place < len(keys) else np.inf

    while gap(below) == 0:
        below -= 1
    while gap(above) == 0:
        above += 1
    others, usual = below + 1 + len(keys) - above, 0.0
    stride = others // _SAMPLED + 1
    for _ in range((others // stride + 1) // 2):  # Outwards on both sides, the nearer first
        usual = min(gap(below), gap(above))
        below, above = (below - stride, above) if gap(below) == usual else (below, above + stride)
    return float(median), min(_WIDEST * usual, max(gap(0), gap(len(keys) - 1)))


@kernel
def _transpose_dates(array: Array, offsets: Array) -> None:
    for t in range(len(offsets) - 1):
        block = array[offsets[t] : offsets[t + 1]]
        by_factor = block.copy().reshape(block.shape[1], len(block))
        for k in range(len(block)):
            for j in range(block.shape[1]):
                block[k, j] = by_factor[j, k]
