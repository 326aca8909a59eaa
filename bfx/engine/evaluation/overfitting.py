"""How much of a sweep's best result is luck.

Each trial is reduced to a few sums as it finishes, so that no sweep has to hold its returns in memory.

Bailey and Lopez de Prado (2014), "The Deflated Sharpe Ratio"; Bailey, Borwein, Lopez de Prado and Zhu
(2017), "The Probability of Backtest Overfitting".
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from bfx.kernels import Array

BLOCKS = 16

_TIE = 1e-12  # Equal trials may differ by rounding in a matrix product.
_CELLS_IN_CACHE = 30_000
_MOST_CELLS = 65_000_000  # Splits x trials: every split up to 10,000 trials.
_FEWEST_SPLITS = 500


def expected_best_sharpe(trials: int, spread: float) -> float:
    """The expected highest of independent Sharpe ratios with mean 0 and standard deviation `spread`.

    >>> round(expected_best_sharpe(100, (0.5 / 250) ** 0.5), 4)
    0.1132
    """
    if trials < 2:
        return 0.0
    near, far = -ndtri(1 / trials), -ndtri(1 / (trials * np.e))
    return float(spread * ((1 - np.euler_gamma) * near + np.euler_gamma * far))


def deflated_sharpe(
    sharpes_per_bar: ArrayLike, skews: ArrayLike, kurtoses: ArrayLike, bars: ArrayLike
) -> Array:
    """The confidence that each true Sharpe ratio beats the best that luck would give, as (trial,).

    Sharpe ratios are not annualised, and a normal distribution has kurtosis 3. A trial whose Sharpe ratio
    is not finite gets NaN and is not counted. A lone trial is compared with zero.
    """
    sharpes = np.array(sharpes_per_bar, np.float64, ndmin=1)
    sharpes[np.isinf(sharpes)] = np.nan
    luck = _best_by_luck(sharpes)
    variance = 1 - np.asarray(skews) * sharpes + (np.asarray(kurtoses) - 1) / 4 * sharpes**2
    precision = (np.asarray(bars) - 1) / np.where((variance > 0) & (np.asarray(bars) > 1), variance, np.nan)
    confidence: Array = ndtr((sharpes - luck) * np.sqrt(precision))
    return confidence


def deflated_by_error(ratios: ArrayLike, errors: ArrayLike, trials: ArrayLike) -> Array:
    """The same from Sharpe ratios and their standard errors, beside the ratios of all `trials`."""
    with np.errstate(all="ignore"):
        confidence: Array = ndtr(
            (np.asarray(ratios) - _best_by_luck(np.asarray(trials))) / np.asarray(errors)
        )
    return confidence


def block_edges(bars: int, blocks: int = BLOCKS) -> Array:
    """Block b is rows edges[b] to edges[b + 1] - 1. Lengths differ by at most one."""
    return np.arange(blocks + 1) * bars // blocks


def block_moments(returns: Array, blocks: int = BLOCKS) -> Array:
    """Count, sum and sum of squares by block: (block, 3) of (date,), or (trial, block, 3) of (date, trial).

    NaN is skipped. Trials that are compared must share their dates: pad the shorter ones with NaN.
    """
    returns = np.asarray(returns, np.float64)
    edges = block_edges(len(returns), blocks)
    moments = np.empty((*returns.shape[1:], blocks, 3))
    for block in range(blocks):
        values = returns[edges[block] : edges[block + 1]]
        known = np.isfinite(values)
        values = np.where(known, values, 0.0)
        moments[..., block, :] = np.stack([known.sum(0), values.sum(0), (values * values).sum(0)], axis=-1)
    return moments


def overfitting_probability(moments: Array) -> float:
    """How often the best Sharpe ratio on half the blocks is below the median on the other half.

    This is combinatorially symmetric cross-validation on (trial, block, 3) moments. Pure noise gives 0.5 on
    average, since a tie with the median counts as half. NaN without two trials and two blocks. Above 10,000
    trials a fixed sample of the splits is used, which adds a standard error of at most 0.02.
    """
    moments = moments[_usable(moments)]
    filled = np.flatnonzero(moments[:, :, 0].any(axis=0))
    filled = filled[len(filled) % 2 :]
    if len(moments) < 2 or len(filled) < 2:
        return np.nan
    counts, sums, squares = (np.ascontiguousarray(moments[:, filled, k].T) for k in range(3))
    if (counts == counts[:, :1]).all():
        counts = counts[:, :1]
    halves = _halves(len(filled), max(_MOST_CELLS // len(moments), _FEWEST_SPLITS))
    step = max(_CELLS_IN_CACHE // len(moments), 4)
    failures = 0.0
    for start in range(0, len(halves), step):
        chunk = halves[start : start + step]
        first, second = (_merit(half @ counts, half @ sums, half @ squares) for half in (chunk, 1 - chunk))
        failures += _failures(first, second) + _failures(second, first)
    return failures / (2 * len(halves))


def past_only_choice(moments: Array) -> Array:
    """For each block, the trial with the best Sharpe ratio on earlier blocks alone, as (block,).

    `moments` is (trial, block, 3). The choice is -1 until some trial has two returns, so always in the
    first block. Ties go to the first trial.
    """
    choice = np.full(moments.shape[1], -1)
    past = np.zeros((len(moments), 3))
    for block in range(1, moments.shape[1]):
        past += moments[:, block - 1]
        ready = np.flatnonzero((past[:, 0] >= 2) & np.isfinite(past).all(axis=1))
        if len(ready):
            choice[block] = ready[_merit(*past[ready].T).argmax()]
    return choice


def past_only_returns(choice: Array, bars: int, returns_of: Callable[[int], Array]) -> Array:
    """What following `past_only_choice` earned, as (date,), before any cost of switching. NaN with no choice.

    `returns_of(trial)` gives that trial's (date,) returns, and is called once for each chosen trial.
    """
    chosen = np.repeat(choice, np.diff(block_edges(bars, len(choice))))
    earned = np.full(bars, np.nan)
    for trial in np.unique(chosen[chosen >= 0]):
        np.copyto(earned, returns_of(int(trial)), where=chosen == trial)
    return earned


def past_only_sharpes(moments: Array, best: int) -> tuple[float, float]:
    """The Sharpe ratio a bar of following `past_only_choice`, and that of trial `best` on the same blocks."""
    choice = past_only_choice(moments)
    blocks = np.flatnonzero(choice >= 0)
    count, total, squares = np.stack([moments[choice[blocks], blocks], moments[best, blocks]]).sum(axis=1).T
    with np.errstate(all="ignore"):
        deviation = np.sqrt((squares - total * total / count) / (count - 1))
        chosen, hindsight = np.where(deviation > 1e-15, total / count / deviation, np.nan)
    return float(chosen), float(hindsight)


def _best_by_luck(sharpes: Array) -> float:
    known = sharpes[np.isfinite(sharpes)]
    return expected_best_sharpe(len(known), float(known.std(ddof=1)) if len(known) > 1 else 0.0)


def _usable(moments: Array) -> Array:
    usable: Array = np.isfinite(moments).all(axis=(1, 2)) & (moments[:, :, 0].sum(axis=1) >= 2)
    return usable


@lru_cache(maxsize=4)
def _halves(blocks: int, most: int) -> Array:
    """(split, block) of 0 and 1. Each holds block 0, so that the complements are the other splits."""
    others = np.array(list(combinations(range(1, blocks), blocks // 2 - 1)), np.intp)
    if len(others) > most:
        others = np.random.default_rng(0).choice(others, most, replace=False)
    halves = np.zeros((len(others), blocks))
    halves[:, 0] = 1
    np.put_along_axis(halves, others, 1, axis=1)
    return halves


def _merit(counts: Array, sums: Array, squares: Array) -> Array:
    """The signed square of mean over root mean square: ordered like the Sharpe ratio, but inside [-1, 1].

    It needs no root and no subtraction, and a trial that stays in cash scores 0.
    """
    merit: Array = np.abs(sums)
    merit *= sums
    scale = counts * squares
    scale += np.finfo(np.float64).tiny
    merit /= scale
    return merit


def _failures(chosen_on: Array, judged_on: Array) -> float:
    """Splits, out of (split, trial) merits, in which more trials beat the chosen one than trail it."""
    chosen = np.take_along_axis(judged_on, chosen_on.argmax(axis=1)[:, None], axis=1)
    above, below = judged_on > chosen + _TIE, judged_on < chosen - _TIE
    balance = (above.view(np.int8) - below.view(np.int8)).sum(axis=1, dtype=np.int32)
    return float((np.sign(balance) + 1).sum() / 2)
