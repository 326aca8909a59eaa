"""Attention that starts from distance, in time or in the inputs."""

import torch
from torch import Tensor, nn

from bfx.engine.forecast.networks.training import Network

_NEAR = 0.1  # Offsets much smaller than this all count as no distance.


class Attention(nn.Module):
    """Each head weights an item by a learned power of its distance, and may prefer one side.

    A power has no scale of its own, so one head serves sparse and dense contexts alike.
    """

    def __init__(self, owner: Network, powers: list[float], sides: list[float] | None = None) -> None:
        super().__init__()
        # Weight decay pulls the learned part to zero, which leaves each head as it began.
        self.start = torch.tensor([powers, sides or [0.0] * len(powers)], device=owner.device)[..., None]
        self.change = nn.Parameter(torch.zeros_like(self.start))

    def forward(self, offsets: Tensor, affinity: Tensor | None = None) -> Tensor:
        """(task, item, head, target) weights that sum to 1 over the items.

        `offsets` is (task, item, target), and `affinity` is added to the logits. Items are not the last
        axis because a softmax along a short last axis is not vectorised.
        """
        power, side = self.start + self.change
        offsets = offsets[:, :, None]
        logits: Tensor = side * offsets.sign() - power * (offsets.abs() + _NEAR).log()
        return (logits if affinity is None else logits + affinity).softmax(1)
