"""A compiled run of ops, as PyTorch calls it."""

import threading
import weakref
from typing import Any

import torch

from plait import _native, _tensors
from plait._options import Settings
from plait._weights import WeightBinding

_segments: "weakref.WeakSet[Segment]" = weakref.WeakSet()


class Segment:
    def __init__(self, captured: bytes, weight_count: int, settings: Settings) -> None:
        self._model = _native.create(captured, settings)
        self._weights = WeightBinding(self._model, weight_count)
        self._lock = threading.Lock()  # Instances of one module class share this model.
        self._capture: Any = torch._guards.CompileContext.current_compile_id()
        # Dynamo captures a frame again only when the guards of its earlier captures have failed.
        self._failed = [other for other in _segments if self._follows(other)]
        _segments.add(self)

    def _follows(self, other: "Segment") -> bool:
        ours, theirs = self._capture, other._capture
        return bool(ours and theirs and ours.frame_id == theirs.frame_id and ours != theirs)

    def run(
        self, inputs: list[torch.Tensor], scalars: list[int], weights: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        with self._lock:
            while self._failed:
                _native.invalidate(self._failed.pop()._model)
            self._weights.update(weights)
            return _tensors.run(self._model, list(map(_tensors.describe, inputs)), scalars)
