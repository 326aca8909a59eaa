"""Users' own models, strategies and factors, named as `file.py:name`."""

import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import xxhash

from bfx.errors import BfxError, unknown
from bfx.imports import SWAPPING, Scope


def is_plugin(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


def joined_names(text: str, separator: str) -> list[str]:
    """The names in a setting. The separator may also stand in a plug-in's path.

    >>> joined_names("ridge + mine.py:Model", "+")
    ['ridge', 'mine.py:Model']
    """
    pieces, names = text.split(separator), []
    while pieces:
        joined = (separator.join(pieces[:count]).strip() for count in range(1, len(pieces) + 1))
        files = (os.path.expanduser(name.rpartition(":")[0]) for name in joined)  # noqa: PTH111
        count = next((count for count, file in enumerate(files, 1) if os.path.isfile(file)), 1)  # noqa: PTH113
        names.append(separator.join(pieces[:count]).strip())
        del pieces[:count]
    return names


class _Loaded(NamedTuple):
    scope: Scope
    module: ModuleType
    files: dict[str, str]


_LOADED: dict[str, _Loaded] = {}


@dataclass(frozen=True)
class Plugin:
    """A name in a file, with the file's text: a worker needs no shared disk to load it."""

    path: str
    name: str
    source: bytes
    files: dict[str, str]  # Path -> digest, of the file and of the user's files that it imports or reads
    libraries: dict[str, int]  # When each library that they import was installed

    @classmethod
    def read(cls, reference: str) -> "Plugin":
        """This runs the file, unless it has run as it now stands: only that shows where it imports from."""
        if reference.endswith(".py"):
            raise BfxError(f"Say what to use from {reference}, as in {reference}:name.")
        path, name = reference.rsplit(":", 1)
        file = Path(path).expanduser().resolve()
        if not file.is_file():
            raise BfxError(f"Cannot load {reference}: there is no file {path}.")
        with SWAPPING:
            importlib.invalidate_caches()
            plugin = cls(str(file), name, file.read_bytes(), {}, {})
            loaded = _LOADED.get(plugin.path)
            if loaded is None or (found := loaded.scope.survey())[0] != loaded.files:
                loaded = plugin._run()
                found = loaded.scope.survey()
                _LOADED[plugin.path] = loaded._replace(files=found[0])
        return replace(plugin, files=found[0], libraries=found[1])

    @property
    def digest(self) -> str:
        """Of the user's own code, wherever its folder lies."""
        named = [(Path(path).name, digest) for path, digest in self.files.items()]
        return xxhash.xxh3_128_hexdigest(repr((self.files[self.path], named)).encode())

    def load(self) -> Any:
        names = vars(self._loaded().module)
        if self.name not in names:
            own = [name for name in names if not name.startswith("_")]
            raise unknown(f"name in {Path(self.path).name}", self.name, own)
        return names[self.name]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within it, even a module that is asked for by a computed name is the plug-in's own."""
        scope = self._loaded().scope
        with scope.entered(), scope.reads.watching():
            yield

    def ran_as_read(self) -> bool:
        """False once it has run or read what `files` does not describe, so its results must not be cached."""
        scope = self._loaded().scope
        return scope.executed.items() <= self.files.items() and scope.reads.paths <= self.files.keys()

    def _loaded(self) -> _Loaded:
        with SWAPPING:
            if self.path not in _LOADED or _LOADED[self.path].files != self.files:
                _LOADED[self.path] = self._run()
            return _LOADED[self.path]

    def _run(self) -> _Loaded:
        name = f"bfx_plugin_{xxhash.xxh3_64_hexdigest(os.fsencode(self.path))}"  # It shadows no package.
        scope = Scope(Path(self.path))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = self.path
        _LOADED.pop(self.path, None)
        with scope.entered(), scope.reads.watching(), blaming(Path(self.path).name):
            scope.run(module, self.source, self.path)
        return _Loaded(scope, module, self.files)


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Turn an exception in a user's code into a short error that names the place."""
    try:
        yield
    except (BfxError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        ours = (f"{Path(__file__).parent}{os.sep}", "<")
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith(ours) and "/lib/python" not in frame.filename
        ]
        place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
        raise BfxError(f"{culprit} failed{place}: {type(error).__name__}: {error}") from error
