"""Groups of like rows, by k-means."""

import numpy as np

from bfx.kernels import Array, kernel

_ITERATIONS = 8


def group_centres(points: Array, groups: int, seed: int) -> Array:
    """(group, feature), by Lloyd's algorithm from random rows."""
    rng = np.random.default_rng(seed)
    centres: Array = points[rng.choice(len(points), min(groups, len(points)), replace=False)]
    for _ in range(_ITERATIONS):
        members = membership(points, centres)
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ points / np.maximum(sizes, 1), centres)
    return centres


def membership(points: Array, centres: Array) -> Array:
    """(row, group) float32: 1 at the nearest centre, and otherwise 0."""
    return _membership(np.ascontiguousarray(points, np.float32), np.ascontiguousarray(centres.T, np.float32))


@kernel
def _membership(points: Array, centres: Array) -> Array:
    members, distances = np.zeros((len(points), centres.shape[1]), np.float32), centres[0].copy()
    for row in range(len(points)):
        distances[:] = 0
        for feature in range(len(centres)):
            for group in range(len(distances)):
                distances[group] += (points[row, feature] - centres[feature, group]) ** 2
        members[row, distances.argmin()] = 1
    return members
