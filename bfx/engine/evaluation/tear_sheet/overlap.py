"""How much factors have in common: their correlations, and what one adds to a chosen set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bfx.engine.evaluation.tear_sheet.ranks import FEWEST_NAMES
from bfx.kernels import Array

_MOST_DATES, _FEWEST_DATES, _MOST_CELLS = 250, 10, 50_000_000
_CELLS_AT_ONCE = 200_000
_RIDGE = 1e-6  # For each name, against a variance of 1/12. It only keeps equal factors apart.
_NOTHING_LEFT = 1e-3  # Of a factor's variance


def sampled_dates(shape: tuple[int, ...], factors: int) -> Array:
    """Evenly spread. Correlations change slowly, and there is one for every pair."""
    count = min(max(_MOST_CELLS // (factors * shape[1]), _FEWEST_DATES), _MOST_DATES, shape[0])
    return np.linspace(0, shape[0] - 1, count).round().astype(int)


def rank_correlations(samples: Array) -> Array:
    """(factor, factor) from (factor, cell) centred ranks, each pair over the cells that both have."""
    known, ranks = np.isfinite(samples).astype(np.float32), np.nan_to_num(samples)
    squares = np.square(ranks) @ known.T
    with np.errstate(all="ignore"):
        return np.asarray(np.clip(ranks @ ranks.T / np.sqrt(squares * squares.T), -1, 1))


@dataclass(frozen=True, eq=False)
class Baseline:
    """The chosen set: (date, 1 + factor, place) centred ranks after a constant, and 0 where missing."""

    names: Sequence[str | None]  # Of those that are also being judged
    design: Array

    def added_ic(self, name: str, ranks: Array, outcomes: Array) -> Array:
        """(date,) the Rank IC of what a regression on the set leaves of `ranks`.

        A factor that is in the set is held against the rest of it.
        """
        columns = [0, *(place + 1 for place, other in enumerate(self.names) if other != name)]
        step, added = max(_CELLS_AT_ONCE // self.design[0].size, 1), np.empty(len(ranks))
        for start in range(0, len(ranks), step):
            rows = slice(start, start + step)
            pair = np.stack([ranks[rows], outcomes[rows]], axis=1)
            known = np.isfinite(pair[:, :1] + pair[:, 1:])
            terms = np.concatenate([self.design[rows, columns] * known, np.where(known, pair, 0)], axis=1)
            added[rows] = _residual_correlation((terms @ terms.transpose(0, 2, 1)).astype(np.float64))
        return added


def _residual_correlation(gram: Array) -> Array:
    """From (date, term, term) sums of products. The terms are a constant, the set, a factor and a return."""
    count, size = gram[:, 0, 0], gram.shape[1] - 2
    ridge = _RIDGE * np.maximum(count, 1)[:, None, None] * np.eye(size)
    slopes = np.linalg.solve(gram[:, :size, :size] + ridge, gram[:, :size, size, None])
    left, joint = (gram[:, size, size:] - (slopes * gram[:, :size, size:]).sum(axis=1)).T
    with np.errstate(all="ignore"):
        whole, outcome = (gram[:, k, k] - gram[:, 0, k] ** 2 / count for k in (size, size + 1))
        added = np.where(left > _NOTHING_LEFT * whole, joint / np.sqrt(left * outcome), 0)
    usable = (count >= size + FEWEST_NAMES) & (whole > _RIDGE * count) & (outcome > _RIDGE * count)
    return np.where(usable, added, np.nan)
