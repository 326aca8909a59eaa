"""The neural processes on panels: they use their context, only its matured part, and repeat exactly."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from bfx.engine.forecast.models import MODELS
from bfx.engine.forecast.models.context import Episodes, Memory, band_edges
from bfx.engine.forecast.models.model import Prediction, Predictor
from bfx.engine.forecast.networks.gaussian import Gaussian
from bfx.engine.forecast.samples import Query, ReadyInputs, Samples
from bfx.kernels import Array
from bfx.parameters import configure
from bfx.threads import in_threads

PROCESSES = ("cnp", "np", "anp")
MATURITY, SPLIT, END = 3, 480, 720

Tamper = Callable[[Samples], Samples]


@pytest.fixture(autouse=True, scope="module")
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(before)


def market(names: Array, factors: int = 3) -> Samples:
    """`names` rows on each date. The first factor's return changes sign about every 40 dates."""
    rng = np.random.default_rng(0)
    date = np.repeat(np.arange(len(names), dtype=np.int32), names)
    values = rng.standard_normal((len(date), factors)).astype(np.float32)
    sign = np.repeat((-1) ** np.arange(len(names)), rng.integers(25, 55, len(names)))
    y = 0.5 * sign[date] * values[:, 0] + 0.85 * rng.standard_normal(len(date))
    inputs = ReadyInputs(np.hstack([3**0.5 * np.tanh(values), np.clip(values, -3, 3)]))
    return Samples(inputs, np.arange(len(date)), date, y.astype(np.float32), MATURITY, seed=1)


def query(history: Samples, date: int, tamper: Tamper = lambda context: context) -> Query:
    today = history.between(date, date + 1)
    return Query(today._inputs, today._rows, today.date, tamper(history.between(0, date - MATURITY + 1)))


def fit(name: str, samples: Samples, steps: int = 150) -> Predictor:
    return configure(MODELS[name], {"steps": steps, "batch": 256, "width": 16}).fit(samples)


def emptied(context: Samples) -> Samples:
    return context.select(slice(0))


def shuffled(context: Samples) -> Samples:
    return replace(context, y=np.random.default_rng(0).permutation(context.y))


@cache
def flipping() -> Samples:
    return market(np.full(END, 40))


def skill(name: str, tamper: Tamper = lambda context: context) -> float:
    """The correlation of forecasts with labels after the training window."""
    predictor = fit(name, flipping().between(0, SPLIT - MATURITY + 1))
    means = [predictor.predict(query(flipping(), date, tamper)).mean for date in range(SPLIT, END)]
    return float(np.corrcoef(np.concatenate(means), flipping().between(SPLIT, END).y)[0, 1])


@pytest.mark.parametrize("name", PROCESSES)
def test_the_edge_over_a_model_without_context_comes_from_the_context(name: str) -> None:
    assert skill(name) > 0.25
    assert abs(skill("mlp")) < 0.08
    assert abs(skill(name, emptied)) < 0.08
    assert abs(skill(name, shuffled)) < 0.08


def test_a_training_date_sees_exactly_the_labels_that_had_matured() -> None:
    samples = market(np.full(60, 5))
    episodes, date = Episodes.of(samples, 4, band_edges(12, 3)), 40
    newest = date - MATURITY
    scaled_sums = episodes.bands(np.array([date]))[0] / episodes.scale
    np.testing.assert_allclose(scaled_sums[0], episodes.codes[newest], atol=1e-5)
    np.testing.assert_allclose(scaled_sums.sum(0), episodes.codes[newest - 11 : newest + 1].sum(0), atol=1e-5)
    assert not episodes.bands(np.arange(MATURITY)).any()


def test_forecasts_read_the_same_bands_as_training() -> None:
    names = np.random.default_rng(0).integers(0, 9, 80)
    samples = market(names)
    episodes = Episodes.of(samples, 4, band_edges(12, 3))
    memory, dates = Memory(episodes), np.flatnonzero(names)
    read = np.concatenate([memory.bands(query(samples, date)) for date in dates.tolist()])
    np.testing.assert_allclose(read, episodes.bands(dates), atol=1e-4)


