"""The optimiser of every network: AdamW, with a short warm-up and a step size that falls linearly to zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bfx.errors import BfxError
from bfx.kernels import part

_BETAS = (0.9, 0.99)
_WARM_UP = 0.05  # Share of the steps


@dataclass(frozen=True)
class Course:
    """How long and how fast a network learns."""

    steps: int
    learning_rate: float
    weight_decay: float

    def sizes(self, step: int) -> tuple[float, float]:
        """Of step 1 and onwards: the share of each weight that decays, and the length of the move."""
        rate = self.learning_rate * min(step / (_WARM_UP * self.steps), 1 - (step - 1) / self.steps)
        return rate * self.weight_decay, rate * (1 - _BETAS[1] ** step) ** 0.5 / (1 - _BETAS[0] ** step)

    def require_finite(self, finite: bool) -> None:
        if not finite:
            raise BfxError(
                f"Training diverged at model.learning_rate={self.learning_rate:g}. Use a smaller one."
            )


@part
def update(weights: Any, gradient: Any, mean: Any, square: Any, decay: float, length: float) -> None:
    """One step, in place, on flat arrays or tensors. torch.optim would spend longer on its bookkeeping."""
    mean += (gradient - mean) * np.float32(1 - _BETAS[0])
    square += (gradient * gradient + np.float32(1e-16) - square) * np.float32(1 - _BETAS[1])
    weights -= weights * np.float32(decay) + mean / square ** np.float32(0.5) * np.float32(length)
