"""Each name's recent bars, for the models that read sequences."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import ewma, shift
from bfx.engine.forecast.samples import CLIP, Inputs
from bfx.intrinsics import prefetch
from bfx.kernels import Array, kernel

CHANNELS = 5
_STEPS = 127 / CLIP  # Values are kept as whole numbers.


def bar_shapes(bars: Bars, volatility: Array) -> tuple[Array, Array]:
    """For each member's row: its bar as (row, channel) int8, and how many rows back the name's last bar is.

    The channels are the return less the market's, the opening gap, the range, the close's place in the
    range, and volume against its average. `volatility` is one bar's. What the data lacks is 0.
    """
    panel, members = bars.panel, bars.panel.members
    shapes, scale = np.zeros((int(members.sum()), CHANNELS), np.int8), volatility[members]

    def store(channel: int, values: Array) -> None:
        shapes[:, channel] = np.rint(np.nan_to_num(np.clip(values, -CLIP, CLIP)) * _STEPS)

    with np.errstate(all="ignore"):
        store(0, (bars.returns - bars.market)[members] / scale)
        if "open" in panel:
            store(1, np.log(bars.open / shift(bars.close))[members] / scale)
        if "high" in panel and "low" in panel:
            high, low, close = bars.high[members], bars.low[members], bars.close[members]
            store(2, 2 * np.log(np.log(high / low) / (1.5 * scale)))
            store(3, 1.5 * (2 * close - high - low) / (high - low))
        if "volume" in panel:
            store(4, 2 * np.log(bars.volume / ewma(bars.volume, 21))[members])
    return shapes, _rows_back(members)


@dataclass(frozen=True)
class WithBars:
    """Other inputs, followed by `length` bars, oldest first. Those from before the name joined are 0."""

    others: Inputs
    shapes: Array
    back: Array
    length: int
    first_row: int  # Of the window

    @property
    def width(self) -> int:
        return self.others.width + self.length * CHANNELS

    def take(self, rows: Array) -> Array:
        return np.hstack(
            [self.others.take(rows), _gather(self.shapes, self.back, rows, self.length, self.first_row)]
        )


@kernel
def _rows_back(members: Array) -> Array:
    back, last, row = np.zeros(members.sum(), np.int32), np.zeros(members.shape[1], np.int64), 0
    for t in range(len(members)):
        for i in range(members.shape[1]):
            if members[t, i]:
                back[row], last[i] = row - last[i] if t and members[t - 1, i] else 0, row
                row += 1
    return back


@kernel
def _gather(shapes: Array, back: Array, rows: Array, length: int, first_row: int) -> Array:
    x, places, unit = (
        np.zeros((len(rows), length * CHANNELS), np.float32),
        rows.copy(),
        np.float32(1 / _STEPS),
    )
    for bar in range(length - 1, -1, -1):  # Rows innermost, so that each next bar has time to arrive.
        for k in range(len(rows)):
            row = places[k]
            if row >= first_row:
                for channel in range(CHANNELS):
                    x[k, bar * CHANNELS + channel] = shapes[row, channel] * unit
                places[k] = row - back[row] if back[row] else -1
                prefetch(shapes, (row - back[row]) * CHANNELS, CHANNELS)
                prefetch(back, row - back[row], 1)
    return x
