"""Keeps RNN, GRU and LSTM whole, as one op for each direction of each layer."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from plait._rerouting import define, library, reroute

aten = torch.ops.aten

_TENSOR_COUNT = 8
_LAYER = (
    "Tensor input, Tensor state, Tensor? cell, Tensor input_weight, Tensor state_weight, "
    "Tensor? input_bias, Tensor? state_bias, Tensor? projection, str kind, bool reverse"
)


@define(f"recurrent({_LAYER}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)")
def _layer(x: Tensor, state: Tensor, cell: Any, weight: Tensor, *others: Any) -> Any:
    """graph/aten/nn/recurrent.c says what the results are."""
    kind, (steps, batch, _) = others[-2], x.shape
    gates = (steps, batch, weight.size(0)) if kind in ("gru", "lstm") else (0,)
    extra = (steps + 1, *cell.shape) if kind == "lstm" else gates
    wide = torch.promote_types(x.dtype, torch.float32)
    return (
        x.new_empty(steps, *state.shape),
        x.new_empty(state.shape),
        x.new_empty(cell.shape if kind == "lstm" else (0,)),
        x.new_empty(gates, dtype=wide),
        x.new_empty(extra, dtype=wide),
    )


@define(
    f"recurrent_backward({_LAYER}, Tensor output, Tensor gates, Tensor extra, Tensor grad_output, "
    f"Tensor grad_state, Tensor grad_cell) -> ({', '.join(['Tensor'] * _TENSOR_COUNT)})"
)
def _layer_backward(*args: Any) -> Any:
    return tuple(args[0].new_empty(0 if x is None else x.shape) for x in args[:_TENSOR_COUNT])


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:_TENSOR_COUNT], output[0], *output[3:])
    ctx.mark_non_differentiable(*output[3:])
    ctx.settings = inputs[_TENSOR_COUNT:]


def _differentiate(ctx: Any, *given: Tensor) -> Any:
    inputs, results = ctx.saved_tensors[:_TENSOR_COUNT], ctx.saved_tensors[_TENSOR_COUNT:]
    gradients = _layer_backward(*inputs, *ctx.settings, *results, *given[:3])
    return *(None if x is None else g for x, g in zip(inputs, gradients, strict=True)), None, None


def _stack_layers(
    kind: str,
    x: Tensor,
    initial: Any,
    parameters: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> Any:
    x = x.transpose(0, 1) if batch_first else x
    if torch.is_autocast_enabled("cpu") or statically_known_true(x.size(0) == 0):
        return NotImplemented
    states, cells = initial if kind == "lstm" else (initial, None)
    directions = 2 if bidirectional else 1
    each = len(parameters) // (layers * directions)
    results: list[Any] = []
    for layer in range(layers):
        if layer and train and dropout:
            x = torch.dropout(x, dropout, train)
        for reverse in (False, True)[:directions]:
            index = len(results)
            own = parameters[index * each : (index + 1) * each]
            biases = own[2:4] if has_biases else (None, None)
            weights = *own[:2], *biases, own[-1] if each % 2 else None
            cell = None if cells is None else cells[index]
            results.append(_layer(x, states[index], cell, *weights, kind, reverse))
        outputs = [result[0] for result in results[-directions:]]
        x = torch.cat(outputs, 2) if bidirectional else outputs[0]
    finals = [torch.stack([r[i] for r in results]) for i in ((1,) if cells is None else (1, 2))]
    return x.transpose(0, 1) if batch_first else x, *finals


def install() -> None:
    torch.library.register_autograd(_layer, _differentiate, setup_context=_save, lib=library)
    for kind in ("rnn_tanh", "rnn_relu", "gru", "lstm"):
        reroute(getattr(aten, kind).input, functools.partial(_stack_layers, kind))
