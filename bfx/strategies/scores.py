"""Scores: how mu and sigma combine into one number for each name."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.operators import cs_zscore
from bfx.engine.forecast.forecast import SigmaKind
from bfx.kernels import Array
from bfx.parameters import parameter
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Step

_WHICH = "Which sigma the score uses"


@dataclass(frozen=True)
class MuOverSigma(Step):
    """mu / sigma."""

    score_sigma: SigmaKind = parameter("total", _WHICH)

    def apply(self, book: Book, known: Known) -> Book:
        return book.with_values(book.values / _divisor(known, self.score_sigma))


@dataclass(frozen=True)
class Kelly(Step):
    """mu / sigma^2."""

    score_sigma: SigmaKind = parameter("total", _WHICH)

    def apply(self, book: Book, known: Known) -> Book:
        return book.with_values(book.values / _divisor(known, self.score_sigma) ** 2)


@dataclass(frozen=True)
class Sigmoid(Step):
    """mu x sigmoid(-steepness x z), where z is sigma standardised among the date's names."""

    score_sigma: SigmaKind = parameter("novelty", _WHICH)
    steepness: float = parameter(1.0, "How fast a bet shrinks as sigma rises", least=0)

    def apply(self, book: Book, known: Known) -> Book:
        standardised = cs_zscore(known.sigma(self.score_sigma))
        return book.with_values(book.values * (0.5 - 0.5 * np.tanh(0.5 * self.steepness * standardised)))


@dataclass(frozen=True)
class Shrink(Step):
    """mu moved towards zero by k sigma, and no further."""

    score_sigma: SigmaKind = parameter("epistemic", _WHICH)
    k: float = parameter(0.25, "Sigmas taken off the size of mu", least=0)

    def apply(self, book: Book, known: Known) -> Book:
        size = np.maximum(np.abs(book.values) - self.k * known.sigma(self.score_sigma), 0)
        return book.with_values(np.copysign(size, book.values))


def _divisor(known: Known, kind: SigmaKind) -> Array:
    """A model without an epistemic part gives zeros, which would make every score infinite."""
    return np.asarray(np.maximum(known.sigma(kind), np.float32(1e-9)))
