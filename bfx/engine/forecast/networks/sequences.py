"""Layers that summarise each name's recent bars, for the dropout network to read beside its factors.

A sequence is (step, row, feature), oldest first. A step holds several bars, which keeps the sequence short.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from bfx.engine.forecast.networks.training import Network

UNITS, _HEADS = 16, 2


class Gru(nn.Module):
    """A gated recurrent layer (Cho et al., 2014), as torch defines it. The summary is its last state."""

    def __init__(self, owner: Network, features: int) -> None:
        super().__init__()
        self.from_input = owner.linear(features, 3 * UNITS)
        self.from_state = owner.linear(UNITS, 3 * UNITS)

    def forward(self, sequence: Tensor) -> Tensor:
        # Rows last: gates are then whole blocks of memory, where slices of a short axis are slow.
        state = sequence.new_zeros(UNITS, 1)
        for step in sequence:
            gates, news = _by_column(self.from_input, step.T).split(2 * UNITS)
            own_gates, recalled = _by_column(self.from_state, state).split(2 * UNITS)
            reset, update = (gates + own_gates).sigmoid().split(UNITS)
            state = torch.lerp(torch.addcmul(news, reset, recalled).tanh(), state, update)
        return state.T


class Transformer(nn.Module):
    """One encoder layer with learned positions. The summary is its output at the latest step.

    No other step's output is used, so only that step's query is computed.
    """

    def __init__(self, owner: Network, features: int, steps: int) -> None:
        super().__init__()
        self.embed = owner.linear(features, UNITS)
        positions = torch.randn(steps, UNITS, 1, generator=owner.generator, device=owner.device)
        self.positions = nn.Parameter(0.5 * positions)
        self.query, self.key, self.value, self.mix = (owner.linear(UNITS, UNITS) for _ in range(4))
        self.widen, self.narrow = owner.linear(UNITS, 2 * UNITS), owner.linear(2 * UNITS, UNITS)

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
        query = _by_column(self.query, tokens[-1]).view(_HEADS, -1, rows) * (UNITS / _HEADS) ** -0.5
        heard = ((keys * query).sum(2, keepdim=True).softmax(0) * values).sum(0).view(UNITS, rows)
        state = layer_norm((tokens[-1] + _by_column(self.mix, heard)).T, (UNITS,))
        summary: Tensor = state + self.narrow(self.widen(state).relu())
        return summary


class Sequences(NamedTuple):
    """The shape of each row's sequence, and what reads it."""

    backbone: str
    steps: int
    features: int

    def reader(self, owner: Network) -> nn.Module:
        if self.backbone == "gru":
            return Gru(owner, self.features)
        return Transformer(owner, self.features, self.steps)


def _by_column(layer: nn.Linear, columns: Tensor) -> Tensor:
    return torch.addmm(layer.bias[:, None], layer.weight, columns)
