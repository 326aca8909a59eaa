"""How bfx compiles its loops."""

from collections.abc import Callable, Set
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
import xxhash
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numpy.typing import NDArray

Array = NDArray[Any]

_ANY_ORDER = frozenset({"reassoc", "contract"})

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):
    """Numba's own raises on a damaged file or a full disk. Here they only cost a compilation.

    Its key covers a kernel's own file alone, so after an upgrade a caller would keep an old callee.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        kinds = [
            getattr(argument, "instance_class", object) for argument in sig
        ]  # A tuple may bring kernels.
        members = [getattr(kind, name) for kind in kinds for name in vars(kind)]
        kernels = [self._py_func, *(own.py_func for own in members if isinstance(own, Dispatcher))]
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
    callees = {own.py_func for own in named if isinstance(own, Dispatcher)} - {function}
    return frozenset(files).union(*map(_files_behind, callees))


def kernel(function: _Function) -> _Function:
    """Compile once, keep the result on disk, and release the GIL so that threads run side by side."""
    return _compiled(function, set())


def summing_kernel(function: _Function) -> _Function:
    """A kernel that may add in any order, which is several times faster. Its digits depend on the length."""
    return _compiled(function, _ANY_ORDER)


def part(function: _Function, liberties: Set[str] = frozenset()) -> _Function:
    """A kernel that only other kernels call. Without a way in from Python, it compiles much sooner."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(error_model="numpy", fastmath=set(liberties), **options)(function))


def summing_part(function: _Function) -> _Function:
    return part(function, _ANY_ORDER)


def _compiled(function: _Function, liberties: Set[str]) -> _Function:
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy", fastmath=set(liberties))(
        function
    )
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        cast(Any, compiled)._cache = _ForgivingCache(function)  # type: ignore[no-untyped-call]
    return cast(_Function, compiled)


def inlined(function: _Function) -> _Function:
    """Compiled into the kernels that call it. They may hand it other kernels, and still be kept on disk."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))


def read_only(values: Array, dtype: type = np.float32) -> Array:
    """One array type for every call, so that a kernel compiles once."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
