"""Where independent jobs run: in threads, in processes, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from bfx.errors import BfxError
from bfx.threads import available_cores

_Job = TypeVar("_Job")
_Output = TypeVar("_Output")
_MOST_THREADS = 8  # More would only queue for the GIL.

Progress = Callable[[str, int, int], None]  # What is being done, how many are done, out of how many.


def silent(task: str, done: int, total: int) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    scheduler: str | None = None

    @property
    def cores(self) -> int:
        return self.jobs or available_cores()

    def map(
        self,
        function: Callable[[Any, _Job], _Output],
        shared: Any,
        jobs: Iterable[_Job],
        count: int,
        in_processes: bool = False,
    ) -> Iterator[_Output]:
        """`function(shared, job)` for each job, as they finish. Jobs are drawn only as workers come free."""
        if self.scheduler and count:
            yield from _on_cluster(self.scheduler, function, shared, jobs)
            return
        workers = min(self.cores, count)
        if workers <= 1:
            yield from map(partial(function, shared), jobs)
            return
        import joblib

        yield from joblib.Parallel(
            workers if in_processes else min(workers, _MOST_THREADS),
            backend="loky" if in_processes else "threading",
            return_as="generator_unordered",
            batch_size=1,
            pre_dispatch="n_jobs",
        )(joblib.delayed(function)(shared, job) for job in jobs)


def _on_cluster(
    address: str, function: Callable[[Any, _Job], _Output], shared: Any, jobs: Iterable[_Job]
) -> Iterator[_Output]:
    with _client(address) as client:
        import distributed

        # A task, not scattered data: the scheduler can make it again when a worker dies.
        common = client.submit(_Sealed(shared).open, pure=False)
        waiting = iter(jobs)

        def submit(job: _Job) -> Any:
            return client.submit(_call, function, common, _Sealed(job), pure=False)

        in_flight = 2 * max(sum(client.nthreads().values()), 1)
        running = distributed.as_completed(
            [submit(job) for job in islice(waiting, in_flight)], loop=client.loop
        )
        for finished in running:
            try:
                yield finished.result()
            except distributed.KilledWorker as error:
                raise BfxError("A job killed several Dask workers in turn. They may lack memory.") from error
            running.update([submit(job) for job in islice(waiting, 1)])


class _Sealed:
    """Hides a value from Dask, which would otherwise take dataclasses and tuples apart."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _call(function: Callable[[Any, Any], Any], shared: Any, job: _Sealed) -> Any:
    return function(shared, job.open())


@contextmanager
def _client(address: str) -> Iterator[Any]:
    import warnings

    try:
        import distributed
    except ImportError:
        raise BfxError('--scheduler needs an optional package: pip install "dask[distributed]"') from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BfxError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise BfxError(f"The Dask scheduler at {address} has had no workers for a minute.") from None
        yield client
