"""A whole optimised backtest against cvxportfolio's, on the same mu, risk model and costs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bfx
from benchmarks.measuring import Row, process, seconds
from bfx.engine.costs import Costs
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.volatility import trailing_volatility
from bfx.engine.trading.simulator import SimulatedBroker, simulate
from bfx.engine.trading.venue import Venue
from bfx.strategies.strategy import Strategy

HISTORY, BARS, PEER_BARS = 378, 1000, 60


def known_of(assets: int) -> bfx.Known:
    """A mu that changes as fast as a real model's, on names that are all priced throughout."""
    prices = bfx.synthetic_market(assets, HISTORY + BARS).panel.frame().ffill().bfill()
    bars, rng = bfx.Bars(bfx.read_panel(prices)), np.random.default_rng(0)
    mu = bfx.ops.ewma(rng.normal(0, 0.01, bars.close.shape), 5)[HISTORY:]
    sigma = trailing_volatility(bars, 5)[HISTORY:]
    return bfx.Known(Forecast(HISTORY, mu, sigma, None, None, np.zeros(BARS, int)), bars, sigma, Timing())


def against_cvxportfolio(python: Path) -> Iterator[Row]:
    for assets in (300, 2000):
        known, costs = known_of(assets), Costs(5e-4, 5e-4, 5e-3)
        strategy = Strategy.named("optimize", {"learn_scale": False})

        def backtest(known: bfx.Known = known, strategy: Strategy = strategy, costs: Costs = costs) -> None:
            venues = [Venue(known.panel, known.rows, known.timing, hindsight=own) for own in (False, True)]
            simulate(strategy.targets(known, SimulatedBroker(venues[0], costs)), venues[1], costs)

        ours = seconds(backtest) / BARS
        fitting = seconds(lambda known=known: type(known.risk)(known.bars, known.rows).correlations) / BARS
        with tempfile.TemporaryDirectory() as folder:
            rows, risk = slice(0, PEER_BARS + 1), known.risk.correlations
            inputs = {"mu": known.mu[rows], "sigma": known.sigma()[rows], "returns": known.returns[rows]}
            np.savez(f"{folder}/inputs.npz", **inputs, loadings=risk.loadings[0], specific=risk.specific[0])
            peer = process(python, Path(__file__).with_name("peer_cvxportfolio.py"), f"{folder}/inputs.npz")
        theirs = peer.printed["seconds_a_bar"]
        yield Row(
            f"Optimised backtest, {assets:,} names: {ours * 1e3:.2f} ms a bar, and {fitting * 1e3:.2f} ms to "
            "fit the risk model",
            f"cvxportfolio, given the risk model: {theirs * 1e3:.1f} ms a bar",
            f"{theirs / ours:.0f}x",
        )
