"""How kernels are compiled, and the processor instructions that numba has no name for."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from .cache import cached

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK_BYTES = 32
ONE = np.uint64(1)

# An unsigned index spares the test for a negative one.
unsigned = cast(Callable[[Any], int], np.uint64)
# In a kernel `int` keeps a narrow type. A step is compiled again for each type that it is called with, and a kernel
# must call itself with the very types it was called with, since numba's cache cannot link two variants.
signed = cast(Callable[[Any], int], np.int64)
# Arithmetic with a Python number would go through double precision and back.
single = cast(Callable[[Any], float], np.float32)


def _compiler(**options: bool) -> Callable[[Function], Function]:
    """Without reference counts, which would cost more than a step of a search. So no kernel allocates."""
    njit: Any = numba.njit
    return cast(Callable[[Function], Function], njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options))


def kernel(function: Function) -> Function:
    """For a function that Python calls."""
    return cast(Function, cached(_compiler(nogil=True)(function)))


def allocating_kernel(function: Function) -> Function:
    """For one that needs arrays, lists or dicts of its own, and pays for counting references to them."""
    return cast(Function, cached(numba.njit(nogil=True)(function)))


#: For one that only kernels call. It is cached as part of them.
inner = _compiler(no_cpython_wrapper=True)
#: For a part of an inner loop, which is compiled into its callers.
step = _compiler(no_cpython_wrapper=True, forceinline=True)
#: For a part that returns a slice of an array, which it can only do inside its caller.
inlined = cast(Callable[[Function], Function], numba.njit(inline="always"))


def _popcount(_typing: Any, _word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


def _copy_block(_typing: Any, target: Any, _to: Any, source: Any, _start: Any) -> Any:
    elements = BLOCK_BYTES * 8 // target.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            index = arguments[argument + 1]
            if context.enable_boundscheck:
                last = builder.add(index, index.type(elements - 1))
                cgutils.do_boundscheck(context, builder, last, array.nitems)
            block = ir.VectorType(ir.IntType(8), BLOCK_BYTES)
            return builder.bitcast(builder.gep(array.data, [index]), block.as_pointer())

        builder.store(builder.load(address(2), align=1), address(0), align=1)
        return context.get_constant(types.int64, elements)

    return types.int64(target, types.int64, source, types.int64), generate


def _load_word(_typing: Any, source: Any, _index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.add(arguments[1], arguments[1].type(7)), array.nitems)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(source, types.int64), generate


def _prefetch(_typing: Any, source: Any, _index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), cgutils.voidptr_t)
        read, keep_near, data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, read, keep_near, data]
        )

    return types.void(source, types.int64), generate


prefetch = cast(Callable[[Array, int], None], intrinsic(_prefetch))
load_word = cast(Callable[[Array, int], Any], intrinsic(_load_word))  # Eight bytes of an array of bytes.
popcount = cast(Callable[[Any], int], intrinsic(_popcount))
copy_block = cast(Callable[[Array, int, Array, int], int], intrinsic(_copy_block))  # It returns how many it copied.


@step
def copy_over(target: Array, to: int, source: Array, start: int, length: int) -> None:
    """Copy in whole blocks, so that short runs take no branch. Both arrays need a block to spare at the end."""
    done = copy_block(target, to, source, start)
    while done < length:
        done += copy_block(target, to + done, source, start + done)


@step
def bit(position: int) -> Any:
    """The bit of `position` within its 64-bit word."""
    return ONE << np.uint64(position & 63)


@step
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit."""
    return popcount(~word & word - ONE)
