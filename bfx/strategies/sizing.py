"""Sizing: from scores to fractions of equity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from bfx.data.factors.operators import cs_sum, fill_forward
from bfx.engine.costs import NOT_GIVEN
from bfx.engine.targets import Broker, Holdings
from bfx.kernels import Array, kernel, part
from bfx.parameters import parameter
from bfx.strategies.holding import Hold, Rebalance, decision_bars
from bfx.strategies.known import Known
from bfx.strategies.step import Book, PolicyStep, Stage, Step, find

_Weighting = Literal["equal", "value"]
_HOW_WEIGHTED = "Equal weights, or by market cap"


@dataclass(frozen=True)
class LongShort(Step):
    """Dollar-neutral with gross exposure 1, in proportion to each score less the date's mean."""

    stage: ClassVar[Stage] = Stage.SIZE

    def apply(self, book: Book, known: Known) -> Book:
        return book.with_values(_dollar_neutral(np.array(book.values, np.float32), _budget(book)))


@dataclass(frozen=True)
class Quantiles(Step):
    """Dollar-neutral with gross exposure 1: long the top scores and short the bottom."""

    stage: ClassVar[Stage] = Stage.SIZE

    quantile: float = parameter(0.2, "Share of names on each side", above=0, most=0.5)
    weighting: _Weighting = parameter("equal", _HOW_WEIGHTED)
    long_only: bool = parameter(False, "Hold the top share alone")

    def apply(self, book: Book, known: Known) -> Book:
        sides = _sides(np.array(book.values, np.float32), self.quantile)
        sides = sides * np.nan_to_num(known.market_cap) if self.weighting == "value" else sides
        longs, shorts = (_summing_to_one(np.maximum(side, 0)) for side in (sides, -sides))
        both = longs.any(axis=1, keepdims=True) & shorts.any(axis=1, keepdims=True)
        weights = longs if self.long_only else (longs - shorts) * (both / 2)
        return book.with_values(weights * _budget(book)[:, None])


@dataclass(frozen=True)
class TopK(PolicyStep):
    """Long-only. A holding stays until its rank falls below `top` + `drop_buffer`."""

    stage: ClassVar[Stage] = Stage.SIZE

    top: int = parameter(50, "Names held", least=1, most=1_000_000)
    drop_buffer: int | None = parameter(
        None, "Further ranks that a holding may slip (default: top)", least=0, most=1_000_000
    )
    weighting: _Weighting = parameter("equal", _HOW_WEIGHTED)

    def decide(self, book: Book, known: Known, broker: Broker, later: Sequence[Step]) -> Book:
        scores, budget = np.array(book.values, np.float32), _budget(book)
        last_place = self.top + (self.top if self.drop_buffer is None else self.drop_buffer)
        caps = np.nan_to_num(known.market_cap) if self.weighting == "value" else NOT_GIVEN
        policy = _Leaders(scores, caps, budget, self.top, last_place, np.full(scores.shape, np.nan))
        # `hold` averages every bar's book, whichever of them are traded.
        rule = None if find(later, Hold) else find(later, Rebalance)
        broker.follow(policy, decision_bars(known, rule), 0.0)
        return book.with_values(np.nan_to_num(fill_forward(policy.weights)))


class _Leaders(NamedTuple):
    scores: Array
    caps: Array  # Empty for equal weights
    budget: Array
    top: int
    last_place: int
    weights: Array

    @staticmethod
    def decide(policy: "_Leaders", t: int, holdings: Holdings) -> Array:
        sizes = _top(policy.scores[t], holdings.expected, policy.top, policy.last_place)
        if len(policy.caps):
            sizes *= policy.caps[t]
        sizes *= policy.budget[t] / max(sizes.sum(), 1e-300)
        for i in range(len(sizes)):
            policy.weights[t, i] = sizes[i]
        return sizes


def _summing_to_one(sizes: Array) -> Array:
    return np.asarray(sizes / np.maximum(cs_sum(sizes), 1e-300))


def _budget(book: Book) -> Array:
    return np.broadcast_to(book.budget, (len(book.values), 1))[:, 0].astype(np.float64)


@kernel
def _dollar_neutral(scores: Array, budget: Array) -> Array:
    weights = np.zeros(scores.shape)
    for t in range(len(scores)):
        total = count = gross = 0.0
        for score in scores[t]:
            known = abs(score) < np.inf
            total, count = total + (score if known else 0.0), count + known
        mean = total / count
        for i in range(scores.shape[1]):
            weights[t, i] = scores[t, i] - mean if abs(scores[t, i]) < np.inf else 0.0
            gross += abs(weights[t, i])
        # Equal scores differ from their mean by rounding alone, which is no signal.
        scale = budget[t] / gross if gross > 1e-9 * abs(total) else 0.0
        for i in range(scores.shape[1]):
            weights[t, i] *= scale
    return weights


@kernel
def _sides(scores: Array, quantile: float) -> Array:
    """+1 in the top share and -1 in the bottom. Names that tie across a boundary share what lies inside."""
    sides = np.zeros(scores.shape)
    for t in range(len(scores)):
        names = np.flatnonzero(np.abs(scores[t]) < np.inf)
        names, start = names[np.argsort(scores[t][names])], 0
        count = len(names)
        each = max(np.ceil((quantile - 1e-6) * count - 0.5), min(count // 2, 1))  # At least one name a side
        for stop in range(1, count + 1):
            if stop == count or scores[t, names[stop]] != scores[t, names[start]]:
                longs, shorts = stop - max(start, count - each), min(stop, each) - start
                for i in names[start:stop]:
                    sides[t, i] = (max(longs, 0) - max(shorts, 0)) / (stop - start)
                start = stop
    return sides


@part
def _top(scores: Array, held: Array, top: int, last_place: int) -> Array:
    """(asset,) each name's share of a place. Holdings choose first, and names that tie share what is left."""
    names, places, left = np.flatnonzero(np.abs(scores) < np.inf), np.zeros(len(scores)), float(top)
    if len(names) > last_place:
        names = names[scores[names] >= -np.partition(-scores[names], last_place - 1)[last_place - 1]]
    names = names[np.argsort(-scores[names])]
    for incumbents in (True, False):
        group, start = names[(held[names] > 0) == incumbents], 0
        for stop in range(1, len(group) + 1):
            if stop == len(group) or scores[group[stop]] != scores[group[start]]:
                taken = min(left, stop - start)
                for i in group[start:stop]:
                    places[i] = taken / (stop - start)
                left, start = left - taken, stop
    return places
