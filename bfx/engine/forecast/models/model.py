"""What a model promises. Importing a model's settings does not import torch; fitting it does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from bfx.engine.forecast.samples import Query, Samples
from bfx.kernels import Array
from bfx.parameters import parameter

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

    noise: Literal["head", "constant"] = parameter(
        "head", "Return noise: a Student-t scale fitted per row, or one Gaussian width"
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
    learning_rate: float = parameter(5e-3, "Peak step size of AdamW", above=0)
    weight_decay: float = parameter(2.0, "Decoupled weight decay", least=0)
    width: int = parameter(64, "Units in the first hidden layer", least=2, most=2048)

    def steps_for(self, samples: Samples) -> int:
        # Short labels overlap less, so the same rows have more to teach.
        steps = self.steps or min(max(2400 // samples.maturity, 400), 1000)
        return min(steps, max(round(self.epochs * len(samples) / self.batch), _FEWEST_STEPS))
