"""Timing a function, and a whole process with its peak memory."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import psutil


class Row(NamedTuple):
    work: str
    against: str
    figure: str


class Process(NamedTuple):
    seconds: float
    gigabytes: float  # Peak resident memory, summed over the process and its children
    printed: Any  # The JSON that it printed last

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of several runs, so that compiling is left out."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


def process(*command: object, cache: str | None = None) -> Process:
    """Run in an empty folder, with an empty forecast cache unless one is given."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        environment = os.environ | {"BFX_CACHE_DIR": cache or f"{folder}/cache"}
        start, peak = time.perf_counter(), 0
        child = psutil.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=output)
        family, samples = [child], count()
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                if next(samples) % 25 == 0:  # Listing processes is slow enough to disturb the timing.
                    family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        elapsed = time.perf_counter() - start
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        output.seek(0)
        printed = "\n" + output.read()
    return Process(elapsed, peak / 1e9, json.loads(printed[printed.rindex("\n{") :]))


def bfx_process(*arguments: object, cache: str | None = None) -> Process:
    return process(sys.executable, "-m", "bfx", *arguments, "--json", cache=cache)


def middle_run(*arguments: object) -> Process:
    """The median of five, since a run of a few seconds varies more than its peer's of minutes."""
    return sorted((bfx_process(*arguments) for _ in range(5)), key=lambda run: run.seconds)[2]
