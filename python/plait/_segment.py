"""A compiled run of ops, as PyTorch calls it."""

import functools
import threading
import warnings
import weakref
from typing import Any

import torch

from plait import _native, _tensors
from plait._native import Error
from plait._options import Settings
from plait._weights import WeightBinding

_segments: "weakref.WeakSet[Segment]" = weakref.WeakSet()
_NOTHING_TO_SPLIT = ("strategy data cannot apply", "strategy tensor cannot apply")


@functools.cache
def _warn_once(strategy: str) -> None:
    message = f"strategy {strategy} cannot apply to a segment, which runs as under auto"
    warnings.warn_explicit(message, UserWarning, "plait", 0)


class Segment:
    def __init__(
        self, captured: bytes, weight_count: int, settings: Settings, is_whole_model: bool
    ) -> None:
        self._captured, self._weight_count = captured, weight_count
        self._is_whole_model = is_whole_model
        self._create(settings)
        self._lock = threading.Lock()  # Instances of one module class share this model.
        self._capture: Any = torch._guards.CompileContext.current_compile_id()
        # Dynamo captures a frame again only when the guards of its earlier captures have failed.
        self._failed = [other for other in _segments if self._follows(other)]
        _segments.add(self)

    def _create(self, settings: Settings) -> None:
        self._settings = settings
        self._model = _native.create(self._captured, settings)
        self._weights = WeightBinding(self._model, self._weight_count)

    def _follows(self, other: "Segment") -> bool:
        ours, theirs = self._capture, other._capture
        return bool(ours and theirs and ours.frame_id == theirs.frame_id and ours != theirs)

    def run(
        self, inputs: list[torch.Tensor], scalars: list[int], weights: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        with self._lock:
            while self._failed:
                _native.invalidate(self._failed.pop()._model)
            try:
                return self._run(inputs, scalars, weights)
            except Error as error:
                if self._is_whole_model or not str(error).startswith(_NOTHING_TO_SPLIT):
                    raise
            # A strategy is chosen for a model, and some of its parts may have nothing to split.
            _warn_once(_native.option(self._settings, "strategy"))
            self._create([*self._settings, ("strategy", "auto")])
            return self._run(inputs, scalars, weights)

    def _run(
        self, inputs: list[torch.Tensor], scalars: list[int], weights: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        self._weights.update(weights)
        return _tensors.run(self._model, list(map(_tensors.describe, inputs)), scalars)
