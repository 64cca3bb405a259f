"""A compiled run of ops, as PyTorch calls it."""

import functools
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from plait import _native, _tensors
from plait._native import UnsplittableError
from plait._options import Settings
from plait._weights import WeightBinding

Run = Callable[..., tuple[torch.Tensor, ...]]

_segments: "weakref.WeakSet[_Segment]" = weakref.WeakSet()


@functools.cache
def _warn_once(strategy: str) -> None:
    message = f"strategy {strategy} cannot apply to a segment, which runs as under auto"
    warnings.warn_explicit(message, UserWarning, "plait", 0)


class _Segment(WeightBinding):
    """Its first call also invalidates the captures that it replaces."""

    def __init__(self, model: "_native.Model", capture: Any) -> None:
        super().__init__(model)
        self._capture = capture
        # Dynamo captures a frame again only when the guards of its earlier captures have failed.
        self._failed = [other for other in _segments if self._follows(other)]
        _segments.add(self)

    def _follows(self, other: "_Segment") -> bool:
        ours, theirs = self._capture, other._capture
        return bool(ours and theirs and ours.frame_id == theirs.frame_id and ours != theirs)

    def update(self, weights: Sequence[torch.Tensor], seen: bytes, retry: bool) -> int:
        while self._failed:
            _native.invalidate(self._failed.pop()._model)
        return super().update(weights, seen, retry)


def _create(captured: bytes, settings: Settings, capture: Any) -> Run:
    model = _native.create(captured, settings)
    segment = _Segment(model, capture)
    return _native.caller(
        model, _tensors.DTYPE_CODES, _tensors.address, _tensors.plan_output, segment
    )


def compile_segment(captured: bytes, settings: Settings, is_whole_model: bool) -> Run:
    """Returns a function from the inputs, scalars and weights, in one row, to the results."""
    capture = torch._guards.CompileContext.current_compile_id()
    run = _create(captured, settings, capture)
    strategy = _native.option(settings, "strategy")
    if is_whole_model or strategy == "auto":
        return run

    def run_segment(*arguments: Any) -> tuple[torch.Tensor, ...]:
        nonlocal run
        try:
            return run(*arguments)
        except UnsplittableError:
            pass
        # A strategy is chosen for a model, and some of its parts may have nothing to split.
        _warn_once(strategy)
        run = _create(captured, [*settings, ("strategy", "auto")], capture)
        return run(*arguments)

    return run_segment
