"""The dropout network trained by torch: on a GPU, or behind a reader of recent bars."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from bfx.engine.forecast.networks import training
from bfx.engine.forecast.networks.adamw import Course
from bfx.engine.forecast.networks.dropout import DropoutNetwork, Masks
from bfx.engine.forecast.networks.sequences import UNITS, Sequences
from bfx.kernels import Array


class TorchDropoutNetwork(DropoutNetwork):
    """With `sequences`, the last inputs are recent bars. Dropout acts after they have been summarised."""

    def __init__(
        self, inputs: int, width: int, dropout: float, seed: int, device: str, sequences: Sequences | None
    ) -> None:
        factors = inputs - sequences.steps * sequences.features if sequences else inputs
        super().__init__(factors + UNITS if sequences else factors, width, dropout, seed)
        self.learner = _Learner(self, factors, sequences, seed, device)

    def train(self, batches: Iterable[Sequence[Array]], course: Course) -> None:
        training.train(self.learner, batches, course)
        for own, learnt in zip(self.layers, self.learner.layers, strict=True):
            own[:] = learnt.detach().cpu().numpy()

    @torch.no_grad()
    def features(self, x: Array) -> Array:
        return torch.cat(self.learner.read(self.learner.tensor(x)), dim=1).cpu().numpy()


class _Learner(training.Network):
    def __init__(
        self, start: DropoutNetwork, factors: int, sequences: Sequences | None, seed: int, device: str
    ) -> None:
        super().__init__(seed, device)
        self.factors, self.masks = factors, Masks(lambda size: self.tensor(start.draw_masks(size)))
        self.layers = nn.ParameterList(self.tensor(own.copy()) for own in start.layers)
        self.sequences, self.reader = sequences, sequences.reader(self) if sequences else None

    def read(self, x: Tensor) -> list[Tensor]:
        """The factors, and any summary of the bars."""
        if self.sequences is None or self.reader is None:
            return [x]
        bars = x[:, self.factors :].unflatten(1, (self.sequences.steps, -1)).transpose(0, 1)
        return [x[:, : self.factors], self.reader(bars)]

    def loss(self, *batch: Tensor) -> Tensor:
        first, first_bias, second, second_bias, last, last_bias = self.layers
        parts, hidden = self.read(batch[0]), first_bias
        # Joining the parts would cost a copy, and a gradient for the factors that nothing needs.
        for part, matrix in zip(parts, first.split([part.shape[1] for part in parts]), strict=True):
            hidden = torch.addmm(hidden, part, matrix)
        hidden = self._dropped(torch.addmm(second_bias, self._dropped(hidden), second))
        return nn.functional.mse_loss(torch.addmv(last_bias[0], hidden, last[0]), batch[1])

    def _dropped(self, units: Tensor) -> Tensor:
        mask: Tensor = self.masks.take(units.numel())
        return units.relu_() * mask.view_as(units)
