"""The Panel: what the market showed, as date x asset arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xxhash

from bfx.data.calendar import Bar, bar_of, in_days, keep_places
from bfx.errors import BfxError, unknown
from bfx.kernels import Array

# Never adjusted, and NaN where the data does not say. `shortable` is 1 or 0.
MARKET_COLUMNS = (
    "amount", "bid", "ask", "spread", "market_cap", "benchmark_weight", "shortable", "borrow_bps",
)  # fmt: skip

# Prices that money changes hands at keep full precision. Any other column is float32.
CANONICAL_DTYPES: Mapping[str, type] = {
    "close": np.float64,
    "open": np.float64,
    "high": np.float32,
    "low": np.float32,
    "volume": np.float32,
    "in_universe": np.bool_,
    "sector": np.int16,
    "delisting_return": np.float64,
    "limit_up": np.float32,
    "limit_down": np.float32,
    "is_st": np.bool_,
    "raw_close": np.float32,
    **dict.fromkeys(MARKET_COLUMNS, np.float32),
}


class Rescaling(NamedTuple):
    """From `date` on, the prices of the asset at this position are the quoted ones times `shares`."""

    date: pd.Timestamp
    asset: int
    shares: float


@dataclass(frozen=True, eq=False)
class Panel:
    """Read-only (date, asset) arrays. Row t was known at the close of t.

    Dates ascend and carry no time zone. Assets are sorted text, so that their order in a file changes
    nothing. Prices are adjusted, positive or NaN; `raw_close` is the price as quoted, where it differs.
    `volume` counts shares at the quoted price, and `amount` is money. `bid` and `ask` stay as quoted.
    `sector` holds positions in `sectors`, and -1 where unknown.
    """

    dates: pd.DatetimeIndex
    assets: "pd.Index[str]"
    columns: Mapping[str, Array]
    sectors: tuple[str, ...] = ()
    name: str = "data"
    synthetic: bool = False
    notes: tuple[str, ...] = field(default=(), repr=False)  # How the source was read, for the screen.
    set_aside: pd.DataFrame | None = field(default=None, repr=False)  # Rows that the reader could not use.
    utc_offsets: "pd.Series[pd.Timedelta] | None" = field(default=None, repr=False)  # By day, if zoned
    times_of_day: "pd.Series[pd.Timedelta] | None" = field(default=None, repr=False)  # By day, as stamped
    adjusted: bool = False  # True only where the source says that its prices allow for splits.
    fixed_bar: Bar | None = field(default=None, repr=False)
    rescalings: tuple[Rescaling, ...] = field(default=(), repr=False)  # Jumps that decisions do not see

    def __post_init__(self) -> None:
        for values in self.columns.values():
            values.flags.writeable = False

    def __repr__(self) -> str:
        span = f"{self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d}"
        return f"<Panel {self.name}: {len(self.assets)} assets, {span}, columns {', '.join(self.columns)}>"

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def __getitem__(self, column: str) -> Array:
        if column not in self.columns:
            raise unknown("column", column, self.columns)
        return self.columns[column]

    @property
    def close(self) -> Array:
        return self.columns["close"]

    @property
    def quoted_close(self) -> Array:
        """The price that shares changed hands at, where the data has it, else the adjusted close."""
        return self.columns.get("raw_close", self.close)

    @cached_property
    def traded_value(self) -> Array:
        """Money traded on the bar, as float32: `amount`, else quoted price x shares. NaN where unknown."""
        value = self.columns.get("amount")
        if "volume" in self and (value is None or not (value > 0).all()):
            quoted = np.where(np.isnan(self.quoted_close), self.close, self.quoted_close)
            estimate = (quoted * self["volume"]).astype(np.float32)
            value = estimate if value is None else np.where(value > 0, value, np.fmax(estimate, value))
        if value is None:
            value = np.full(self.shape, np.nan, np.float32)
        value.flags.writeable = False
        return value

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dates), len(self.assets)

    @cached_property
    def priced_members(self) -> Array:
        """True where an asset is in the universe and has a price. Forecasts are scored on these."""
        priced: Array = np.isfinite(self.close)
        return priced & self["in_universe"] if "in_universe" in self else priced

    @cached_property
    def members(self) -> Array:
        """The priced members, and those that are briefly absent: on a holiday, or in a short halt."""
        members, delisting = self.priced_members.copy(), self.columns.get("delisting_return")
        delisted = np.empty((0, 0), bool) if delisting is None else np.isfinite(delisting)
        keep_places(members, np.isfinite(self.close), delisted, in_days(self.dates))
        return members

    @cached_property
    def last_sector(self) -> Array:
        """`sector`, carried through the bars that do not state it. All -1 without the column."""
        sectors = np.array(self["sector"]) if "sector" in self else np.full(self.shape, -1, np.int16)
        for row in np.flatnonzero((sectors[1:] < 0).any(axis=1) & ("sector" in self)) + 1:
            np.copyto(sectors[row], sectors[row - 1], where=sectors[row] < 0)
        return sectors

    @cached_property
    def traded(self) -> Array:
        """True where there is a price and the volume is not zero."""
        priced: Array = np.isfinite(self.close)
        return priced & (self["volume"] != 0) if "volume" in self else priced

    @cached_property
    def bar(self) -> Bar:
        """The kind of bar that the bulk of the rows have. A run fixes it on its own rows."""
        return self.fixed_bar or bar_of(self.dates, np.isfinite(self.close))

    def between(self, start: int, stop: int) -> "Panel":
        """Rows start to stop - 1, without a copy."""
        columns = {name: values[start:stop] for name, values in self.columns.items()}
        return replace(self, dates=self.dates[start:stop], columns=columns)

    def with_columns(self, **columns: Array) -> "Panel":
        return replace(self, columns={**self.columns, **columns})

    def frame(self, column: str = "close") -> pd.DataFrame:
        """One column as a date x asset DataFrame."""
        return pd.DataFrame(self[column], self.dates.rename("date"), self.assets.rename("asset"))

    def aligned(self, values: Any, source: str, rows: slice = slice(None)) -> Array:
        """What a user's code gave, as a (date, asset) or (date, 1) array. A DataFrame goes by its labels."""
        dates = self.dates[rows]
        if isinstance(values, pd.DataFrame):
            axes: dict[str, Any] = {"index": dates, "columns": self.assets}
            for axis, labels in axes.items():
                if isinstance(
                    own := getattr(values, axis), pd.RangeIndex
                ):  # Made from an array, so unlabelled
                    continue
                if not own.isin(labels).any():
                    raise BfxError(
                        f"{source} returned a DataFrame whose labels are not the data's dates and assets."
                    )
                values = values.reindex(**{axis: labels})
        if np.shape(values) not in ((len(dates), len(self.assets)), (len(dates), 1)):
            raise BfxError(
                f"{source} returned shape {np.shape(values)}. Return a date x asset DataFrame, "
                f"or an array of shape {(len(dates), len(self.assets))}."
            )
        return np.asarray(values)

    def to_frame(self) -> pd.DataFrame:
        """The long canonical table: a row for each date and asset with a price or a delisting return."""
        present = np.isfinite(self.close)
        if "delisting_return" in self:
            present |= np.isfinite(self["delisting_return"])
        rows, positions = np.nonzero(present)
        table = pd.DataFrame({"date": self.dates[rows], "asset": self.assets[positions]})
        values = pd.DataFrame({name: values[present] for name, values in self.columns.items()})
        if "sector" in self:
            values["sector"] = pd.Categorical.from_codes(self["sector"][present], pd.Index(self.sectors))
        if self.adjusted and "raw_close" not in self:  # Either column tells a reader so.
            values["adj_close"] = values["close"]
        return pd.concat([table, values], axis=1)

    def digest(self) -> str:
        """A hash of every date, name and value."""
        state = xxhash.xxh3_128(self.dates.as_unit("ns").to_numpy().tobytes())
        state.update(repr((list(self.assets), self.sectors)).encode())
        for name in sorted(self.columns):
            state.update(name.encode())
            state.update(np.ascontiguousarray(self.columns[name]).data)
        return state.hexdigest()
