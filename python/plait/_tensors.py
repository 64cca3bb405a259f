"""PyTorch tensors as the extension reads and makes them."""

import math
import os
from typing import Any

import torch
from torch._C._dynamo import guards

from plait import _native

Sizes = tuple[int, ...]

DTYPES: list[torch.dtype] = [getattr(torch, name) for name in _native.DTYPES]
DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
# Inductor's own allocation, which takes a quarter of the time of `torch.empty_strided`.
_allocate: Any = guards._empty_strided_cpu  # type: ignore[attr-defined]
# A result this large is often fresh from the system, and faults on small pages outlast its kernel.
_HUGE_RESULT_BYTES = 8 << 20

# data_ptr() counts as a write, and would clear the mark on a watched weight.
address: Any = getattr(torch.Tensor, "const_data_ptr", torch.Tensor.data_ptr)

# Where there are tensors there are eager ops, whose threads then spin on every core.
_native.share_openmp(os.fsencode(torch._C.__file__))


def describe(tensor: torch.Tensor) -> tuple[int, int, Sizes, Sizes]:
    return address(tensor), DTYPE_CODES[tensor.dtype], tensor.shape, tensor.stride()


def find_obstacle(tensor: torch.Tensor) -> str | None:
    """Says why Plait cannot read a tensor, if it cannot."""
    if tensor.dtype not in DTYPE_CODES:
        return f"{tensor.dtype} is not supported"
    if not tensor.is_cpu:
        return f"the device {tensor.device} is not supported"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        return "only plain strided tensors are supported"
    if tensor.dim() > _native.MAX_DIMS:
        return f"more than {_native.MAX_DIMS} dimensions are not supported"
    return None


def draw_key() -> torch.Tensor:
    """A key for random ops, from PyTorch's own generator."""
    return torch.empty((), dtype=torch.int64, device="cpu").random_(-(2**63), None)


def hold_number(number: float | bool) -> torch.Tensor:
    dtype = torch.bool if isinstance(number, bool) else torch.float64
    return torch.scalar_tensor(number, dtype=dtype, device="cpu")


def with_strides(tensor: torch.Tensor, strides: list[int]) -> torch.Tensor:
    """A copy with gaps. Where the strides repeat an element, it is the first."""
    laid = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device="cpu")
    once = tuple(slice(None if stride else 1) for stride in strides)
    laid[once].copy_(tensor[once])
    return laid


def _allocate_huge(shape: Sizes, strides: Sizes, dtype: torch.dtype) -> torch.Tensor:
    tensor: torch.Tensor = _allocate(shape, strides, dtype)
    _native.prefer_huge_pages(address(tensor), tensor.nbytes)
    return tensor


def plan_output(code: int, shape: Sizes, strides: Sizes) -> tuple[Any, tuple[Any, ...]]:
    is_huge = math.prod(shape) * DTYPES[code].itemsize >= _HUGE_RESULT_BYTES
    return _allocate_huge if is_huge else _allocate, (shape, strides, DTYPES[code])


def announce_write(tensor: torch.Tensor) -> torch.Tensor:
    """Tells PyTorch, and so whoever watches or lazily shares the memory."""
    tensor.data_ptr()
    return tensor
