"""Diagonal Gaussians, and the decoder that every neural process ends in."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from bfx.engine.forecast.networks.training import Network

_FLOOR = 0.01  # Without one, the likelihood is unbounded wherever a point can be fitted exactly.
NOISE_WEIGHT = 0.03
_SOFTPLUS_OF_ONE = 0.5413


class Gaussian(NamedTuple):
    """Independent normal variables, one for each element of two tensors that broadcast."""

    mean: Tensor
    deviation: Tensor

    @classmethod
    def from_raw(cls, mean: Tensor, raw: Tensor) -> "Gaussian":
        """`raw` is any real number, and 0 stands for a deviation of about 1."""
        return cls(mean, softplus(raw + _SOFTPLUS_OF_ONE) + _FLOOR)

    def surprise(self, y: Tensor) -> Tensor:
        """The negative log likelihood of each element, less its constant."""
        return ((y - self.mean) / self.deviation).square() / 2 + self.deviation.log()

    def misfit(self, y: Tensor) -> Tensor:
        """Squared error for the mean, and a little of the surprise for the deviation.

        The likelihood alone would neglect the noisiest names, and spend the network on their noise.
        """
        spread = Gaussian(self.mean.detach(), self.deviation).surprise(y)
        return ((y - self.mean).square() / 2 + NOISE_WEIGHT * spread).mean()

    def divergence(self, prior: "Gaussian") -> Tensor:
        """KL(self || prior), summed over the last axis."""
        ratio, shift = self.deviation / prior.deviation, (self.mean - prior.mean) / prior.deviation
        return ((ratio.square() + shift.square() - 1) / 2 - ratio.log()).sum(-1)

    def draw(self, generator: torch.Generator) -> Tensor:
        """One sample, through which gradients pass."""
        shocks = torch.randn(self.mean.shape, generator=generator, device=self.mean.device)
        return self.mean + self.deviation * shocks


class Perceptron(nn.Module):
    """Linear layers of the given sizes with ReLU between them, drawn from `owner`'s generator."""

    def __init__(self, owner: Network, sizes: Sequence[int], last_gain: float = 1.0) -> None:
        super().__init__()
        self.inner = nn.ModuleList(owner.linear(*pair) for pair in pairwise(sizes[:-1]))
        self.last = owner.linear(sizes[-2], sizes[-1], last_gain)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.inner:
            x = layer(x).relu()
        return self.last.forward(x)


class Decoder(nn.Module):
    """A target's own inputs, and what it read from the context, to a Gaussian over its label.

    The readings also reach the mean directly, since most are estimates of the label as they stand.
    `reading_gain` scales them on their way into the hidden layers alone.
    """

    def __init__(
        self, owner: Network, inputs: int, readings: int, hidden: Sequence[int], reading_gain: float = 1.0
    ) -> None:
        super().__init__()
        self.reading_gain = reading_gain
        self.first = owner.linear(inputs + readings, hidden[0])
        self.rest = Perceptron(owner, (*hidden, 2), last_gain=0.1)
        self.direct = nn.Parameter(torch.zeros(readings, device=owner.device))

    def hidden(self, x: Tensor, readings: Tensor) -> Tensor:
        """(task, target, unit): the first hidden layer."""
        # Joining the two inputs would cost a copy, and a gradient for x that nothing needs.
        own, read = self.first.weight.tensor_split([x.shape[-1]], dim=1)
        return (linear(x, own, self.first.bias) + linear(readings, read * self.reading_gain)).relu_()

    def output(self, hidden: Tensor, readings: Tensor) -> Gaussian:
        mean, raw = self.rest(hidden).unbind(-1)
        return Gaussian.from_raw(mean + readings @ self.direct, raw)

    def forward(self, x: Tensor, readings: Tensor) -> Gaussian:
        """(task, target) from (task, target, input) and (task, target, reading)."""
        return self.output(self.hidden(x, readings), readings)
