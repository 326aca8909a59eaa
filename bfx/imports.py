"""A plug-in's own imports: read from source, kept apart from everyone else's, and listed for cache keys."""

import ast
import builtins
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

from bfx.folders import checksum
from bfx.reads import Reads

_NAME = re.compile(r"[\w./ -]{1,200}")  # Text that could name a module or its file
SWAPPING = threading.RLock()  # Held while sys.modules changes hands


class Scope:
    """The modules of one plug-in. Installed libraries are shared; any other module it gets afresh."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.executed: dict[str, str] = {}  # Path -> digest of the text that ran
        self.reads = Reads(file.parent)
        self._modules: dict[str, ModuleType] = {}
        self._added: list[str] = []  # What the plug-in put on sys.path
        self._outer_path: list[str] = []
        self._builtins = vars(builtins) | {"__import__": self._import}

    def run(self, module: ModuleType, source: bytes, path: str) -> None:
        """From the text, since Python's bytecode cache misses an edit of the same size within a second."""
        self.executed[path] = xxhash.xxh3_64_hexdigest(source)
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, path, "exec"), vars(module))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Within it, imports of the user's modules give this plug-in's."""
        with SWAPPING:
            nested = sys.meta_path[0] is self
            if not nested:
                others, self._outer_path = _take_users_modules(), list(sys.path)
                sys.modules.update(self._modules)
                sys.path[:0] = self._added
                sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            if not nested:
                with SWAPPING:
                    sys.meta_path.remove(self)
                    self._added, self._modules = self._own_path(), _take_users_modules()
                    # Names that nobody else holds stay, for libraries that look a class's module up.
                    taken = {_top(name) for name in others}
                    free = {name: own for name, own in self._modules.items() if _top(name) not in taken}
                    sys.modules.update(free | others)
                    sys.path[:] = self._outer_path
                    if str(self.file.parent) not in sys.path:
                        sys.path.append(str(self.file.parent))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """As for a script, except that a neighbour hides no installed library."""
        finders = (finder for finder in sys.meta_path if not isinstance(finder, Scope))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if path is None and (spec is None or _is_users(spec)):
            spec = PathFinder.find_spec(name, [*self._own_path(), str(self.file.parent)]) or spec
        if spec and type(spec.loader) is SourceFileLoader and _is_users(spec):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def survey(self) -> tuple[dict[str, str], dict[str, int]]:
        """A digest of each of the user's files that it ran, read or names, and each library's install time.

        Imports inside functions count, and so does text that names a neighbour, as for import_module.
        """
        files: dict[str, str] = {}
        libraries: dict[str, int] = {}
        packages = {spec.origin: spec.parent for own in self._modules.values() if (spec := own.__spec__)}
        waiting = [
            (path, packages.get(path) or "") for path in (*self.reads.paths, str(self.file), *self.executed)
        ]
        with self.entered():
            while waiting:
                path, package = waiting.pop()
                if path in files or not os.access(path, os.R_OK) or Path(path).is_dir():
                    continue
                if path in self.reads.paths and not path.endswith(".py"):
                    files[path] = checksum(Path(path))
                    continue
                source = Path(path).read_bytes()
                files[path] = xxhash.xxh3_64_hexdigest(source)
                imports, texts = _names_in(source, package)
                waiting += [(str(Path(path).parent / text), "") for text in texts if text.endswith(".py")]
                for name in (*imports, *texts):
                    for spec in self._specs(name):
                        if _is_users(spec):
                            waiting += [(spec.origin, spec.parent or "")] if spec.origin else []
                        elif name in imports and spec.origin and Path(spec.origin).is_file():
                            libraries[spec.name] = Path(spec.origin).stat().st_mtime_ns
        return dict(sorted(files.items())), dict(sorted(libraries.items()))

    def _specs(self, name: str) -> Iterator[ModuleSpec]:
        """A dotted name's packages and module, with nothing run. Of a library, only the top."""
        parts, path = name.split("."), None
        if not all(map(str.isidentifier, parts)) or _is_shared(parts[0]):
            return
        for depth, part in enumerate(parts):
            spec = PathFinder.find_spec(part, path) if depth else self.find_spec(part, None)
            if spec is None:
                return
            path = list(spec.submodule_search_locations or ())
            found = ModuleSpec(".".join(parts[: depth + 1]), None, origin=spec.origin)
            found.submodule_search_locations = path or None
            yield found
            if not (path and _is_users(found)):
                return

    def _own_path(self) -> list[str]:
        added = [entry for entry in sys.path if entry not in self._outer_path]
        return list(dict.fromkeys([*added, *self._added]))

    def _import(self, *arguments: Any, **keywords: Any) -> ModuleType:
        with SWAPPING, self.entered():
            return builtins.__import__(*arguments, **keywords)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, scope: Scope) -> None:
        super().__init__(name, path)
        self._scope = scope

    def exec_module(self, module: ModuleType) -> None:
        self._scope.run(module, self.get_data(self.path), self.path)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _is_shared(top: str) -> bool:
    return top == "bfx" or top.startswith(("__", "bfx_plugin_")) or top in sys.stdlib_module_names


def _is_users(spec: ModuleSpec) -> bool:
    """Whether a module is the user's own work, which may change from one call to the next."""
    if _is_shared(_top(spec.name)):
        return False
    place = next(iter(spec.submodule_search_locations or ()), spec.origin)
    return isinstance(place, str) and _is_users_place(place, spec.name.count("."))


@cache
def _is_users_place(place: str, depth: int) -> bool:
    if not Path(place).exists():
        return False
    root = Path(place).absolute().parents[depth]
    if {"site-packages", "dist-packages"} & set(root.parts):
        return False
    installed = root.is_relative_to(sysconfig.get_path("stdlib")) or any(root.glob("*.dist-info"))
    return not installed


def _take_users_modules() -> dict[str, ModuleType]:
    modules = sys.modules.copy()
    specs = {
        name: getattr(own, "__dict__", {}).get("__spec__") for name, own in modules.items() if "." not in name
    }
    tops = {name for name, spec in specs.items() if spec and not _is_shared(name) and _is_users(spec)}
    return {name: sys.modules.pop(name) for name in modules if _top(name) in tops}


@lru_cache(maxsize=1024)
def _names_in(source: bytes, package: str) -> tuple[set[str], set[str]]:
    """The dotted names that a file imports, and its short texts."""
    imports: set[str] = set()
    texts: set[str] = set()
    with suppress(SyntaxError, ValueError):  # It fails when it is imported, if it ever is.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                imports |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = package.rsplit(".", node.level - 1)[0] if node.level else ""
                imports |= {".".join(filter(None, (base, node.module, alias.name))) for alias in node.names}
            elif (
                isinstance(node, ast.Constant) and isinstance(node.value, str) and _NAME.fullmatch(node.value)
            ):
                texts.add(node.value)
    return {name.removesuffix(".*") for name in imports}, texts
