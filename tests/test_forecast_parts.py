"""Labels, mu's scale, blends, importance, sequences and skew, on markets whose truth is known."""

import numpy as np
import pytest
import torch
from markets import QUICK, bar_table, random_walks, small_market, stacked, wide

import bfx
from bfx.engine.forecast.importance import importance
from bfx.engine.forecast.labels import labels
from bfx.engine.forecast.networks.sequences import Sequences
from bfx.engine.forecast.networks.training import Network
from bfx.engine.forecast.window import _split

approx = pytest.approx
DAILY = {"horizon": 1, "lag": 0, "train": 200, "strategy": "mu", "model": "ridge"}


def planted(shocks, beta=0.004):
    """Tomorrow's return is `beta` times today's f0, plus the (date, asset) shocks. f1 and f2 are idle."""
    frame, rng = random_walks(*shocks.shape[::-1], 0), np.random.default_rng(1)
    factors = {f"f{k}": frame * 0 + rng.normal(size=frame.shape) for k in range(3)}
    returns = (beta * factors["f0"]).shift(fill_value=0) + shocks
    return stacked(close=50 * (1 + returns).cumprod(), **factors)


def shocks(bars=700, assets=80):
    return 0.02 * np.random.default_rng(2).normal(size=(bars, assets))


class Column:
    """Bets on one input, at ten times the size that it deserves."""

    def __init__(self, place):
        self.place = place

    def fit(self, samples):
        return bfx.RowWise(lambda x: bfx.Prediction(2 * x[:, self.place], np.full(len(x), 0.01)))


def test_the_manuals_label():
    returns, volatility = np.float32([[0.12, 0, -0.01, -0.11]]), np.float32([[0.09, 0.04, 0.04, 0.04]])
    bars = bfx.Bars(bfx.read_panel(random_walks(4, 3, 0)))
    assert labels(bars, returns, volatility)[0] == approx([1.42, 0.23, -0.29, -1.36], abs=0.005)


def test_labels_lose_most_of_what_a_sector_shares():
    rng, side = np.random.default_rng(0), np.where(np.arange(80) < 40, 1, -1)
    returns = shocks(400) + 0.02 * rng.normal(size=(400, 1)) * side
    bars = bfx.Bars(bfx.read_panel(random_walks(80, 400, 0) * 0 + np.cumprod(1 + returns, axis=0)))
    found = labels(bars, returns.astype("f4"), np.full(returns.shape, 0.028, "f4"))
    before, after = ((part @ side / 80).std() for part in (found[:126], found[126:]))
    assert after < 0.65 * before


def test_a_gain_that_could_not_be_had_is_neither_learnt_nor_scored():
    """A flagged name is at its upper limit on the fill bar, and jumps on the next."""
    returns = random_walks(40, 400, 0).pct_change().fillna(0)
    flag = returns * 0 + (np.random.default_rng(3).random(returns.shape) < 0.1)
    close = 50 * (1 + returns + 0.08 * flag.shift(2, fill_value=0)).cumprod()
    limit = close * np.where(flag.shift() == 1, 1, 1.5)
    settings = DAILY | {"lag": 1, "factors": "flag", "leak_ic": 1}
    free = bfx.backtest(stacked(close=close, flag=flag), **settings)
    assert free.summary["ic"][0] > 0.6
    assert free.forecasts["mu"].max() > 0.03
    locked = bfx.backtest(stacked(close=close, flag=flag, limit_up=limit), **settings)
    assert locked.forecasts["mu"].abs().max() < 0.005
    scores = stacked(mu=flag * 0.08 + 0.001 * returns, sigma=flag * 0 + 0.02)
    given = bfx.backtest(stacked(close=close, limit_up=limit), forecasts=scores, horizon=1, strategy="mu")
    rows = given.forecasts.dropna(subset="realized")
    assert (wide(rows, "fillable") == (flag == 0).loc[rows["date"].unique()]).all().all()
    own = rows[rows["fillable"]]
    expected = wide(own, "mu").corrwith(wide(own, "realized"), axis=1, method="spearman").mean()
    figures = given.diagnostics.set_index("metric")["value"]
    assert given.summary["rank_ic"][0] == approx(expected, abs=1e-6) and abs(expected) < 0.03
    assert figures["rank_ic_all_members"] > 0.2 and given.quantiles["n"].sum() == len(own)


def test_a_sweep_over_markets_equals_the_single_runs():
    close = (1 + random_walks(30, 300, 0).pct_change().fillna(0).mul(3).clip(-0.1, 0.1)).cumprod() * 50
    close.columns = [f"SH600{k:03d}" for k in range(30)]
    swept = bfx.sweep(close, grid={"market": ["generic", "cn"]}, **QUICK).sweep["rank_ic"].tolist()
    singles = [bfx.backtest(close, market=own, **QUICK).summary["rank_ic"][0] for own in ("generic", "cn")]
    assert swept == singles and swept[0] != swept[1]


