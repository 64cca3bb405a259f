"""Sees every change to a weight, so that packed, folded and remote copies follow it.

A storage is marked copy-on-write without being copied, and PyTorch clears that mark before any
write. Marking again would hide a write from other readers, so one registry owns all marks and
gives each marking a new epoch. A weight that cannot be marked has no epoch, and C hashes it.
"""

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from plait import _native, _tensors

_CAN_WATCH = (
    all(hasattr(torch._C, name) for name in ("_is_cow_tensor", "_storage_Use_Count"))
    and all(hasattr(torch.Tensor, name) for name in ("const_data_ptr", "_lazy_clone", "_use_count"))
    and hasattr(torch.UntypedStorage, "_swap_data_ptr_")
)
_is_marked: Any = torch._C._is_cow_tensor if _CAN_WATCH else lambda _: False


def _has_other_holders(tensor: torch.Tensor, storage: torch.UntypedStorage) -> bool:
    """A NumPy or DLPack alias writes without telling PyTorch, and shows only as a holder."""
    holders: int = torch._C._storage_Use_Count(storage._cdata)  # The tensor, and `storage` itself.
    return holders > 2 or tensor._use_count() > 1


def _checkpoint_mappings() -> list[range]:
    """The addresses at which safetensors files are mapped privately, as `from_pretrained` does.

    Other foreign memory, such as a NumPy array's, has an owner that may still write to it.
    """
    found = []
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.rstrip(b"\n").split(maxsplit=5) for line in maps]
    for row in rows:
        if len(row) == 6 and row[1] == b"rw-p" and int(row[2], 16) == 0 and _is_safetensors(row[5]):
            start, end = row[0].split(b"-")
            found.append(range(int(start, 16), int(end, 16)))
    return found


def _is_safetensors(path: bytes) -> bool:
    if not path.startswith(b"/") or path.startswith(b"/dev/"):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(10)[4:] == b'\0\0\0\0{"'
    except OSError:
        return False


@dataclass
class _Storage:
    epoch: int = _native.UNWATCHED
    unmarkable_at: int | None = None  # The address at which marking has failed.
    identities: dict[Any, int] = field(default_factory=dict)  # Of each view of it.


class _Registry:
    def __init__(self) -> None:
        self.generation = 0  # Differs after any storage is marked or dies.
        self._numbers = itertools.count(1)
        self._storages: dict[int, _Storage] = {}
        self._lock = threading.RLock()

    def watch(self, tensors: Sequence[torch.Tensor]) -> list[tuple[int, int]]:
        """Returns each one's identity and epoch. A tensor's address may change."""
        mappings = functools.cache(_checkpoint_mappings)
        with self._lock:
            return [self._watch(tensor, mappings) for tensor in tensors]

    def _watch(self, tensor: torch.Tensor, mappings: Callable[[], list[range]]) -> tuple[int, int]:
        storage = tensor.untyped_storage()
        entry = self._storages.get(storage._cdata)
        if entry is None:
            entry = self._storages[storage._cdata] = _Storage()
            weakref.finalize(storage, self._forget, storage._cdata).atexit = False
        if entry.epoch == _native.UNWATCHED or not _is_marked(tensor):
            entry.epoch = _native.UNWATCHED
            address = _tensors.address(tensor)
            can_try = _CAN_WATCH and entry.unmarkable_at != address
            if can_try and not _has_other_holders(tensor, storage):
                if _mark(tensor) or (_move_if_mapped(tensor, mappings) and _mark(tensor)):
                    entry.epoch = self.generation = next(self._numbers)
                else:
                    entry.unmarkable_at = address
        view = (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
        if view not in entry.identities:
            entry.identities[view] = next(self._numbers)
        return entry.identities[view], entry.epoch

    def _forget(self, key: int) -> None:
        self.generation = next(self._numbers)
        for identity in self._storages.pop(key).identities.values():
            _native.forget_weight(identity)


def _mark(tensor: torch.Tensor) -> bool:
    try:
        tensor.detach()._lazy_clone()
    except RuntimeError:  # PyTorch did not allocate this memory.
        return False
    return bool(_is_marked(tensor))


def _move_if_mapped(tensor: torch.Tensor, mappings: Callable[[], list[range]]) -> bool:
    """Moves a checkpoint's weight into memory that can be marked."""
    if not any(_tensors.address(tensor) in mapping for mapping in mappings()):
        return False
    storage: Any = tensor.untyped_storage()
    storage._swap_data_ptr_(storage.clone())
    return True


registry = _Registry()


class WeightBinding:
    """Keeps one model's weights current. It holds no tensor, so it keeps none alive."""

    def __init__(self, model: "_native.Model", count: int) -> None:
        self._model = model
        self._sent: list[Any] = [None] * count
        self._unwatched: list[int] = []
        self._seen: Any = None

    def update(self, weights: Sequence[torch.Tensor]) -> None:
        generation = registry.generation
        if self._seen != _observe(generation, weights):
            self._seen = None
            self._send(weights, range(len(weights)))
            # Marking raises the generation, so the call after it looks once more.
            self._seen = _observe(generation, weights)
        elif self._unwatched:
            self._send(weights, self._unwatched)  # Their other holders may have gone.

    def _send(self, weights: Sequence[torch.Tensor], indices: Sequence[int]) -> None:
        watched = registry.watch([weights[index] for index in indices])
        unwatched = []
        for index, (identity, epoch) in zip(indices, watched, strict=True):
            state = (_tensors.address(weights[index]), identity, epoch)
            if state != self._sent[index]:
                described = _tensors.describe(weights[index])
                _native.set_weight(self._model, index, described, identity, epoch)
                self._sent[index] = state
            if epoch == _native.UNWATCHED:
                unwatched.append(index)
        self._unwatched = unwatched


def _observe(generation: int, weights: Sequence[torch.Tensor]) -> Any:
    return generation, list(map(_is_marked, weights)), list(map(_tensors.address, weights))
