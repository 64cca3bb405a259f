"""Keeps `interpolate` whole: its decompositions gather every element, and round unlike eager."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import guard_or_false

from plait._rerouting import define, library, reroute

aten = torch.ops.aten

# For each mode, the ops in one, two and three dimensions.
_OPS = {
    "nearest": ["upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"],
    "nearest_exact": [f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)],
    "linear": ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"],
    "cubic": ["", "upsample_bicubic2d"],
    "linear_aa": ["", "_upsample_bilinear2d_aa"],
    "cubic_aa": ["", "_upsample_bicubic2d_aa"],
    "lanczos_aa": ["", "_upsample_lanczos2d_aa"],
}
_SETTINGS = (
    "SymInt[] size, str mode, bool align_corners, bool channels_last, "
    "float? scales_d, float? scales_h, float? scales_w"
)


def _result_like(x: Tensor, size: Sequence[int], *_: Any) -> Tensor:
    layout = suggest_memory_format(x)
    return torch.empty((*x.shape[:2], *size), dtype=x.dtype, device=x.device, memory_format=layout)


_resample = define(f"resample(Tensor self, {_SETTINGS}) -> Tensor")(_result_like)
_backward = define(f"resample_backward(Tensor grad_output, {_SETTINGS}) -> Tensor")(_result_like)


def _in_eager(x: Tensor, size: list[int], mode: str, aligns: bool, _: bool, *scales: Any) -> Any:
    """Tracing runs an op whose operand is a small constant."""
    corners = () if mode.startswith("nearest") else (aligns,)
    with torch._C._DisablePythonDispatcher():
        return getattr(aten, _OPS[mode][len(size) - 1])(x, size, *corners, *scales[-len(size) :])


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.settings = (inputs[0].shape[2:], *inputs[2:])


def _differentiate(ctx: Any, gradient: Tensor) -> Any:
    return _backward(gradient, *ctx.settings), *[None] * len(ctx.settings)


def _by_size(mode: str, rank: int, x: Tensor, size: Sequence[int], *others: Any) -> Any:
    """Declines what PyTorch rejects."""
    is_nearest = mode.startswith("nearest")
    aligns, scales = (False, others) if is_nearest else (others[0], others[1:])
    takes_type = x.is_floating_point() or (x.dtype == torch.uint8 and (is_nearest or rank == 2))
    is_empty = any(guard_or_false(n <= 0) for n in (*x.shape[1:], *size))
    if x.dim() != rank + 2 or len(size) != rank or is_empty or not takes_type:
        return NotImplemented
    # PyTorch finds the nearest element of such an input by another formula.
    is_pixels = suggest_memory_format(x) != torch.contiguous_format
    channels_last = is_nearest and is_pixels and guard_or_false(x.size(1) > 3)
    scales = (*[None] * (3 - rank), *scales, *[None] * (rank - len(scales)))
    return _resample(x, size, mode, aligns, channels_last, *scales)


def _by_size_or_factors(mode: str, rank: int, x: Tensor, size: Any, *others: Any) -> Any:
    *corners, factors = others
    size = upsample_compute_output_size(x.shape, size, factors)  # type: ignore[no-untyped-call]
    return _by_size(mode, rank, x, size, *corners, *factors or ())


def install() -> None:
    library.impl(_resample, _in_eager, "CPU")  # type: ignore[no-untyped-call]
    torch.library.register_autograd(_resample, _differentiate, setup_context=_save, lib=library)
    for mode, names in _OPS.items():
        for rank, name in enumerate(names, 1):
            if name and (packet := getattr(aten, name, None)):
                reroute(packet.vec, functools.partial(_by_size_or_factors, mode, rank))
                if not mode.endswith("_aa"):  # Those stay whole as they are.
                    reroute(packet.default, functools.partial(_by_size, mode, rank))
