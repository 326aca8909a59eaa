"""The process that runs the stages: its cores, cache, clock and progress bar. None of it shapes a result."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from bfx.engine.forecast.cache import Cache
from bfx.engine.workers import Workers
from bfx.heap import release_freed_memory
from bfx.settings import ProcessSettings


@dataclass
class Process:
    workers: Workers
    cache: Cache | None
    show_progress: bool
    seconds: dict[str, float] = field(default_factory=dict)
    _bar: Any = None

    @classmethod
    def of(cls, settings: ProcessSettings) -> "Process":
        cache = Cache() if settings.cache else None
        return cls(Workers(settings.jobs, settings.scheduler), cache, settings.progress)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - began, 3)
            self._stop_bar()
            release_freed_memory()

    def progress(self, task: str, done: int, total: int) -> None:
        """A bar on stderr, which goes when its stage ends. Nothing is shown to a pipe."""
        if not (self.show_progress and total and sys.stderr.isatty()):
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(task, total=total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=task, completed=done, total=total)

    def _stop_bar(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
