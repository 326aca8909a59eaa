"""A perceptron with two hidden layers and dropout after each, and the moments of its output."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from bfx.engine.products import LANES, padded, product
from bfx.kernels import Array, kernel, summing_kernel

_POOL, _STRIDE = 1 << 16, 10_007
_REACH, _STEPS = 8, 128  # The normal's density and integral are looked up: this far, in so many steps to 1.
_POINTS = np.arange(-_REACH * _STEPS, _REACH * _STEPS + 2) / _STEPS
_NORMAL = np.array(
    [(math.exp(-z * z / 2) / math.sqrt(2 * math.pi), math.erfc(-z / math.sqrt(2)) / 2) for z in _POINTS],
    np.float32,
)


class Layers(NamedTuple):
    """Matrices are (input, unit), and the rest (1, unit). Units past a layer's width are 0, and stay so."""

    first: Array
    first_bias: Array
    second: Array
    second_bias: Array
    last: Array
    last_bias: Array


class Masks:
    """Masks for training, as windows on one long draw: drawing afresh would cost more than the layers."""

    def __init__(self, draw: Callable[[int], Any]) -> None:
        self._draw, self._pool, self._taken = draw, draw(0), count()

    def take(self, size: int) -> Any:
        if len(self._pool) < _POOL + size:
            self._pool = self._draw(_POOL + size)
        start = next(self._taken) * _STRIDE % _POOL
        return self._pool[start : start + size]


class DropoutNetwork:
    """inputs -> width -> width / 2 -> 1. `layers` are views of the flat `weights`."""

    def __init__(self, inputs: int, width: int, dropout: float, seed: int) -> None:
        self.width, self.keep, self._rng = width, 1 - dropout, np.random.default_rng([seed, width])
        units, fewer = padded(width), padded(width // 2)
        self._shapes = (inputs, units), (1, units), (units, fewer), (1, fewer), (1, fewer), (1, 1)
        self.weights = aligned_zeros(sum(map(math.prod, self._shapes)))
        self.layers = layers = self.layers_in(self.weights)
        for matrix, gain in (
            (layers.first[:, :width], 1),
            (layers.second[:width, : width // 2], 1),
            (layers.last.T[: width // 2], 0.1),
        ):
            matrix[:] = self._rng.normal(0, gain / len(matrix) ** 0.5, matrix.shape)

    def layers_in(self, flat: Array) -> Layers:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self._shapes[:-1]]))
        return Layers(*map(np.reshape, parts, self._shapes))

    def features(self, x: Array) -> Array:
        """What the first layer is given."""
        return np.require(x, np.float32, ["C", "W"])

    def predict(
        self, x: Array, masks: tuple[Array, Array] | None = None, with_variance: bool = True
    ) -> tuple[Array, Array, Array]:
        """Mean and variance over the given masks, or else over all masks, and the first hidden layer."""
        hidden = _layer(self.features(x), self.layers.first, self.layers.first_bias)
        np.maximum(hidden, 0, out=hidden)
        mean, variance = self._sampled(hidden, masks) if masks else self._closed_form(hidden, with_variance)
        return mean, variance, hidden[:, : self.width]

    def draw_masks(self, *shape: int) -> Array:
        """0 or 1 / keep."""
        return np.asarray((self._rng.random(shape, np.float32) < self.keep) / np.float32(self.keep))

    def draw_passes(self, passes: int) -> tuple[Array, Array]:
        units, fewer = self.layers.second.shape
        return self.draw_masks(passes, units), self.draw_masks(passes, fewer)

    def _closed_form(self, hidden: Array, with_variance: bool) -> tuple[Array, Array]:
        """Takes the second layer's inputs as Gaussian, and the covariance of its units to first order."""
        odds, (_, _, second, bias, last, _) = (1 - self.keep) / self.keep, self.layers
        centre = _layer(hidden, second, bias)
        variance = _layer(hidden * hidden, odds * second * second, np.full_like(bias, 1e-20))
        unit_mean, on = (part.reshape(centre.shape) for part in _rectified(centre.ravel(), variance.ravel()))
        mean = output(self.layers, unit_mean)
        if not with_variance:
            return mean, np.zeros_like(mean)
        unit_square = variance * on + centre * unit_mean
        # The last term is the part that `joint` counts again.
        alone = unit_square / self.keep - unit_mean**2 - variance * on**2
        slopes = _layer(on, (second * last).T.copy(), np.zeros_like(self.layers.first_bias)) * hidden
        joint = odds * np.einsum("ij,ij->i", slopes, slopes)
        return mean, np.maximum(joint + np.einsum("ij,j->i", alone, last[0] ** 2), 0)

    def _sampled(self, hidden: Array, masks: tuple[Array, Array]) -> tuple[Array, Array]:
        """Every row meets the same masks, folded into the weights."""
        layers, outputs = self.layers, []
        for first, second in zip(*masks, strict=True):
            units = np.maximum(_layer(hidden, layers.second * first[:, None], layers.second_bias), 0)
            outputs.append(output(layers._replace(last=layers.last * second), units))
        return np.mean(outputs, axis=0), np.var(outputs, axis=0, ddof=1)


def aligned_zeros(size: int) -> Array:
    """float32 that starts on a cache line, so that no load of a product straddles two."""
    spare = np.zeros(size + LANES, np.float32)
    return spare[-spare.ctypes.data % (4 * LANES) // 4 :][:size]


def _layer(x: Array, matrix: Array, bias: Array) -> Array:
    out = np.empty((len(x), matrix.shape[1]), np.float32)
    product(x, matrix, bias, out)
    return out


@summing_kernel
def output(layers: Layers, units: Array) -> Array:
    """(row,) from the second hidden layer."""
    out, last = np.empty(len(units), np.float32), layers.last
    for row in range(len(units)):
        total = layers.last_bias[0, 0]
        for block in range(0, units.shape[1], LANES):
            for unit in range(LANES):
                total += units[row, np.uint64(block + unit)] * last[0, np.uint64(block + unit)]
        out[row] = total
    return out


@kernel
def _rectified(centre: Array, variance: Array) -> tuple[Array, Array]:
    """The mean of max(z, 0) for Gaussians z, and the chance that z is above 0."""
    mean, on, reach = np.empty_like(centre), np.empty_like(centre), np.float32(_REACH)
    for k in range(len(centre)):
        deviation = np.sqrt(variance[k])
        ratio = centre[k] / deviation
        place = ((min(ratio, reach) if ratio > -reach else -reach) + reach) * np.float32(_STEPS)
        point = np.uint32(place)
        part = place - np.float32(point)
        density = _NORMAL[point, 0] + part * (_NORMAL[point + 1, 0] - _NORMAL[point, 0])
        on[k] = _NORMAL[point, 1] + part * (_NORMAL[point + 1, 1] - _NORMAL[point, 1])
        mean[k] = deviation * density + centre[k] * on[k]
    return mean, on
