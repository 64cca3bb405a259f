"""Holds a Dynamo graph to the layouts that it was traced with."""

from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import TensorProperty, TensorPropertySource
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node

from plait._sizes import expression, is_plain, layout_order

# These change the layout of the very tensor that an earlier node has as its example.
_RESHAPE_IN_PLACE = {
    "as_strided_",
    "resize_",
    "resize_as_",
    "set_",
    "squeeze_",
    "swapaxes_",
    "swapdims_",
    "t_",
    "transpose_",
    "unsqueeze_",
}


def _example(node: Node) -> Any:
    """Its value in eager mode, if that is an ordinary tensor."""
    value = node.meta.get("example_value")
    is_ordinary = type(value) is FakeTensor and value.layout == torch.strided
    return value if is_ordinary else None


def _laid_out(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    """Tracing leaves nothing of this, unless a decomposition has changed the layout."""
    if is_plain(tensor, order):
        return tensor
    laid = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device)
    return laid.copy_(tensor)


def keep_strides(module: GraphModule) -> None:
    """Gives each new tensor its strides from eager mode, which later views and the caller see.

    A copy that this adds costs nothing inside a segment, where values have no layout.
    """
    graph = module.graph
    reshaped = {
        id(_example(node.all_input_nodes[0]))
        for node in graph.nodes
        if getattr(node.target, "__name__", node.target) in _RESHAPE_IN_PLACE
        and node.all_input_nodes
    }
    storages = set()
    for node in list(graph.nodes):
        example = _example(node)
        if example is None or example.untyped_storage()._cdata in storages:
            continue
        storages.add(example.untyped_storage()._cdata)
        if node.op.startswith("call") and id(example) not in reshaped and is_plain(example):
            readers = list(node.users)
            with graph.inserting_after(node):
                laid = graph.call_function(_laid_out, (node, layout_order(example)))
            laid.meta = {key: node.meta[key] for key in node.meta.keys() - {"unbacked_bindings"}}
            for reader in readers:
                reader.replace_input_with(node, laid)
    module.recompile()


def guard_offsets(module: GraphModule) -> None:
    """Has Dynamo capture again when an input starts elsewhere in its storage."""
    for node in module.graph.find_nodes(op="placeholder"):
        example, source = _example(node), getattr(node, "_dynamo_source", None)
        if example is not None and source and isinstance(expression(example.storage_offset()), int):
            offset = TensorPropertySource(source, TensorProperty.STORAGE_OFFSET)
            install_guard(offset.make_guard(GuardBuilder.EQUALS_MATCH))
