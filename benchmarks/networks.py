"""Dropout inference against plain passes, and training against torch's matrix-product rate."""

from collections.abc import Iterator

import numpy as np
import torch

import bfx
from benchmarks.measuring import Row, seconds
from bfx.engine.forecast.networks.adamw import Course
from bfx.engine.forecast.networks.backpropagation import train
from bfx.engine.forecast.networks.dropout import DropoutNetwork

ROWS, WIDTH, DROPOUT, BATCH, STEPS = 100_000, 32, 0.08, 1024, 400


def plain_passes(network: DropoutNetwork, x: torch.Tensor, passes: int) -> torch.Tensor:
    first, first_bias, second, second_bias, last, _ = map(torch.from_numpy, network.layers)

    def dropped(units: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.dropout(units.relu(), DROPOUT)

    outputs = [
        dropped(dropped(x @ first + first_bias) @ second + second_bias) @ last[0] for _ in range(passes)
    ]
    return torch.stack(outputs).std(0)


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    taken: list[bfx.Samples] = []

    class Taker:
        def fit(self, samples: bfx.Samples) -> bfx.RowWise:
            taken.append(samples)
            return bfx.RowWise(lambda x: bfx.Prediction(x[:, 0], np.ones(len(x))))

    bfx.backtest(model=Taker(), refit=10_000, jobs=1)
    samples, networks = taken[0], []

    def fit() -> None:
        networks.append(DropoutNetwork(samples.width, WIDTH, DROPOUT, seed=0))
        train(networks[-1], samples.batches(BATCH, np.random.default_rng(0)), Course(STEPS, 8e-3, 0.6))

    # Each weight is used forwards, for its gradient and, except in the first layer, for its input's.
    operations = 2 * BATCH * STEPS * (2 * samples.width * WIDTH + 3 * (WIDTH + 1) * WIDTH // 2)
    square = torch.randn(2048, 2048)
    rate, peak = operations / seconds(fit, 5) / 1e9, 2 * 2048**3 / seconds(lambda: square @ square) / 1e9
    yield Row(
        f"Training on one core, batches included: {rate:.0f} GFLOP/s",
        f"torch's float32 matrix product: {peak:.0f} GFLOP/s",
        f"{rate / peak:.0%}",
    )

    network, x = networks[-1], samples.spread(ROWS).x
    ours = seconds(lambda: [network.predict(x[start : start + 2048])[:2] for start in range(0, ROWS, 2048)])
    theirs = seconds(lambda: plain_passes(network, torch.from_numpy(x), 50), 1)
    some = torch.from_numpy(x[::200])
    truth = plain_passes(network, some, 5000).numpy()
    estimates = np.sqrt(network.predict(x[::200])[1]), plain_passes(network, some, 50).numpy()
    error, their_error = (np.abs(estimate / truth - 1).mean() for estimate in estimates)
    yield Row(
        f"Dropout moments of {ROWS:,} rows: {ours:.3f} s, sigma off by {error:.1%}",
        f"50 plain passes: {theirs:.1f} s, off by {their_error:.1%}",
        f"{theirs / ours:.0f}x",
    )
