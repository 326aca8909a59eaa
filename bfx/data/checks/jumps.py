"""Finds large moves and measures the evidence around each. It looks both ways in time."""

from typing import NamedTuple

import numpy as np

from bfx.data.calendar import LONGEST_BREAK, in_days
from bfx.data.panel import Panel
from bfx.kernels import Array, kernel, read_only

# Smaller ratios between two prices are not examined.
SMALLEST_JUMP = {"intraday": 1.25, "daily": 1.25, "weekly": 1.4, "monthly": 1.7}
_LEAST_NOISE = {"intraday": 0.002, "daily": 0.005, "weekly": 0.01, "monthly": 0.02}
SURGE = 3.0  # Times the usual volume that marks real news.
FREAK_SIGMAS = 10.0  # The sharpest real reversals among US banks in 2008 reach about 7.
LONG_HALT = 5  # Bars. A name that comes back from one may be a new company.

_BAR_DAYS = {"intraday": 1.0, "daily": 1.4, "weekly": 7.0, "monthly": 30.0}
_NEIGHBOURS = 20  # Bars on each side that set what is usual.
_CHUNK = 20_000


class Jump(NamedTuple):
    """A large move to a close or an open. Moves are logarithms, and NaN means that the data cannot say."""

    row: int
    asset: int
    price: float
    move: float  # From the last close before it.
    market: float  # The other assets' mean move.
    noise: float  # About one standard deviation of this asset's moves nearby.
    history: int  # Bars traded among the neighbours before it.
    afterlife: int  # And among those after it.
    halt: int  # Bars since the last trade.
    bar_range: float  # High over low.
    untraded: float  # The part of the move that lies outside the bar's range.
    overshoot: float  # How far the price lies beyond its own bar's high or low.
    surge: float  # Volume over the usual volume before.
    volume_shift: float  # The usual volume after, over that before.
    earlier_noise: float  # The same as `noise`, from the bars before it alone.
    after_hole: bool  # Whether the last trade is longer ago than any holiday.
    bars: float  # How many bars' worth of news the move holds.
    one_tick: bool  # Whether it is a step or two of a coarse price, as from 0.02 to 0.01.

    def at_the_time(self) -> "Jump":
        """Without what only later bars show."""
        return self._replace(noise=self.earlier_noise, volume_shift=np.nan, afterlife=0)

    @property
    def own_move(self) -> float:
        return self.move - self.market

    @property
    def outside_its_bar(self) -> bool:
        return self.overshoot > 0.5 * abs(self.move)

    @property
    def sigmas(self) -> float:
        return min(abs(self.own_move), abs(self.move)) / self.noise


def find_jumps(panel: Panel, column: str) -> list[Jump]:
    """Jumps in `close`, or values of `open` far from the closes on both sides, by asset and then date."""
    close, price = (read_only(panel[name], np.float64) for name in ("close", column))
    volume = read_only(panel["volume"] if "volume" in panel else np.empty((0, 0)), np.float32)
    places, market = _scan(price, close, volume, SMALLEST_JUMP[panel.bar], column == "open")
    order = np.argsort(places[:, 1], kind="stable")
    jumps: list[Jump] = []
    for start in range(0, len(order), _CHUNK):
        chosen = order[start : start + _CHUNK]
        evidence = _evidence(panel, price, places[chosen], market[chosen])
        jumps += map(Jump._make, zip(*(evidence[name].tolist() for name in Jump._fields), strict=True))
    return jumps


