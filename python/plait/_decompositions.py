"""Which of PyTorch's decompositions take an op apart before Plait sees it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_int
from torch.utils._pytree import tree_leaves

from plait import _ctc, _margin, _native, _recurrent, _rerouting, _resample, _unbroken

aten = torch.ops.aten

_ctc.install()
_margin.install()
_recurrent.install()
_resample.install()
_unbroken.install()

# Beyond those that lead to core ATen. None of these leaves a `prims` op in the graph.
_FURTHER = [
    aten._addmm_activation,
    aten.addmv,
    aten.as_strided_copy,
    aten.dist,
    aten.narrow_copy,
    aten.permute_copy,
    aten.rrelu_with_noise_backward,
    aten.tril_indices,
    aten.triu_indices,
    aten.unbind_copy,
    aten.view_copy,
]
# Tracing keeps a composite op whole if it also has a CPU kernel.
_COMPOSITE_WITH_KERNELS = [
    aten._upsample_nearest_exact1d,
    aten._upsample_nearest_exact2d,
    aten._upsample_nearest_exact3d,
    aten.native_channel_shuffle,
    aten.upsample_nearest1d,
    aten.upsample_nearest2d,
    aten.upsample_nearest3d,
]


def is_lowered(op: object) -> bool:
    """Whether the op has a row in one of the tables of graph/aten."""
    return str(op).removeprefix("aten.") in _native.OPERATORS


def _fix_geometry(weight: torch.Tensor, settings: Sequence[Any], spreads: bool) -> Any:
    """Leaves a convolution whole, and has Dynamo guard on what its lowering needs as constants.
    The kernel's size is among those if the convolution `spreads` its input over the result."""
    for size in tree_leaves((settings, list(weight.shape[2:]) if spreads else [])):
        if isinstance(size, torch.SymInt):
            guard_int(size)
    return NotImplemented


def _convolution(_: Any, weight: torch.Tensor, bias: Any, *settings: Any) -> Any:
    return _fix_geometry(weight, settings, spreads=settings[3])


def _convolution_backward(_: Any, x: Any, weight: torch.Tensor, bias: Any, *settings: Any) -> Any:
    *geometry, wanted = settings
    return _fix_geometry(weight, geometry, spreads=wanted[0] and not geometry[3])


def _fit(table: Any) -> Any:
    table.update(torch._decomp.get_decompositions(_FURTHER))
    table.update(_rerouting.decompositions)
    for op in list(filter(is_lowered, table)):
        table.pop(op)
    table[aten.convolution.default] = _convolution
    table[aten.convolution_backward.default] = _convolution_backward
    return table


def for_export() -> Any:
    """A new table each time, since it takes in the custom ops that exist when it is first read."""
    return _fit(torch.export.default_decompositions())


@functools.cache
def for_compile() -> dict[Any, Callable[..., Any]]:
    """Leaves out the composite ops that tracing takes apart anyway: listing them takes 0.1 s."""
    table = torch._decomp._core_aten_decompositions_post_autograd()
    table.update({op.default: op.default.decompose for op in _COMPOSITE_WITH_KERNELS})
    return dict(_fit(table))
