"""The compiled loops over a matrix (feature, row) of 8-bit calls or of floats.

A cell equal to `gap` is missing, and stands at its feature's mean. For floats `gap` is NaN, which equals nothing.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled

LANES = 16
"""Rows taken at a time. Each lane has a separate running sum, so the order of sums is the same on any processor."""
PREFETCH_TO_READ = (0, 2, 1)
"""LLVM's codes for: a read, into the second-level cache, of data."""


@compiled
def count_calls(calls: NDArray[np.int8]) -> Ints:
    """(call, feature): the rows with 0, with 1 and with 2."""
    counts = np.empty((3, len(calls)), np.int64)
    for feature in range(len(calls)):
        zeros = ones = twos = np.int32(0)
        for row in range(calls.shape[1]):
            call = calls[feature, row]
            zeros = np.int32(zeros + (call == 0))
            ones = np.int32(ones + (call == 1))
            twos = np.int32(twos + (call == 2))
        counts[0, feature], counts[1, feature], counts[2, feature] = zeros, ones, twos
    return counts


@compiled
def expand(values: NDArray[Any], gap: float, columns: Ints, mean: Floats, scale: Floats, out: Floats) -> None:
    """Write the features `columns`, centred and scaled, into `out` (feature, row)."""
    for place in range(len(columns)):
        cells, centre, factor = values[columns[place]], mean[place], 1 / scale[place]
        for row in range(len(cells)):
            out[place, row] = 0.0 if cells[row] == gap else (cells[row] - centre) * factor


@compiled
def sweep(
    values: NDArray[Any],
    gap: float,
    columns: Ints,
    mean: Floats,
    factor: Floats,
    overlap: Floats,
    squares: Floats,
    variance: Floats,
    log_odds: Floats,
    tau: float,
    order: Ints,
    slab_mean: Floats,
    inclusion: Floats,
    residual: Floats,
    root_weights: Floats | None,
) -> Floats:
    """Update `slab_mean` and `inclusion` in place, for each feature of `order` in turn. Returns the new residual.

    A feature is its centred cells times `factor` and any `root_weights`, less its `overlap` with the fixed effects'
    basis. The last part is never formed: the residual drifts into the basis, and the caller projects the drift out.
    """
    count, rows = len(order), len(residual)
    residual, centred, drift = residual.copy(), np.zeros(rows), np.zeros(overlap.shape[1])
    owed = 0.0  # the residual has yet to lose this multiple of `centred`, the feature before
    for visit in range(count):
        feature = order[visit]
        cells, upcoming = values[columns[feature]], values[columns[order[min(visit + 1, count - 1)]]]
        product = _advance_lanes(residual, centred, cells, upcoming, owed, mean[feature], gap, root_weights)
        for row in range(rows - rows % LANES, rows):
            residual[row] -= owed * centred[row]
            centred[row] = 0.0 if cells[row] == gap else cells[row] - mean[feature]
            if root_weights is not None:
                centred[row] *= root_weights[row]
            product += centred[row] * residual[row]
        product *= factor[feature]
        for term in range(len(drift)):
            product -= overlap[feature, term] * drift[term]
        effect = inclusion[feature] * slab_mean[feature]
        slab = variance[feature] * tau * (product + squares[feature] * effect)
        probability = 1 / (1 + np.exp(-log_odds[feature] - slab * slab / (2 * variance[feature])))
        slab_mean[feature], inclusion[feature] = slab, probability
        change = probability * slab - effect
        owed = change * factor[feature]
        for term in range(len(drift)):
            drift[term] -= change * overlap[feature, term]
    for row in range(rows):
        residual[row] -= owed * centred[row]
    return residual


@intrinsic  # type: ignore[untyped-decorator]
def _advance_lanes(
    _: Any, residual: Any, centred: Any, cells: Any, upcoming: Any, owed: Any, mean: Any, gap: Any, root_weights: Any
) -> Any:
    """The loop over the last rows in `sweep`, for all the rows before those, in vectors. It also prefetches `upcoming`.

    It is spelled out in LLVM's terms because the compiler vectorises a sum only if it may reorder it.
    """

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        residual, centred, cells, upcoming = (
            context.make_array(kind)(context, code, array)
            for kind, array in zip(signature.args[:4], arguments[:4], strict=True)
        )
        is_weighted = isinstance(signature.args[7], numba.types.Array)
        roots = context.make_array(signature.args[7])(context, code, arguments[7]) if is_weighted else None
        floats, index = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
        zeros, first_lane = floats(None), ir.VectorType(index, LANES)(None)
        owed, mean, gap = (
            code.shuffle_vector(code.insert_element(zeros, number, index(0)), zeros, first_lane)
            for number in arguments[4:7]
        )
        prefetch_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, index, index, index])
        prefetch = code.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], prefetch_type)
        sums = cgutils.alloca_once_value(code, zeros)

        def lanes(array: Any, row: Any) -> Any:
            return code.bitcast(code.gep(array.data, [row]), ir.VectorType(array.data.type.pointee, LANES).as_pointer())

        def product(left: Any, right: Any) -> Any:
            return code.fmul(left, right, flags=["contract"])

        width = residual.nitems.type(LANES)
        with cgutils.for_range(code, code.sdiv(residual.nitems, width)) as loop:
            row = code.mul(loop.index, width)
            code.call(prefetch, [code.bitcast(lanes(upcoming, row), cgutils.voidptr_t), *map(index, PREFETCH_TO_READ)])
            old, before, cell = (code.load(lanes(array, row), align=1) for array in (residual, centred, cells))
            cell = cell if cell.type == floats else code.sitofp(cell, floats)
            new = code.fsub(old, product(owed, before), flags=["contract"])
            value = code.select(code.fcmp_ordered("==", cell, gap), zeros, code.fsub(cell, mean))
            if is_weighted:
                value = code.fmul(value, code.load(lanes(roots, row), align=1))
            code.store(new, lanes(residual, row), align=1)
            code.store(value, lanes(centred, row), align=1)
            code.store(code.fadd(code.load(sums), product(value, new), flags=["contract"]), sums)
        parts = [code.extract_element(code.load(sums), index(lane)) for lane in range(LANES)]
        while len(parts) > 1:
            parts = list(map(code.fadd, parts[: len(parts) // 2], parts[len(parts) // 2 :]))
        return parts[0]

    return numba.float64(residual, centred, cells, upcoming, owed, mean, gap, root_weights), generate
