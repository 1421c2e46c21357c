"""Processor instructions that kernels need and Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` (a cell or a row) into the cache. It does nothing on a GPU."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not builder.module.triple.startswith("nvptx"):
            view = context.make_array(array)(context, builder, arguments[0])
            row = context.cast(builder, arguments[1], index, types.intp)
            offset = builder.mul(row, builder.extract_value(view.strides, 0))
            pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
            address = builder.gep(builder.bitcast(view.data, pointer), [offset])
            shape = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
            function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
            builder.call(function, [address, int32(0), int32(3), int32(1)])  # Read, keep, data.
        return context.get_dummy_value()

    return types.void(array, index), generate


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of an integer that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return bits(bits), generate


@intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, without a branch: for conditions that a processor cannot predict."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to a cell of an int64 vector that other lanes add to too. Their order cannot matter."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        builder.atomic_rmw("add", builder.gep(view.data, [arguments[1]]), arguments[2], "monotonic")
        return context.get_dummy_value()

    if array.dtype != types.int64 or array.ndim != 1:
        return None
    return types.void(array, types.intp, types.int64), generate


@intrinsic
def load_int64(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `array[index]` on, however they are aligned. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        address = builder.gep(view.data, [arguments[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(array, types.int64), generate


@intrinsic
def wait_for_team(_: Any) -> Any:
    """End a round: see `kernels.teams`. On a CPU there is nobody to wait for."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if builder.module.triple.startswith("nvptx"):
            shape = ir.FunctionType(ir.VoidType(), [])
            builder.call(builder.module.declare_intrinsic("llvm.nvvm.barrier0", (), shape), [])
        return context.get_dummy_value()

    return types.void(), generate
