"""Ranks and correlations within groups. Values are sorted once, and any subset is then ranked in one pass."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.ranking import PLACE, sorted_keys
from bfx.engine.forecast.calibration.correlation import NO_GROUPS, pair_sums, pearson
from bfx.kernels import Array, kernel

FEWEST_NAMES = 3  # For a correlation


@dataclass(frozen=True, eq=False)
class Ordered:
    values: Array  # (date, place) float32
    keys: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> "Ordered":
        values[np.isinf(values)] = np.nan
        return cls(values, *sorted_keys(values))

    def ranks(self, beside: Array | None = None, groups: Array = NO_GROUPS) -> Array:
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


def correlations(x: Array, y: Array, groups: Array = NO_GROUPS, count: int = 1) -> Array:
    """(group, date) Pearson correlations, for the first `count` groups. NaN where either side is constant."""
    return np.ascontiguousarray(pearson(pair_sums(x, y, groups, count), FEWEST_NAMES).T)
