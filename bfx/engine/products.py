"""Matrix products with a few dozen columns, where BLAS spends half its time on repacking both sides.

Each result is summed in order, so its digits depend neither on the rows beside it nor on any thread count.
"""

from numba.core.codegen import get_host_cpu_features

from bfx.intrinsics import add_multiple, load, store
from bfx.kernels import Array, inlined, kernel, part

LANES = 16  # Columns come in multiples of this.
_TWICE = 2 * LANES
_ROOM_FOR_TWICE = "+avx512f" in get_host_cpu_features()  # In the registers


@part
def padded(columns: int) -> int:
    """The fewest columns that `product` takes and that hold so many."""
    return -(-columns // LANES) * LANES


@kernel
def product(left: Array, right: Array, start: Array, out: Array) -> None:
    """out = start + left @ right, in float32. A `start` of one row serves every row, and may be `out`."""
    columns = out.shape[1]
    wide = columns - columns % _TWICE if _ROOM_FOR_TWICE else 0
    for row in range(0, len(out), 6):
        for column in range(0, wide, _TWICE):
            _six_rows(left, right, start, out, row, column, _TWICE)
        for column in range(wide, columns, LANES):
            _six_rows(left, right, start, out, row, column, LANES)


@inlined
def _six_rows(left: Array, right: Array, start: Array, out: Array, a: int, column: int, lanes: int) -> None:
    last, most = len(out) - 1, len(start) - 1  # Past the last row, that row is done again.
    b, c, d, e, f = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last), min(a + 5, last)
    of_a, of_b = load(start, min(a, most), column, lanes), load(start, min(b, most), column, lanes)
    of_c, of_d = load(start, min(c, most), column, lanes), load(start, min(d, most), column, lanes)
    of_e, of_f = load(start, min(e, most), column, lanes), load(start, min(f, most), column, lanes)
    for k in range(len(right)):
        row = load(right, k, column, lanes)
        of_a, of_b = add_multiple(of_a, left[a, k], row), add_multiple(of_b, left[b, k], row)
        of_c, of_d = add_multiple(of_c, left[c, k], row), add_multiple(of_d, left[d, k], row)
        of_e, of_f = add_multiple(of_e, left[e, k], row), add_multiple(of_f, left[f, k], row)
    for own, total in ((a, of_a), (b, of_b), (c, of_c), (d, of_d), (e, of_e), (f, of_f)):
        store(out, own, column, total)
