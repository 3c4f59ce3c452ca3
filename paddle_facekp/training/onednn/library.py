"""The few calls of oneDNN 3's C API that training needs. Numbers are those of its dnnl_types.h."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...backend import paddle

BFLOAT16, FLOAT32 = 2, 3
ANY_LAYOUT, CHANNELS_LAST = 1, 22
FORWARD, BACKWARD = 64, 128
DIRECT_CONVOLUTION, MAX_POOLING, ADD = 1, 0x1FF, 0x1FFF0
RELU_USE_DST, ELU_USE_DST = 0x100, 0x102
SCALE_AND_SHIFT, FUSED_RELU = 2 | 4, 8

_AVX2, _AVX512_BFLOAT16 = 0x7, 0xE7
_UNIMPLEMENTED = 3
_QUERY_ARGUMENT = 255


class Arg(IntEnum):
    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    BIAS = 41
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    WORKSPACE = 64
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_BIAS = 169
    DIFF_SCALE = 255
    DIFF_SHIFT = 256


class UnsupportedOperationError(Exception):
    """oneDNN has no kernel for this operation on this processor."""


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


@cache
def _load_library() -> Any:
    try:
        library = ctypes.CDLL(str(Path(paddle.__file__).parent / "libs" / "libdnnl.so.3"))
        library.dnnl_primitive_desc_query_md.restype = c_void_p
        library.dnnl_get_effective_cpu_isa.restype = c_int
    except (OSError, AttributeError):
        return None
    return library


def is_available() -> bool:
    """Whether Paddle's wheel holds oneDNN 3 and the processor has AVX2."""
    return _has_instructions(_AVX2)


def supports_bfloat16() -> bool:
    """Whether the processor has bfloat16 instructions."""
    return _has_instructions(_AVX512_BFLOAT16)


def _has_instructions(required: int) -> bool:
    return _load_library() is not None and _load_library().dnnl_get_effective_cpu_isa() & required == required


def _call_library(name: str, *arguments: Any) -> None:
    status = getattr(_load_library(), f"dnnl_{name}")(*arguments)
    if status == _UNIMPLEMENTED:
        raise UnsupportedOperationError(name)
    if status:
        raise RuntimeError(f"oneDNN's {name} failed with status {status}")


class Handle:
    """A oneDNN object, destroyed with this one. ctypes passes it as its pointer."""

    def __init__(self, kind: str, constructor: str, *arguments: Any) -> None:
        self._as_parameter_ = c_void_p()
        _call_library(constructor, byref(self._as_parameter_), *arguments)
        weakref.finalize(self, _call_library, f"{kind}_destroy", self._as_parameter_).atexit = False


@cache
def _get_engine() -> Handle:
    return Handle("engine", "engine_create", 1, c_size_t(0))


@cache
def _get_stream() -> Handle:
    return Handle("stream", "stream_create", _get_engine(), 1)


def create_dims(values: Sequence[int]) -> ctypes.Array:
    """Convert to dnnl_dims_t."""
    return (c_int64 * 12)(*values)


def create_layout(shape: Sequence[int], dtype: int = FLOAT32, order: int | None = None) -> Handle:
    """Create a memory descriptor: row-major, as Paddle's tensors are, unless `order` is a format tag."""
    if order is None:
        return Handle(
            "memory_desc", "memory_desc_create_with_strides", len(shape), create_dims(shape), dtype, None
        )
    return Handle("memory_desc", "memory_desc_create_with_tag", len(shape), create_dims(shape), dtype, order)


class Memory(Handle):
    """A tensor that owns its buffer or, if `borrowed`, a view of the address given to `set_address`."""

    def __init__(self, layout: Handle | c_void_p, shape: Sequence[int] = (), borrowed: bool = False) -> None:
        self.layout, self.shape = layout, tuple(shape)
        super().__init__("memory", "memory_create", layout, _get_engine(), c_void_p(None if borrowed else -1))

    def set_address(self, address: int) -> None:
        _call_library("memory_set_data_handle", self, c_void_p(address))


class Operation(Handle):
    """An operation on given layouts, for which oneDNN has chosen a kernel."""

    def __init__(self, name: str, *arguments: Any) -> None:
        if name == "reorder":
            arguments = (arguments[0], _get_engine(), arguments[1], _get_engine())
        else:
            arguments = (_get_engine(), *arguments)
        super().__init__("primitive_desc", f"{name}_primitive_desc_create", *arguments, None)

    def allocate(self, role: Arg) -> Memory:
        """Allocate an argument in the layout that the kernel prefers."""
        preferred = c_void_p(_load_library().dnnl_primitive_desc_query_md(self, _QUERY_ARGUMENT, int(role)))
        return Memory(Handle("memory_desc", "memory_desc_clone", preferred))


class Kernel(Handle):
    """An operation bound to its tensors, which can run any number of times."""

    def __init__(self, operation: Operation, **tensors: Memory | None) -> None:
        super().__init__("primitive", "primitive_create", operation)
        self._tensors = {Arg[role.upper()]: tensor for role, tensor in tensors.items() if tensor is not None}
        pairs = [_Argument(role, tensor._as_parameter_) for role, tensor in self._tensors.items()]
        self._arguments = (_Argument * len(pairs))(*pairs)

    def __call__(self) -> None:
        _call_library("primitive_execute", self, _get_stream(), len(self._arguments), self._arguments)


def view_as_array(tensor: paddle.Tensor) -> np.ndarray:
    """Return the floats of a contiguous CPU tensor, flat and without a copy."""
    size = int(np.prod(tensor.shape))
    return np.frombuffer(memoryview((c_float * size).from_address(tensor.data_ptr())), np.float32)
