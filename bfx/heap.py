"""glibc's heap: by default, what one thread or stage has freed is of little use to the next."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h
_shared = False


def share_one_heap() -> None:
    """Every thread, and Arrow, then reuses what any has freed, where fresh pages would have to be zeroed.

    This affects the whole process, so only the command line asks for it.
    """
    global _shared
    if _shared := platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        for option, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Unless the heap is shared, one stage's peak would otherwise sit on top of the last one's."""
    if not _shared and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