def _evidence(panel: Panel, prices: Array, places: Array, market: Array) -> dict[str, Array]:
    """The fields of Jump, each (jump,)."""
    rows, assets, last_priced, last_traded = places.T

    def cells(column: str, at: Array) -> Array:
        """(jump, bar) values, NaN where the column or the row does not exist."""
        if column not in panel:
            return np.full(at.shape, np.nan)
        values = panel[column][at.clip(0, len(prices) - 1), assets[:, None]].astype(np.float64)
        return np.where((at >= 0) & (at < len(prices)), values, np.nan)

    def neighbours(first: Array) -> tuple[Array, Array]:
        """Sizes of the moves, and the volumes, on the bars that traded."""
        at = first[:, None] + np.arange(-1, _NEIGHBOURS)
        volumes = cells("volume", at[:, 1:])
        sizes = np.abs(np.diff(np.log(cells("close", at))))
        return np.where(volumes == 0, np.nan, sizes), np.where(volumes == 0, np.nan, volumes)

    moves_before, volumes_before = neighbours(last_traded - _NEIGHBOURS + 1)
    moves_after, volumes_after = neighbours(rows + 1)
    noise = np.fmax(_quantile(np.hstack([moves_before, moves_after]), 0.68), _LEAST_NOISE[panel.bar])
    usual = _quantile(volumes_before, 0.5)
    high, low, volume = (cells(name, rows[:, None])[:, 0] for name in ("high", "low", "volume"))
    shift = _quantile(volumes_after, 0.5) / usual
    # A made-up constant volume, or a close copied into high and low, is no evidence.
    varies = (volume != usual) | (_quantile(volumes_before, 0) < _quantile(volumes_before, 1))
    before = last_traded[:, None] - np.arange(_NEIGHBOURS)
    has_range = (high > low) | (cells("high", before) > cells("low", before)).any(axis=1)
    high, low = (np.where(has_range & (low > 0) & (high >= low), edge, np.nan) for edge in (high, low))
    price, previous = prices[rows, assets], panel.close[last_priced, assets]
    rose = price > previous
    days = in_days(panel.dates)
    away = days[rows] - days[np.where(last_traded < 0, last_priced, last_traded)]
    after_hole = away > LONGEST_BREAK[panel.bar]
    return {
        "row": rows,
        "asset": assets,
        "price": price,
        "move": np.log(price / previous),
        "market": market,
        "noise": noise,
        "history": np.isfinite(moves_before).sum(axis=1),
        "afterlife": np.isfinite(moves_after).sum(axis=1),
        "halt": rows - last_traded - 1,
        "bar_range": np.log(high / low),
        "untraded": np.log(np.where(rose, low / previous, previous / high)),
        "overshoot": np.log(np.where(rose, price / high, low / price)),
        "surge": np.where(varies, volume / usual, np.nan),
        "volume_shift": np.where(varies, shift, np.nan),
        "earlier_noise": np.fmax(_quantile(moves_before, 0.68), _LEAST_NOISE[panel.bar]),
        "after_hole": after_hole,
        "bars": np.maximum(rows - last_traded, after_hole * away / _BAR_DAYS[panel.bar]),
        "one_tick": _one_tick(panel.quoted_close[rows, assets], panel.quoted_close[last_priced, assets]),
    }


def _one_tick(price: Array, previous: Array) -> Array:
    ticks = np.stack([price, previous])[:, :, None] / np.array([1, 0.01, 0.001, 0.0001])
    whole = (np.abs(ticks - np.rint(ticks)) < 1e-4).all(axis=0) & (ticks > 0.5).all(axis=0)
    return np.asarray((whole & (np.abs(np.abs(ticks[0] - ticks[1]) - 1.5) < 0.6)).any(axis=1))


def _quantile(values: Array, level: float) -> Array:
    """Of each row's known values, rounding the position down. numpy's nanquantile loops in Python."""
    position = (level * (np.isfinite(values).sum(axis=1) - 1)).astype(np.int64).clip(0)
    found: Array = np.sort(values, axis=1)[np.arange(len(values)), position]
    return found


@kernel
def _scan(
    price: Array, close: Array, volume: Array, smallest: float, both_sides: bool
) -> tuple[Array, Array]:
    """(jump, 4) of row, asset, last priced row and last traded row; and the market's move at each."""
    dates, assets = close.shape
    last_close, ratios = np.full(assets, np.nan), np.empty(assets)
    last_priced, last_traded = np.full(assets, -1), np.full(assets, -1)
    found, moves = [(0, 0, 0, 0) for _ in range(0)], [0.0 for _ in range(0)]
    floor = 1 / smallest
    for t in range(dates):
        total, count = 0.0, 0
        for i in range(assets):
            ratios[i] = price[t, i] / last_close[i]
            known = ratios[i] > 0
            total += min(max(ratios[i], floor), smallest) if known else 0.0
            count += known
        for i in range(assets):
            if ratios[i] > smallest or 0 < ratios[i] < floor:
                again = price[t, i] / close[t, i]
                if not both_sides or (again > smallest if ratios[i] > 1 else again < floor):
                    others = total - (smallest if ratios[i] > 1 else floor)
                    found.append((t, i, last_priced[i], last_traded[i]))
                    moves.append(np.log(others / (count - 1)) if count >= 10 else 0.0)
            if close[t, i] > 0:
                last_close[i], last_priced[i] = close[t, i], t
                last_traded[i] = last_traded[i] if len(volume) and volume[t, i] == 0 else t
    places, market = np.empty((len(found), 4), np.int64), np.empty(len(found))
    for k in range(len(found)):
        places[k, 0], places[k, 1], places[k, 2], places[k, 3] = found[k]
        market[k] = moves[k]
    return places, market
