"""Overfitting statistics against a published example, brute force and noise."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from bfx.engine.evaluation import overfitting
from bfx.engine.evaluation.overfitting import (
    block_moments,
    deflated_sharpe,
    overfitting_probability,
    past_only_choice,
    past_only_returns,
)
from bfx.engine.evaluation.performance import sharpe_moments


def noise(dates: int, trials: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, 0.01, (dates, trials))


def sharpes(returns: np.ndarray) -> np.ndarray:
    return np.nanmean(returns, axis=0) / np.nanstd(returns, axis=0)


def test_the_papers_numerical_example() -> None:
    # Bailey and Lopez de Prado (2014): 100 trials whose annual Sharpe ratios have variance 1/2, the best
    # 2.5 over 1,250 days at 250 a year, with skew -3 and kurtosis 10.
    annual = stats.zscore(np.arange(100), ddof=1) * 0.5**0.5
    annual += 2.5 - annual.max()
    assert deflated_sharpe(annual / 250**0.5, -3, 10, 1250)[-1] == pytest.approx(0.9004, abs=5e-5)


def test_a_lone_trial_is_compared_with_zero_and_failed_ones_do_not_count() -> None:
    expected = stats.norm.cdf(0.1 * 20 / 1.005**0.5)
    np.testing.assert_allclose(deflated_sharpe([0.1, np.nan, np.inf], 0, 3, 401), [expected, np.nan, np.nan])
    assert np.isnan(deflated_sharpe([0.1], 0, 3, 0)).all()
    assert deflated_sharpe([], [], [], []).shape == (0,)


def test_the_best_of_noise_is_not_significant_but_skill_is() -> None:
    for seed in range(10):
        returns = noise(500, 50, seed)
        assert deflated_sharpe(*np.array([sharpe_moments(r) for r in returns.T]).T).max() < 0.95
    returns[:, 7] += 0.004
    assert deflated_sharpe(*np.array([sharpe_moments(r) for r in returns.T]).T)[7] > 0.95


def test_sharpe_moments_agree_with_scipy() -> None:
    returns = noise(200, 1)[:, 0] ** 3
    expected = returns.mean() / returns.std(ddof=1), stats.skew(returns), stats.kurtosis(returns) + 3, 200
    assert sharpe_moments(np.append(returns, np.nan)) == pytest.approx(expected)
    assert np.isnan(sharpe_moments(np.full(10, 0.01))[0])


def test_block_moments_by_hand() -> None:
    returns = np.array([1, 2, 3, np.nan, -4])
    assert block_moments(returns, 2).tolist() == [[2, 3, 5], [2, -1, 25]]
    assert block_moments(returns).shape == (16, 3)
    np.testing.assert_array_equal(block_moments(np.c_[-returns, returns])[1], block_moments(returns))


@pytest.mark.parametrize("missing", [False, True])
def test_overfitting_probability_equals_the_logit_definition(missing: bool) -> None:
    returns = noise(203, 12) + np.linspace(0, 0.001, 12)
    if missing:
        returns[:40, 3] = np.nan
    block = np.repeat(np.arange(8), [25, 25, 26, 25, 25, 26, 25, 26])
    logits = []
    for half in combinations(range(8), 4):
        inside = np.isin(block, half)
        rank = stats.rankdata(sharpes(returns[~inside]))[sharpes(returns[inside]).argmax()] / 13
        logits.append(np.log(rank / (1 - rank)))
    assert overfitting_probability(block_moments(returns, 8)) == pytest.approx(np.mean(np.array(logits) <= 0))


def test_overfitting_probability_of_noise_skill_and_pure_hindsight() -> None:
    found = [overfitting_probability(block_moments(noise(320, 21, seed))) for seed in range(40)]
    assert np.mean(found) == pytest.approx(0.5, abs=0.08)
    returns = noise(320, 21)
    assert overfitting_probability(block_moments(returns - returns.mean(axis=0))) == 1
    returns[:, 4] += 0.01
    assert overfitting_probability(block_moments(returns)) == 0


def test_a_sample_of_splits_comes_close(monkeypatch: pytest.MonkeyPatch) -> None:
    moments = block_moments(noise(320, 40))
    exact = overfitting_probability(moments)
    monkeypatch.setattr(overfitting, "_MOST_CELLS", 1)
    assert overfitting_probability(moments) == pytest.approx(exact, abs=0.05)


def test_degenerate_sweeps() -> None:
    returns = noise(320, 6)
    assert np.isnan(overfitting_probability(block_moments(returns[:, :1])))
    assert np.isnan(overfitting_probability(block_moments(returns[:1])))
    assert overfitting_probability(block_moments(np.zeros((320, 6)))) == 0.5
    assert overfitting_probability(block_moments(np.tile(returns[:, :1], 7))) == 0.5
    with_failed = block_moments(np.c_[np.full(320, np.nan), returns])
    assert overfitting_probability(with_failed) == overfitting_probability(block_moments(returns))
    assert past_only_choice(with_failed[:1]).tolist() == [-1] * 16
    assert past_only_choice(with_failed[:2]).tolist() == [-1] + [1] * 15


def test_the_past_only_choice_uses_earlier_bars_alone() -> None:
    returns = noise(160, 30)
    choice = past_only_choice(block_moments(returns))
    assert choice.tolist() == [-1] + [sharpes(returns[:stop]).argmax() for stop in range(10, 160, 10)]
    earned = past_only_returns(choice, 160, lambda trial: returns[:, trial])
    assert np.isnan(earned[:10]).all()
    assert earned[10:].tolist() == [returns[t, choice[t // 10]] for t in range(10, 160)]


def test_on_noise_the_past_only_choice_earns_nothing() -> None:
    returns = noise(3200, 200)
    earned = past_only_returns(
        past_only_choice(block_moments(returns)), 3200, lambda trial: returns[:, trial]
    )
    assert abs(sharpes(earned)) * 3000**0.5 < 2 < sharpes(returns).max() * 3200**0.5