@pytest.mark.parametrize(("dates", "horizon"), [(60, 1), (150, 5), (3000, 5), (1000, 60)])
def test_no_training_label_overlaps_a_held_out_one(dates, horizon):
    when = np.repeat(np.arange(dates + 20, dtype=np.int32), 3)
    held, kept = (np.unique(when[part]) for part in _split(when, dates, horizon))
    assert np.abs(held[:, None] - kept).min() == horizon
    assert max(held.max(), kept.max()) < dates and len(kept) > 0.8 * dates


@pytest.mark.parametrize(("dates", "horizon"), [(10, 5), (126, 63), (60, 12)])
def test_a_long_horizon_costs_a_short_window_one_horizon_of_labels(dates, horizon):
    assert _split(np.arange(dates, dtype=np.int32), dates, horizon)[1].sum() >= 0.92 * dates - horizon


def test_mu_is_to_scale_and_shrinks_smoothly_once_the_signal_dies():
    beta = np.where(np.arange(900) < 450, 0.004, 0)[:, None]
    result = bfx.backtest(planted(shocks(900), beta), factors="f?", **DAILY | {"model": Column(3), "jobs": 1})
    size = wide(result.forecasts, "mu").std(axis=1).rolling(10).mean().dropna()
    assert size.iloc[100:230].mean() == approx(0.004, rel=0.15)
    assert size.iloc[-1] < 0.5 * size.iloc[200]
    assert np.abs(np.log(size / size.shift(10))).iloc[50:].max() < 0.2


def test_a_blend_follows_matured_skill_and_doubts_where_its_models_differ():
    data, settings = planted(shocks()), DAILY | {"factors": "f?", "jobs": 1}
    good, both = (
        bfx.backtest(data, **settings | {"model": own}) for own in (Column(3), [Column(3), Column(4)])
    )
    assert both.manifest["blend_weights"][0] > 0.8
    assert both.summary["rank_ic"][0] > 0.95 * good.summary["rank_ic"][0]
    rows = both.forecasts
    assert rows["sigma_epistemic"].mean() > 10 * good.forecasts["sigma_epistemic"].mean()
    assert rows["sigma_epistemic"].corr(good.forecasts["mu"].abs()) > 0.6


def test_a_useless_model_gains_no_weight_by_being_loud():
    settings = DAILY | {"factors": "f?", "jobs": 1, "model": ["ridge", Column(4)]}
    assert bfx.backtest(planted(shocks(), 0.001), **settings).manifest["blend_weights"][1] < 0.2


def test_a_blend_reuses_caches_shares_out_settings_and_repeats(tmp_path):
    folder = tmp_path / "a+b"
    folder.mkdir()
    (folder / "m.py").write_text("from bfx.engine.forecast.models.baselines import Ridge")
    settings = QUICK | {"strategy": "mu", "jobs": 1}
    alone = bfx.backtest(small_market(), **settings | {"model": "mlp", "set": {"model.steps": 30}})
    changes = {"model.steps": 30, "model.penalty": 1}
    model = f"mlp+{folder}/m.py:Ridge"
    both = bfx.backtest(small_market(), out=tmp_path / "run", **settings | {"model": model, "set": changes})
    assert (both.manifest["windows"], both.manifest["windows_trained"]) == (8, alone.manifest["windows"])
    again = bfx.backtest(small_market(), config=tmp_path / "run")
    assert again.manifest["windows_trained"] == 0 and again.forecasts.equals(both.forecasts)
    for wrong, message in (
        ({"set": {"model.trees": 3}}, r"model\.trees"),
        ({"model": "mlp+rigde"}, "'ridge'"),
    ):
        with pytest.raises(bfx.BfxError, match=message):
            bfx.backtest(small_market(), **settings | {"model": "mlp+ridge"} | wrong)


@pytest.mark.parametrize("model", ["ridge", "cnp", "ridge+mlp"])
def test_importance_finds_the_planted_factor(model):
    result = bfx.backtest(planted(shocks(400)), factors="f?", **DAILY | {"model": model})
    shares = result.importance.pivot(index="date", columns="factor", values="importance")
    assert list(shares.index) == list(result.returns["date"][::126])
    assert shares.sum(axis=1).to_numpy() == approx(1) and (shares["f0"] > 0.7).all()
    assert "What the model relies on" in result.to_html()


