"""The neural processes: models that read the recently matured cross-sections as they forecast."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bfx.engine.forecast.groups import group_centres, membership
from bfx.engine.forecast.models.context import Episodes, Memory, band_edges
from bfx.engine.forecast.models.model import Prediction, Predictor, RowWise, Trained
from bfx.engine.forecast.models.remoteness import REFERENCE_ROWS, Remoteness
from bfx.engine.forecast.samples import Query, Samples
from bfx.kernels import Array
from bfx.parameters import parameter

if TYPE_CHECKING:
    from bfx.engine.forecast.networks.panel_processes import PanelProcess

_PRIOR_ROWS = 50  # With a label of 0, in each reference point
_CONTEXTS_PER_WINDOW = 4  # With fewer that do not overlap, training cannot tell what a context is worth.


@dataclass(frozen=True)
class _Process(Trained):
    memory: int = parameter(
        32, "Matured bars in the context, up to a quarter of the window", least=1, most=4096
    )
    bands: int = parameter(3, "Ranges of age over which the context is averaged", least=1, most=64)
    components: int = parameter(
        32, "Principal components of the inputs whose returns the context holds", least=1, most=512
    )

    def fit(self, samples: Samples) -> Predictor:
        from bfx.engine.forecast.networks.training import train

        dates = int(samples.date[-1] - samples.date[0]) + 1
        memory = min(self.memory, max(dates // _CONTEXTS_PER_WINDOW, 1))
        episodes = Episodes.of(samples, self.components, band_edges(memory, self.bands))
        network = self.network(episodes)
        batches = episodes.batches(self.batch, np.random.default_rng(samples.seed))
        train(network, batches, self.course(samples))
        _, noise, hidden = network.predict(*episodes.reference())
        typical = _typical_doubt(noise, self.width, samples)
        return _Fitted(network, Memory(episodes), Remoteness.fit(hidden), typical)

    def network(self, episodes: Episodes) -> "PanelProcess":
        raise NotImplementedError


@dataclass(frozen=True)
class Cnp(_Process):
    """A conditional neural process (Garnelo et al., 2018) whose context is the recent factor returns.

    The epistemic part is the posterior deviation of a linear model on the decoder's first layer. It rises
    when the name's inputs, or what the context implies for it, are unlike those of training.
    """

    def network(self, episodes: Episodes) -> "PanelProcess":
        from bfx.engine.forecast.networks.panel_processes import ConditionalPanelProcess

        samples, bands = episodes.samples, len(episodes.scale)
        return ConditionalPanelProcess(
            episodes.encoder.basis, bands, self.width, samples.seed, samples.device
        )


@dataclass(frozen=True)
class Np(_Process):
    """A latent neural process: cnp, with a latent variable for the surprise in the date's factor returns.

    No amount of data would fix those returns, so their spread counts as noise. The epistemic part is cnp's.
    """

    def network(self, episodes: Episodes) -> "PanelProcess":
        from bfx.engine.forecast.networks.panel_processes import LatentPanelProcess

        samples, bands = episodes.samples, len(episodes.scale)
        return LatentPanelProcess(
            episodes.encoder.basis, bands, episodes.spread, self.width, samples.seed, samples.device
        )


@dataclass(frozen=True)
class Anp(_Process):
    """An attentive neural process (Kim et al., 2019): each name chooses which past dates to listen to.

    The decoder is also told how far those dates disagree about the name, so its deviation is conditional on
    the point. The epistemic part is cnp's, and rises too when that disagreement is unusual.
    """

    bands: int = parameter(6, "Ranges of age that a name attends over", least=1, most=64)

    def network(self, episodes: Episodes) -> "PanelProcess":
        from bfx.engine.forecast.networks.panel_processes import AttentivePanelProcess

        samples, edges = episodes.samples, episodes.edges
        ages = (samples.maturity + (edges[:-1] + edges[1:] - 1) / 2).tolist()
        return AttentivePanelProcess(episodes.encoder.basis, ages, self.width, samples.seed, samples.device)


@dataclass(frozen=True)
class Fnp(Trained):
    """A functional neural process (Louizos et al., 2019): each name listens to the reference points near it.

    One label is mostly noise, so a reference point is the centre of a group of like training rows, with
    their mean label. The epistemic part is the latent value's deviation, which rises as parents grow few.
    """

    references: int = parameter(64, "Reference points", least=2, most=1024)

    def fit(self, samples: Samples) -> Predictor:
        from bfx.engine.forecast.networks.functional_process import FunctionalProcess
        from bfx.engine.forecast.networks.training import train

        some, more = samples.spread(REFERENCE_ROWS // 2).x, samples.spread(4 * REFERENCE_ROWS)
        points = group_centres(some, self.references, samples.seed)
        members = membership(more.x, points)
        labels = more.y @ members / (members.sum(axis=0) + _PRIOR_ROWS)
        network = FunctionalProcess(points, labels, some, self.width, samples.seed, samples.device)
        batches = samples.batches(self.batch, np.random.default_rng(samples.seed))
        train(network, batches, self.course(samples))
        _, noise, variance = network.predict(some)
        typical = _typical_doubt(noise, self.width, samples) / variance.mean()

        def predict(x: Array) -> Prediction:
            mean, noise, variance = network.predict(x)
            return Prediction(mean, np.sqrt(typical * variance), noise)

        return RowWise(predict)


def _typical_doubt(noise: Array, width: int, samples: Samples) -> float:
    """The mean's variance in a linear model of that width. Overlapping labels count for less."""
    return float(np.square(noise).mean()) * min(width * samples.maturity / len(samples), 1)


@dataclass(frozen=True)
class _Fitted:
    network: "PanelProcess"
    memory: Memory
    remoteness: Remoteness
    typical: float  # The epistemic variance at a remoteness of 1

    def predict(self, rows: Query) -> Prediction:
        mean, noise, hidden = self.network.predict(rows.x[None], self.memory.bands(rows))
        return Prediction(mean, np.sqrt(self.typical * self.remoteness.of(hidden)), noise)
