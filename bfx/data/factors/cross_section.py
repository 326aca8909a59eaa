"""Operators that reshape each date's values: scaling, winsorising and neutralising. NaN takes no part."""

from collections.abc import Sequence

import numpy as np

from bfx.data.factors.operators import cs_demean, cs_sum
from bfx.kernels import Array, kernel, read_only

_DEVIATIONS_PER_MAD = 1.4826  # For a normal distribution
_EXPLAINED = 1e-10  # A share of variance this small is rounding error.
_NAN = np.float32("nan")


def cs_scale(values: Array, total: float = 1.0) -> Array:
    """Scaled so that each date's absolute values add up to `total`."""
    sizes = cs_sum(np.abs(values))
    scaled: Array = values * (total / np.where(sizes > 0, sizes, np.nan)).astype(np.float32)
    return scaled


def cs_quantile(values: Array, level: float) -> Array:
    """Each date's quantile at `level`, from 0 to 1, as (date, 1)."""
    known = np.isfinite(values)
    ordered = np.sort(np.where(known, values, _NAN), axis=1)
    position = level * np.maximum(known.sum(axis=1, keepdims=True) - 1, 0)
    below, above = (np.take_along_axis(ordered, to(position).astype(int), 1) for to in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (position % 1), np.float32)


def cs_winsorize(values: Array, limit: float = 3.0) -> Array:
    """Outliers pulled in to `limit` deviations from the date's median, a deviation being 1.4826 MADs.

    A limit under 0.5 is instead the share to pull in on each side. Where most values are equal, the MAD is
    zero and nothing changes.

    >>> cs_winsorize(np.array([[1.0, 2, 3, 4, 100]]), 0.25)
    array([[2., 2., 3., 4., 4.]])
    """
    if limit < 0.5:
        return np.clip(values, cs_quantile(values, limit), cs_quantile(values, 1 - limit))
    median = cs_quantile(values, 0.5)
    reach = cs_quantile(np.abs(values - median), 0.5) * np.float32(limit * _DEVIATIONS_PER_MAD)
    reach[reach == 0] = np.inf
    return np.clip(values, median - reach, median + reach)


def cs_neutralize(values: Array, *exposures: Array, groups: Array | None = None) -> Array:
    """What each date's regression on `exposures` leaves, with a constant for each group, or one for all.

    `groups` holds any numbers, and the assets without one form a group. NaN where an exposure is missing.

    >>> cs_neutralize(np.array([[1.0, 3, 10, 20]]), groups=np.array([[7, 7, 2, 2]]))
    array([[-1.,  1., -5.,  5.]], dtype=float32)
    """
    columns: Sequence[Array] = (*exposures, values)
    if exposures:
        known = np.logical_and.reduce([np.isfinite(column) for column in np.broadcast_arrays(*columns)])
        columns = [np.where(known, column, _NAN) for column in columns]
    codes = None if groups is None else _codes(np.broadcast_to(groups, values.shape))
    basis: list[Array] = []
    for column in columns:  # Gram-Schmidt, on every date at once
        rest = cs_demean(read_only(column)) if codes is None else _less_group_means(read_only(column), codes)
        for unit in basis:
            rest -= unit * cs_sum(rest * unit).astype(np.float32)
        if exposures:
            size, whole = (cs_sum(np.square(part, dtype=np.float64)) for part in (rest, column))
            rest *= size > _EXPLAINED * whole
            basis.append(rest / np.sqrt(np.where(size > 0, size, 1)).astype(np.float32))
    return rest


def _codes(groups: Array) -> Array:
    """Whole numbers from 0, equal where the groups are."""
    if groups.dtype == np.int16:  # A sector, which is a code already
        return np.add(groups, 1 - int(groups.min()), dtype=np.int32)
    return np.unique(groups, return_inverse=True)[1].reshape(groups.shape).astype(np.int32)


@kernel
def _less_group_means(values: Array, codes: Array) -> Array:
    out = np.empty(values.shape, np.float32)
    totals, counts = np.zeros(codes.max() + 1), np.zeros(codes.max() + 1)
    for t in range(len(values)):
        for code in codes[t]:
            totals[code] = counts[code] = 0.0
        for i in range(values.shape[1]):
            if abs(values[t, i]) < np.inf:
                totals[codes[t, i]] += values[t, i]
                counts[codes[t, i]] += 1
        for i in range(values.shape[1]):
            out[t, i] = values[t, i] - totals[codes[t, i]] / counts[codes[t, i]]
    return out
