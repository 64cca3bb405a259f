"""Sees every change to a weight, so that packed, folded and remote copies follow it.

A storage is marked copy-on-write without being copied, and PyTorch clears that mark before any
write. Marking again would hide a write from other readers, so one registry owns all marks and
gives each marking a new epoch. A weight that cannot be marked has no epoch, and C hashes it.
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from plait import _fork, _native, _tensors

_CAN_WATCH = (
    all(hasattr(torch._C, name) for name in ("_is_cow_tensor", "_storage_Use_Count"))
    and all(hasattr(torch.Tensor, name) for name in ("const_data_ptr", "_lazy_clone", "_use_count"))
    and hasattr(torch.UntypedStorage, "_swap_data_ptr_")
)
_is_marked: Any = torch._C._is_cow_tensor if _CAN_WATCH else lambda _: False


def _has_other_holders(tensor: torch.Tensor, storage: torch.UntypedStorage) -> bool:
    """A NumPy or DLPack alias writes without telling PyTorch, and shows only as a holder."""
    holders: int = torch._C._storage_Use_Count(storage._cdata)  # The tensor, and `storage` itself.
    # A view, as each buffer is after `from_pretrained`, holds its base, and so does `base` here.
    base: Any = tensor._base
    if base is not None and base.layout == torch.strided and base.untyped_storage() is storage:
        holders -= base._use_count() <= 2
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
        self.generation = 0  # Differs after any storage gets another epoch or dies.
        self._numbers = itertools.count(1)
        self._storages: dict[int, _Storage] = {}

    def watch(self, tensors: Sequence[torch.Tensor]) -> list[tuple[int, int]]:
        """Returns each one's identity and epoch. A tensor's address may change."""
        mappings = functools.cache(_checkpoint_mappings)
        with _fork.lock:
            return [self._watch(tensor, mappings) for tensor in tensors]

    def _watch(self, tensor: torch.Tensor, mappings: Callable[[], list[range]]) -> tuple[int, int]:
        storage = tensor.untyped_storage()
        entry = self._storages.get(storage._cdata)
        if entry is None:
            entry = self._storages[storage._cdata] = _Storage()
            weakref.finalize(storage, self._forget, storage._cdata).atexit = False
        if entry.epoch == _native.UNWATCHED or not _is_marked(tensor):
            if entry.epoch != _native.UNWATCHED:
                entry.epoch, self.generation = _native.UNWATCHED, next(self._numbers)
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
    """Keeps one model's weights current. It holds no tensor, so it keeps none alive.

    The extension looks at the registry's generation and at each weight's address and mark, and
    calls `update` at first and whenever they differ from those of the last call.
    """

    def __init__(self, model: "_native.Model") -> None:
        self.registry, self.is_marked = registry, _is_marked
        self._model = model
        self._generation = registry.generation
        # By what was seen in this generation: the layers of a model may take turns in one graph.
        self._known: dict[bytes, tuple[list[Any], list[int]]] = {}

    def update(self, weights: Sequence[torch.Tensor], seen: bytes, retry: bool) -> int:
        """Returns how many weights are not watched. `retry` asks whether they now can be."""
        if retry and seen in self._known:
            registry.watch([weights[index] for index in self._known[seen][1]])
        if self._generation != registry.generation:
            self._generation = registry.generation
            self._known.clear()
        if seen not in self._known:
            stamps = registry.watch(weights)
            self._known[seen] = (
                [(_tensors.describe(w), *stamp) for w, stamp in zip(weights, stamps, strict=True)],
                [index for index, (_, epoch) in enumerate(stamps) if epoch == _native.UNWATCHED],
            )
        described, unwatched = self._known[seen]
        _native.set_weights(self._model, described)
        return len(unwatched)
