"""The walk-forward loop: cut windows, train those that the cache lacks, and join their forecasts."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from bfx.data.panel import Panel
from bfx.engine.forecast.cache import Cache, cache_key
from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.models.model import Trained
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.trainer import Trainer
from bfx.engine.forecast.window import Window
from bfx.engine.workers import Progress, Workers, silent
from bfx.kernels import Array

_PARTS = ("mu", "sigma", "sigma_epistemic", "novelty")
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

    def window(self, refit: int, data: Dataset, panel: Panel, timing: Timing, seed: int) -> Window:
        start = 0 if self.expanding else max(timing.matured_by(refit) - self.train, 0)
        stop = min(refit + self.refit, self.stop)
        date = panel.dates[refit]
        entropy = [seed, date.toordinal(), date.hour, date.minute]
        (own_seed,) = np.random.SeedSequence(entropy).generate_state(1)
        known = data.known_by(start, stop, timing.matured_by(stop - 1))
        return Window(known, refit - start, timing, int(own_seed), f"{date:%Y-%m-%d}")


@dataclass(frozen=True)
class Training:
    """What the loop did."""

    windows: int
    trained: int
    cache_failed: bool = False


def walk_forward(
    panel: Panel,
    data: Dataset,
    timing: Timing,
    schedule: Schedule,
    trainer: Trainer,
    seed: int,
    workers: Workers,
    cache: Cache | None,
    progress: Progress = silent,
) -> tuple[Forecast, Training]:
    members = panel.members[schedule.first : schedule.stop]
    parts = {name: np.full(members.shape, np.nan, np.float32) for name in _PARTS}
    degrees = np.zeros(len(members), np.int64)

    def window(refit: int) -> Window:
        return schedule.window(refit, data, panel, timing, seed)

    def place(refit: int, arrays: dict[str, Array]) -> None:
        rows = slice(refit - schedule.first, refit - schedule.first + schedule.refit)
        degrees[rows] = arrays["degrees"][0]
        for name, part in parts.items():
            part[rows][members[rows]] = arrays[name]

    identity = trainer.identity() if cache else None
    keys: dict[int, str | None] = {}
    for refit in schedule.refits:
        key = cache_key(identity, window(refit).digest()) if identity else None
        if cache and key and (arrays := cache.get(key)):
            place(refit, arrays)
        else:
            keys[refit] = key

    cache_failed = False
    jobs = ((refit, window(refit)) for refit in keys)
    # A user's model may have global state. torch keeps about two threads busy, and no more.
    heavy = isinstance(trainer.model(), Trained) and workers.cores > 2 and len(keys) >= _WORTH_PROCESSES
    in_processes = heavy or not trainer.built_in
    progress("Training windows", 0, len(keys))
    with trainer.alone() if keys else nullcontext():
        finished = workers.map(_forecast, trainer, jobs, len(keys), in_processes)
        for done, (refit, arrays, repeatable) in enumerate(finished, start=1):
            place(refit, arrays)
            if cache and repeatable and (key := keys[refit]):
                cache_failed |= not cache.put(key, arrays)
            progress("Training windows", done, len(keys))
    training = Training(len(schedule.refits), len(keys), cache_failed)
    return Forecast(schedule.first, degrees=degrees, **parts), training


def _forecast(trainer: Trainer, job: tuple[int, Window]) -> tuple[int, dict[str, Array], bool]:
    return job[0], *trainer.forecast(job[1])
