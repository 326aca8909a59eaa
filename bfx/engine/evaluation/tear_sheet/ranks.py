"""Ranks and correlations within groups. Values are sorted once, and any subset is then ranked in one pass."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.ranking import PLACE, sorted_keys
from bfx.kernels import Array, kernel

FEWEST_NAMES = 3  # For a correlation

_NO_GROUPS = np.empty((0, 0), np.int32)


@dataclass(frozen=True, eq=False)
class Ordered:
    values: Array  # (date, place) float32
    keys: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> "Ordered":
        values[np.isinf(values)] = np.nan
        return cls(values, *sorted_keys(values))

    def ranks(self, beside: Array | None = None, groups: Array = _NO_GROUPS) -> Array:
        """From 0.5 up, among the places that have a value in `beside` too. Ties share their mean rank.

        >>> Ordered.of(np.float32([[5, 1, 5, 2, 9]])).ranks(np.float32([[0, 0, 0, np.nan, 0]]))
        array([[2. , 0.5, 2. , nan, 3.5]], dtype=float32)
        """
        return _ranks(self.keys, self.counts, self.values if beside is None else beside, groups)

    def centred(self) -> Array:
        """Ranks from -0.5 to 0.5."""
        return np.asarray(self.ranks() / np.maximum(self.counts, 1)[:, None].astype(np.float32) - 0.5)


@kernel
def _ranks(keys: Array, counts: Array, beside: Array, groups: Array) -> Array:
    out = np.full(keys.shape, np.nan, np.float32)
    grouped = len(groups) > 0
    seen = np.zeros(groups.max() + 1 if grouped else 1, np.int32)
    kept = np.empty(keys.shape[1] + 1, np.int64)
    for t in range(len(keys)):
        count = 0
        for key in keys[t, : counts[t]]:
            kept[count] = key
            count += not np.isnan(beside[t, key & PLACE])
        seen[:], first = 0, 0
        for stop in range(1, count + 1):
            if stop < count and kept[stop] >> 32 == kept[first] >> 32:
                continue
            if not grouped:
                for k in range(first, stop):
                    out[t, kept[k] & PLACE] = (first + stop) / 2
            else:
                for k in range(first, stop):
                    out[t, kept[k] & PLACE] = seen[groups[t, kept[k] & PLACE]] / 2
                for k in range(first, stop):
                    seen[groups[t, kept[k] & PLACE]] += 1
                for k in range(first, stop):
                    out[t, kept[k] & PLACE] += seen[groups[t, kept[k] & PLACE]] / 2
            first = stop
    return out


def correlations(x: Array, y: Array, groups: Array = _NO_GROUPS, count: int = 1) -> Array:
    """(group, date) Pearson correlations, for the first `count` groups. NaN where either side is constant."""
    n, x, y, xx, yy, xy = _sums(x, y, groups, count + 1)[:, :count].T
    x_spread, y_spread = n * xx - x * x, n * yy - y * y
    usable = (n >= FEWEST_NAMES) & (x_spread > 1e-13 * x * x) & (y_spread > 1e-13 * y * y)
    return np.asarray((n * xy - x * y) / np.sqrt(np.where(usable, x_spread * y_spread, np.nan)), order="C")


@kernel
def _sums(xs: Array, ys: Array, groups: Array, count: int) -> Array:
    sums = np.zeros((len(xs), count, 6))
    for t in range(len(xs)):
        n = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for i in range(xs.shape[1]):
            x, y = np.float64(xs[t, i]), np.float64(ys[t, i])
            if np.isnan(x * y):
                continue
            if len(groups):
                for k, term in enumerate((1.0, x, y, x * x, y * y, x * y)):
                    sums[t, groups[t, i], k] += term
            else:  # In registers, which is several times faster
                n, sum_x, sum_y = n + 1, sum_x + x, sum_y + y
                sum_xx, sum_yy, sum_xy = sum_xx + x * x, sum_yy + y * y, sum_xy + x * y
        for k, total in enumerate((n, sum_x, sum_y, sum_xx, sum_yy, sum_xy)):
            sums[t, 0, k] += total
    return sums
