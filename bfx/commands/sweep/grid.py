"""The points of a sweep."""

import math
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bfx.errors import BfxError, unknown
from bfx.parameters import fields_of
from bfx.settings import (
    DataSettings,
    ForecastSettings,
    ProcessSettings,
    Settings,
    TradingSettings,
    belongs_to,
)

MOST_POINTS = 100_000
_ASSUMPTIONS = ("start", "end", "lag", "fill", "market", "factor_delay", "repair", "liquidity_floor")
_RANGE = re.compile(r"([-+.\de]+):([-+.\de]+):(\d+)")


@dataclass(frozen=True)
class Grid:
    """Points are numbered as in nested loops over the keys, the last key innermost."""

    axes: Mapping[str, Sequence[Any]]
    numbers: Sequence[int]  # Of the points to run, among all combinations

    @classmethod
    def of(cls, request: Mapping[str, Any] | None, sample: int | None, seed: int) -> "Grid":
        if not request:
            raise BfxError("A sweep needs a grid, as in --grid strategy.keep=0.7,0.9 --grid cost_bps=0,5.")
        allowed = [
            key for key in fields_of(Settings) if key not in (*fields_of(ProcessSettings), "set", "column")
        ]
        for key in request:
            if key not in allowed and not key.startswith(("model.", "strategy.")):
                raise unknown("grid key", key, allowed)
        axes = {key: _values(key, values) for key, values in request.items()}
        size = math.prod(map(len, axes.values()))
        if (count := min(sample or size, size)) > MOST_POINTS:
            raise BfxError(
                f"The grid has {count:,} points, and the limit is {MOST_POINTS:,}. "
                "Use fewer values, or --sample N for a random part of it."
            )
        if count == size:
            return cls(axes, range(size))
        rng = random.Random(seed)
        drawn: set[int] = set()
        while len(drawn) < count:
            drawn.add(rng.randrange(size))
        return cls(axes, sorted(drawn))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def scenario_keys(self) -> list[str]:
        """Keys that say what the world is like, which nobody gets to choose. The others make trials."""
        return [
            key
            for key in self.axes
            if key in _ASSUMPTIONS or belongs_to(TradingSettings, key) or belongs_to(DataSettings, key)
        ]

    def places(self, point: int) -> dict[str, int]:
        """Where on each axis the point lies."""
        number, places = self.numbers[point], {}
        for key, values in reversed(list(self.axes.items())):
            number, places[key] = divmod(number, len(values))
        return {key: places[key] for key in self.axes}

    def values(self, point: int) -> dict[str, Any]:
        return {key: self.axes[key][place] for key, place in self.places(point).items()}

    def groups(self, points: Iterable[int]) -> list[list[int]]:
        """Points that share forecasts, each group ordered so that neighbours share a strategy."""
        groups: dict[tuple[int, ...], list[tuple[tuple[int, ...], int]]] = {}
        for point in points:
            places = self.places(point)
            shared = tuple(place for key, place in places.items() if belongs_to(ForecastSettings, key))
            strategy = tuple(place for key, place in places.items() if key.startswith("strategy"))
            groups.setdefault(shared, []).append((strategy, point))
        return [[point for _, point in sorted(group)] for group in groups.values()]


def _values(key: str, request: Any) -> list[Any]:
    if isinstance(request, str):
        if spaced := _RANGE.fullmatch(request.strip()):
            return _spaced(key, *spaced.groups())
        request = [_number_or_text(item.strip()) for item in request.split(",") if item.strip()]
    elif not isinstance(request, Iterable):
        request = [request]
    values = [value.item() if getattr(value, "shape", None) == () else value for value in request]
    if not values:
        raise BfxError(f"The grid gives no values for {key}.")
    distinct = {value if isinstance(value, str | int | float) else id(value): value for value in values}
    return list(distinct.values())


def _spaced(key: str, low: str, high: str, count: str) -> list[Any]:
    try:
        start, stop, steps = float(low), float(high), int(count) - 1
    except ValueError:
        steps = 0
    if not 0 < steps < MOST_POINTS:
        raise BfxError(
            f"{key}={low}:{high}:{count} must be LOW:HIGH:COUNT, with 2 to {MOST_POINTS:,} values."
        )
    return [float(f"{start + (stop - start) * step / steps:.10g}") for step in range(steps + 1)]


def _number_or_text(item: str) -> Any:
    for kind in (int, float):
        try:
            return kind(item) if math.isfinite(float(item)) else item
        except ValueError:
            continue
    return item
