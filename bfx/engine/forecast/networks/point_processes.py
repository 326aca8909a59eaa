"""The neural processes on functions of one variable. A task is one function, and its context a few points.

Every tensor of x or y values is (task, point). They share their decoder, attention and Gaussian algebra
with the processes on panels, whose contexts are too large to be encoded point by point.
"""

import torch
from torch import Tensor

from bfx.engine.forecast.networks.attention import Attention
from bfx.engine.forecast.networks.gaussian import Decoder, Gaussian, Perceptron
from bfx.engine.forecast.networks.training import Network
from bfx.kernels import Array

_CODE = 64
_LATENT = 16
_DRAWS = 16
_POWERS = [5.0, 5.0, 1.0, 1.0, 3.0, 0.5]
_SIDES = [8.0, -8.0, 3.0, -3.0, 0.0, 0.0]  # The first two heads start as the nearest point on each side.
_NOTES = 6


class PointProcess(Network):
    def forward(self, context_x: Tensor, context_y: Tensor, x: Tensor) -> Gaussian:
        raise NotImplementedError

    def loss(self, *batch: Tensor) -> Tensor:
        context_x, context_y, x, y = batch
        return self.forward(context_x, context_y, x).surprise(y).mean()

    @torch.no_grad()
    def predict(self, context_x: Array, context_y: Array, x: Array) -> tuple[Array, Array]:
        """Mean and deviation at `x`. The context holds at least one point."""
        mean, deviation = self.forward(*map(self.tensor, (context_x, context_y, x)))
        return mean.cpu().numpy(), deviation.cpu().numpy()


class _Aggregating(PointProcess):
    """Encodes each point as learned features of x, alone and times y, and takes the mean."""

    def __init__(self, readings: int, width: int, seed: int, device: str) -> None:
        super().__init__(seed, device)
        self.features = Perceptron(self, (2, width, _CODE))
        self.decoder = Decoder(self, _CODE, readings, (width, width))

    def embed(self, x: Tensor) -> Tensor:
        # The constant acts as a random bias, which spreads the units' kinks along x.
        return self.features.forward(torch.stack([x, torch.full_like(x, 2)], -1)).sin()

    def summarise(self, features: Tensor, y: Tensor) -> Tensor:
        """(task, 2 * code)."""
        return torch.cat([(features * y[..., None]).mean(1), features.mean(1)], -1)


class ConditionalPointProcess(_Aggregating):
    def __init__(self, width: int, seed: int, device: str = "cpu") -> None:
        super().__init__(2 * _CODE, width, seed, device)

    def forward(self, context_x: Tensor, context_y: Tensor, x: Tensor) -> Gaussian:
        summary, features = self.summarise(self.embed(context_x), context_y), self.embed(x)
        return self.decoder.forward(features, summary[:, None] * features.repeat(1, 1, 2))


class LatentPointProcess(_Aggregating):
    """The context reaches the decoder only through a latent variable."""

    def __init__(self, width: int, seed: int, device: str = "cpu") -> None:
        super().__init__(_CODE, width, seed, device)
        self.inference = Perceptron(self, (2 * _CODE + 1, width, 2 * _LATENT), last_gain=0.3)
        self.expansion = self.linear(_LATENT, _CODE)
        # Drawn once and in opposite pairs, so that a prediction does not depend on those before it.
        shocks = torch.randn(_DRAWS // 2, _LATENT, generator=self.generator, device=self.device)
        self.shocks = torch.cat([shocks, -shocks])

    def belief(self, features: Tensor, y: Tensor) -> Gaussian:
        scarcity = torch.full_like(y[:, :1], 3 / y.shape[1] ** 0.5)  # A mean forgets how many it averages.
        summary = torch.cat([self.summarise(features, y), scarcity], -1)
        return Gaussian.from_raw(*self.inference(summary).chunk(2, -1))

    def decode(self, features: Tensor, latent: Tensor) -> Gaussian:
        return self.decoder.forward(features, self.expansion(latent)[:, None] * features)

    def loss(self, *batch: Tensor) -> Tensor:
        """The negative ELBO per target."""
        context_x, context_y, x, y = batch
        seen, asked = self.embed(context_x), self.embed(x)
        prior = self.belief(seen, context_y)
        posterior = self.belief(torch.cat([seen, asked], 1), torch.cat([context_y, y], 1))
        fit = self.decode(asked, posterior.draw(self.generator)).surprise(y).mean()
        return fit + posterior.divergence(prior).mean() / y.shape[1]

    def forward(self, context_x: Tensor, context_y: Tensor, x: Tensor) -> Gaussian:
        """The mean and deviation of the mixture over the latent prior."""
        prior, features = self.belief(self.embed(context_x), context_y), self.embed(x)
        draws = [self.decode(features, prior.mean + prior.deviation * shock) for shock in self.shocks]
        means, deviations = (torch.stack(part) for part in zip(*draws, strict=True))
        return Gaussian(means.mean(0), (means.var(0) + deviations.square().mean(0)).sqrt())


class AttentivePointProcess(PointProcess):
    """Context points first read their neighbours, and take notes such as a slope. Targets then read them."""

    def __init__(self, width: int, seed: int, device: str = "cpu") -> None:
        super().__init__(seed, device)
        heads = len(_POWERS)
        self.among_context = Attention(self, _POWERS, _SIDES)
        self.notes = Perceptron(self, (3 * heads + 1, width, _NOTES))
        self.from_targets = Attention(self, _POWERS, _SIDES)
        self.decoder = Decoder(self, heads, heads * (2 + 2 * _NOTES), (width, width, width))

    def forward(self, context_x: Tensor, context_y: Tensor, x: Tensor) -> Gaussian:
        points = torch.stack([context_x, context_y], -1)
        not_itself = -40 * torch.eye(context_x.shape[1], device=self.device)[:, None]
        weights = self.among_context(context_x[:, :, None] - context_x[:, None], not_itself)
        run, rise = (_gather(weights, points) - points[:, :, None]).unbind(-1)
        slope = rise * run / (run.square() + 0.01)
        notes = self.notes(torch.cat([run.tanh(), rise, slope, context_y[..., None]], -1))

        weights = self.from_targets(context_x[:, :, None] - x[:, None])
        read = _gather(weights, torch.cat([points, notes], -1))
        offset, level, notes = (read[..., :1] - x[:, :, None, None]).tanh(), read[..., 1:2], read[..., 2:]
        readings = torch.cat([offset, level, notes, notes * offset], -1).flatten(2)
        return self.decoder.forward(offset[..., 0].abs(), readings)


def _gather(weights: Tensor, values: Tensor) -> Tensor:
    """(task, target, head, channel) from (task, item, head, target) and (task, item, channel)."""
    return torch.unflatten(weights.flatten(2).mT @ values, 1, weights.shape[2:]).transpose(1, 2)
