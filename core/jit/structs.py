"""Named arrays and numbers that reach a kernel as one pointer.

They read like named tuples, but numba unpacks a tuple and counts references to its arrays at every call, which
takes several times as long as learning a row.
"""

import ctypes
import math
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)
from numba.np.arrayobj import populate_array

from .kernels import Array, Function
from .simd import LANES, WIDTH

_Nested = TypeVar("_Nested", bound="Bundle")
_WORD = ir.IntType(64)
_LINE_BYTES = 64


def entry_point(function: Function, *kinds: type) -> Function:
    """A kernel without the microsecond's check of its arguments, which must be of these types."""
    signature = tuple(kind._numba_type_ if issubclass(kind, Bundle) else numba.typeof(kind()) for kind in kinds)
    return cast(Function, cast(Any, function).compile(signature))


@intrinsic
def _short_loops(_context: Any) -> Any:
    def mark(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), mark


short_loops = cast(Callable[[], None], _short_loops)
"""Keeps the compiler from unrolling the caller's loops, which costs time when they have two or three turns."""


class _Field:
    """A number, which ctypes stores."""

    def __init__(self, kind: Any, storage: Any) -> None:
        self.kind, self.storage, self.name, self.offset = kind, storage, "", 0


class _Array(_Field):
    """Python reads the array itself, and kernels its address, shape and strides."""

    def __init__(self, element: Any, dtype: Any, dimensions: int, layout: Literal["C", "A"]) -> None:
        kind = types.Array(element, dimensions, layout, aligned=element != LANES)
        super().__init__(kind, ctypes.c_int64 * (1 + 2 * dimensions))
        self.words = struct.Struct(f"{1 + 2 * dimensions}q")
        self.form = (np.dtype(dtype), dimensions + (element == LANES), (WIDTH,) if element == LANES else ())

    def __set__(self, bundle: Any, value: Array) -> None:
        ndim, shape = self.kind.ndim, value.shape
        if (value.dtype, len(shape), shape[ndim:]) != self.form or not (
            value.flags.c_contiguous or self.kind.layout == "A"
        ):
            raise TypeError(f"{self.name} must be {self.kind}")
        bundle.__dict__[self.name] = value
        self.words.pack_into(bundle, 8 * self.offset, value.ctypes.data, *shape[:ndim], *value.strides[:ndim])


class _Inner(_Field):
    def __set__(self, bundle: "Bundle", value: "Bundle") -> None:
        bundle.__dict__[self.name] = value
        setattr(bundle, f"_{self.name}", ctypes.addressof(cast(ctypes.Structure, value)))


def integer() -> int:
    return cast(int, _Field(types.int64, ctypes.c_int64))


def real() -> float:
    return cast(float, _Field(types.float64, ctypes.c_double))


def array(dtype: Any, dimensions: int = 1, layout: Literal["C", "A"] = "C") -> Array:
    return cast(Array, _Array(numba.from_dtype(np.dtype(dtype)), dtype, dimensions, layout))


def lanes(dimensions: int = 1) -> Array:
    """An array of `Lanes`. Python sees float32 with one more axis."""
    return cast(Array, _Array(LANES, np.float32, dimensions, "C"))


def inner(kind: type[_Nested]) -> _Nested:
    return cast(_Nested, _Inner(kind._numba_type_, ctypes.c_int64))


def aligned(shape: tuple[int, ...], dtype: Any, make: Callable[..., Array] = np.empty) -> Array:
    """An array that starts on a cache line, so that no vector in it lies across two."""
    spare = make(math.prod(shape) * np.dtype(dtype).itemsize + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, spare, -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) % _LINE_BYTES)


def zero_lanes(*shape: int) -> Array:
    return aligned((*shape, WIDTH), np.float32, np.zeros)


class _BundleType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields  # name: (offset in words, type)
        super().__init__(name)


