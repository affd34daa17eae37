"""The inner loop of every product: a sparse row times four adjacent columns, as vector instructions.

numba does not turn four scalar sums into one vector sum, so this loop is given to LLVM directly.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 4
_UNROLL = 4  # independent sums, so that one addition need not wait for the one before
_AHEAD = 512  # edges; the gathers leave the processor too busy to fetch the row's own arrays in time


def _prefetch(builder: Any, address: Any) -> None:
    """Ask for memory that will be read soon. An address past an array's end is harmless."""
    byte, short = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [byte, short, short, short])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, byte), short(0), short(3), short(1)])


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Ask for ``array[position]``, which will be read soon."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _prefetch(
            builder, builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        )

    return types.void(array, types.int64), generate


@intrinsic
def row_product(_: Any, indices: Any, weights: Any, values: Any, first: Any, last: Any, lane: Any) -> Any:
    """``weights[first:last] @ values[indices[first:last], lane:lane + 4]``, for C-contiguous float64 `values`."""
    if (indices.dtype, weights.dtype, values.dtype, values.layout) != (types.int32, types.float64, types.float64, "C"):
        return None
    result = types.UniTuple(types.float64, LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index, weight, table = (context.make_array(signature.args[k])(context, builder, args[k]) for k in range(3))
        start, stop, column = args[3:]
        vector, long, short = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(64), ir.IntType(32)
        origin, width = builder.gep(table.data, [column]), builder.extract_value(table.shape, 1)
        sums = [cgutils.alloca_once(builder, vector) for _ in range(_UNROLL)]
        for total in sums:
            builder.store(vector(None), total)

        def add(total: Any, edge: Any) -> None:
            row = builder.zext(builder.load(builder.gep(index.data, [edge])), long)
            address = builder.bitcast(builder.gep(origin, [builder.mul(row, width)]), vector.as_pointer())
            scalar, spread = builder.load(builder.gep(weight.data, [edge])), vector(None)
            for k in range(LANES):
                spread = builder.insert_element(spread, scalar, short(k))
            term = builder.fmul(spread, builder.load(address, align=8, typ=vector), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

        tail = builder.sub(stop, builder.urem(builder.sub(stop, start), long(_UNROLL)))
        with cgutils.for_range_slice(builder, start, tail, long(_UNROLL)) as (edge, _):
            for stream in (index, weight):
                _prefetch(builder, builder.gep(stream.data, [builder.add(edge, long(_AHEAD))]))
            for k, total in enumerate(sums):
                add(total, builder.add(edge, long(k)))
        with cgutils.for_range_slice(builder, tail, stop, long(1)) as (edge, _):
            add(sums[0], edge)
        whole = builder.load(sums[0])
        for total in sums[1:]:
            whole = builder.fadd(whole, builder.load(total))
        return context.make_tuple(builder, result, [builder.extract_element(whole, short(k)) for k in range(LANES)])

    return result(indices, weights, values, types.int64, types.int64, types.int64), generate
