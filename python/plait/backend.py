"""The "plait" backend of `torch.compile`."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.fx import GraphModule, Node

from plait import _decompositions, _fx
from plait._native import Error
from plait._options import Settings, to_settings
from plait._partition import Partition
from plait._sizes import has_fixed_shape
from plait._stats import fallback_runs
from plait._weights import registry

_warned: set[str] = set()


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, object] | None = None,
    **_: object,
) -> Any:
    """Dynamo calls this with each graph. Its `mode` is for Inductor, and means nothing here."""
    settings = to_settings(options or {})
    # Autograd will hold the parameters during each call, which would keep them from being marked.
    registry.watch([x for x in example_inputs if type(x) is torch.nn.Parameter and _is_dense(x)])
    is_fullgraph = InstructionTranslator.current_tx().one_graph
    compiler = aot_autograd(
        fw_compiler=functools.partial(_compile, settings, _forward_weights, is_fullgraph),
        bw_compiler=functools.partial(_compile, settings, _constants, False),
        decompositions=_decompositions.for_compile(),
    )
    return compiler(module, example_inputs)


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.layout == torch.strided


def _constants(module: GraphModule) -> set[Node]:
    return {node for node in module.graph.nodes if node.op == "get_attr"}


def _forward_weights(module: GraphModule) -> set[Node]:
    """Constants, and the parameters and buffers that the graph itself does not change."""
    metadata: Any = torch._guards.TracingContext.get().fw_metadata
    changed = {index for index, info in enumerate(metadata.input_info) if info.mutates_data}
    fixed = set(metadata.static_input_indices) - changed
    inputs = module.graph.find_nodes(op="placeholder")
    return _constants(module) | {
        node
        for index, node in enumerate(inputs)
        if index in fixed and _fx.is_tensor(node) and has_fixed_shape(_fx.value_of(node))
    }


def _compile(
    settings: Settings,
    find_weights: Callable[[GraphModule], set[Node]],
    is_whole_model: bool,
    module: GraphModule,
    _: Sequence[Any],
) -> Any:
    try:
        partition = Partition(module, find_weights(module), settings, is_whole_model)
        forward = partition.rewrite().forward
    except Error as error:
        # Dynamo would bury an exception from here in one of its own.
        return make_boxed_func(functools.partial(_fail, str(error)))
    if not partition.fallbacks:
        return make_boxed_func(forward)
    for node in partition.fallbacks:
        _warn_once(node)
    counts = Counter(map(_fx.op_name, partition.fallbacks))

    def run_and_count(*args: Any) -> Any:
        fallback_runs.update(counts)
        return forward(*args)

    return make_boxed_func(run_and_count)


def _fail(message: str, *_: Any) -> None:
    raise Error(message)


def _warn_once(node: Node) -> None:
    name, line = _fx.op_name(node), _fx.source_line(node)
    if name not in _warned:
        _warned.add(name)
        place = f" at {line}" if line else ""
        message = f"Plait lacks {name} as it is used{place}, so PyTorch runs it"
        warnings.warn_explicit(message, UserWarning, "plait", 0)  # No frame here is the user's.