def test_batches_pair_each_row_with_its_own_date_and_reach_every_row() -> None:
    samples = market(np.random.default_rng(0).integers(2, 30, 50))
    numbered = replace(samples, y=np.arange(len(samples), dtype=np.float32))
    episodes = Episodes.of(numbered, 4, band_edges(12, 3))
    x, y, bands, _, names = next(episodes.batches(4096, np.random.default_rng(0)))
    rows = y.astype(np.intp)
    dates = samples.date[rows]
    assert (dates == dates[:, :1]).all()
    assert len(np.unique(rows)) == len(samples)
    np.testing.assert_array_equal(x, samples.x[rows])
    np.testing.assert_array_equal(bands, episodes.bands(dates[:, 0]))
    np.testing.assert_array_equal(names, np.bincount(samples.date)[dates[:, 0]])


@pytest.mark.parametrize("name", PROCESSES)
def test_a_forecast_depends_on_neither_other_threads_nor_earlier_calls(name: str) -> None:
    history = market(np.full(100, 12))

    def last_of(first: int) -> Prediction:
        predictor = fit(name, history.between(0, 70), steps=30)
        return [predictor.predict(query(history, date)) for date in range(first, 100)][-1]

    alone = last_of(99)
    for beside_others in in_threads(last_of, (0, 75, 90), jobs=3):
        np.testing.assert_array_equal(np.array(beside_others), np.array(alone))


@pytest.mark.parametrize("name", PROCESSES)
@pytest.mark.parametrize(
    ("names", "factors"),
    [([2] * 60, 1), ([3, 0, 200, 1, 0, 17] * 8, 3), ([30], 2), ([5000] * 6, 2), ([20] * 30, 250)],
    ids=["two assets", "ragged", "one date", "many names", "many inputs"],
)
def test_odd_panels_give_finite_forecasts(name: str, names: list[int], factors: int) -> None:
    history = market(np.array(names), factors)
    predictor = fit(name, history, steps=5)
    for date in (0, len(names) - 1):  # The first has an empty context.
        parts = np.array(predictor.predict(query(history, date)))
        assert parts.shape == (3, names[date])
        assert np.isfinite(parts).all()
        assert (parts[1:] > 0).all()


@pytest.mark.parametrize("name", PROCESSES)
def test_epistemic_sigma_rises_away_from_the_data_in_directions_that_leave_mu_alone(name: str) -> None:
    history = market(np.full(300, 40))
    predictor, rows = fit(name, history), query(history, 299)
    far = rows._inputs.x.copy()
    far[:, 4:] = 3 * np.sign(far[:, 4:])
    strange = replace(rows, _inputs=ReadyInputs(far))
    assert predictor.predict(strange).epistemic.mean() > 1.5 * predictor.predict(rows).epistemic.mean()


@pytest.mark.parametrize("name", PROCESSES)
def test_the_decoder_learns_which_names_are_noisy(name: str) -> None:
    calm = market(np.full(200, 60))
    history = replace(calm, y=calm.y * np.where(calm.x[:, 2] > 0, np.float32(1.3), np.float32(0.4)))
    rows = query(history, 199)
    noise, noisy = fit(name, history).predict(rows).noise, rows.x[:, 2] > 0
    assert noise is not None
    assert noise[noisy].mean() > 1.4 * noise[~noisy].mean()


def test_gaussian_algebra_matches_torch() -> None:
    a, b, c, d, y = torch.rand(5, 4, 3, generator=torch.Generator().manual_seed(0)) + 0.1
    first, second = torch.distributions.Normal(a, b), torch.distributions.Normal(c, d)
    divergence = torch.distributions.kl_divergence(first, second).sum(-1)
    torch.testing.assert_close(Gaussian(a, b).divergence(Gaussian(c, d)), divergence)
    torch.testing.assert_close(Gaussian(a, b).surprise(y) + np.log(2 * np.pi) / 2, -first.log_prob(y))


def test_listing_models_and_studies_does_not_import_torch() -> None:
    code = "import sys, bfx.engine.forecast.models, bfx.studies; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
