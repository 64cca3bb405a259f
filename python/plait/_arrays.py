"""NumPy arrays as the extension reads and makes them."""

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
    if array.dtype in DTYPE_CODES and array.flags.aligned:
        return array
    native = array.dtype.newbyteorder("=")
    if native not in DTYPE_CODES:
        raise Error(f"input '{name}' has dtype {array.dtype}, which is not supported")
    return array.astype(native)


def plan_output(code: int, shape: Sizes, strides: Sizes) -> tuple[Any, tuple[Any, ...]]:
    if code not in DTYPES:
        raise Error(f"NumPy has no {_native.DTYPES[code]}: call this model with PyTorch tensors")
    dtype = DTYPES[code]
    return np.ndarray, (shape, dtype, None, 0, tuple(s * dtype.itemsize for s in strides))
