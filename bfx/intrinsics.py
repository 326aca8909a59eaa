"""Two things that a CPU can do and Numba's loops cannot say: keep sums in registers, and fetch memory early.

"Lanes" are a few neighbouring float32 values, held as one. LLVM fits them to whatever CPU it finds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

_CACHE_LINE = 64


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A definition is given types, and gives code. Kernels call it with values, and without `typer`."""
    return extending.intrinsic(prefer_literal=True)(definition)


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"lanes({count})")
        self.vector = ir.VectorType(ir.FloatType(), count)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: _Lanes) -> Any:
    """The first three arguments are an array, a row and a column."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], array, arguments[1:3])
    return builder.bitcast(first, lanes.vector.as_pointer())


def _by_rows(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


@_intrinsic
def load(typer: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
    """array[row, column : column + count], for a constant `count`."""
    if not (_by_rows(array) and isinstance(count, types.IntegerLiteral)):
        return None
    lanes = _Lanes(count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes), align=4)

    return lanes(array, types.intp, types.intp, count), generate


@_intrinsic
def store(typer: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments, lanes), align=4)

    return (types.void(array, types.intp, types.intp, lanes), generate) if _by_rows(array) else None


@_intrinsic
def add_multiple(typer: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor x lanes, for one number `factor`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(lanes.vector(None), arguments[1], ir.IntType(32)(0))
        every = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes.vector.count)(None))
        return builder.fadd(
            arguments[0], builder.fmul(every, arguments[2], flags=["contract"]), flags=["contract"]
        )

    return lanes(total, types.float32, lanes), generate


@_intrinsic
def prefetch(typer: Any, array: Any, first: Any, count: Any) -> Any:
    """A hint that `count` items from flat position `first` on will soon be read. It changes no result."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, word = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        start = builder.ptrtoint(builder.gep(data, [arguments[1]]), cgutils.intp_t)
        stop = builder.ptrtoint(builder.gep(data, [builder.add(*arguments[1:])]), cgutils.intp_t)
        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        lines = builder.and_(start, start.type(-_CACHE_LINE)), stop, start.type(_CACHE_LINE)
        with cgutils.for_range_slice(builder, *lines) as (line, _):
            builder.call(fetch, [builder.inttoptr(line, cgutils.voidptr_t), word(0), word(3), word(1)])

    return types.void(array, types.intp, types.intp), generate
