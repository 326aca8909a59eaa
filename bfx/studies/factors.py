"""The mc-dropout study's made-up factors, in the form that bfx's models take."""

from typing import NamedTuple

import numpy as np

from bfx.engine.forecast.samples import CLIP, ReadyInputs, Samples, robust_scale
from bfx.kernels import Array

_FACTORS = 12
_NOISE = 0.35
_CORRELATION = 0.7


class Draw(NamedTuple):
    x: Array  # (row, factor)
    y: Array  # (row,)

    @classmethod
    def of(cls, rows: int, rng: np.random.Generator, shifted: bool = False) -> "Draw":
        """Standard normal factors or, if shifted, ones of mean 1 and deviation 2. Six of them are idle."""
        x = rng.standard_normal((rows, _FACTORS))
        return cls._labelled(1 + 2 * x if shifted else x, rng)

    @classmethod
    def paired(cls, rows: int, rng: np.random.Generator, shifted: bool = False) -> "Draw":
        """Each idle factor goes with an active one or, if shifted, half of them go against theirs.

        A change of sign leaves each factor's own distribution, and each row's length, as they were.
        """
        active, own = rng.standard_normal((2, rows, _FACTORS // 2))
        idle = _CORRELATION * active + (1 - _CORRELATION**2) ** 0.5 * own
        idle[:, ::2] *= -1 if shifted else 1
        return cls._labelled(np.hstack([active, idle]), rng)

    @classmethod
    def _labelled(cls, x: Array, rng: np.random.Generator) -> "Draw":
        x0, x1, x2, x3, x4, x5 = x.T[:6]
        signal = 0.6 * x0 - 0.4 * x1 + 0.5 * np.tanh(x2 * x3) + 0.5 * np.sin(1.5 * x4) + 0.25 * (x5**2 - 1)
        y = signal + _NOISE * rng.standard_normal(len(x))
        return cls(x.astype(np.float32), y.astype(np.float32))

    def ranked_and_clipped(self, training: "Draw") -> "Draw":
        """Each factor twice, as a rank and as a clipped z-score, both measured against the training rows.

        A backtest ranks within each date instead, so its ranks would not see a shift of the whole market.
        """
        known = np.sort(training.x, axis=0)
        below = np.column_stack([np.searchsorted(*pair) for pair in zip(known.T, self.x.T, strict=True)])
        centre, inverse_scale = robust_scale(training.x)
        ranks, scores = (2 * below / len(known) - 1) * 3**0.5, (self.x - centre) * inverse_scale
        return Draw(np.hstack([ranks, np.clip(scores, -CLIP, CLIP)], dtype=np.float32), self.y)

    def samples(self, seed: int) -> Samples:
        rows = np.arange(len(self.y))
        return Samples(ReadyInputs(self.x), rows, 0 * rows, self.y, 1, seed)
