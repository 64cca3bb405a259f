"""Keeps the multi-class margin losses whole. Their decompositions differ from eager in a shape and
in the gradient at the margin, and one takes memory for every pair of classes."""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from plait._rerouting import define, differentiate_loss, reroute

aten = torch.ops.aten

_NONE, _MEAN = 0, 1
_LOSS = (
    "Tensor self, Tensor target, Tensor? weight, bool multilabel, Scalar p, Scalar margin, "
    "int reduction"
)


@define(f"margin_loss({_LOSS}) -> Tensor")
def _loss(scores: Tensor, *others: Any) -> Tensor:
    return scores.new_empty(scores.shape[:1] if others[-1] == _NONE else ())


@define(f"margin_loss_backward({_LOSS}, Tensor gradient) -> Tensor")
def _loss_backward(scores: Tensor, *_: Any) -> Tensor:
    return scores.new_empty(scores.shape)


def _are_valid(scores: Tensor, target: Tensor) -> bool:
    has_types = scores.dtype in (torch.float32, torch.float64) and target.dtype == torch.int64
    return has_types and scores.dim() <= 2 and not guard_or_false(scores.numel() == 0)


def _one_target(
    scores: Tensor,
    target: Tensor,
    p: Any = 1,
    margin: Any = 1,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Any:
    rows = scores if scores.dim() == 2 else scores.reshape(1, -1)
    if not _are_valid(scores, target) or p not in (1, 2) or target.dim() > 1:
        return NotImplemented
    if target.numel() != rows.size(0) or (weight is not None and weight.numel() != rows.size(1)):
        return NotImplemented
    weight = weight if weight is None else weight.reshape(-1)
    loss = _loss(rows, target.reshape(-1, 1), weight, False, p, margin, reduction)
    return loss.reshape(target.shape) if reduction == _NONE else loss


def _many_targets(scores: Tensor, target: Tensor, reduction: int = _MEAN) -> Any:
    if not _are_valid(scores, target) or target.shape != scores.shape:
        return NotImplemented
    rows = scores if scores.dim() == 2 else scores.reshape(1, -1)
    loss = _loss(rows, target.reshape(rows.shape), None, True, 1, 1, reduction)
    return loss if scores.dim() == 2 else loss.reshape(())


def install() -> None:
    differentiate_loss(_loss, _loss_backward, tensor_count=3)
    reroute(aten.multi_margin_loss.default, _one_target)
    reroute(aten.multilabel_margin_loss.default, _many_targets)