@pytest.mark.parametrize("factors", [5, 600])
def test_a_linear_models_importance_is_its_squared_slopes(factors):
    x = np.random.default_rng(0).normal(size=(512, factors))
    shares = importance(lambda x: 3 * x[:, 0] - x[:, 3], x, np.arange(factors), 0)
    assert shares[[0, 3]] == approx([0.9, 0.1], abs=0.06)


@pytest.mark.parametrize("backbone", ["gru", "transformer"])
def test_a_sequence_model_finds_what_only_the_bars_show(backbone):
    returns = shocks(500, 60)
    for bar in range(7, len(returns)):
        returns[bar] += 0.3 * returns[bar - 7]
    settings = DAILY | {"factors": "f?", "model": "mc-dropout", "train": 300, "refit": 200}
    blind, reading = (
        bfx.backtest(planted(returns, 0), set={"model.backbone": own}, **settings)
        for own in ("mlp", backbone)
    )
    assert abs(blind.summary["rank_ic"][0]) < 0.04 and reading.summary["rank_ic"][0] > 0.15
    assert reading.importance.set_index("factor")["importance"]["(recent bars)"] > 0.7


def test_the_readers_equal_torchs_own_layers():
    sequence = torch.randn(4, 7, 10, generator=torch.Generator().manual_seed(0))
    gru, former = (Sequences(own, 4, 10).reader(Network(0)) for own in ("gru", "transformer"))
    oracle = torch.nn.GRU(10, 16)
    for suffix, layer in (("ih_l0", gru.from_input), ("hh_l0", gru.from_state)):
        setattr(oracle, f"weight_{suffix}", layer.weight)
        setattr(oracle, f"bias_{suffix}", layer.bias)
    torch.testing.assert_close(gru(sequence), oracle(sequence)[1][0])

    attention, layers = torch.nn.MultiheadAttention(16, 2), (former.query, former.key, former.value)
    attention.in_proj_weight.data = torch.cat([layer.weight for layer in layers])
    attention.out_proj.weight = former.mix.weight
    tokens = former.embed(sequence) + former.positions.mT
    state = torch.layer_norm(tokens + attention(tokens, tokens, tokens)[0], (16,))[-1]
    torch.testing.assert_close(former(sequence), state + former.narrow(former.widen(state).relu()))


def test_intervals_lean_the_way_that_returns_do():
    skewed = 0.02 * (np.random.default_rng(0).gamma(2, size=(700, 80)) - 2)
    result = bfx.backtest(planted(skewed, 0), factors="f?", **DAILY)
    rows = result.forecasts.dropna(subset="realized").tail(25_000)
    misses = (rows["realized"] < rows["lower_90"]).mean(), (rows["realized"] > rows["upper_90"]).mean()
    assert misses == approx((0.05, 0.05), abs=0.01)
    score = result.diagnostics.set_index("metric").loc["interval_score_90"]
    assert score["value"] < 0.96 * score["ewma"]


@pytest.mark.parametrize("noise", ["head", "cluster"])
def test_raw_sigma_foresees_a_quarterly_jump_that_trailing_volatility_cannot(noise):
    due = (np.arange(700)[:, None] + np.arange(80)) % 63 < 3
    table = planted(shocks() * np.where(due, 4, 1) * np.geomspace(0.3, 1, 80), 0)
    result = bfx.backtest(table, factors="f?", set={"model.noise": noise}, **DAILY | {"train": 400})
    ninety = result.calibration.query("level == 0.9").set_index("slice")
    assert ninety["raw_coverage"].filter(like="volatility").to_numpy() == approx(0.9, abs=0.045)
    assert ninety.loc["all", "raw_interval_score"] < 0.95 * ninety.loc["all", "ewma_interval_score"]


def test_novelty_is_not_volatility():
    walks = random_walks(80, 450, 0).pct_change().fillna(0) * np.exp(
        np.random.default_rng(0).exponential(0.5, 80) - 1
    )
    found = bfx.backtest((1 + walks).cumprod(), **DAILY).diagnostics.set_index("metric")["value"]
    assert abs(found["novelty_vs_volatility"]) < 0.1 < found["sigma_epistemic_vs_volatility"]


def test_the_first_dates_inflate_neither_sigma_nor_novelty():
    """They have no volatility and no slow factors, and a monthly panel's windows never leave them behind."""
    table = bar_table(60, 110, freq="ME", start="2005-01-31", noise=0.06)
    yearly = bfx.backtest(table, model="ridge", strategy="mu").forecasts.resample("YE", on="date")
    assert yearly["sigma"].mean().to_numpy() == approx(0.06, rel=0.06)
    assert yearly["novelty"].mean().to_numpy() == approx(1, abs=0.15)
