"""One head's numbers at one position as a single value, which the compiler keeps in vector registers.

A loop over so few numbers would spend most of its time starting and finishing.
"""
# mypy: disable-error-code="untyped-decorator, misc"

from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from torch import Tensor

Heads = tuple[int, int, int, int, Any]
"""An address, the bytes from one row, head and position to the next, and an array whose type is a head's."""
_FLOAT, _WORD, _HALF = ir.FloatType(), ir.IntType(32), ir.IntType(16)
_ANY_ORDER = ("reassoc", "contract")


def heads_of(tensor: Tensor, head_width: int, parts: int = 1) -> list[Heads]:
    """Of each part of [rows, positions, parts × width]. The caller keeps the tensor alive."""
    (row, position, step), size = tensor.stride(), tensor.itemsize
    assert step == 1
    start, part_bytes = tensor.data_ptr(), tensor.shape[2] // parts * size
    rest = row * size, head_width * size, position * size, _like(tensor.dtype, head_width)
    return [(start + part * part_bytes, *rest) for part in range(parts)]


@cache
def _like(dtype: torch.dtype, width: int) -> Any:
    return np.empty(0, [("head", {torch.float32: np.float32, torch.bfloat16: np.uint16}[dtype], (width,))])


class _Head(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"Head({width})")
        self.width = width


@register_model(_Head)
class _HeadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, head: _Head) -> None:
        super().__init__(manager, head, ir.VectorType(_FLOAT, head.width))


def _layout(heads: Any) -> tuple[int, bool]:
    """The width, and whether it is stored as bfloat16."""
    field = heads[4].dtype.typeof("head")
    return field.shape[0], field.dtype == types.uint16


def _pointer(builder: Any, heads: Any, indices: Any, pointee: Any) -> Any:
    address = builder.extract_value(heads, 0)
    for axis, index in enumerate(indices, 1):
        address = builder.add(address, builder.mul(builder.extract_value(heads, axis), index))
    return builder.inttoptr(address, pointee.as_pointer())


def _words(width: int, value: int) -> Any:
    return ir.VectorType(_WORD, width)([value] * width)


@intrinsic
def zeros(_: Any, heads: Any) -> Any:
    head = _Head(_layout(heads)[0])
    return head(heads), lambda context, *_: context.get_value_type(head)(None)


@intrinsic
def load(_: Any, heads: Any, row: Any, head: Any, position: Any) -> Any:
    width, is_short = _layout(heads)

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        stored = ir.VectorType(_HALF if is_short else _FLOAT, width)
        values = builder.load(_pointer(builder, arguments[0], arguments[1:], stored), align=2, typ=stored)
        if is_short:
            values = builder.shl(builder.zext(values, ir.VectorType(_WORD, width)), _words(width, 16))
        return builder.bitcast(values, ir.VectorType(_FLOAT, width))

    return _Head(width)(heads, types.int64, types.int64, types.int64), build


@intrinsic
def store(_: Any, heads: Any, row: Any, head: Any, position: Any, values: Any) -> Any:
    width, is_short = _layout(heads)

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        stored = arguments[4]
        if is_short:
            bits = builder.add(builder.bitcast(stored, ir.VectorType(_WORD, width)), _words(width, 0x8000))
            stored = builder.trunc(builder.lshr(bits, _words(width, 16)), ir.VectorType(_HALF, width))
        builder.store(stored, _pointer(builder, arguments[0], arguments[1:4], stored.type), align=2)

    return types.void(heads, types.int64, types.int64, types.int64, values), build


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        products = builder.fmul(*arguments, flags=_ANY_ORDER)
        signature, name = ir.FunctionType(_FLOAT, [_FLOAT, products.type]), f"v{left.width}f32"
        add_up = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.fadd.{name}")
        return builder.call(add_up, [_FLOAT(-0.0), products], fastmath=_ANY_ORDER)

    return types.float32(left, right), build


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, values: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        before, number, added = arguments
        first = builder.insert_element(added, number, _WORD(0))
        everywhere = builder.shuffle_vector(first, first, _words(total.width, 0))
        return builder.fadd(before, builder.fmul(everywhere, added, flags=_ANY_ORDER), flags=_ANY_ORDER)

    return total(total, types.float32, values), build
