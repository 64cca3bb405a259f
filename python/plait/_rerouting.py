"""Replaces the few ops that PyTorch takes apart, or cannot trace, before any backend has a say.

Their Python kernels run in Dynamo's own fake-tensor pass, where a recurrent layer is unrolled and
its length fixed. So each kernel is wrapped, and the wrapper steps aside unless Plait is tracing.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch._C import DispatchKey
from torch._dynamo import symbolic_convert
from torch._ops import OpOverload
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

Kernel = Callable[..., Any]

library = torch.library.Library("plait", "DEF")  # type: ignore[no-untyped-call]
decompositions: dict[OpOverload, Kernel] = {}

_is_exporting = ContextVar("is_exporting", default=False)


@contextmanager
def exporting() -> Iterator[None]:
    token = _is_exporting.set(True)
    try:
        yield
    finally:
        _is_exporting.reset(token)


def is_compiling() -> bool:
    translator: Any = getattr(symbolic_convert.tls, "current_tx", None)
    compiler = translator and translator.output.compiler_fn
    while inner := getattr(compiler, "_torchdynamo_orig_backend", None):
        compiler = inner
    backend = getattr(compiler, "compiler_fn", compiler)
    return getattr(backend, "__module__", None) == "plait.backend"


def _is_ordinary(x: torch.Tensor) -> bool:
    is_dense = x.is_cpu and x.layout == torch.strided
    return is_dense and not x.is_complex() and not is_traceable_wrapper_subclass(x)


def _applies(args: tuple[Any, ...]) -> bool:
    """Plait's own ops take plain CPU tensors, and have no rules for `torch.func` or tangents."""
    if not (_is_exporting.get() or is_compiling()):
        return False
    is_transformed = torch._C._are_functorch_transforms_active()
    if is_transformed or torch.autograd.forward_ad._current_level >= 0:
        return False
    tensors = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor)]
    return all(map(_is_ordinary, tensors))


def wrapped(original: Kernel, replacement: Kernel) -> Kernel:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        result = replacement(*args, **kwargs) if _applies(args) else NotImplemented
        return original(*args, **kwargs) if result is NotImplemented else result

    return kernel


def reroute(op: Any, replacement: Kernel) -> None:
    """The replacement may decline a call by returning NotImplemented."""
    composite = DispatchKey.CompositeImplicitAutograd
    originals = {k: v for k, v in op.py_kernels.items() if k in (composite, DispatchKey.Autograd)}
    if not originals:
        key = composite if op._can_decompose() else DispatchKey.AutogradCPU
        originals[key] = functools.partial(op._op_dk, key)
    for key, original in originals.items():
        op.py_kernels[key] = wrapped(original, replacement)
    op._dispatch_cache.clear()
    if composite in originals:
        decompositions[op] = op.py_kernels[composite]


def define(schema: str) -> Callable[[Kernel], Any]:
    """Makes an op that graph/aten lowers, from a function that gives the types of its results."""

    def make(fake: Kernel) -> Any:
        name = library.define(schema)  # type: ignore[no-untyped-call]
        op = getattr(torch.ops.plait, name).default
        torch.library.register_fake(op, fake, lib=library)
        return op

    return make


def differentiate_loss(op: Any, backward: Any, tensor_count: int) -> None:
    """For a loss, whose first `tensor_count` arguments are its tensors. `backward` takes the same
    arguments, the results after the first, and the first's gradient, and gives one gradient."""

    def save(ctx: Any, inputs: Any, output: Any) -> None:
        results = output[1:] if isinstance(output, tuple) else ()
        ctx.save_for_backward(*inputs[:tensor_count], *results)
        ctx.mark_non_differentiable(*results)
        ctx.settings = inputs[tensor_count:]

    def find_gradients(ctx: Any, gradient: torch.Tensor, *_: Any) -> Any:
        inputs = *ctx.saved_tensors[:tensor_count], *ctx.settings
        found = backward(*inputs, *ctx.saved_tensors[tensor_count:], gradient)
        return found, *[None] * (len(inputs) - 1)

    torch.library.register_autograd(op, find_gradients, setup_context=save, lib=library)
