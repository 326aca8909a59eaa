"""The Forecast: mu and the parts of sigma. Nothing after it trains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bfx.kernels import Array

SigmaKind = Literal["total", "epistemic", "aleatoric", "novelty"]
GAUSSIAN = 0  # In place of Student-t degrees of freedom.


@dataclass(frozen=True, eq=False)
class Forecast:
    """(date, asset) float32 arrays in return units, NaN where there is no forecast.

    Row k is the panel's row `first + k`, and was known at that close. `novelty` has no unit: it is the
    epistemic part against that of the same fit's reference rows, so it does not jump at a refit.
    """

    first: int
    mu: Array
    sigma: Array
    sigma_epistemic: Array | None
    novelty: Array | None
    degrees: Array  # (date,) Student-t degrees of freedom of the return around mu, or GAUSSIAN

    @property
    def rows(self) -> slice:
        """The panel's rows that the forecast covers."""
        return slice(self.first, self.first + len(self.mu))

    @property
    def sigma_aleatoric(self) -> Array:
        if self.sigma_epistemic is None:
            return self.sigma
        noise: Array = np.sqrt(np.maximum(self.sigma**2 - self.sigma_epistemic**2, 0))
        return noise

    def sigma_of(self, kind: SigmaKind) -> Array:
        """A forecast that lacks a part answers with the nearest that it has."""
        if kind == "novelty" and self.novelty is not None:
            return self.novelty
        if kind in ("novelty", "epistemic") and self.sigma_epistemic is not None:
            return self.sigma_epistemic
        return self.sigma_aleatoric if kind == "aleatoric" else self.sigma

    def with_sigmas(self, change: Callable[[Array], Array]) -> "Forecast":
        """The same mu, with `change` applied to every part of sigma."""
        epistemic, novelty = (
            None if part is None else change(part) for part in (self.sigma_epistemic, self.novelty)
        )
        return replace(self, sigma=change(self.sigma), sigma_epistemic=epistemic, novelty=novelty)

    def until(self, rows: int) -> "Forecast":
        cut = self.with_sigmas(lambda part: part[:rows])
        return replace(cut, mu=self.mu[:rows], degrees=self.degrees[:rows])
