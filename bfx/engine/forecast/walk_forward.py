"""The walk-forward loop: cut windows, train those that the cache lacks, and join their forecasts."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bfx.engine.forecast.cache import Cache, cache_key
from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.models.model import bars_read_by
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.trainer import Trainer
from bfx.engine.forecast.window import Window
from bfx.engine.workers import Progress, Workers, silent
from bfx.kernels import Array

_WORTH_PROCESSES = 10  # Windows. Fewer do not repay starting them.


@dataclass(frozen=True)
class Schedule:
    """Forecasts run from row `first` to `stop` - 1. Refits count from `first`, so new data moves none."""

    first: int
    stop: int
    train: int
    refit: int
    expanding: bool = False

    @property
    def refits(self) -> Sequence[int]:
        return range(self.first, self.stop, self.refit)

    def windows(self, dates: pd.DatetimeIndex, timing: Timing, seed: int) -> list[Window]:
        windows = []
        for refit in self.refits:
            start = 0 if self.expanding else max(timing.matured_by(refit) - self.train, 0)
            date, stop = dates[refit], min(refit + self.refit, self.stop)
            entropy = [seed, date.toordinal(), date.hour, date.minute]
            (own_seed,) = np.random.SeedSequence(entropy).generate_state(1)
            windows.append(Window(start, refit, stop, timing, int(own_seed), f"{date:%Y-%m-%d}"))
        return windows


@dataclass(frozen=True)
class Fits:
    """One model's windows. Each array of `forecast_window` is joined end to end."""

    arrays: dict[str, Array]
    trained: int
    cache_failed: bool


def walk_forward(
    data: Dataset,
    windows: Sequence[Window],
    trainer: Trainer,
    workers: Workers,
    cache: Cache | None,
    progress: Progress = silent,
) -> Fits:
    model, identity = trainer.model(), trainer.identity() if cache else None
    found: dict[Window, dict[str, Array]] = {}
    keys: dict[Window, str | None] = {}
    for window in windows:
        key = cache_key(identity, window.digest(data, bars_read_by(model) > 0)) if identity else None
        if cache and key and (arrays := cache.get(key)):
            found[window] = arrays
        else:
            keys[window] = key

    cache_failed = False
    # A user's model may have global state. torch keeps about two threads busy, and no more.
    heavy = trainer.needs_torch and workers.cores > 2 and len(keys) >= _WORTH_PROCESSES
    in_processes = heavy or not trainer.built_in
    progress("Training windows", 0, len(keys))
    with trainer.alone() if keys else nullcontext():
        finished = workers.map(_forecast, (trainer, data), keys, len(keys), in_processes)
        for done, (window, arrays, repeatable) in enumerate(finished, start=1):
            found[window] = arrays
            if cache and repeatable and (key := keys[window]):
                cache_failed |= not cache.put(key, arrays)
            progress("Training windows", done, len(keys))
    names = list(found[windows[0]])
    joined = {name: np.concatenate([found[window].pop(name) for window in windows]) for name in names}
    return Fits(joined, len(keys), cache_failed)


def _forecast(shared: tuple[Trainer, Dataset], window: Window) -> tuple[Window, dict[str, Array], bool]:
    trainer, data = shared
    return window, *trainer.forecast(data, window)
