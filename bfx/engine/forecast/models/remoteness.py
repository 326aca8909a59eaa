"""How far a row lies from the training data."""

from dataclasses import dataclass

import numpy as np

from bfx.kernels import Array

REFERENCE_ROWS = 8192
_SHRINKAGE = 0.01


@dataclass(frozen=True)
class Remoteness:
    """The posterior variance of a Bayesian linear model on some features, scaled to a training mean of 1."""

    centre: Array
    whitening: Array

    @classmethod
    def fit(cls, features: Array) -> "Remoteness":
        centre = features.mean(axis=0)
        centred = features - centre
        covariance = (centred.T @ centred).astype(np.float64) / len(features)
        variances, axes = np.linalg.eigh(covariance)
        damped = variances + _SHRINKAGE * variances.mean() + 1e-12
        training_mean = max((variances / damped).sum(), 1e-12)
        return cls(centre, (axes / np.sqrt(damped * training_mean)).astype(np.float32))

    def of(self, features: Array) -> Array:
        """(row,) remoteness."""
        white = (features - self.centre) @ self.whitening
        remoteness: Array = np.einsum("ij,ij->i", white, white)
        return remoteness
