"""Makes a module of a transformers decoder and its cache of keys and values, for export."""

import inspect
import os
from typing import Any

import torch
import transformers

from plait._export import export_model
from plait._native import Error

_TRIAL_LENGTH = 4


class _Layer(torch.nn.Module):
    def __init__(self, like: Any, batch: int, length: int) -> None:
        super().__init__()
        self.keys, self.values = (
            torch.nn.Buffer(x.new_zeros(batch, x.shape[1], length, x.shape[3]))
            for x in (like.keys, like.values)
        )


class _Cache(transformers.Cache):
    """Writes where it is told. The positions and the mask are given to the model apart."""

    def __init__(self, layers: Any, positions: torch.Tensor) -> None:
        super().__init__(layers=[])
        self._held, self._positions = layers, positions

    def update(self, key_states: Any, value_states: Any, layer_idx: int, *_: Any, **__: Any) -> Any:
        layer = self._held[layer_idx]
        return (
            layer.keys.index_copy_(2, self._positions, key_states),
            layer.values.index_copy_(2, self._positions, value_states),
        )


class _Decoder(torch.nn.Module):
    def __init__(self, model: Any, layers: list[Any], batch: int, length: int) -> None:
        super().__init__()
        self.model, self._length = model, length
        self.cache = torch.nn.ModuleList(_Layer(layer, batch, length) for layer in layers)
        self.position = torch.nn.Buffer(torch.tensor(0))
        is_renamed = "cache" in inspect.signature(model.forward).parameters
        self._keyword = "cache" if is_renamed else "past_key_values"

    def forward(self, input_ids: torch.Tensor) -> Any:
        count = input_ids.shape[1]
        message = f"the text is longer than the cache's {self._length} tokens"
        torch._assert_async(self.position + count <= self._length, message)
        positions = self.position + torch.arange(count)
        seen = torch.arange(self._length) <= positions[:, None]
        mask = torch.where(seen, 0, -torch.inf).to(self.model.dtype)
        logits = self.model(
            input_ids=input_ids,
            position_ids=positions[None],
            attention_mask=mask[None, None],
            use_cache=True,
            logits_to_keep=1,
            **{self._keyword: _Cache(self.cache, positions)},
        ).logits
        self.position.add_(count)
        return logits[:, -1].float()


def _refuse(reason: str) -> Error:
    return Error(f"the model cannot be exported as a decoder: {reason}")


def _find_layers(model: Any, output: Any, length: int) -> list[Any]:
    layers = [layer for value in output.values() for layer in getattr(value, "layers", ())]
    if not layers or any(getattr(layer, "keys", None) is None for layer in layers):
        raise _refuse("not every layer keeps keys and values")
    window = min(getattr(layer, "sliding_window", None) or length for layer in layers)
    if window < length:
        raise _refuse(f"it attends to a window, so max_length can be at most {window}")
    most = getattr(model.config, "max_position_embeddings", None) or length
    if most < length:
        raise _refuse(f"it has {most} positions, so max_length can be at most that")
    return layers


def _try_out(decoder: _Decoder, tokens: torch.Tensor, expected: torch.Tensor) -> None:
    """Some models take their positions from elsewhere, and would then be wrong in silence."""
    decoder(tokens[:, :-1])
    error = (decoder(tokens[:, -1:]) - expected).abs().max() / expected.abs().max()
    if not error <= max(1e-3, 16 * torch.finfo(decoder.model.dtype).eps):
        raise _refuse("its results differ with a cache of fixed length")
    for buffer in (decoder.position, *decoder.cache.buffers()):
        buffer.zero_()


@torch.no_grad()
def export_decoder(model: Any, path: str | os.PathLike[str], length: int, batch: int) -> None:
    if length < _TRIAL_LENGTH or batch < 1:
        raise _refuse(f"max_length must be at least {_TRIAL_LENGTH}, and batch at least 1")
    if not hasattr(model, "generate") or model.config.is_encoder_decoder or model.training:
        raise _refuse("it must be a causal language model of transformers, in eval mode")
    tokens = torch.arange(1, _TRIAL_LENGTH + 1).repeat(batch, 1)
    whole = model(input_ids=tokens, use_cache=True)
    layers = _find_layers(model, whole, length)
    decoder = _Decoder(model, layers, batch, length)
    try:
        _try_out(decoder, tokens, whole.logits[:, -1].float())
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise _refuse(f"it does not take a cache of fixed length ({error})") from error
    export_model(decoder, (tokens,), path, {}, [{1: torch.export.Dim.DYNAMIC}])
