"""Sorting and ranking within each date, which is the dearest step of most factors."""

from collections.abc import Iterator

import numpy as np

from bfx.kernels import Array, kernel, read_only

PLACE = 0xFFFFFFFF  # The part of a key that is its value's position
_CELLS = 1 << 17  # Sorted at once: their keys stay in the cache.
_INFINITY = 0x7F800000
_LAST = np.iinfo(np.int64).max


def date_blocks(dates: int, assets: int) -> Iterator[slice]:
    step = _CELLS // max(assets, 1) + 1
    return (slice(start, min(start + step, dates)) for start in range(0, dates, step))


def sorted_keys(values: Array) -> tuple[Array, Array]:
    """Each date's finite values in rising order, and how many there are.

    A key's upper half sorts like the value, and its lower half is the position: several times faster than
    argsort.
    """
    keys, counts, width = _keys(read_only(values).view(np.uint32))
    keys[:, :width].sort(axis=1)
    return keys, counts


@kernel
def set_ranks(keys: Array, counts: Array, half_steps: int, out: Array) -> None:
    """From 0.5 / count up, or with `half_steps` of 1 from 1 / count. Ties share their mean rank."""
    for t in range(len(keys)):
        count, own, ranks, ties = counts[t], keys[t], out[t], 0
        half = 0.5 / count
        ranks[:] = np.nan
        for k in range(count):
            ranks[np.uint32(own[k])] = (2 * k + 1 + half_steps) * half
        for k in range(count - 1):
            ties += own[k] >> 32 == own[k + 1] >> 32
        first = 0
        for stop in range(1, count + 1 if ties else 0):
            if stop == count or own[stop] >> 32 != own[first] >> 32:
                if stop > first + 1:
                    for key in own[first:stop]:
                        ranks[np.uint32(key)] = (first + stop + half_steps) * half
                first = stop


@kernel
def _keys(bits: Array) -> tuple[Array, Array, int]:
    """Also how many columns hold any. A sparse date's keys are moved to the left, so that fewer do."""
    keys, counts, width = np.empty(bits.shape, np.int64), np.zeros(len(bits), np.int64), 0
    for t in range(len(bits)):
        own, count, assets = keys[t], 0, bits.shape[1]
        for i in range(assets):
            size = np.int64(bits[t, i] & 0x7FFFFFFF)
            key = ((-size if bits[t, i] >> 31 else size) << 32) + i
            own[i] = key if size < _INFINITY else _LAST
            count += int(size < _INFINITY)
        sparse = count < 0.75 * assets
        if sparse:
            moved = np.uint64(0)
            for key in own:
                own[moved] = key
                moved += np.uint64(key != _LAST)
            own[count:] = _LAST
        counts[t], width = count, max(width, count if sparse else assets)
    return keys, counts, width
