"""A perceptron with two hidden layers and dropout after each, and the moments of its output."""

import math
from functools import cached_property
from itertools import count
from typing import cast

import torch
from torch import Tensor

from bfx.engine.forecast.networks.training import Network
from bfx.kernels import Array

_POOL = 1 << 16  # Masks are windows on one long draw: drawing afresh would cost more than the layers.
_STRIDE = 10_007
_where_positive = torch.ops.aten.threshold_backward.grad_input  # ReLU's own backward pass


class DropoutNetwork(Network):
    """inputs -> width -> width / 2 -> 1, trained on squared error."""

    def __init__(self, inputs: int, width: int, dropout: float, seed: int, device: str = "cpu") -> None:
        super().__init__(seed, device)
        self.keep = 1 - dropout
        self.first = self.linear(inputs, width)
        self.second = self.linear(width, width // 2)
        self.last = self.linear(width // 2, 1, gain=0.1)
        self._pool = torch.empty(0)
        self._draws = count()
        self._layers: list[Tensor] = []  # Kept between steps: fresh pages cost as much as filling them.

    def hidden(self, x: Tensor) -> Tensor:
        """The first hidden layer, which dropout has not touched yet."""
        return torch.addmm(self.first.bias, x, self.first.weight.T).relu_()

    def masks(self, rows: int, units: int) -> Tensor:
        """(rows, units) of 0 or 1 / keep."""
        if self._pool.shape[0] < _POOL + rows * units:
            self._pool = self._draw(_POOL + rows * units)
        return self._pool.as_strided((rows, units), (units, 1), next(self._draws) * _STRIDE % _POOL)

    def set_gradients(self, *batch: Tensor) -> None:
        """The backward pass written out, at twice the speed of autograd on layers this small."""
        x, y = batch
        (w1, b1, w2, b2, w3, b3), (dw1, db1, dw2, db2, dw3, db3) = self._weights_and_gradients
        if not self._layers or self._layers[0].shape[0] != y.shape[0]:
            self._layers = [x.new_empty(len(y), len(bias)) for bias in (b1, b2, b1, b2)]
        h1, h2, error1, error2 = self._layers
        torch.addmm(b1, x, w1.T, out=h1).relu_()
        h1.mul_(self.masks(*h1.shape))
        torch.addmm(b2, h1, w2.T, out=h2).relu_()
        h2.mul_(self.masks(*h2.shape))
        error = torch.addmv(b3 - y, h2, w3[0], beta=2 / y.shape[0], alpha=2 / y.shape[0])
        torch.mv(h2.T, error, out=dw3[0])
        torch.sum(error, 0, keepdim=True, out=db3)
        # A unit that is dropped or off has output 0, so its output is also its gate.
        _where_positive(torch.outer(error, w3[0] / self.keep, out=error2), h2, 0, grad_input=error2)
        torch.mm(error2.T, h1, out=dw2)
        torch.sum(error2, 0, out=db2)
        _where_positive(error1.addmm_(error2, w2, beta=0, alpha=1 / self.keep), h1, 0, grad_input=error1)
        torch.mm(error1.T, x, out=dw1)
        torch.sum(error1, 0, out=db1)

    def input_gradient(self, inputs: slice) -> Tensor:
        """Of the last batch's loss, for a network that feeds this one."""
        return self._layers[2] @ self.first.weight[:, inputs]

    @torch.no_grad()
    def predict(
        self, x: Array, masks: tuple[Tensor, Tensor] | None = None, with_variance: bool = True
    ) -> tuple[Array, Array, Array]:
        """Mean and variance over the given masks, or else over all masks, and the first hidden layer."""
        hidden = self.hidden(self.tensor(x))
        mean, variance = self._sampled(hidden, masks) if masks else self._closed_form(hidden, with_variance)
        return mean.cpu().numpy(), variance.cpu().numpy(), hidden.cpu().numpy()

    def _closed_form(self, hidden: Tensor, with_variance: bool) -> tuple[Tensor, Tensor]:
        """Takes the second layer's inputs as Gaussian, and the covariance of its units to first order."""
        odds = (1 - self.keep) / self.keep
        w2, w3 = self.second.weight, self.last.weight[0]
        centre = torch.addmm(self.second.bias, hidden, w2.T)
        variance = torch.mm(hidden * hidden, (odds * w2 * w2).T).add_(1e-20)
        deviation = variance.sqrt()
        ratio = (centre / deviation).clamp_(-8, 8)
        on = (ratio * 0.5**0.5).erf_().add_(1).mul_(0.5)
        unit_mean = ratio.square_().mul_(-0.5).exp_().mul_(deviation).mul_((2 * math.pi) ** -0.5)
        unit_mean.addcmul_(centre, on)
        mean = torch.addmv(self.last.bias, unit_mean, w3)
        if not with_variance:
            return mean, torch.zeros_like(mean)
        variance.mul_(on)
        unit_square = torch.addcmul(variance, centre, unit_mean)
        alone = unit_square.div_(self.keep).addcmul_(unit_mean, unit_mean, value=-1)
        alone.addcmul_(variance, on, value=-1)  # The joint term below counts this part again.
        joint = torch.mm(on, w3[:, None] * w2).mul_(hidden).square_().sum(1)
        return mean, torch.addmv(joint, alone, w3 * w3, beta=odds).clamp_(min=0)

    def _sampled(self, hidden: Tensor, masks: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Every row meets the same masks, folded into the weights."""
        outputs = torch.stack([
            torch.addmm(self.second.bias, hidden, (self.second.weight * first).T).relu_()
            @ (self.last.weight[0] * second)
            for first, second in zip(*masks, strict=True)
        ])  # fmt: skip
        return outputs.mean(0) + self.last.bias, outputs.var(0)

    def draw_passes(self, passes: int) -> tuple[Tensor, Tensor]:
        return self._draw(passes, self.first.out_features), self._draw(passes, self.second.out_features)

    def _draw(self, *shape: int) -> Tensor:
        return (torch.rand(shape, generator=self.generator, device=self.device) < self.keep) / self.keep

    @cached_property
    def _weights_and_gradients(self) -> tuple[list[Tensor], list[Tensor]]:
        """Plain tensors, since looking each up through nn.Module costs as much as a small operation."""
        parameters = [own for layer in (self.first, self.second, self.last) for own in layer.parameters()]
        return [own.detach() for own in parameters], [cast(Tensor, own.grad) for own in parameters]
