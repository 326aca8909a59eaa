"""The neural processes on panels. A task is one date, and its context is a few bands of earlier dates.

Shapes: `x` is (date, name, input) and `y` is (date, name). `exposures` is (date, name, component), and
`bands` is (date, band, component): the mean of exposure times label over each band.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bfx.engine.forecast.networks.attention import Attention
from bfx.engine.forecast.networks.gaussian import NOISE_WEIGHT, Decoder, Gaussian
from bfx.engine.forecast.networks.training import Network
from bfx.kernels import Array

_HEAD_POWERS = [0.0, 1.0]  # One head starts out even over the bands, and one prefers the recent.
_KEY = 4
# A window has many rows but few independent contexts. Weights that act on the context in detail are geared
# down, or they would memorise which dates went which way.
_GEARING, _AFFINITY_GEARING = 0.2, 0.01


class PanelProcess(Network):
    """A decoder of each name's inputs and readings. Subclasses say how the context is read."""

    def __init__(self, basis: Array, readings: int, width: int, seed: int, device: str) -> None:
        super().__init__(seed, device)
        self.basis = self.tensor(basis)
        self.emphasis = nn.Parameter(torch.zeros(basis.shape[1], device=self.device))
        self.decoder = Decoder(self, len(basis), readings, (width, width // 2), _GEARING)

    def encode(self, bands: Tensor) -> Tensor:
        """The learned half of the encoder. Being linear, it can follow the mean over a band's rows."""
        return bands * (1 + _GEARING * self.emphasis)

    def read(self, exposures: Tensor, bands: Tensor) -> Tensor:
        """(date, name, reading)."""
        raise NotImplementedError

    def loss(self, *batch: Tensor) -> Tensor:
        x, y, bands = batch[:3]
        return self.decoder.forward(x, self.read(x @ self.basis, bands)).misfit(y)

    def latent_variance(self, exposures: Tensor, bands: Tensor) -> Tensor | float:
        """(date, name) what a latent variable adds to the decoder's variance."""
        return 0.0

    @torch.no_grad()
    def predict(self, x: Array, bands: Array) -> tuple[Array, Array, Array]:
        """The label's mean and deviation, each (row,), and the (row, unit) first hidden layer."""
        inputs, context = self.tensor(x), self.tensor(bands)
        exposures = inputs @ self.basis
        readings = self.read(exposures, context)
        hidden = self.decoder.hidden(inputs, readings)
        label = self.decoder.output(hidden, readings)
        variance = self.latent_variance(exposures, context)
        parts = label.mean, (label.deviation.square() + variance).sqrt(), hidden
        mean, noise, units = (part.flatten(0, 1).cpu().numpy() for part in parts)
        return mean, noise, units


class ConditionalPanelProcess(PanelProcess):
    """Reads one number from each band: the label that the band's factor returns imply for the name."""

    def read(self, exposures: Tensor, bands: Tensor) -> Tensor:
        return exposures @ self.encode(bands).mT


class AttentivePanelProcess(PanelProcess):
    """Each name weights the bands for itself, and reads the mean and the spread of what they imply."""

    def __init__(self, basis: Array, ages: Sequence[float], width: int, seed: int, device: str) -> None:
        heads, components = len(_HEAD_POWERS), basis.shape[1]
        super().__init__(basis, 2 * heads, width, seed, device)
        self.ages = torch.tensor(ages, device=self.device)[None, :, None]
        self.attention = Attention(self, _HEAD_POWERS)
        self.key = self.linear(components, _KEY)
        self.query = self.linear(components, _KEY * heads, gain=0.1)

    def read(self, exposures: Tensor, bands: Tensor) -> Tensor:
        dates, names = exposures.shape[:2]
        implied = (self.encode(bands) @ exposures.mT)[:, :, None]
        queries = self.query(exposures).mT.reshape(dates, _KEY, -1)
        affinity = (_AFFINITY_GEARING * self.key(bands)) @ queries
        weighted = self.attention(self.ages, affinity.unflatten(-1, (-1, names))) * implied
        mean = weighted.sum(1)
        spread = ((weighted * implied).sum(1) - mean.square()).clamp(min=1e-4).sqrt()
        return torch.cat([mean, spread], 1).mT


class LatentPanelProcess(ConditionalPanelProcess):
    """The latent variable is the surprise in the date's factor returns. The context sets its spread."""

    def __init__(self, basis: Array, bands: int, spread: Array, width: int, seed: int, device: str) -> None:
        super().__init__(basis, bands, width, seed, device)
        self.spread = self.tensor(spread)
        self.unrest = nn.Parameter(torch.zeros(bands, device=self.device))
        self.log_scale = nn.Parameter(torch.zeros_like(self.spread))
        self.log_evidence = nn.Parameter(torch.zeros_like(self.spread))

    def prior(self, bands: Tensor) -> Gaussian:
        stir = self.unrest @ (bands.square().sum(-1, keepdim=True) - 1).clamp(max=3)
        deviation = self.spread * (self.log_scale + stir).exp()
        return Gaussian(torch.zeros_like(deviation), deviation)

    def loss(self, *batch: Tensor) -> Tensor:
        """As `misfit`, with the negative ELBO per row in place of the surprise.

        `own` encodes all the date's `names`, though `x` holds only some.
        """
        x, y, bands, own, names = batch
        exposures, prior = x @ self.basis, self.prior(bands)
        evidence = names[:, None] * self.log_evidence.exp()
        variance = 1 / (prior.deviation**-2 + evidence)
        posterior = Gaussian(variance * evidence * own, variance.sqrt())
        label = self.decoder.forward(x, self.read(exposures, bands))
        shift = (exposures * posterior.draw(self.generator)[:, None]).sum(-1)
        # The posterior would explain away the factors' steady returns too, so this leaves the mean alone.
        explained = Gaussian(label.mean.detach() + shift, label.deviation)
        bound = explained.surprise(y).mean() + (posterior.divergence(prior) / names).mean()
        return NOISE_WEIGHT * bound + (y - label.mean).square().mean() / 2

    def latent_variance(self, exposures: Tensor, bands: Tensor) -> Tensor | float:
        """The label is linear in the latent variable, so this needs no sampling."""
        return (exposures.square() * self.prior(bands).deviation.square()[:, None]).sum(-1)
