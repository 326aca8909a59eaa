"""Abstention on the most uncertain names."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from bfx.data.factors.operators import cs_mean, shift, ts_mean
from bfx.engine.forecast.forecast import SigmaKind
from bfx.kernels import Array, kernel
from bfx.parameters import parameter
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Stage, Step


@dataclass(frozen=True)
class Gate(Step):
    """Abstains on the names with the highest sigma.

    A name leaves above `keep` + `buffer` and returns below `keep` - `buffer`, so that it does not flicker.
    Under `optimize` abstaining means not trading: a gated bet may stay but not grow, and every trade must
    clear `caution` epistemic sigmas on top of its costs.
    """

    stage: ClassVar[Stage] = Stage.GATE

    keep: float = parameter(0.95, "Share of names kept", above=0, most=1)
    gate_sigma: SigmaKind = parameter("novelty", "Which sigma the gate uses")
    gate_by: Literal["share", "threshold"] = parameter(
        "share", "That share of today's names, or those under the level that kept it over the past year"
    )
    buffer: float = parameter(
        0.05, "Half-width of the zone in which a name keeps its state", least=0, most=0.5
    )
    freed: Literal["reinvest", "cash"] = parameter("reinvest", "Whether freed weight goes to the other names")
    caution: float = parameter(0.1, "With optimize: epistemic sigmas added to the cost of a trade", least=0)

    def apply(self, book: Book, known: Known) -> Book:
        buffer = min(self.buffer, self.keep / 2, (1 - self.keep) / 2)
        shares = np.array([self.keep - buffer, self.keep, self.keep + buffer])
        if self.gate_by == "share":
            limits = np.tile(shares, (len(book.values), 1))
            level = known.sigma_rank(self.gate_sigma)
            # Names that tie for the lowest sigma have a middling rank, but none is less sure than another.
            limits = np.fmax(limits, np.fmin.reduce(level, axis=1, keepdims=True))
        else:
            level = known.sigma(self.gate_sigma)
            daily = _quantiles(level, known.sigma_rank(self.gate_sigma), shares)
            limits = np.nan_to_num(shift(ts_mean(daily, known.year, 1)), nan=np.inf).astype(np.float64)
            limits[:, shares >= 1] = np.inf
        scores = _gate(np.array(book.values, np.float32), level, limits, known.idle)
        gated = np.where(np.isnan(scores), book.values, np.float32("nan"))
        gate = replace(book, values=scores, gated=gated, caution=self.caution)
        if self.freed == "reinvest":
            return gate
        kept = cs_mean(np.where(np.isnan(book.values), np.float32("nan"), np.isfinite(scores)))
        return replace(gate, budget=book.budget * np.nan_to_num(kept))


@kernel
def _gate(scores: Array, level: Array, limits: Array, idle: Array) -> Array:
    """`limits` is (date, 3): the level at which a name returns, first enters, and leaves."""
    state = np.ones(scores.shape[1], np.int8)
    for t in range(len(scores)):
        if idle[t]:
            continue
        for i in range(scores.shape[1]):
            inside = level[t, i] <= limits[t, state[i]]
            scores[t, i] = scores[t, i] if inside else np.nan
            state[i] = 1 if np.isnan(level[t, i]) else 2 * inside
    return scores


@kernel
def _quantiles(values: Array, ranks: Array, shares: Array) -> Array:
    """(date, share): the largest value whose rank is within each share."""
    out = np.full((len(values), len(shares)), np.nan, np.float32)
    for t in range(len(values)):
        for k in range(len(shares)):
            for i in range(values.shape[1]):
                if ranks[t, i] <= shares[k] and not values[t, i] <= out[t, k]:
                    out[t, k] = values[t, i]
    return out
