"""The "plait" backend of `torch.compile`."""

import functools
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from plait import _decompositions, _fx, _layouts, _log, _storage
from plait._direct import DirectCall
from plait._native import Error
from plait._options import Settings, to_settings
from plait._partition import Partition
from plait._sizes import has_fixed_shape, is_plain
from plait._weights import registry

# Past its limit Dynamo runs a function eagerly. Generating text takes a capture for each mix of
# batch, prompt, mask and cache, as each is empty, of size 1 or larger.
_DYNAMOS_CAPTURES, _MOST_CAPTURES = 8, 64
_BY_INDEX = (_fx.aten.index_copy.default, _fx.aten.index_put.default, _fx.aten.scatter.src)

_warned: set[str] = set()


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, object] | None = None,
    **_: object,
) -> Any:
    """Dynamo calls this with each graph. Its `mode` is for Inductor, and means nothing here."""
    settings = to_settings(options or {})
    _log.log_failed_guard(settings)
    if torch._dynamo.config.recompile_limit == _DYNAMOS_CAPTURES:
        torch._dynamo.config.recompile_limit = _MOST_CAPTURES
    # Autograd will hold the parameters during each call, which would keep them from being marked.
    registry.watch([x for x in example_inputs if type(x) is torch.nn.Parameter and _is_dense(x)])
    is_fullgraph = InstructionTranslator.current_tx().one_graph
    _layouts.keep_strides(module)

    def compile_forward(forward: GraphModule, updates: Collection[Node]) -> Any:
        graphs = [part.graph for part in forward.modules() if isinstance(part, GraphModule)]
        if any(map(_storage.depends_on_offsets, graphs)):
            _layouts.guard_offsets(module)
        return _compile(forward, _forward_weights(forward), settings, is_fullgraph, updates)

    def compile_inference(graph: GraphModule, _: Sequence[Any]) -> Any:
        forward = compile_forward(graph, _find_updates(graph))
        direct.offer(graph, forward)
        return make_boxed_func(forward)

    direct = DirectCall(module, example_inputs)
    compiler = aot_autograd(
        fw_compiler=lambda forward, _: make_boxed_func(compile_forward(forward, ())),
        bw_compiler=lambda backward, _: make_boxed_func(_compile(backward, (), settings, False)),
        inference_compiler=compile_inference,
        partition_fn=_part_forward_from_backward,
        decompositions=_decompositions.for_compile(),
    )
    with _layouts.separate_tangents(module):
        return direct.choose(compiler(module, example_inputs))


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.layout == torch.strided


def _part_forward_from_backward(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Under activation checkpointing a random op is saved, since a second run has another key."""
    for node in joint.graph.nodes:
        tags = getattr(_fx.producer(node).target, "tags", ())
        if "recompute" in node.meta and torch.Tag.nondeterministic_seeded in tags:
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return default_partition(joint, *args, **kwargs)


def _forward_weights(module: GraphModule) -> set[Node]:
    """The parameters and buffers that the graph itself does not change."""
    metadata: Any = torch._guards.TracingContext.get().fw_metadata
    changed = {index for index, info in enumerate(metadata.input_info) if info.mutates_data}
    fixed = set(metadata.static_input_indices) - changed
    inputs = module.graph.find_nodes(op="placeholder")
    return {
        node
        for index, node in enumerate(inputs)
        if index in fixed and _fx.is_tensor(node) and has_fixed_shape(_fx.value_of(node))
    }


def _find_updates(module: GraphModule) -> set[Node]:
    """New values of inputs, such as caches, of which only some elements change. AOTAutograd will
    copy each to its input, which costs nothing if it is that input."""
    metadata: Any = torch._guards.TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    results: Any = module.graph.output_node().args[0]
    if len(inputs) != len(metadata.input_info) or metadata.tokens:
        return set()
    found = set()
    for index, result in zip(metadata.mutated_inp_runtime_indices, results, strict=False):
        source = inputs[index]
        readers = [user for user in source.users if not _fx.is_size_query(user)]
        is_update = readers == [result] and result.target in _BY_INDEX and result.args[0] is source
        keeps_layout = is_update and not metadata.input_info[index].mutates_metadata
        if keeps_layout and is_plain(_fx.value_of(source)):
            found.add(result)
    return found


def _compile(
    module: GraphModule,
    weights: Collection[Node],
    settings: Settings,
    is_whole_model: bool,
    updates: Collection[Node] = (),
) -> Any:
    try:
        partition = Partition(module, weights, settings, is_whole_model, updates)
        forward = partition.rewrite().forward
    except Error as error:
        # Dynamo would bury an exception from here in one of its own.
        return functools.partial(_fail, str(error))
    for node in partition.fallbacks:
        _warn_once(node)
    return forward


def _fail(message: str, *_: Any) -> None:
    raise Error(message)


def _warn_once(node: Node) -> None:
    name, line = _fx.op_name(node), _fx.source_line(node)
    if name not in _warned:
        _warned.add(name)
        place = f" at {line}" if line else ""
        message = f"Plait lacks {name} as it is used{place}, so PyTorch runs it"
        warnings.warn_explicit(message, UserWarning, "plait", 0)  # No frame here is the user's.
