"""Training the dropout perceptron on a CPU: its forward and backward passes, compiled."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from bfx.engine.forecast.networks import adamw
from bfx.engine.forecast.networks.dropout import DropoutNetwork, Layers, Masks, aligned_zeros, output
from bfx.engine.products import product
from bfx.kernels import Array, kernel, part

_ROWS = 258  # Taken through both passes at once, while they are in the nearest cache


def train(network: DropoutNetwork, batches: Iterable[Sequence[Array]], course: adamw.Course) -> None:
    """On the squared error of (x, y) batches."""
    flat = network.weights, *(aligned_zeros(len(network.weights)) for _ in range(3))
    layers, gradients, masks = network.layers, network.layers_in(flat[1]), Masks(network.draw_masks)
    units, fewer = layers.second.shape
    room = tuple(aligned_zeros(_ROWS * size).reshape(_ROWS, size) for size in (units, fewer, units, fewer))
    for step, batch in enumerate(islice(batches, course.steps), start=1):
        x, y = (np.ascontiguousarray(own, np.float32) for own in batch)
        dropped = masks.take(len(y) * units), masks.take(len(y) * fewer)
        _take_step(layers, x, y, dropped, network.keep, room, gradients, flat, course.sizes(step))
    course.require_finite(bool(np.isfinite(network.weights).all()))


@kernel
def _take_step(
    layers: Layers,
    x: Array,
    y: Array,
    masks: tuple[Array, Array],
    keep: float,
    room: tuple[Array, ...],
    out: Layers,
    flat: tuple[Array, ...],
    sizes: tuple[float, float],
) -> None:
    """`masks` are flat, row after row, and `room` has the shapes of both hidden layers, twice.

    `flat` holds the weights behind `layers`, the gradient behind `out`, and AdamW's two means.
    """
    flat[1][:] = 0
    units, fewer = layers.second.shape
    backwards = np.ascontiguousarray(layers.second.T) / np.float32(keep)
    last = layers.last[0] / np.float32(keep)
    zeros, ones = np.zeros((1, units), np.float32), np.ones((1, len(room[0])), np.float32)
    for start in range(0, len(y), len(room[0])):
        rows = min(len(room[0]), len(y) - start)
        inputs, first, second = x[start : start + rows], room[0][:rows], room[1][:rows]
        product(inputs, layers.first, layers.first_bias, first)
        _activate(first.reshape(-1), masks[0][start * units :])
        product(first, layers.second, layers.second_bias, second)
        _activate(second.reshape(-1), masks[1][start * fewer :])
        errors = (output(layers, second) - y[start : start + rows]) * np.float32(2 / len(y))

        at_first, at_second = room[2][:rows], room[3][:rows]
        product(errors.reshape(rows, 1), last.reshape(1, fewer), zeros, at_second)
        _stop_where_off(at_second.reshape(-1), second.reshape(-1))
        product(at_second, backwards, zeros, at_first)
        _stop_where_off(at_first.reshape(-1), first.reshape(-1))

        product(inputs.T, at_first, out.first, out.first)
        product(ones, at_first, out.first_bias, out.first_bias)
        product(first.T, at_second, out.second, out.second)
        product(ones, at_second, out.second_bias, out.second_bias)
        product(errors.reshape(1, rows), second, out.last, out.last)
        out.last_bias[0, 0] += errors.sum()
    adamw.update(flat[0], flat[1], flat[2], flat[3], sizes[0], sizes[1])


@part
def _activate(values: Array, masks: Array) -> None:
    for k in range(len(values)):
        values[k] = np.float32(0) if values[k] < 0 else values[k] * masks[k]


@part
def _stop_where_off(errors: Array, outputs: Array) -> None:
    """A unit that is dropped or off has output 0, so its output is also its gate."""
    for k in range(len(errors)):
        errors[k] = errors[k] if outputs[k] > 0 else np.float32(0)
