"""What a model promises. torch is imported only when a model that needs it is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from bfx.engine.forecast.networks.adamw import Course
from bfx.engine.forecast.samples import Query, Samples
from bfx.kernels import Array
from bfx.parameters import parameter

Noise = Literal["head", "cluster", "constant"]
_FEWEST_STEPS = 30


class Prediction(NamedTuple):
    """One value per row, in label units. The walk-forward loop turns them into return units."""

    mean: Array
    epistemic: Array  # Deviation of the mean: what more data would remove.
    noise: Array | None = None  # Deviation of the label around the mean, if the model has a view on it.


class Predictor(Protocol):
    """A fitted model. It is asked one date at a time, in order, so it cannot read tomorrow's inputs."""

    def predict(self, rows: Query) -> Prediction: ...


@dataclass(frozen=True)
class RowWise:
    """A predictor whose answer for a row depends on that row's inputs alone. It gets many dates at once."""

    function: Callable[[Array], Prediction]

    def predict(self, rows: Query) -> Prediction:
        return self.function(rows.x)


class Model(Protocol):
    """Frozen settings. `fit` only ever receives matured labels."""

    def fit(self, samples: Samples) -> Predictor: ...


@dataclass(frozen=True)
class Noisy:
    """The setting that every built-in model shares."""

    noise: Noise = parameter(
        "head", "Return noise: a Student-t scale for each row or group of like names, or one Gaussian width"
    )


@dataclass(frozen=True)
class Trained(Noisy):
    """The settings of the shared training loop."""

    steps: int | None = parameter(
        None,
        "Gradient steps per window (default: 400, or up to 1,000 on short horizons)",
        least=1,
        most=1_000_000,
    )
    epochs: float = parameter(
        8.0, "Most passes over the rows, which shortens training on small panels", above=0
    )
    batch: int = parameter(1024, "Rows per step", least=2, most=65_536)
    learning_rate: float = parameter(8e-3, "Peak step size of AdamW", above=0)
    weight_decay: float = parameter(0.6, "Decoupled weight decay", least=0)
    width: int = parameter(32, "Units in the first hidden layer", least=2, most=2048)

    def course(self, samples: Samples) -> Course:
        return Course(self.steps_for(samples), self.learning_rate, self.weight_decay)

    def needs_torch(self, device: str) -> bool:
        return True

    def steps_for(self, samples: Samples) -> int:
        # Short labels overlap less, so the same rows have more to teach.
        steps = self.steps or min(max(2400 // samples.maturity, 400), 1000)
        return min(steps, max(round(self.epochs * len(samples) / self.batch), _FEWEST_STEPS))


@dataclass(frozen=True)
class WithBackbone(Trained):
    """The settings of a network that can read each name's recent bars as well as its factors."""

    backbone: Literal["mlp", "gru", "transformer"] = parameter(
        "mlp", "Factors alone, or with recent bars read by a recurrent or an attention layer"
    )
    bars: int = parameter(20, "Recent bars that a gru or transformer reads", least=1, most=256)
    patch: int = parameter(5, "Bars that make one step of their sequence", least=1, most=256)

    def needs_torch(self, device: str) -> bool:
        return device != "cpu" or self.backbone != "mlp"

    @property
    def steps_in_sequence(self) -> int:
        return -(-self.bars // self.patch)


def bars_read_by(model: object) -> int:
    """How many recent bars follow the factors among a model's inputs."""
    if isinstance(model, WithBackbone) and model.backbone != "mlp":
        return model.steps_in_sequence * model.patch
    return 0
