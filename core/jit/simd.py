"""Eight floats that kernels compute with as one number.

A lane is a class, so one instruction scores eight classes. The compiler would not vectorise such short loops
by itself. Every operation is exactly rounded, so results are the same on every processor.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
EDGES = 16  # The doubles that `rank` compares at once.

Lanes = Any
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _FLOATS)  # type: ignore[no-untyped-call]


def _all(value: float, kind: ir.VectorType = _FLOATS) -> Any:
    return ir.Constant(kind, [value] * WIDTH)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTEGERS, order))


def _define(function: Any, emit: Callable[..., Any], result: Any = LANES) -> None:
    """Compile calls of `function` to `emit(builder, *vectors)`. A number among the operands fills every lane."""
    arity = emit.__code__.co_argcount - 1

    def typed(*operands: Any) -> Any:
        ours = LANES in operands or function.__module__ == __name__
        return result if ours and all(each == LANES or isinstance(each, types.Number) for each in operands) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widened(value: Any, kind: Any) -> Any:
            if kind == LANES:
                return value
            number = context.cast(builder, value, kind, types.float32)
            return _shuffled(builder, builder.insert_element(_all(0), number, ir.IntType(32)(0)), [0] * WIDTH)

        return emit(builder, *map(widened, values, signature.args))

    type_callable(function)(
        lambda _: (lambda a: typed(a), lambda a, b: typed(a, b), lambda a, b, c: typed(a, b, c))[arity - 1]
    )
    for kinds in itertools.product((LANES, types.Number), repeat=arity):
        if LANES in kinds or function.__module__ == __name__:
            lower_builtin(function, *kinds)(lower)


def _operation(result: Any = LANES) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits instructions into one that kernels call with the same operands."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        _define(emit, emit, result)
        return emit

    return define


def _intrinsic(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f32"), vectors)


def _add_product(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a + b * c`, rounded once."""
    return _intrinsic(builder, "fma", b, c, a)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _folded(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (4, 2, 1):
        vector = combine(vector, _shuffled(builder, vector, [lane ^ distance for lane in range(WIDTH)]))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme, whose halves do not wait for each other."""
    terms = [_all(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [terms[at : at + 2] for at in range(0, len(terms), 2)]
        terms = [_add_product(builder, low, high[0], x) if high else low for low, *high in pairs]
        x = builder.fmul(x, x)
    return terms[0]


for _plain, _in_place, _emit in (
    (operator.add, operator.iadd, lambda builder, a, b: builder.fadd(a, b)),
    (operator.sub, operator.isub, lambda builder, a, b: builder.fsub(a, b)),
    (operator.mul, operator.imul, lambda builder, a, b: builder.fmul(a, b)),
    (operator.truediv, operator.itruediv, lambda builder, a, b: builder.fdiv(a, b)),
):
    _define(_plain, _emit)
    _define(_in_place, _emit)

larger = _operation()(_larger)
add_product = _operation()(_add_product)


@_operation()
def every(_builder: Any, number: Any) -> Any:
    """The number in every lane."""
    return number


@_operation()
def only(builder: Any, lane: Any) -> Any:
    """1 in the given lane and 0 in the others; all 0 if there is no such lane."""
    return builder.select(builder.fcmp_ordered("==", lane, ir.Constant(_FLOATS, list(range(WIDTH)))), _all(1), _all(0))


@_operation()
def above(builder: Any, a: Any, b: Any) -> Any:
    """1 where `a` is greater than `b`, else 0."""
    return builder.select(builder.fcmp_ordered(">", a, b), _all(1), _all(0))


@_operation(types.float32)
def total(builder: Any, lanes: Any) -> Any:
    return _folded(builder, lanes, builder.fadd)


@_operation(types.float32)
def largest(builder: Any, lanes: Any) -> Any:
    return _folded(builder, lanes, lambda a, b: _larger(builder, a, b))


@_operation(types.int64)
def first_equal(builder: Any, a: Any, b: Any) -> Any:
    """The first lane in which `a` equals `b`, or `WIDTH`."""
    bits = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(WIDTH))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))


@_operation()
def exp(builder: Any, x: Any) -> Any:
    """For x up to 0, to five digits. It stops falling at -30, since tiny floats are slow to compute with."""
    x = builder.fmul(_larger(builder, x, _all(-30)), _all(1 / math.log(2)))
    whole = _intrinsic(builder, "rint", x)
    rest = _polynomial(builder, builder.fsub(x, whole), [math.log(2) ** n / math.factorial(n) for n in range(6)])
    exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _all(23, _INTEGERS))
    return builder.bitcast(builder.add(builder.bitcast(rest, _INTEGERS), exponent), _FLOATS)


@_operation()
def log(builder: Any, x: Any) -> Any:
    """For positive x, to six places."""
    root_half = _all(0x3F3504F3, _INTEGERS)  # The mantissa is taken from sqrt(1/2) to sqrt(2).
    bits = builder.bitcast(x, _INTEGERS)
    exponent = builder.ashr(builder.sub(bits, root_half), _all(23, _INTEGERS))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _all(23, _INTEGERS))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(mantissa, _all(1)), builder.fadd(mantissa, _all(1)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2, 2 / 3, 2 / 5, 2 / 7])
    return _add_product(builder, builder.fmul(builder.sitofp(exponent, _FLOATS), _all(math.log(2))), ratio, series)


@_operation()
def running(builder: Any, lanes: Any) -> Any:
    """In each lane, the sum up to that lane."""
    for distance in (1, 2, 4):
        order = ir.Constant(_INTEGERS, [lane - distance if lane >= distance else WIDTH for lane in range(WIDTH)])
        lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, _all(0), order))
    return lanes


@_operation(types.float32)
def last(builder: Any, lanes: Any) -> Any:
    return builder.extract_element(lanes, ir.IntType(32)(WIDTH - 1))


def _load(context: Any, builder: Any, signature: Any, values: Any, *, element: Any, result: Any) -> Any:
    """From an array and an index, which counts `element`s whatever the array holds."""
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    address = builder.gep(builder.bitcast(start, element.as_pointer()), [values[1]])
    return builder.load(builder.bitcast(address, result.as_pointer()), align=4)


@intrinsic
def _lane(_typing: Any, groups: Any, _index: Any) -> Any:
    return types.float32(groups, types.int64), functools.partial(_load, element=ir.FloatType(), result=ir.FloatType())


@intrinsic
def _floats(_typing: Any, integers: Any, _start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = _load(context, builder, signature, values, element=ir.IntType(32), result=_INTEGERS)
        return builder.sitofp(whole, _FLOATS)

    return LANES(integers, types.int64), emit


@intrinsic
def _rank(_typing: Any, edges: Any, _value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        row, word = ir.VectorType(ir.DoubleType(), EDGES), ir.IntType(EDGES)
        address = builder.bitcast(context.make_array(edges)(context, builder, arguments[0]).data, row.as_pointer())
        first = builder.insert_element(ir.Constant(row, None), arguments[1], ir.IntType(32)(0))
        values = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), EDGES), None))
        beyond = builder.bitcast(builder.fcmp_unordered(">", values, builder.load(address, align=8)), word)
        return builder.zext(builder.ctpop(builder.and_(beyond, word((1 << EDGES - 1) - 1))), ir.IntType(64))

    return types.uint64(edges, types.float64), emit


rank = cast(Callable[[Any, float], int], _rank)
"""How many of all but the last of `EDGES` doubles the value is not at or below, in one comparison."""
lane = cast(Callable[[Any, int], float], _lane)
"""One float of an array of lanes, counted through all its groups."""
floats = cast(Callable[[Any, int], Lanes], _floats)
"""Eight neighbours from an array of int32."""
