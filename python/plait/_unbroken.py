"""Steers tracing around the graph breaks inside torch.nn.

Dynamo cannot resume in PyTorch's own frames, so after a break there it leaves the whole module to
eager, and says nothing. Each function here is traced in place of one of PyTorch's, but only for
Plait, and may decline by returning NotImplemented.
"""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.variables import TorchInGraphFunctionVariable, UserFunctionVariable
from torch.nn import functional
from torch.nn.modules import batchnorm, transformer

from plait import _rerouting

_MOST_UNCHUNKED_LOGITS = 1 << 24


def _is_causal(mask: Any, is_causal: bool | None = None, size: Any = None) -> bool:
    """PyTorch reads the mask to see whether it is causal. Applying it gives the same result."""
    return is_causal is True


def _unchunked(input: Tensor, linear_weight: Tensor, target: Tensor, **settings: Any) -> Any:
    """With `options`, PyTorch saves memory by a custom op, and may warn."""
    if settings.get("options") is None or input.dim() not in (1, 2):
        return NotImplemented
    rows = input.size(0) if input.dim() == 2 else 1
    if rows * linear_weight.size(0) > _MOST_UNCHUNKED_LOGITS:
        return NotImplemented
    settings["options"] = None
    return functional.linear_cross_entropy(input, linear_weight, target, **settings)


def _cumulative_batch_norm(module: Any, x: Tensor) -> Any:
    """Without a momentum, PyTorch makes a float of the count of batches."""
    if module.momentum is not None or not module.training or not module.track_running_stats:
        return NotImplemented
    if module.num_batches_tracked is None:
        return NotImplemented
    module._check_input_dim(x)
    mean, variance = module.running_mean.clone(), module.running_var.clone()
    y = functional.batch_norm(x, mean, variance, module.weight, module.bias, True, 1.0, module.eps)
    momentum = module.num_batches_tracked.add_(1).to(mean.dtype).reciprocal()
    module.running_mean.lerp_(mean, momentum)
    module.running_var.lerp_(variance, momentum)
    return y


def _assert_none(negative: Tensor) -> bool:
    torch._assert_async(~negative.any(), "var has negative entries")
    return False


# PyTorch's own code, in which the one `if torch.any(...): raise` has become an op of the graph.
_torch = SimpleNamespace(**vars(torch) | {"any": _assert_none})
_gaussian_nll_loss = FunctionType(
    functional.gaussian_nll_loss.__code__,
    {**{k: v for k, v in vars(functional).items() if k != "__name__"}, "torch": _torch},
    argdefs=functional.gaussian_nll_loss.__defaults__,
)

_PLACES: list[tuple[Any, str, Any]] = [
    (transformer, "_detect_is_causal_mask", _is_causal),
    (functional, "linear_cross_entropy", _unchunked),
    (functional, "gaussian_nll_loss", _gaussian_nll_loss),
    (batchnorm._BatchNorm, "forward", _cumulative_batch_norm),
]


def _intercept(kind: Any) -> None:
    stand_ins = {id(getattr(owner, name)): stand_in for owner, name, stand_in in _PLACES}
    trace = kind.call_function

    @functools.wraps(trace)
    def call_function(self: Any, tx: Any, args: Any, kwargs: Any) -> Any:
        is_inlined = kind is UserFunctionVariable
        stand_in = stand_ins.get(id(self.fn if is_inlined else self.value))
        if stand_in and _rerouting.is_compiling():
            given = [*self.self_args(), *args] if is_inlined else args
            result = UserFunctionVariable(stand_in).call_function(tx, given, kwargs)
            if not result.is_python_constant() or result.as_python_constant() is not NotImplemented:
                return result
        return trace(self, tx, args, kwargs)

    kind.call_function = call_function


def install() -> None:
    """Changes how Dynamo traces calls of those functions, which themselves stay as they are."""
    _intercept(UserFunctionVariable)
    _intercept(TorchInGraphFunctionVariable)


@contextmanager
def exporting() -> Iterator[None]:
    """Export runs the functions, with no Dynamo, so for its duration they are replaced."""
    with _rerouting.exporting(), ExitStack() as restoring:
        for owner, name, stand_in in _PLACES:
            original = getattr(owner, name)
            restoring.callback(setattr, owner, name, original)
            setattr(owner, name, _rerouting.wrapped(original, stand_in))
        yield
