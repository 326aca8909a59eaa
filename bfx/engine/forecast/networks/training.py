"""The training loop that every torch model shares."""

from collections.abc import Iterable, Sequence
from itertools import islice

import torch
from torch import Tensor, nn

from bfx.engine.forecast.networks.adamw import Course, update
from bfx.kernels import Array


class _Blank(nn.Linear):
    def reset_parameters(self) -> None:
        """nn.Linear would draw from the global generator, which is the caller's."""


class Network(nn.Module):
    """A module with a loss. All its randomness comes from `generator`, since windows train side by side."""

    def __init__(self, seed: int, device: str = "cpu") -> None:
        super().__init__()
        self.device = torch.device(device)
        self.generator = torch.Generator(device).manual_seed(seed)

    def linear(self, inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
        layer = _Blank(inputs, outputs, device=self.device)
        nn.init.normal_(layer.weight, std=gain / inputs**0.5, generator=self.generator)
        nn.init.zeros_(layer.bias)
        return layer

    def tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def loss(self, *batch: Tensor) -> Tensor:
        raise NotImplementedError


def train(network: Network, batches: Iterable[Sequence[Array]], course: Course) -> None:
    """Parameters live in one flat buffer, so that an update is a handful of operations."""
    weights, gradient = _flatten(network)
    mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
    for step, batch in enumerate(islice(batches, course.steps), start=1):
        gradient.zero_()
        with torch.enable_grad():
            network.loss(*map(network.tensor, batch)).backward()
        update(weights, gradient, mean, square, *course.sizes(step))
    course.require_finite(bool(torch.isfinite(weights).all()))


@torch.no_grad()
def _flatten(network: Network) -> tuple[Tensor, Tensor]:
    parameters = list(network.parameters())
    weights = torch.cat([parameter.flatten() for parameter in parameters])
    gradient = torch.zeros_like(weights)
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, own, own_gradient in zip(
        parameters, weights.split(sizes), gradient.split(sizes), strict=True
    ):
        parameter.data = own.view_as(parameter)
        parameter.grad = own_gradient.view_as(parameter)
    return weights, gradient
