"""How bfx compiles its loops."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
import xxhash
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]

_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
PART: Any = _OPTIONS | {"no_cpython_wrapper": True}
_ANY_ORDER = frozenset({"reassoc", "contract"})

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):
    """Numba's own raises on a damaged file or a full disk. Here they only cost a compilation.

    Its key covers a kernel's own file alone, so after an upgrade a caller would keep an old callee.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # A policy is an argument that brings its own kernel.
        kinds = [getattr(argument, "instance_class", object) for argument in sig]
        kernels = [self._py_func, *(kind.decide for kind in kinds if hasattr(kind, "decide"))]
        files = sorted(frozenset().union(*map(_files_behind, kernels)))
        sources = b"".join(Path(file).read_bytes() for file in files)
        return super()._index_key(sig, codegen), xxhash.xxh3_64_hexdigest(sources)  # type: ignore[no-untyped-call]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@cache
def _files_behind(function: Any) -> frozenset[str]:
    """Those of a kernel, of the kernels that it calls, and of the bfx modules that it reads from."""
    names, files = function.__code__.co_names, {function.__code__.co_filename}
    named = [function.__globals__.get(name) for name in names]
    for module in [own for own in named if isinstance(own, ModuleType) and own.__name__.startswith("bfx.")]:
        files.add(module.__file__)
        named += [getattr(module, name, None) for name in names]
    ours = [own for own in named if callable(own) and str(getattr(own, "__module__", "")).startswith("bfx.")]
    files |= {sys.modules[own.__module__].__file__ for own in ours}
    callees = {own.py_func for own in named if isinstance(own, Dispatcher)}
    callees |= {own for own in ours if isinstance(own, FunctionType)}
    return frozenset(files).union(*map(_files_behind, callees - {function}))


def kernel(function: _Function) -> _Function:
    """Compile once, keep the result on disk, and release the GIL so that threads run side by side."""
    return _kept(_jitted(function))


def summing_kernel(function: _Function) -> _Function:
    """A kernel that may add in any order, which is several times faster. Its digits depend on the length."""
    return _kept(_jitted(function, fastmath=set(_ANY_ORDER)))


def part(function: _Function) -> _Function:
    """Compiled only as part of the kernels that call it, which is sooner done. In Python it stays Python."""
    return register_jitable(**PART)(function)


def summing_part(function: _Function) -> _Function:
    return register_jitable(**PART, fastmath=set(_ANY_ORDER))(function)


def inlined(function: _Function) -> _Function:
    """Compiled into the kernels that call it. They may hand it other kernels, and still be kept on disk."""
    return _jitted(function, inline="always")


def read_only(values: Array, dtype: type = np.float32) -> Array:
    """One array type for every call, so that a kernel compiles once."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def _jitted(function: _Function, **options: Any) -> _Function:
    options |= _OPTIONS
    return cast(_Function, numba.njit(**options)(function))


def _kept(compiled: _Function) -> _Function:
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        cast(Any, compiled)._cache = _ForgivingCache(cast(Any, compiled).py_func)  # type: ignore[no-untyped-call]
    return compiled
