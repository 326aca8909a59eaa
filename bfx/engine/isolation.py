"""Process-wide state that a fit needs set, and that the caller gets back as it was."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController

_GLOBAL_SEEDS = threading.RLock()


@contextmanager
def one_thread(single_precision: bool = True) -> Iterator[None]:
    """Sums then run in the same order on any number of cores. It covers torch only if torch is loaded.

    Enter it before starting threads: BLAS has one setting for the process, which threadpoolctl lets only one
    thread change. Threads that enter it again have nothing to undo, should an error end the outer one first.
    """
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            if torch.get_num_threads() > 1:
                undo.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            if single_precision and torch.get_default_dtype() != torch.float32:
                undo.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float32)
        libraries = ThreadpoolController()
        if threaded := [own["filepath"] for own in libraries.info() if own["num_threads"] != 1]:
            undo.enter_context(libraries.select(filepath=threaded).limit(limits=1))
        yield


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """A user's model may draw from the global generators, and should repeat all the same."""
    with _GLOBAL_SEEDS, ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            undo.enter_context(
                torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ())
            )
            torch.manual_seed(seed)
        yield
