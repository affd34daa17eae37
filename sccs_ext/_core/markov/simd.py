"""The inner loop of every product: a sparse row times four adjacent columns, as vector instructions.

numba does not turn four scalar sums into one vector sum, so this loop is given to LLVM directly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_WIDTH = 4
_LINE = 64  # bytes
_UNROLL = 4  # independent sums, so that one addition need not wait for the one before
# The processor looks too few edges ahead to hide a wait for main memory, so memory is asked for this many edges early.
_ROWS_AHEAD = 768
_VALUES_AHEAD = 96
_CACHED_VALUES = 500_000  # fewer than this stay in the cache, and asking for them only costs time


def table(rows: int, columns: int) -> np.ndarray:
    """Zeros for `row_product` to read: padded to whole SIMD vectors, none of which straddles two cache lines."""
    size = rows * -(-columns // VECTOR_WIDTH) * VECTOR_WIDTH
    space = np.zeros(size + _LINE // 8)
    return space[-space.ctypes.data % _LINE // 8 :][:size].reshape(rows, -1)


def _prefetch(builder: Any, address: Any, *, keep: bool = True) -> None:
    """Ask for memory that will be read soon, and say whether to `keep` it cached. Any address is harmless."""
    byte = ir.IntType(8).as_pointer()
    short = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [byte, short, short, short])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, byte), short(0), short(3 if keep else 0), short(1)])


def _intrinsic(*, in_python: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Define an intrinsic, with what stands in for it under ``NUMBA_DISABLE_JIT=1``."""
    return lambda definition: in_python if config.DISABLE_JIT else intrinsic(definition)


def _row_product(indices: Any, weights: Any, values: Any, first: int, last: int, offset: int) -> np.ndarray:
    return weights[first:last] @ values[indices[first:last], offset : offset + VECTOR_WIDTH]


@_intrinsic(in_python=lambda array, position: None)
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Ask for ``array[position]``, which will be read soon."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _prefetch(
            builder, builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        )

    return types.void(array, types.int64), generate


@_intrinsic(in_python=_row_product)
def row_product(_: Any, indices: Any, weights: Any, values: Any, first: Any, last: Any, offset: Any) -> Any:
    """``weights[first:last] @ values[indices[first:last], offset:offset + 4]``, for C-contiguous float64 `values`."""
    if (indices.dtype, weights.dtype, values.dtype, values.layout) != (types.int32, types.float64, types.float64, "C"):
        return None
    result = types.UniTuple(types.float64, VECTOR_WIDTH)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index, weight, value = (context.make_array(signature.args[k])(context, builder, args[k]) for k in range(3))
        start, stop, column = args[3:]
        vector = ir.VectorType(ir.DoubleType(), VECTOR_WIDTH)
        long = ir.IntType(64)
        short = ir.IntType(32)
        origin = builder.gep(value.data, [column])
        width = builder.extract_value(value.shape, 1)
        sums = [cgutils.alloca_once(builder, vector) for _ in range(_UNROLL)]
        for total in sums:
            builder.store(vector(None), total)

        def neighbour(edge: Any) -> Any:
            row = builder.zext(builder.load(builder.gep(index.data, [edge])), long)
            return builder.gep(origin, [builder.mul(row, width)])

        def add(total: Any, edge: Any) -> None:
            address = builder.bitcast(neighbour(edge), vector.as_pointer())
            scalar = builder.load(builder.gep(weight.data, [edge]))
            spread = vector(None)
            for k in range(VECTOR_WIDTH):
                spread = builder.insert_element(spread, scalar, short(k))
            term = builder.fmul(spread, builder.load(address, align=8, typ=vector), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

        def add_groups(*, look_ahead: bool) -> None:
            with cgutils.for_range_slice(builder, start, tail, long(_UNROLL)) as (edge, _):
                # The edges are read once, and on a large graph they must not push the values out of the cache.
                leads = (3 * _VALUES_AHEAD, 2 * _VALUES_AHEAD) if look_ahead else (_ROWS_AHEAD, _ROWS_AHEAD)
                for stream, lead in zip((index, weight), leads, strict=True):
                    _prefetch(builder, builder.gep(stream.data, [builder.add(edge, long(lead))]), keep=not look_ahead)
                for k, total in enumerate(sums):
                    if look_ahead:
                        _prefetch(builder, neighbour(builder.add(edge, long(_VALUES_AHEAD + k))))
                    add(total, builder.add(edge, long(k)))

        tail = builder.sub(stop, builder.urem(builder.sub(stop, start), long(_UNROLL)))
        # Looking ahead reads an index, so the last rows must not.
        room = builder.icmp_signed("<=", builder.add(stop, long(_VALUES_AHEAD)), index.nitems)
        large = builder.icmp_signed(">", value.nitems, long(_CACHED_VALUES))
        with builder.if_else(builder.and_(room, large)) as (far, near):
            with far:
                add_groups(look_ahead=True)
            with near:
                add_groups(look_ahead=False)
        with cgutils.for_range_slice(builder, tail, stop, long(1)) as (edge, _):
            add(sums[0], edge)
        whole = builder.load(sums[0])
        for total in sums[1:]:
            whole = builder.fadd(whole, builder.load(total))
        return context.make_tuple(
            builder, result, [builder.extract_element(whole, short(k)) for k in range(VECTOR_WIDTH)]
        )

    return result(indices, weights, values, types.int64, types.int64, types.int64), generate
