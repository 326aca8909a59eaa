"""The training loop that every torch model shares."""

from collections.abc import Iterable, Sequence
from itertools import islice

import torch
from torch import Tensor, nn

from bfx.errors import BfxError
from bfx.kernels import Array

_BETAS = (0.9, 0.99)
_WARM_UP = 0.05  # Share of the steps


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

    def set_gradients(self, *batch: Tensor) -> None:
        """Write the gradient of the loss into each parameter's `grad`, in place."""
        self.zero_grad(set_to_none=False)
        with torch.enable_grad():
            self.loss(*batch).backward()


@torch.no_grad()
def train(
    network: Network,
    batches: Iterable[Sequence[Array]],
    steps: int,
    learning_rate: float,
    weight_decay: float,
) -> None:
    """AdamW, with a short warm-up and a step size that falls linearly to zero.

    Parameters live in one flat buffer, so an update is a handful of operations. torch.optim would spend
    longer than that on bookkeeping, and over a second on imports.
    """
    weights, gradient = _flatten(network)
    mean, square, scale = (torch.zeros_like(weights) for _ in range(3))
    floor = torch.full_like(weights, 1e-16)
    for step, batch in enumerate(islice(batches, steps), start=1):
        network.set_gradients(*map(network.tensor, batch))
        rate = learning_rate * min(step / (_WARM_UP * steps), 1 - (step - 1) / steps)
        mean.lerp_(gradient, 1 - _BETAS[0])
        square.lerp_(torch.addcmul(floor, gradient, gradient), 1 - _BETAS[1])
        torch.sqrt(square, out=scale)
        correction = (1 - _BETAS[1] ** step) ** 0.5 / (1 - _BETAS[0] ** step)
        weights.add_(weights, alpha=-rate * weight_decay).addcdiv_(mean, scale, value=-rate * correction)
    if not torch.isfinite(weights).all():
        raise BfxError(f"Training diverged at model.learning_rate={learning_rate:g}. Use a smaller one.")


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
