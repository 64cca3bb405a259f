"""NumPy arrays as the tuples that the extension takes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _native
from plait._native import Error

Sizes = tuple[int, ...]

DTYPES = {code: np.dtype(name) for code, name in enumerate(_native.DTYPES) if name != "bfloat16"}
DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}


def prepare(value: object, name: str) -> NDArray[Any]:
    """Returns an array that Plait can read: the value itself, unless its bytes are unusual."""
    array = np.asarray(value)
    native = array.dtype.newbyteorder("=")
    if native not in DTYPE_CODES:
        raise Error(f"input '{name}' has dtype {array.dtype}, which is not supported")
    return array if array.dtype == native and array.flags.aligned else array.astype(native)


def describe(array: NDArray[Any]) -> tuple[int, int, Sizes, Sizes]:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return array.ctypes.data, DTYPE_CODES[array.dtype], array.shape, strides


def _allocate(code: int, shape: Sizes, strides: Sizes) -> NDArray[Any]:
    if code not in DTYPES:
        raise Error(f"NumPy has no {_native.DTYPES[code]}: call this model with PyTorch tensors")
    memory = np.empty(math.prod(shape), DTYPES[code])
    return np.ndarray(shape, memory.dtype, memory, strides=[s * memory.itemsize for s in strides])


def run(model: "_native.Model", inputs: list[Any], scalars: list[int]) -> list[NDArray[Any]]:
    """Runs a model on described inputs, into new arrays."""
    outputs = [_allocate(*layout) for layout in _native.shape_outputs(model, inputs, scalars)]
    _native.run(model, inputs, scalars, [describe(output) for output in outputs])
    return outputs
