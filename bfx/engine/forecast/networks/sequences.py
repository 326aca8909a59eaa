"""The dropout network, with a summary of each name's recent bars beside its factors.

A sequence is (step, row, feature), oldest first. A step holds several bars, which keeps the sequence short.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from bfx.engine.forecast.networks.dropout import DropoutNetwork
from bfx.engine.forecast.networks.training import Network

_UNITS, _HEADS = 16, 2


class Gru(nn.Module):
    """A gated recurrent layer (Cho et al., 2014), as torch defines it. The summary is its last state."""

    def __init__(self, owner: Network, features: int) -> None:
        super().__init__()
        self.from_input = owner.linear(features, 3 * _UNITS)
        self.from_state = owner.linear(_UNITS, 3 * _UNITS)

    def forward(self, sequence: Tensor) -> Tensor:
        # Rows last: gates are then whole blocks of memory, where slices of a short axis are slow.
        state = sequence.new_zeros(_UNITS, 1)
        for step in sequence:
            gates, news = _by_column(self.from_input, step.T).split(2 * _UNITS)
            own_gates, recalled = _by_column(self.from_state, state).split(2 * _UNITS)
            reset, update = (gates + own_gates).sigmoid().split(_UNITS)
            state = torch.lerp(torch.addcmul(news, reset, recalled).tanh(), state, update)
        return state.T


class Transformer(nn.Module):
    """One encoder layer with learned positions. The summary is its output at the latest step.

    No other step's output is used, so only that step's query is computed.
    """

    def __init__(self, owner: Network, features: int, steps: int) -> None:
        super().__init__()
        self.embed = owner.linear(features, _UNITS)
        positions = torch.randn(steps, _UNITS, 1, generator=owner.generator, device=owner.device)
        self.positions = nn.Parameter(0.5 * positions)
        self.query, self.key, self.value, self.mix = (owner.linear(_UNITS, _UNITS) for _ in range(4))
        self.widen, self.narrow = owner.linear(_UNITS, 2 * _UNITS), owner.linear(2 * _UNITS, _UNITS)

    def forward(self, sequence: Tensor) -> Tensor:
        steps, rows = sequence.shape[:2]
        tokens = [
            _by_column(self.embed, step.T) + place
            for step, place in zip(sequence, self.positions, strict=True)
        ]
        keys, values = (
            torch.stack([_by_column(layer, token) for token in tokens]).view(steps, _HEADS, -1, rows)
            for layer in (self.key, self.value)
        )
        query = _by_column(self.query, tokens[-1]).view(_HEADS, -1, rows) * (_UNITS / _HEADS) ** -0.5
        heard = ((keys * query).sum(2, keepdim=True).softmax(0) * values).sum(0).view(_UNITS, rows)
        state = layer_norm((tokens[-1] + _by_column(self.mix, heard)).T, (_UNITS,))
        summary: Tensor = state + self.narrow(self.widen(state).relu())
        return summary


class SequenceNetwork(DropoutNetwork):
    """The last `steps` x `features` inputs are the sequence. Dropout acts after it has been summarised."""

    def __init__(
        self,
        backbone: str,
        steps: int,
        features: int,
        inputs: int,
        width: int,
        dropout: float,
        seed: int,
        device: str,
    ) -> None:
        super().__init__(inputs - steps * features + _UNITS, width, dropout, seed, device)
        self.sizes = inputs - steps * features, steps
        self.reader = Gru(self, features) if backbone == "gru" else Transformer(self, features, steps)

    def hidden(self, x: Tensor) -> Tensor:
        return super().hidden(torch.cat(self._read(x), dim=1))

    def set_gradients(self, *batch: Tensor) -> None:
        x, y = batch
        self.reader.zero_grad(set_to_none=False)
        with torch.enable_grad():
            factors, summary = self._read(x)
        super().set_gradients(torch.cat([factors, summary], dim=1), y)
        summary.backward(self.input_gradient(slice(-_UNITS, None)))

    def _read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        factors, steps = self.sizes
        return x[:, :factors], self.reader(x[:, factors:].unflatten(1, (steps, -1)).transpose(0, 1))


def _by_column(layer: nn.Linear, columns: Tensor) -> Tensor:
    return torch.addmm(layer.bias[:, None], layer.weight, columns)
