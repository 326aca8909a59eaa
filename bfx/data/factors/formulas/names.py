"""What a name in a formula stands for: an earlier formula, a column, a derived field or a built-in factor."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.formulas.graph import Node
from bfx.data.factors.operators import change, ts_mean
from bfx.data.panel import CANONICAL_DTYPES
from bfx.kernels import Array

_ADV = re.compile(r"adv([1-9][0-9]{0,5})")
_INDUSTRY = "indclass."


def _column(bars: Bars, name: str) -> Array:
    """Sectors and other labels stay whole codes, for neutralising."""
    return bars[name] if bars[name].dtype == np.int16 else bars[name].astype(np.float32, copy=False)


def _vwap(bars: Bars) -> Array:
    if "vwap" in bars.panel:
        return _column(bars, "vwap")
    return np.asarray((_column(bars, "high") + _column(bars, "low") + _column(bars, "close")) / 3)


def _returns(bars: Bars) -> Array:
    return change(bars.close)


def _amount(bars: Bars) -> Array:
    return bars.panel.traded_value


def _adjustment(bars: Bars) -> Array:
    return np.asarray(bars.panel.close / bars.panel.quoted_close, np.float32)


def column(name: str) -> Node:
    return Node(_column, Bars, name, needs=() if name == "close" else [name])


_DERIVED = {
    "returns": Node(_returns, Bars),
    "change": Node(_returns, Bars),
    "vwap": Node(_vwap, Bars, needs=["high", "low"]),
    "amount": Node(_amount, Bars, needs=["volume"]),
    "cap": column("market_cap"),
    "factor": Node(_adjustment, Bars),
}


@dataclass(frozen=True)
class Names:
    """`columns` are the data's. Without them a formula may name any price, and its `needs` say which."""

    columns: Collection[str] = ("open", "high", "low", "close", "volume", "sector")
    built_in: Callable[[], Mapping[str, Factor]] = dict
    formulas: dict[str, Node] = field(default_factory=dict)
    labelled: Collection[str] = ("sector",)  # The columns that were text

    def find(self, written: str) -> Node | None:
        name = bare(written)
        lower = name.lower()
        if name in self.formulas and not written.startswith("$"):
            return self.formulas[name]
        if lower.startswith(_INDUSTRY):
            return self._own(lower.removeprefix(_INDUSTRY)) or column("sector")
        if lower == "amount" and "amount" in self.columns:
            return Node(_amount, Bars)
        if found := self._own(name) or _DERIVED.get(lower):
            return found
        if match := _ADV.fullmatch(lower):
            return Node(ts_mean, self.find("$amount"), int(match[1]), None)
        if lower in CANONICAL_DTYPES:
            return column(lower)
        factor = self.built_in().get(name)
        if factor is None:
            return None
        if isinstance(factor.compute, Node):
            return factor.compute
        return Node(_values, Bars, factor, needs=factor.needs)

    def choices(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *self.formulas, *_DERIVED, "adv20", *self.built_in()]))

    def _own(self, name: str) -> Node | None:
        if name in self.columns:
            return column(name)
        return next((column(own) for own in self.columns if own.lower() == name.lower()), None)


def _values(bars: Bars, factor: Factor) -> Array:
    return np.broadcast_to(np.asarray(factor.compute(bars), np.float32), bars.panel.shape)


def bare(written: str) -> str:
    """
    >>> [bare(name) for name in ("$close", "`P/E`", "pe")]
    ['close', 'P/E', 'pe']
    """
    return written.lstrip("$").strip("`")


def column_name(written: str) -> str:
    """The column to read for a name, in case the data has it."""
    name = bare(written)
    return name[len(_INDUSTRY) :] if name.lower().startswith(_INDUSTRY) else name
