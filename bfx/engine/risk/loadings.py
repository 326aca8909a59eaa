"""One fit of the correlations: sector and size factors, then principal components of what they leave."""

import numpy as np

from bfx.data.factors.operators import zero_filled
from bfx.kernels import Array

COMPONENTS = 15
MOST_SECTORS = 40  # The largest ones. Smaller sectors are left to the components.
_FEWEST_IN_SECTOR = 4
_FEWEST_FOR_SIZE = 20
_NAMES_PER_COMPONENT, _BARS_PER_COMPONENT = 4, 4
_SPARE_COMPONENTS, _ITERATIONS = 6, 3
_CLIP = 4.0
_MOST_EXPLAINED = 0.9  # No name is a perfect hedge for another.


def fit_loadings(returns: Array, members: Array, sectors: Array, size: Array, halflife: float) -> Array:
    """(name, factor) L, so that LL' is the correlation between two different names.

    `returns` is (bar, name), market-relative, oldest first and NaN without a trade. Factors are found among
    `members`, and every name gets loadings. `sectors` is -1 and `size` NaN where unknown.
    """
    scores = _standardised(returns, halflife)
    named, residuals = _named_factors(scores, members, sectors, size)
    loadings = np.hstack([named, _components(residuals, members)])
    explained = np.square(loadings).sum(axis=1, keepdims=True)
    return np.asarray(loadings * np.sqrt(_MOST_EXPLAINED / np.maximum(explained, _MOST_EXPLAINED)))


def _standardised(returns: Array, halflife: float) -> Array:
    """Clipped, weighted by age and of length 1, so that two columns' product is their correlation.

    A missing bar counts as 0, which shrinks a new or halted name's correlations.
    """
    weights = (0.5 ** (np.arange(len(returns))[::-1] / halflife)).astype(np.float32)
    seen, scores = weights @ np.isfinite(returns), zero_filled(returns)
    deviation = np.sqrt(weights @ np.square(scores) / np.maximum(seen, 1e-20))
    scores = np.clip(scores, -_CLIP * deviation, _CLIP * deviation, out=scores)
    scores *= np.sqrt(weights)[:, None]
    scores /= np.maximum(np.sqrt(np.einsum("ij,ij->j", scores, scores)), 1e-20)
    return scores


def _named_factors(scores: Array, members: Array, sectors: Array, size: Array) -> tuple[Array, Array]:
    """Loadings on sectors and size, by a regression across names on each bar, and its residuals."""
    counts = np.bincount(sectors[members & (sectors >= 0)])
    # By size and then by first name, since a sector's number depends on sectors that appear later.
    large = sorted(
        np.flatnonzero(counts >= _FEWEST_IN_SECTOR), key=lambda k: (-counts[k], (sectors == k).argmax())
    )
    columns = [sectors == sector for sector in large[:MOST_SECTORS]]
    sized = size[members & np.isfinite(size)]
    if len(sized) >= _FEWEST_FOR_SIZE and sized.std() > 0:
        columns.append(np.nan_to_num(np.clip((size - sized.mean()) / sized.std(), -3, 3)))
    if not columns:
        return np.empty((len(members), 0), np.float32), scores
    exposures = np.stack(columns, axis=1).astype(np.float32)
    inverse = np.linalg.pinv(exposures[members].T @ exposures[members], hermitian=True)
    factors = scores @ (exposures * members[:, None] @ inverse)
    residuals = scores - factors @ exposures.T
    # An estimated factor holds the mean of its names' own noise, which is no shared risk.
    noise = np.einsum("ij,ij->j", residuals, residuals)[members].sum() / max(members.sum() - len(columns), 1)
    values, vectors = np.linalg.eigh(factors.T @ factors - noise * inverse)
    return exposures @ (vectors * np.sqrt(np.maximum(values, 0))), residuals


def _components(scores: Array, members: Array) -> Array:
    """Loadings on the leading principal components, each shrunk by the first eigenvalue left out."""
    own = scores.compress(members, axis=1)
    bars, names = own.shape
    count = min(COMPONENTS, names // _NAMES_PER_COMPONENT, bars // _BARS_PER_COMPONENT)
    if count == 0:
        return np.empty((len(members), 0), np.float32)
    # Subspace iteration from a fixed start: a full decomposition at every refit would take most of a run.
    gram = own @ own.T
    basis = np.random.default_rng(0).standard_normal((bars, min(count + _SPARE_COMPONENTS, bars)), np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(gram @ (gram @ basis))[0]
    values, vectors = np.linalg.eigh(basis.T @ gram @ basis)
    kept = np.maximum(1 - max(values[-count - 1], 0) / np.maximum(values[-count:], 1e-20), 0)
    return np.asarray(scores.T @ (basis @ vectors[:, -count:] * np.sqrt(kept)))
