"""Everything that windows learn from, one row per date and member, computed once."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import xxhash

from bfx.data.factors.factor import Bars
from bfx.data.factors.table import FactorTable
from bfx.engine.forecast.labels import labels
from bfx.engine.forecast.recent_bars import bar_shapes
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.volatility import risk_features, trailing_volatility, typical_value
from bfx.kernels import Array, kernel
from bfx.threads import side_by_side

_CLIP = 5.0  # Of a return, in units


@dataclass(frozen=True)
class Dataset:
    """Arrays have the rows of `factors`, unless they say otherwise."""

    factors: FactorTable
    dates: Array  # (row,) int32
    risk: Array  # (row, feature) int8: inputs of the noise head
    volatility: Array  # (row,) trailing, over the horizon
    unit: Array  # (row,) the date's typical volatility: what a label of 1 stands for, up to a slope
    bars: tuple[Array, ...]  # As `bar_shapes` gives them, if a model reads them
    # From here on, a date's values are known only once its labels have matured.
    realized: Array  # (row,)
    order: Array  # (row,) each date's rows by volatility, so that samples owe nothing to tickers' names
    labelled: Array  # (label,) those of `order` whose fill could have happened
    label_dates: Array  # (label,)
    label: Array  # (label,)

    @classmethod
    def build(
        cls,
        bars: Bars,
        table: FactorTable,
        timing: Timing,
        fillable: Array,
        with_bars: bool = False,
        jobs: int | None = 1,
    ) -> "Dataset":
        """`fillable` is (date, asset): whether that date's order could have been filled, either way."""
        members, dates = bars.panel.members, table.dates()
        volatility, realized = side_by_side(
            lambda: trailing_volatility(bars, timing.horizon), lambda: timing.realized(bars.panel), jobs=jobs
        )
        own = volatility[members]
        unit = typical_value(volatility)[dates, 0]
        risk, label, order = side_by_side(
            lambda: risk_features(bars, volatility, timing),
            lambda: labels(bars, np.where(fillable, realized, np.float32("nan")), volatility)[members],
            lambda: _by_volatility(own, table.ranks, table.offsets),
            jobs=jobs,
        )
        labelled = order[np.isfinite(label[order])]
        shapes = bar_shapes(bars, volatility / timing.horizon**0.5) if with_bars else ()
        outcomes = realized[members], order, labelled, dates[labelled], label[labelled]
        return cls(table, dates, risk, own, unit, shapes, *outcomes)

    def with_labels_before(self, matured: int) -> "Dataset":
        """Without a copy, and without the outcomes of dates from `matured` on."""
        rows, count = self.factors.offsets[matured], self.labels_before(matured)
        outcomes = {name: getattr(self, name)[:count] for name in ("labelled", "label_dates", "label")}
        return replace(self, realized=self.realized[:rows], order=self.order[:rows], **outcomes)

    def labels_before(self, date: int) -> int:
        return int(np.searchsorted(self.label_dates, np.int32(date)))

    def in_units(self, rows: Array) -> Array:
        """The rows' returns as slopes are fitted to them."""
        return np.asarray(np.clip(self.realized[rows] / self.unit[rows], -_CLIP, _CLIP))

    def digest(self, start: int, stop: int, matured: int, with_bars: bool) -> str:
        """Of dates start to stop - 1, and of their outcomes before `matured`."""
        inputs, shapes, outcomes = self._digests
        parts = inputs[start:stop], outcomes[start:matured], shapes[start : stop if with_bars else start]
        return xxhash.xxh3_128_hexdigest(np.concatenate(parts).data)

    @cached_property
    def _digests(self) -> tuple[Array, Array, Array]:
        """(date,) each. Expanding windows would otherwise read the early dates again and again."""
        table = self.factors
        label = np.full(len(self.dates), np.nan, np.float32)
        label[self.labelled] = self.label

        def by_date(*arrays: Array) -> Array:
            digests = np.empty(len(table.medians), np.uint64)
            for date, (first, last) in enumerate(pairwise(table.offsets.tolist())):
                state = xxhash.xxh3_64(table.medians[date].tobytes() + table.steps[date].tobytes())
                for array in arrays:
                    state.update(array[first:last].data)
                digests[date] = state.intdigest()
            return digests

        inputs = by_date(table.gaps, table.ranks, self.risk, self.volatility, self.unit)
        return inputs, by_date(*self.bars), by_date(self.realized, label)


def _by_volatility(volatility: Array, ranks: Array, offsets: Array) -> Array:
    """Names without a history share one volatility, so their factors break the tie."""
    keys = volatility.view(np.int32).astype(np.int64) << 32 | _tie_breaks(ranks)
    order = np.empty(len(volatility), np.int32)
    for first, last in pairwise(offsets.tolist()):
        order[first:last] = first + keys[first:last].argsort()
    return order


@kernel
def _tie_breaks(ranks: Array) -> Array:
    keys = np.empty(len(ranks), np.int32)
    for row in range(len(keys)):
        total = np.int32(0)
        for column in range(min(ranks.shape[1], 64)):
            total = np.int32(total + (ranks[row, column] + 128) * np.int32(1 + 1021 * column))
        keys[row] = total
    return keys
