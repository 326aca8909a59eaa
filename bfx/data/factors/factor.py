"""What a factor is, and the series that most factors start from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bfx.data.factors.operators import change, cs_mean, fill_forward
from bfx.data.panel import Panel
from bfx.kernels import Array


class Bars:
    """What a factor is handed: (date, asset) float32 arrays, with row t known at the close of t.

    `close` carries the last price through gaps. The other series are NaN on a bar with no trade.
    `bars["pe"]` is any column of the data as it was read, and `bars.frame(...)` is the same in pandas.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel = panel

    def __getitem__(self, column: str) -> Array:
        return self.panel[column]

    def frame(self, column: str = "close") -> pd.DataFrame:
        return self.panel.frame(column)

    def in_universe(self, values: Array) -> Array:
        """`values` for each date's members and NaN for the rest: use it before a cross-sectional operator."""
        return np.where(self.panel.members, values, np.float32("nan"))

    @cached_property
    def close(self) -> Array:
        return _shared(fill_forward(self.panel.close.astype(np.float32)))

    @cached_property
    def open(self) -> Array:
        return self.when_traded(self["open"])

    @cached_property
    def high(self) -> Array:
        return self.when_traded(self["high"])

    @cached_property
    def low(self) -> Array:
        return self.when_traded(self["low"])

    @cached_property
    def volume(self) -> Array:
        return self.when_traded(self["volume"])

    @cached_property
    def traded_value(self) -> Array:
        """Money traded on the bar."""
        return self.when_traded(self.panel.traded_value)

    @cached_property
    def returns(self) -> Array:
        """Close to close. The bar that ends a halt holds the whole move."""
        return self.when_traded(change(self.close))

    @cached_property
    def market(self) -> Array:
        """The members' mean return, as (date, 1). Each is capped, so that one bad tick moves it little."""
        return _shared(cs_mean(self.in_universe(np.clip(self.returns, -0.5, 0.5))).astype(np.float32))

    def when_traded(self, values: Array) -> Array:
        """`values`, and NaN on a bar with no trade."""
        return _shared(np.where(self.panel.traded, values.astype(np.float32, copy=False), np.float32("nan")))


def _shared(values: Array) -> Array:
    values.flags.writeable = False
    return values


@dataclass(frozen=True)
class Factor:
    """A named formula. `needs` lists the columns beyond `close` without which it is left out."""

    name: str
    compute: Callable[[Bars], Array | pd.DataFrame]
    needs: tuple[str, ...] = ()
    about: str = ""
