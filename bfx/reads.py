"""The files that a user's code opens, such as settings, weights or a module that it loads by its path."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

_OURS = (Path(__file__).resolve().parent, Path(os.path.realpath(os.__file__)).parent)
_NOT_USERS = {"site-packages", "dist-packages", "__pycache__"}


class Reads:
    """Any Python file counts, and other files under the working directory or `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: set[str] = set()
        self._written: set[str] = set()

    @property
    def paths(self) -> set[str]:
        """A file that the code also writes is its own log or store, and no input."""
        return self._read - self._written

    @contextmanager
    def watching(self) -> Iterator[None]:
        """This thread alone."""
        _listen()
        token = _WATCHER.set(self)
        try:
            yield
        finally:
            _WATCHER.reset(token)

    def note(self, name: str, flags: int) -> None:
        path = Path(source_from_cache(name) if name.endswith(".pyc") else name).resolve()
        if _NOT_USERS & set(path.parts) or any(map(path.is_relative_to, _OURS)):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(str(path))
        elif path.is_file() and (path.suffix == ".py" or self._is_near(path)):
            self._read.add(str(path))

    def _is_near(self, path: Path) -> bool:
        """Hidden folders and the root's are where libraries and the system keep their own files."""
        homes = (home for home in (self._folder, Path.cwd()) if home in path.parents and home.parents)
        return any(not any(part[0] == "." for part in path.relative_to(home).parts) for home in homes)


_WATCHER: ContextVar[Reads | None] = ContextVar("watcher", default=None)


@cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (watcher := _WATCHER.get()) and not isinstance(arguments[0], int):
            with suppress(OSError, ValueError):
                watcher.note(os.fsdecode(arguments[0]), arguments[2])

    sys.addaudithook(hook)
