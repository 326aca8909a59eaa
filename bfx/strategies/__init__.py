"""Steps, and the named strategies made of them."""

from collections.abc import Mapping

from bfx.strategies.gates import Gate
from bfx.strategies.holding import Hold, NoTradeBand, Rebalance
from bfx.strategies.optimizer.step import Optimize
from bfx.strategies.scaling import Delever, VolatilityTarget
from bfx.strategies.scores import Kelly, MuOverSigma, Shrink, Sigmoid
from bfx.strategies.shaping import Cap, Neutral
from bfx.strategies.sizing import LongShort, Quantiles, TopK
from bfx.strategies.step import Step
from bfx.strategies.stops import StopLoss

# Within a stage, steps run in this order.
STEPS: Mapping[str, Step] = {
    "shrink": Shrink(),
    "mu-over-sigma": MuOverSigma(),
    "kelly": Kelly(),
    "sigmoid": Sigmoid(),
    "gate": Gate(),
    "optimize": Optimize(),
    "long-short": LongShort(),
    "quantiles": Quantiles(),
    "top-k": TopK(),
    "neutral": Neutral(),
    "cap": Cap(),
    "hold": Hold(),
    "rebalance": Rebalance(),
    "no-trade-band": NoTradeBand(),
    "stop-loss": StopLoss(),
    "volatility-target": VolatilityTarget(),
    "deleverage": Delever(),
}

STRATEGIES: Mapping[str, tuple[str, ...]] = {
    "mu": (),
    "mu-over-sigma": ("mu-over-sigma",),
    "sigma-gate": ("gate", "optimize"),
    "delever": ("mu-over-sigma", "deleverage"),
    "gate-delever": ("mu-over-sigma", "gate", "deleverage"),
}