class _BundleClass(type(ctypes.Structure)):  # type: ignore[misc]
    """Lays the declared fields out as a C structure of 8-byte words."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        fields, words = {}, 0
        for key, field in list(members.items()):
            if isinstance(field, _Field):
                field.name, field.offset, fields[key] = key, words, (words, field.kind)
                words += ctypes.sizeof(field.storage) // 8
                members.setdefault("_fields_", []).append((key if type(field) is _Field else f"_{key}", field.storage))
        if fields:
            members["_numba_type_"] = _BundleType(name, fields)
        return super().__new__(cls, name, bases, members)


if TYPE_CHECKING:
    _Structure = object  # To a type checker, a structure has any attribute one asks for.
else:
    _Structure = _BundleClass("_Structure", (ctypes.Structure,), {})


class Bundle(_Structure):
    """Subclasses declare their fields with `integer`, `real`, `array`, `lanes` and `inner`."""

    _numba_type_: ClassVar[_BundleType]

    def fields(self, *names: str) -> dict[str, Any]:
        """The named fields, or else all."""
        return {name: getattr(self, name) for name in names or self._numba_type_.fields}

    def adopt(self, saved: dict[str, Any]) -> None:
        """Take saved numbers, and copy saved arrays into the corner of ours, which may be larger."""
        for name, value in saved.items():
            if isinstance(value, np.ndarray):
                getattr(self, name)[tuple(map(slice, value.shape))] = value
            else:
                setattr(self, name, value)

    def __reduce__(self) -> Any:
        raise TypeError("a copy of a bundle would point into the original's arrays; save its fields instead")


@typeof_impl.register(Bundle)
def _type_of(bundle: Bundle, _context: Any) -> _BundleType:
    return bundle._numba_type_


@register_model(_BundleType)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bundle_type: Any) -> None:
        super().__init__(manager, bundle_type, _WORD.as_pointer())  # type: ignore[no-untyped-call]


@infer_getattr
class _BundleAttributes(AttributeTemplate):
    key = _BundleType

    def generic_resolve(self, bundle_type: _BundleType, name: str) -> Any:  # type: ignore[override]
        return bundle_type.fields[name][1] if name in bundle_type.fields else None


@unbox(_BundleType)  # type: ignore[untyped-decorator]
def _unbox(_bundle_type: Any, bundle: Any, compiler: Any) -> Any:
    buffer = compiler.pyapi.alloca_buffer()
    compiler.pyapi.get_buffer(bundle, buffer)
    pointer = compiler.builder.load(compiler.builder.bitcast(buffer, _WORD.as_pointer().as_pointer()))
    compiler.pyapi.release_buffer(buffer)  # The caller keeps the bundle alive, and a bundle never moves.
    return NativeValue(pointer)


def _slot(builder: Any, words: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(words, [_WORD(offset)]), kind.as_pointer())


@lower_getattr_generic(_BundleType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, bundle_type: _BundleType, words: Any, name: str) -> Any:
    offset, kind = bundle_type.fields[name]

    def fixed(at: int, word_type: Any = _WORD) -> Any:
        """No kernel replaces an array, so the compiler may keep its address in a register."""
        word = builder.load(_slot(builder, words, offset + at, word_type))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if isinstance(kind, types.Number):
        return builder.load(_slot(builder, words, offset, context.get_value_type(kind)))
    if isinstance(kind, _BundleType):
        return fixed(0, _WORD.as_pointer())
    view = context.make_array(kind)(context, builder)
    sizes = [fixed(1 + at) for at in range(2 * kind.ndim)]
    item_size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    populate_array(view, fixed(0, view.data.type), sizes[: kind.ndim], sizes[kind.ndim :], item_size, None)
    return view._getvalue()


@lower_setattr_generic(_BundleType)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    value = context.cast(builder, values[1], signature.args[1], kind)
    builder.store(value, _slot(builder, values[0], offset, value.type))
