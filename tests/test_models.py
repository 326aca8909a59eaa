"""The contract that every model keeps, and the dropout network against torch's own machinery."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from markets import FORECASTERS, QUICK, random_walks, real_file, small_market, stacked, wide
from scipy import stats

import bfx
from bfx.engine.forecast.models import MODELS
from bfx.engine.forecast.networks.adamw import Course
from bfx.engine.forecast.networks.backpropagation import train
from bfx.engine.forecast.networks.dropout import DropoutNetwork, Masks
from bfx.engine.forecast.networks.torch_dropout import TorchDropoutNetwork
from bfx.engine.products import product

approx = pytest.approx


@pytest.mark.parametrize("model", FORECASTERS)
def test_every_model_finds_a_real_signal_in_return_units(model):
    market = bfx.synthetic_market(60, 700, seed=2, alpha=0.2)
    result = bfx.backtest(market.panel, **FORECASTERS[model], train=300, refit=200, horizon=1, lag=0)
    rows, summary = result.forecasts.dropna(subset="realized"), result.summary.iloc[0]
    assert len(result.forecasts) == market.panel.members[300:].sum()
    assert np.isfinite(rows.drop(columns=["date", "asset"])).all().all()
    truth = market.panel.with_columns(alpha=market.alpha).frame("alpha")
    assert wide(rows, "mu").corrwith(truth, axis=1).mean() > 0.2
    assert 0.4 < np.polyfit(rows["mu"], rows["realized"], 1)[0] < 2.5
    assert rows["sigma"].mean() == approx((rows["realized"] - rows["mu"]).std(), rel=0.35)
    assert summary["coverage_90"] == approx(0.9, abs=0.015)
    # Conformal tracking would make any sigma cover, so the raw intervals are judged too.
    ninety = result.calibration.query("level == 0.9 and slice == 'all'").iloc[0]
    assert ninety["raw_coverage"] == approx(0.9, abs=0.1 if model == "mlp" else 0.025)
    assert ninety["raw_interval_score"] < (1.2 if model == "mlp" else 1.01) * ninety["ewma_interval_score"]


@pytest.mark.parametrize("model", sorted(set(MODELS) - {"mlp"}))
def test_the_epistemic_part_rises_on_unfamiliar_inputs(model):
    prices, rng = random_walks(30, 400, 0), np.random.default_rng(0)
    shift = 2.5 * (np.arange(400) >= 350)[:, None]
    factors = {f"f{k}": prices * 0 + rng.normal(size=prices.shape) + shift for k in range(4)}
    result = bfx.backtest(stacked(close=prices, **factors), factors="f?", model=model, train=300, refit=200)
    novelty = result.returns["market_novelty"]
    assert novelty[:40].mean() == approx(1, abs=0.25)
    assert novelty[-40:].mean() > 1.3 * novelty[:40].mean()


def test_novelty_does_not_follow_the_size_of_mu():
    settings = {"model": "mc-dropout", "train": 300, "set": {"model.epistemic": "dropout"}}
    found = bfx.backtest(small_market(60, 600), **settings).diagnostics.set_index("metric")["value"]
    assert abs(found["novelty_vs_abs_mu"]) < 0.1 < found["sigma_epistemic_vs_abs_mu"]


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(512, 8)).astype("f4")
    network = DropoutNetwork(8, 64, 0.15, seed=0)
    train(network, [(x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2])] * 200, Course(200, 1e-2, 0.1))
    return network, x


def plain_pass(layers, x, first_mask, second_mask):
    first, first_bias, second, second_bias, last, last_bias = map(torch.as_tensor, layers)
    hidden = (torch.as_tensor(x) @ first + first_bias).relu() * first_mask
    return ((hidden @ second + second_bias).relu() * second_mask) @ last[0] + last_bias[0]


def test_closed_form_and_sampled_moments_agree_with_plain_passes(trained):
    network, x = trained
    torch.manual_seed(0)
    with torch.no_grad():
        masks = (torch.nn.functional.dropout(torch.ones(4000, 100, units), 0.15) for units in (64, 32))
        passes = torch.stack(
            [plain_pass(network.layers, x[:100], *pair) for pair in zip(*masks, strict=True)]
        )
    for own_masks in (None, network.draw_passes(4000)):
        mean, variance, _ = network.predict(x[:100], own_masks)
        assert np.abs((mean - passes.mean(0).numpy()) / passes.std(0).numpy()).mean() < 0.05
        assert np.abs(np.sqrt(variance) / passes.std(0).numpy() - 1).mean() < 0.05


@pytest.mark.parametrize(("width", "rows"), [(32, 700), (5, 3), (80, 259)])
def test_both_ways_of_training_equal_autograd_with_torchs_own_adamw(width, rows):
    x = np.random.default_rng(0).normal(size=(rows, 7)).astype("f4")
    y, course, shape = np.sin(x[:, 0]) + x[:, 1] * x[:, 2], Course(20, 1e-2, 0.5), (7, width, 0.2, 3)
    compiled, by_torch, start = (
        DropoutNetwork(*shape),
        TorchDropoutNetwork(*shape, "cpu", None),
        DropoutNetwork(*shape),
    )
    train(compiled, [(x, y)] * 20, course)
    by_torch.train([(x, y)] * 20, course)
    layers, masks = [torch.tensor(own, requires_grad=True) for own in start.layers], Masks(start.draw_masks)
    optimiser = torch.optim.AdamW(layers, betas=(0.9, 0.99), weight_decay=0.5)
    for step in range(20):
        optimiser.param_groups[0]["lr"] = 1e-2 * (1 - step / 20)
        optimiser.zero_grad()
        dropped = [torch.tensor(masks.take(rows * units)).view(rows, units) for units in layers[2].shape]
        (plain_pass(layers, x, *dropped) - torch.tensor(y)).square().mean().backward()
        optimiser.step()
    expected = np.concatenate([own.detach().ravel() for own in layers])
    assert np.abs(expected - start.weights).max() > 0.05
    for network in (compiled, by_torch):
        np.testing.assert_allclose(network.weights, expected, atol=1e-3)
        assert not network.layers.first[:, width:].any() and not network.layers.last[:, width // 2 :].any()


@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 1, 16), (7, 33, 48), (258, 104, 32), (0, 3, 16)])
def test_the_narrow_product_equals_numpys_and_stays_inside_its_array(rows, inner, columns):
    rng = np.random.default_rng(0)
    left, right, start = (
        rng.normal(size=own).astype("f4") for own in ((rows, inner), (inner, columns), (1, columns))
    )
    out = np.zeros((rows + 6, columns), "f4")
    product(left, right, start, out[:rows])
    product(np.asfortranarray(left), right, out[:rows], out[:rows])
    np.testing.assert_allclose(out[:rows], start + 2 * left.astype("f8") @ right, atol=1e-4)
    assert not out[rows:].any()


def test_seeds_repeat_and_differ():
    first, again, other = (
        bfx.backtest(
            small_market(), **QUICK | {"model": "mc-dropout", "seed": seed, "cache": False}
        ).forecasts["mu"]
        for seed in (0, 0, 1)
    )
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda n: (np.full(n, np.nan), np.ones(n)), "diverged"),
        (lambda n: (np.ones(n + 1), np.ones(n)), "one value for each"),
        (lambda n: 1 / 0, r"test_models.py, line \d+: ZeroDivisionError"),
    ],
)
def test_a_broken_model_gives_a_clear_error(answer, message):
    @dataclass(frozen=True)
    class Broken:
        def fit(self, samples):
            return bfx.RowWise(lambda x: answer(len(x)))

    with pytest.raises(bfx.BfxError, match=message):
        bfx.backtest(small_market(), **QUICK | {"model": Broken, "jobs": 1, "cache": False})


def test_the_synthetic_market_has_the_features_that_it_claims():
    market = bfx.synthetic_market()
    returns = market.panel.frame().pct_change()
    assert stats.kurtosis(returns.stack().dropna()) > 2
    assert returns.abs().corrwith(returns.abs().shift()).mean() > 0.05
    truth = market.panel.with_columns(alpha=market.alpha).frame("alpha")
    assert 0.01 < truth.corrwith(returns.shift(-1), axis=1).mean() < 0.05
    assert (
        returns[market.regime_break :][:40].std().mean() > 1.2 * returns[: market.regime_break].std().mean()
    )
    assert returns.iloc[1].isna().any() and returns.iloc[-1].isna().any()


@pytest.mark.parametrize(("name", "start"), [("cn_csi300", "2015-03-19"), ("us_sp500", "2005-01-07")])
def test_intervals_hold_on_the_real_panels(name, start):
    table = (
        bfx.backtest(real_file(f"{name}.parquet"), start=start)
        .calibration.query("level == 0.9")
        .set_index("slice")
    )
    miss = (table["coverage"] - 0.9).abs()
    assert miss["all"] < 0.005
    assert miss.filter(like="year").max() < 0.01 and miss.filter(like="volatility").max() < 0.015
    assert table.loc["all", "interval_score"] < 0.98 * table.loc["all", "ewma_interval_score"]
    assert (table["raw_coverage"] - 0.9).abs().filter(like="volatility").max() < 0.015


def test_the_real_monthly_panel_runs_from_its_own_columns_and_refuses_its_future():
    path = real_file("cn_monthly_characteristics.parquet")
    settings = bfx.backtest(path, factors="turnover,float_mcap,p?,pcf").manifest["settings"]
    assert (settings["horizon"], settings["lag"]) == (1, 0)
    with pytest.raises(bfx.LookAheadError, match="fwd_ret_1m"):
        bfx.backtest(path, factors="*")
