"""The two inner loops of the shared sweeps, as vector instructions on single-precision values.

Written as plain loops, numba keeps their sums in memory and not in registers, which is four times slower.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sccs_ext._core.markov.simd import _intrinsic, _prefetch

BATCH_SIZE = 16  # draws side by side, which fill one cache line
_EDGES_AHEAD = 24  # a neighbour's values are asked for this early, since few of them are in the nearest caches
NEGLIGIBLE = 1e-20  # smaller values would turn subnormal, which some processors multiply very slowly


def aligned(*shape: int) -> np.ndarray:
    """Single-precision zeros that start on a cache line."""
    size = int(np.prod(shape))
    space = np.zeros(size + BATCH_SIZE, np.float32)
    return space[-space.ctypes.data % (4 * BATCH_SIZE) // 4 :][:size].reshape(shape)


def _arrays(context: Any, builder: Any, signature: Any, args: Any, count: int) -> list[Any]:
    return [context.make_array(signature.args[k])(context, builder, args[k]) for k in range(count)]


def _vector_at(builder: Any, array: Any, position: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [position]), vector.as_pointer())


def _product_of_width(width: int) -> Any:
    """``out[offset:][:width] += weights[first:last] @ values[indices[first:last], offset:][:, :width]``."""

    def in_python(indices: Any, weights: Any, values: Any, out: Any, first: int, last: int, offset: int) -> None:
        columns = slice(offset, offset + width)
        out[columns] += weights[first:last] @ values[indices[first:last], columns]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        indices, weights, values, out = _arrays(context, builder, signature, args, 4)
        first, last, offset = args[4:]
        vector = ir.VectorType(ir.FloatType(), width)
        long = ir.IntType(64)
        short = ir.IntType(32)
        row_length = builder.extract_value(values.shape, 1)
        total = cgutils.alloca_once(builder, vector)
        builder.store(vector(None), total)

        def neighbour(edge: Any) -> Any:
            row = builder.zext(builder.load(builder.gep(indices.data, [edge])), long)
            return builder.add(builder.mul(row, row_length), offset)

        with cgutils.for_range_slice(builder, first, last, long(1)) as (edge, _):
            ahead = builder.add(edge, long(_EDGES_AHEAD))
            soon = neighbour(builder.select(builder.icmp_signed("<", ahead, indices.nitems), ahead, edge))
            for line in range(0, width, BATCH_SIZE):
                _prefetch(builder, builder.gep(values.data, [builder.add(soon, long(line))]))
            address = _vector_at(builder, values, neighbour(edge), vector)
            weight = builder.fptrunc(builder.load(builder.gep(weights.data, [edge])), ir.FloatType())
            spread = builder.insert_element(vector(None), weight, short(0))
            spread = builder.shuffle_vector(spread, spread, ir.VectorType(short, width)(None))
            term = builder.fmul(spread, builder.load(address, align=4, typ=vector), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        target = _vector_at(builder, out, offset, vector)
        builder.store(builder.fadd(builder.load(target, align=4, typ=vector), builder.load(total)), target, align=4)

    @_intrinsic(in_python=in_python)
    def add_product(_: Any, indices: Any, weights: Any, values: Any, out: Any, first: Any, last: Any, at: Any) -> Any:
        if (indices.dtype, weights.dtype, values.dtype, values.layout) != (
            types.int32,
            types.float64,
            types.float32,
            "C",
        ):
            return None
        return types.void(indices, weights, values, out, types.int64, types.int64, types.int64), generate

    return add_product


add_product_1 = _product_of_width(BATCH_SIZE)
add_product_2 = _product_of_width(2 * BATCH_SIZE)
add_product_4 = _product_of_width(4 * BATCH_SIZE)


def _update(sums: Any, factor: Any, values: Any, moved: Any, row: int, offset: int) -> None:
    old = values[row, offset : offset + BATCH_SIZE]
    new = factor[row] * sums[offset : offset + BATCH_SIZE]
    new = np.where(factor[row] > 0, np.where(new > NEGLIGIBLE, new, 0), old)
    moved += np.abs(new - old)
    old[:] = new


@_intrinsic(in_python=_update)
def update(_: Any, sums: Any, factor: Any, values: Any, moved: Any, row: Any, offset: Any) -> Any:
    """Set one outcome of a row to `factor` times its `sums`, where there is a factor. Add the changes to `moved`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums, factor, values, moved = _arrays(context, builder, signature, args, 4)
        row, offset = args[4:]
        vector = ir.VectorType(ir.FloatType(), BATCH_SIZE)
        long = ir.IntType(64)
        zero = vector(None)

        def load(address: Any) -> Any:
            return builder.load(address, align=4, typ=vector)

        def above(a: Any, b: Any) -> Any:
            return builder.fcmp_ordered(">", a, b)

        place = builder.add(builder.mul(row, builder.extract_value(values.shape, 1)), offset)
        target = _vector_at(builder, values, place, vector)
        old = load(target)
        scale = load(_vector_at(builder, factor, builder.mul(row, long(BATCH_SIZE)), vector))
        new = builder.fmul(scale, load(_vector_at(builder, sums, offset, vector)))
        new = builder.select(above(new, vector([NEGLIGIBLE] * BATCH_SIZE)), new, zero)
        new = builder.select(above(scale, zero), new, old)
        builder.store(new, target, align=4)
        change = builder.select(above(new, old), builder.fsub(new, old), builder.fsub(old, new))
        total = _vector_at(builder, moved, long(0), vector)
        builder.store(builder.fadd(load(total), change), total, align=4)

    return types.void(sums, factor, values, moved, types.int64, types.int64), generate
