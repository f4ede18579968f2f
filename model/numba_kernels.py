"""What our CPU kernels are written with. They read and write float32 or bfloat16, and work in float32.

NumPy has no bfloat16, so a kernel sees its bits as uint16. A literal would be a float64, hence `F`.
"""
# mypy: disable-error-code="untyped-decorator"

import ctypes
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any
from zlib import crc32

import numba
import numpy as np
import torch
from numba.extending import overload
from torch import Tensor

F = np.float32
U = np.uint32
Array = Any
_STORED: dict[torch.dtype, np.dtype[Any]] = {torch.float32: np.dtype(F), torch.bfloat16: np.dtype(np.uint16)}
_Memory = ctypes.c_char * sys.maxsize
# Sums may be reordered, so that they run as vectors. NaN must still spread, so that a broken step is seen.
_ANY_ORDER = {"reassoc", "contract", "arcp", "nsz"}
_THIS_FILE = crc32(Path(__file__).read_bytes())
helper = numba.njit(fastmath=_ANY_ORDER, error_model="numpy", forceinline=True)
_in_this_order = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(*arguments)` becomes `function(variant)(*arguments)`: a variant for each set of types."""

    @cache
    def compiled(variant: object) -> Any:
        # Each needs a name of its own. Numba's cache on disk doesn't notice a change in this file, and
        # processes that store two variants under one name at once can mix them up.
        copy = FunctionType(function.__code__, function.__globals__)
        copy.__qualname__ += f"_{crc32(str(variant).encode(), _THIS_FILE):x}"
        dispatcher: Any = numba.njit(copy, nogil=True, fastmath=_ANY_ORDER, error_model="numpy")
        with suppress(RuntimeError):  # There is no folder that it may write to.
            dispatcher.enable_caching()
        return dispatcher

    return compiled


def rows_of(tensor: Tensor) -> Array:
    """A contiguous tensor as a matrix, on the same memory."""
    assert tensor.is_cpu and tensor.is_contiguous()
    # `Tensor.numpy` would be several operations, at each of which the lanes trade the GIL.
    memory: Any = _Memory.from_address(tensor.data_ptr())
    memory.owner, width = tensor, tensor.shape[-1]
    return np.ndarray((tensor.numel() // width, width), _STORED[tensor.dtype], memory)


def read(stored: Any) -> Any:
    """A stored number as a float32. Only for kernels."""


@overload(read, jit_options={"forceinline": True})
def _read(stored: Any) -> Any:
    def widened(stored: Any) -> Any:
        return U(U(stored) << U(16)).view(F)

    def unchanged(stored: Any) -> Any:
        return stored

    return widened if stored == numba.uint16 else unchanged


def rounded(value: Any, like: Array) -> Any:
    """A float32 as that array stores it. Only for kernels."""


@overload(rounded, jit_options={"forceinline": True})
def _rounded(value: Any, like: Any) -> Any:
    def to_nearest_even(value: Any, like: Any) -> Any:
        bits = F(value).view(U)
        return np.uint16(U(bits + U(0x7FFF) + (bits >> U(16) & U(1))) >> U(16))

    def unchanged(value: Any, like: Any) -> Any:
        return value

    return to_nearest_even if like.dtype == numba.uint16 else unchanged


@_in_this_order
def exp(power: F) -> F:
    """For powers up to 0, to 3 parts in 10 million. The C library's takes one number at a time."""
    # Smaller results would make denormal products, which are slow.
    power = F(-60) if power < F(-60) else power
    # Adding 1.5 × 2²³ rounds to a whole number, and leaves it in the lowest bits.
    shifted = F(power * F(1.4426950409) + F(12582912))
    rest = power - (shifted - F(12582912)) * F(0.6931471806)
    series = F(1 / 24) + rest * (F(1 / 120) + rest * F(1 / 720))
    series = F(1) + rest * (F(1) + rest * (F(1 / 2) + rest * (F(1 / 6) + rest * series)))
    return series * U(U(shifted.view(U) + U(127)) << U(23)).view(F)


@_in_this_order
def log(value: F) -> F:
    """For normal positive numbers."""
    bits = F(value).view(np.int32)
    # The value is 2^power × near_one, with near_one between √½ and √2.
    power = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)
    near_one = np.int32(bits - (power << np.int32(23))).view(F)
    ratio = (near_one - F(1)) / (near_one + F(1))
    square = ratio * ratio
    series = F(2) + square * (F(2 / 3) + square * (F(2 / 5) + square * F(2 / 7)))
    return F(np.int32(power)) * F(0.6931471806) + ratio * series


@helper
def _ordered(bits: np.int32) -> np.int32:
    """Between a float's bits and an integer that sorts as the float does, either way."""
    return np.int32(bits ^ (bits >> np.int32(31) & np.int32(0x7FFFFFFF)))


@helper
def _largest(logits: Array) -> F:
    """The compiler would find a maximum of floats one at a time."""
    top = np.int32(-(2**31))
    for at in range(len(logits)):
        top = max(top, _ordered(F(read(logits[at])).view(np.int32)))
    return np.int32(_ordered(top)).view(F)


@helper
def softmax(logits: Array, masses: Array) -> tuple[F, F]:
    """Returns the scale that makes the masses probabilities, and the logits' normaliser."""
    top, total = _largest(logits), F(0)
    for at in range(len(logits)):
        masses[at] = mass = exp(read(logits[at]) - top)
        total += mass
    return F(1) / total, top + np.log(total)
