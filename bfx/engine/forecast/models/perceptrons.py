"""The models made of small perceptrons: MC-Dropout, the deep ensemble and the plain one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bfx.engine.forecast.models.model import (
    Noise,
    Prediction,
    Predictor,
    RowWise,
    Trained,
    WithBackbone,
    bars_read_by,
)
from bfx.engine.forecast.models.remoteness import REFERENCE_ROWS, Remoteness
from bfx.engine.forecast.networks import backpropagation
from bfx.engine.forecast.networks.dropout import DropoutNetwork
from bfx.engine.forecast.recent_bars import CHANNELS
from bfx.engine.forecast.samples import Samples
from bfx.kernels import Array
from bfx.parameters import parameter


@dataclass(frozen=True)
class McDropout(WithBackbone):
    """A perceptron that keeps dropout on, and averages over its masks (Gal and Ghahramani, 2016).

    The spread over masks grows with |mu|, so a gate on it drops the best signals. By default the epistemic
    part therefore takes its mean size from that spread, and its shape from the first layer's remoteness.
    """

    dropout: float = parameter(0.08, "Share of hidden units dropped", above=0, most=0.9)
    epistemic: Literal["distance", "dropout"] = parameter(
        "distance", "Rises away from the training data, or is the plain spread over masks"
    )
    passes: int = parameter(0, "Sampled passes; 0 takes the moments in closed form", least=0, most=10_000)

    def fit(self, samples: Samples) -> Predictor:
        network = _trained(self, samples, self.dropout, samples.seed)
        masks = network.draw_passes(max(self.passes, 2)) if self.passes else None

        def spread(x: Array) -> Prediction:
            mean, variance = network.predict(x, masks)[:2]
            return Prediction(mean, np.sqrt(variance))

        if self.epistemic == "dropout":
            return RowWise(spread)
        _, variance, hidden = network.predict(samples.spread(REFERENCE_ROWS).x, masks)
        remoteness, typical = Remoteness.fit(hidden), variance.mean()

        def distance(x: Array) -> Prediction:
            mean, _, hidden = network.predict(x, masks, with_variance=False)
            return Prediction(mean, np.sqrt(typical * remoteness.of(hidden)))

        return RowWise(distance)


@dataclass(frozen=True)
class Ensemble(WithBackbone):
    """Perceptrons from different starts and batches. The epistemic part is their disagreement."""

    members: int = parameter(4, "Networks", least=2, most=100)
    dropout: float = parameter(0.08, "Share of hidden units dropped in training", least=0, most=0.9)

    def steps_for(self, samples: Samples) -> int:
        """A step that reads bars costs four plain ones. Averaging makes up for taking fewer."""
        steps = super().steps_for(samples)
        return steps if self.steps or self.backbone == "mlp" else min(steps, max(round(0.6 * steps), 240))

    def fit(self, samples: Samples) -> Predictor:
        seeds = np.random.SeedSequence(samples.seed).generate_state(self.members)
        networks = [_trained(self, samples, self.dropout, int(seed)) for seed in seeds]

        def disagreement(x: Array) -> Prediction:
            means = np.stack([network.predict(x, with_variance=False)[0] for network in networks])
            return Prediction(means.mean(axis=0), means.std(axis=0, ddof=1))

        return RowWise(disagreement)


@dataclass(frozen=True)
class Mlp(Trained):
    """A deterministic perceptron with a constant band. It has no epistemic part."""

    noise: Noise = parameter("constant", "Return noise, as for mc-dropout")

    def needs_torch(self, device: str) -> bool:
        return device != "cpu"

    def fit(self, samples: Samples) -> Predictor:
        network = _trained(self, samples, 0.0, samples.seed)
        return RowWise(lambda x: Prediction(*network.predict(x, with_variance=False)[:2]))


def _trained(settings: Trained, samples: Samples, dropout: float, seed: int) -> DropoutNetwork:
    shape, course = (samples.width, settings.width, dropout, seed), settings.course(samples)
    batches = samples.batches(settings.batch, np.random.default_rng(seed))
    if not settings.needs_torch(samples.device):
        backpropagation.train(network := DropoutNetwork(*shape), batches, course)
        return network
    from bfx.engine.forecast.networks.sequences import Sequences
    from bfx.engine.forecast.networks.torch_dropout import TorchDropoutNetwork

    sequences = None
    if isinstance(settings, WithBackbone) and bars_read_by(settings):
        sequences = Sequences(settings.backbone, settings.steps_in_sequence, settings.patch * CHANNELS)
    network = TorchDropoutNetwork(*shape, samples.device, sequences)
    network.train(batches, course)
    return network
