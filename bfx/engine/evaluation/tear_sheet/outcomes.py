"""What every factor of a tear sheet is measured against, worked out once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bfx.data.factors.operators import cs_rank, shift
from bfx.data.panel import Panel
from bfx.engine.costs import Costs
from bfx.engine.evaluation.tear_sheet.ranks import Ordered
from bfx.engine.forecast.timing import marks
from bfx.engine.trading.venue import CLOSED_OUT, NO_SHORTS, Venue
from bfx.kernels import Array

_NAN = np.float32("nan")
_THIRDS = ("least traded", "middle", "most traded")


@dataclass(frozen=True, eq=False)
class Packing:
    """Each date's members moved to the left. All arrays of a tear sheet are (date, place)."""

    rows: slice
    members: Array  # (date, asset)
    used: Array  # (date, place)

    @classmethod
    def of(cls, panel: Panel, rows: slice) -> "Packing":
        members = panel.priced_members[rows]
        counts = members.sum(axis=1, keepdims=True)
        return cls(rows, members, np.arange(max(counts.max(), 1)) < counts)

    def __call__(self, values: Array, empty: float = np.nan, kind: type = np.float32) -> Array:
        """From (date, asset) on the packing's own rows."""
        packed: Array = np.full(self.used.shape, empty, kind)
        packed[self.used] = values[self.members]
        return packed


@dataclass(frozen=True, eq=False)
class Grouping:
    names: Sequence[str]
    codes: Array  # Positions in `names`, and len(names) for a name in no group


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Returns are missing where the name was halted or locked at a price limit on the fill bar."""

    packing: Packing
    horizon: int
    returns: Mapping[int, Ordered]  # By horizon
    fillable: Array  # 0, or NaN
    groupings: Mapping[str, Grouping]
    earlier: Array  # The place of the same asset a horizon before, or -1
    round_trip: Array  # The cost of buying and selling, over the value
    borrow: float  # A year

    @classmethod
    def of(
        cls, panel: Panel, venue: Venue, costs: Costs, horizons: Sequence[int], liquidity: Array | None
    ) -> "Outcomes":
        """`panel` is the data as decisions saw it. No return reaches past the venue's rows."""
        rows, timing, packing = venue.rows, venue.timing, Packing.of(panel, venue.rows)
        blocked = venue.status & ~np.uint8(NO_SHORTS | CLOSED_OUT) != 0
        fillable = packing(_later(np.where(blocked, _NAN, np.float32(0)), timing.lag))
        prices, returns = marks(venue.panel, timing.at_open)[rows], {}
        for horizon in sorted({*horizons, timing.horizon}):
            with np.errstate(all="ignore"):
                growth = _later(prices, replace(timing, horizon=horizon).maturity) / _later(
                    prices, timing.lag
                )
            returns[horizon] = Ordered.of(packing(growth - 1) + fillable)

        places = np.where(packing.members, packing.members.cumsum(axis=1, dtype=np.int32) - 1, _NAN)
        earlier = packing(np.nan_to_num(shift(places, timing.horizon), nan=-1), -1, np.int32)
        frictions = venue.frictions
        spread = 2 * packing(frictions.half_spread) if len(frictions.half_spread) else np.zeros_like(fillable)
        fees = costs.buy + costs.sell + frictions.stamp_duty.sum(axis=1, keepdims=True)
        round_trip = spread + fees.astype(np.float32)
        groupings = _groupings(panel, packing, liquidity)
        return cls(
            packing,
            timing.horizon,
            returns,
            fillable,
            groupings,
            earlier,
            round_trip,
            costs.borrow,
        )


def _later(values: Array, bars: int) -> Array:
    return shift(values[::-1], bars)[::-1]


def _groupings(panel: Panel, packing: Packing, liquidity: Array | None) -> dict[str, Grouping]:
    groupings, rows = {}, packing.rows
    if "sector" in panel:
        codes = packing(panel["sector"][rows], -1, np.int32)
        groupings["sector"] = Grouping(panel.sectors, np.where(codes < 0, len(panel.sectors), codes))
    if liquidity is not None:
        thirds = np.nan_to_num(cs_rank(packing(liquidity[rows])), nan=1) * len(_THIRDS)
        groupings["liquidity"] = Grouping(_THIRDS, thirds.astype(np.int32))
    return groupings
