"""Spreading work that releases the GIL over cores."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, overload

_Item = TypeVar("_Item")
_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")
_within = threading.local()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[_Item], _A], items: Iterable[_Item], jobs: int | None = None) -> list[_A]:
    """`function` of each item, in order.

    Calls within calls share the outermost one's `jobs`, so that no more are at work, and in memory, at once.
    None may be made under a lock, and so not in a cached_property: it could wait for a seat for ever.
    """
    jobs, outer = jobs or available_cores(), getattr(_within, "seats", None)
    if jobs == 1:
        return list(map(function, items))
    seats, pool = outer or threading.Semaphore(jobs), ThreadPoolExecutor(jobs)

    def seated(item: _Item) -> _A:
        with seats:
            _within.seats = seats
            return function(item)

    if outer:
        outer.release()
    try:
        return list(pool.map(seated, items))
    finally:
        pool.shutdown(cancel_futures=True)
        if outer:
            outer.acquire()


@overload
def side_by_side(a: Callable[[], _A], b: Callable[[], _B], /, *, jobs: int | None) -> tuple[_A, _B]: ...
@overload
def side_by_side(
    a: Callable[[], _A], b: Callable[[], _B], c: Callable[[], _C], /, *, jobs: int | None
) -> tuple[_A, _B, _C]: ...
def side_by_side(*tasks: Callable[[], Any], jobs: int | None) -> tuple[Any, ...]:
    """Independent pieces of work, at once where there are cores for them."""
    return tuple(in_threads(lambda task: task(), tasks, jobs))
