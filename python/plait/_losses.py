"""Lets two losses be traced that would otherwise be left to PyTorch."""

import importlib
import importlib.util
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from plait._rerouting import define, library, reroute

aten = torch.ops.aten

_NONE, _MEAN = 0, 1
# No target that a path can spell has more than `longest` labels.
_CTC = (
    "Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, "
    "SymInt longest, int blank, int reduction, bool zero_infinity"
)


@define(f"ctc_loss({_CTC}) -> (Tensor, Tensor, Tensor)")
def _ctc(scores: Tensor, *others: Any) -> Any:
    (frames, batch, _), (longest, _, reduction, _) = scores.shape, others[3:]
    loss = scores.new_empty((batch,) if reduction == _NONE else ())
    saved = (batch, 1), (frames + 1, batch, 2 * longest + 1)
    return loss, *(scores.new_empty(shape, dtype=torch.float64) for shape in saved)


@define(f"ctc_loss_backward({_CTC}, Tensor losses, Tensor history, Tensor gradient) -> Tensor")
def _ctc_backward(scores: Tensor, *_: Any) -> Tensor:
    return scores.new_empty(scores.shape)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:4], *output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.settings = inputs[4:]


def _differentiate(ctx: Any, gradient: Tensor, *_: Any) -> Any:
    *inputs, losses, history = ctx.saved_tensors
    return _ctc_backward(*inputs, *ctx.settings, losses, history, gradient), *[None] * 7


def _ctc_loss(
    scores: Tensor,
    targets: Tensor,
    frames: Any,
    labels: Any,
    blank: int = 0,
    reduction: int = _MEAN,
    zero_infinity: bool = False,
) -> Any:
    """PyTorch's own op has no shape rule, since a size depends on the lengths. Declines what
    PyTorch rejects."""
    batched = scores if scores.dim() == 3 else scores.unsqueeze(1)
    lengths = [
        x.reshape(-1) if isinstance(x, Tensor) else torch.tensor(x) for x in (frames, labels)
    ]
    rows = (*lengths, targets) if targets.dim() == 2 else lengths
    if (
        (batched.dim(), targets.dim()) not in ((3, 1), (3, 2))
        or scores.dtype not in (torch.float32, torch.float64)
        or any(x.is_floating_point() for x in (targets, *lengths))
        or any(guard_or_false(x.size(0) != batched.size(1)) for x in rows)
        or guard_or_false(scores.numel() == 0)
        or not 0 <= blank < scores.size(-1)
    ):
        return NotImplemented
    longest = targets.size(-1) if isinstance(labels, Tensor) else max(*labels, 0)
    longest = torch.sym_min(longest, scores.size(0))  # type: ignore[no-untyped-call]
    loss = _ctc(batched, targets, *lengths, longest, blank, reduction, zero_infinity)[0]
    return loss if scores.dim() == 3 else loss.reshape(())


def _unchunked(
    x: Tensor, matrix: Tensor, target: Tensor, bias: Any, weight: Any, reduction: str, ignored: int
) -> Tensor:
    logits = torch.nn.functional.linear(x, matrix, bias)
    ignored = -100 if target.is_floating_point() else ignored
    return torch.nn.functional.cross_entropy(
        logits, target, weight, ignore_index=ignored, reduction=reduction
    )


def _install_linear_cross_entropy() -> None:
    """Its chunked form is two custom ops. Only the first result of either is used."""
    home = "torch.nn.modules.linear_cross_entropy"
    if importlib.util.find_spec(home):
        importlib.import_module(home)
    name = "_linear_cross_entropy_batch_chunked"
    if packet := getattr(torch.ops.torch_nn, name, None):
        reroute(packet.default, lambda *a: (_unchunked(*a[:7]), *[a[0].new_empty(0)] * 3))
    if packet := getattr(torch.ops.torch_nn, f"{name}_no_reduction", None):
        reroute(packet.default, lambda *a: _unchunked(a[0], a[1], a[2], a[3], a[4], "none", a[5]))


def install() -> None:
    torch.library.register_autograd(_ctc, _differentiate, setup_context=_save, lib=library)
    reroute(aten.ctc_loss.IntList, _ctc_loss)
    reroute(aten.ctc_loss.Tensor, _ctc_loss)
    _install_linear_cross_entropy()
