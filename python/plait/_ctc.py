"""Lets `ctc_loss` be traced. PyTorch's op has no shape rule, as a size depends on the lengths."""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from plait._rerouting import define, differentiate_loss, reroute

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


def _ctc_loss(
    scores: Tensor,
    targets: Tensor,
    frames: Any,
    labels: Any,
    blank: int = 0,
    reduction: int = _MEAN,
    zero_infinity: bool = False,
) -> Any:
    """Declines what PyTorch rejects."""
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
    longest = torch.sym_min(longest, scores.size(0))
    loss = _ctc(batched, targets, *lengths, longest, blank, reduction, zero_infinity)[0]
    return loss if scores.dim() == 3 else loss.reshape(())


def install() -> None:
    differentiate_loss(_ctc, _ctc_backward, tensor_count=4)
    reroute(aten.ctc_loss.IntList, _ctc_loss)
    reroute(aten.ctc_loss.Tensor, _ctc_loss)
